"""The reward estimators: accuracy, coverage, a published outside figure, and speed."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from harness import FRESH, best_time, main, over, peak_memory, report
from lowrank_agents import estimate_rewards, max_entry_error
from lowrank_envs import LowRankBandit


def sample(env, seed, count):
    env.reset(seed=seed)
    arms = np.random.default_rng([seed, 1]).integers(env.action_space.n, size=count)
    return *np.divmod(arms, env.shape[1]), env.pull(arms)


def _accuracy(seed, family, size=200, rank=3, count=60_000):
    env = LowRankBandit((size, size), rank, family, instance_seed=seed)
    log = sample(env, seed, count)
    ours = estimate_rewards(*log, env.shape)
    papers = estimate_rewards(*log, env.shape, rank=rank, method="spectral")
    errors = ours.to_dense() - env.means
    oracle = env.noise_std * np.sqrt(rank * (2 * size - rank) / count)
    covered = np.abs(errors) <= 1.96 * ours.stderr(*np.indices(env.shape))
    largest = max_entry_error(papers, env.means), max_entry_error(ours, env.means)
    return *largest, np.sqrt(np.mean(errors**2)) / oracle, covered.mean(), ours.rank == rank


def accuracy():
    """200 x 200, rank 3 (given only to the paper's estimator), noise 0.1, 60,000 samples, 20 instances."""
    for family in ("gaussian", "mixture"):
        papers, ours, rmse, covered, right = np.mean(
            over(_accuracy, range(FRESH, FRESH + 20), family), axis=0
        )
        report(f"{family}: largest entry error, the paper's", papers)
        report(f"{family}: largest entry error, default", ours)
        report(f"{family}: their ratio", papers / ours, at_least=3)
        report(f"{family}: RMSE over the oracle limit", rmse, at_most=1.1)
        report(f"{family}: coverage of 95% intervals", covered, at_least=0.93, at_most=0.97)
        report(f"{family}: share of runs that chose rank 3", right)


def _outside(seed):
    signs = np.outer(*np.random.default_rng([seed, 2]).choice([-1.0, 1.0], (2, 50)))
    errors = []
    for means, settings in ((np.ones((50, 50)), {"rank": 1, "method": "spectral"}), (signs, {})):
        env = LowRankBandit(means=means, noise_std=1)
        errors.append(
            max_entry_error(estimate_rewards(*sample(env, seed, 10_000), env.shape, **settings), means)
        )
    return errors


def outside():
    """Beside Jedra et al. (2024): 50 x 50, rank 1, noise 1, 10,000 samples, 200 runs.

    The bounds are two standard errors of theirs.
    """
    spectral, default = np.mean(over(_outside, range(FRESH, FRESH + 200)), axis=0)
    report(
        "largest entry error, spectral, all ones (theirs 0.53 ± 0.03)", spectral, at_least=0.47, at_most=0.59
    )
    report("largest entry error, default, random signs (two-stage 0.355 ± 0.015)", default, at_most=0.385)


def speed():
    """20,000 x 20,000, rank 3, 10 million samples."""
    env = LowRankBandit((20_000, 20_000), 3, instance_seed=FRESH)
    rows, cols, rewards = sample(env, FRESH, 10**7)
    ours = best_time(lambda: estimate_rewards(rows, cols, rewards, env.shape, rank=3, method="spectral"))
    report("peak memory with the samples, GB", peak_memory(), at_most=2)
    theirs = best_time(lambda: svds(sparse.csr_array((40 * rewards, (rows, cols)), env.shape), 3, rng=0))
    report("estimate_rewards(method='spectral'), s", ours)
    report("SciPy's CSR matrix and svds, s", theirs)
    report("their ratio", theirs / ours, at_least=1)
    report("the default, rank not given, s", best_time(lambda: estimate_rewards(rows, cols, rewards), 1))


if __name__ == "__main__":
    main(accuracy, outside, speed)

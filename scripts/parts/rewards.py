"""The estimators of rewards: accuracy, coverage under each kind of noise, real matrices, and speed."""

import itertools
import time

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import svds

from lowrank_agents import estimate_rewards, max_entry_error
from lowrank_envs import LowRankBandit
from parts import Figure, data_file, mean, part, peak_memory, ratio

FAMILIES = ("gaussian", "mixture")
LOADINGS = ("uniform", "gamma", "log-normal")
NOISY_LOGS = [
    ("log-normal", 2000),
    ("Poisson", 2000),
    ("clicks", 8000),
    ("clicks", 40_000),
    ("Student", 8000),
]
SHARES = (0.03, 0.07, 0.15)


def _sample(env, seed, count):
    env.reset(seed=seed)
    arms = np.random.default_rng([seed, 1]).integers(env.action_space.n, size=count)
    return *np.divmod(arms, env.shape[1]), env.pull(arms)


@part(
    seeds=5,
    figures={
        f"{family}: the paper's largest error over ours": Figure(
            ratio(f"{family}: largest error, the paper's", f"{family}: largest error"), at_least=3
        )
        for family in FAMILIES
    },
)
def exact_low_rank(seed: int) -> dict[str, float]:
    """200 x 200, rank 3 (given only to the paper's estimator), noise 0.1, 60,000 samples."""
    found = {}
    for family in FAMILIES:
        env = LowRankBandit((200, 200), 3, family, instance_seed=seed)
        log = _sample(env, seed, 60_000)
        ours = estimate_rewards(*log, env.shape)
        papers = estimate_rewards(*log, env.shape, rank=3, method="spectral")
        errors = ours.to_dense() - env.means
        oracle = env.noise_std * np.sqrt(3 * (400 - 3) / 60_000)
        found |= {
            f"{family}: largest error, the paper's": max_entry_error(papers, env.means),
            f"{family}: largest error": max_entry_error(ours, env.means),
            f"{family}: RMSE over the oracle limit": np.sqrt(np.mean(errors**2)) / oracle,
            f"{family}: coverage": np.mean(np.abs(errors) <= 1.96 * ours.stderr(*np.indices(env.shape))),
            f"{family}: chose rank 3": ours.rank == 3,
        }
    return found


@part(
    seeds=100,
    figures={
        "spectral (Jedra et al.: 0.53 ± 0.03)": Figure(mean("spectral"), 0.47, 0.59),
        "default (their two stages: 0.355 ± 0.015)": Figure(mean("default"), at_most=0.385),
    },
    slow=True,
)
def published(seed: int) -> dict[str, float]:
    """The largest entry error at 50 x 50, rank 1, noise 1 and 10,000 samples, beside Jedra et al. (2024)."""
    signs = np.outer(*np.random.default_rng([seed, 2]).choice([-1.0, 1.0], (2, 50)))
    cases = {"spectral": (np.ones((50, 50)), {"rank": 1, "method": "spectral"}), "default": (signs, {})}
    found = {}
    for name, (means, settings) in cases.items():
        log = _sample(LowRankBandit(means=means, noise_std=1), seed, 10_000)
        found[name] = max_entry_error(estimate_rewards(*log, means.shape, **settings), means)
    return found


def _noisy_log(rng, loadings, noise, count):
    """A positive 40 x 50 matrix of rank 2 in the units of that noise, arms, and a reward for each."""
    arms = rng.integers(40 * 50, size=count)
    draw = {
        "uniform": rng.random,
        "gamma": lambda size: rng.gamma(2.0, size=size),
        "log-normal": lambda size: rng.lognormal(0, 0.7, size),
    }[loadings]
    means = draw((40, 2)) @ draw((2, 50))
    means /= means.mean()
    if noise == "log-normal":
        return means, arms, means.flat[arms] * rng.lognormal(-(0.7**2) / 2, 0.7, count)
    if noise == "Poisson":
        return 2 * means, arms, rng.poisson(2 * means.flat[arms])
    if noise == "clicks":
        rates = np.minimum(0.1 * means, 1)
        return rates, arms, rng.random(count) < rates.flat[arms]
    return means, arms, means.flat[arms] + 0.3 * rng.standard_t(3, count)


def _least_at_the_top(columns):
    return min(np.mean(values) for name, values in columns.items() if name.endswith("top"))


@part(seeds=10, figures={"least coverage of the top": Figure(_least_at_the_top, at_least=0.9)}, slow=True)
def coverage(seed: int) -> dict[str, float]:
    """How often 95% intervals hold the top twentieth of the means and all, and the RMSE over their spread."""
    found = {}
    for (noise, count), loadings in itertools.product(NOISY_LOGS, LOADINGS):
        means, arms, rewards = _noisy_log(np.random.default_rng(seed), loadings, noise, count)
        estimate = estimate_rewards(*np.divmod(arms, 50), rewards, means.shape)
        low, high = estimate.interval(*np.indices(means.shape))
        covered = (low <= means) & (means <= high)
        name = f"{noise} {count:,}, {loadings} loadings"
        found[f"{name}: top"] = covered[means >= np.quantile(means, 0.95)].mean()
        found[f"{name}: all"] = covered.mean()
        found[f"{name}: error"] = np.sqrt(np.mean((estimate.to_dense() - means) ** 2)) / means.std()
    return found


@part(seeds=100, slow=True)
def false_signal(seed: int) -> dict[str, float]:
    """How often one flat mean passes for a signal; it should be at most 0.05."""
    rng = np.random.default_rng(seed)
    logs = {
        "5,000 clicks at 0.4% on 40 x 50": ((40, 50), rng.random(5000) < 0.004),
        "the same on 8 x 8": ((8, 8), rng.random(5000) < 0.004),
        "300 Gaussian rewards on 20 x 30": ((20, 30), rng.standard_normal(300)),
    }
    return {
        name: estimate_rewards(*rng.integers(shape, size=(len(rewards), 2)).T, rewards, shape).has_signal
        for name, (shape, rewards) in logs.items()
    }


def _matrix(name):
    return pd.read_csv(data_file(name), index_col=0).to_numpy(float)


def _split(rng, matrix, count):
    """So many entries to see, and the others."""
    return np.split(rng.permutation(np.flatnonzero(~np.isnan(matrix))), [count])


def _rmse(found, matrix, arms):
    return np.sqrt(np.mean((found.flat[arms] - matrix.flat[arms]) ** 2))


@part(seeds=20, figures={"error with the typo over without": Figure(mean("error ratio"), at_most=1.1)})
def typo(seed: int) -> dict[str, float]:
    """One of 400 yields, of more than 10, is typed ten times too large. The error is on the other entries."""
    yields = _matrix("reaction_yields.csv")
    arms = _split(np.random.default_rng(seed), yields, 400)[0]
    typed = yields.flat[arms]
    line = np.argmax(typed > 10)
    typed[line] *= 10
    entries = np.divmod(arms, yields.shape[1])
    clean, wrong = (estimate_rewards(*entries, log, yields.shape) for log in (yields.flat[arms], typed))
    others = np.setdiff1d(np.flatnonzero(~np.isnan(yields)), arms[line])
    return {
        "error ratio": _rmse(wrong.to_dense(), yields, others) / _rmse(clean.to_dense(), yields, others),
        "the typo is named": arms[line] in wrong.outliers,
        "a clean log has an outlier": len(clean.outliers) > 0,
    }


def _als(seen, values, rank, ridge):
    """Row and column effects plus ridged factors, on standardised values that are zero where not seen."""
    rng = np.random.default_rng(0)
    sides = [0.1 * rng.standard_normal((size, rank + 1)) for size in seen.shape]
    for _, factor in itertools.product(range(15), (0, 1)):
        other = sides[1 - factor]
        regressors = np.column_stack([np.ones(len(other)), other[:, 1:]])
        weights, targets = (seen.T, values.T) if factor else (seen, values)
        squares = weights @ np.einsum("jk,jl->jkl", regressors, regressors).reshape(len(other), -1)
        systems = squares.reshape(-1, rank + 1, rank + 1) + ridge * np.eye(rank + 1)
        pulls = (targets - weights * other[:, 0]) @ regressors
        sides[factor] = np.linalg.solve(systems, pulls[..., None])[..., 0]
    return sides[0][:, :1] + sides[1][:, 0] + sides[0][:, 1:] @ sides[1][:, 1:].T


def tuned_als(matrix, shown, hidden):
    """The error of ALS at the rank and the ridge that do best on the hidden entries themselves."""
    log = matrix.flat[shown]
    seen = np.zeros(matrix.shape)
    seen.flat[shown] = 1
    values = np.where(seen, (matrix - log.mean()) / log.std(), 0.0)
    fits = (_als(seen, values, *each) for each in itertools.product((0, 1, 3, 8), (0.3, 1, 2, 4, 10)))
    clipped = (np.clip(log.mean() + log.std() * fit, log.min(), log.max()) for fit in fits)
    return min(_rmse(fit, matrix, hidden) for fit in clipped)


def _over_als(columns):
    return float(np.exp(np.mean([np.log(values) for name, values in columns.items() if "ALS" in name])))


@part(seeds=4, figures={"over ALS, geometric mean": Figure(_over_als, at_most=0.96)}, slow=True)
def real_matrices(seed: int) -> dict[str, float]:
    """Held-out RMSE over that of tuned ALS, with 3%, 7% and 15% seen, and how often intervals hold."""
    accuracies = _matrix("model_accuracy.csv")
    matrices = {
        "yields": _matrix("reaction_yields.csv"),
        "accuracies": accuracies,
        "accuracies above 0.8": 1.0 * (accuracies > 0.8),
        "log latencies": np.log(_matrix("query_latency.csv")),
    }
    found = {}
    for name, matrix in matrices.items():
        ratios = []
        covered = []
        for share in SHARES:
            rng = np.random.default_rng([seed, round(100 * share)])
            shown, hidden = _split(rng, matrix, int(share * matrix.size))
            estimate = estimate_rewards(*np.divmod(shown, matrix.shape[1]), matrix.flat[shown], matrix.shape)
            low, high = estimate.interval(*np.divmod(hidden, matrix.shape[1]))
            covered.append(np.mean((low <= matrix.flat[hidden]) & (matrix.flat[hidden] <= high)))
            ratios.append(_rmse(estimate.to_dense(), matrix, hidden) / tuned_als(matrix, shown, hidden))
        found[f"{name}: over ALS"] = np.exp(np.log(ratios).mean())
        found[f"{name}: covered"] = np.mean(covered)
    return found


def _timed(function):
    """The result and the processor time of one call."""
    start = time.process_time()
    return function(), time.process_time() - start


@part(
    seeds=1,
    figures={
        "the default over SciPy": Figure(ratio("the default, s", "SciPy, s"), at_most=4),
        "a second call over SciPy": Figure(ratio("a second call, s", "SciPy, s")),
        "the paper's over SciPy": Figure(ratio("the paper's, s", "SciPy, s"), at_most=1),
    },
    timed=True,
)
def speed(seed: int) -> dict[str, float]:
    """20,000 x 20,000, rank 5 with standard normal loadings, noise 1, 10 million samples."""
    rng = np.random.default_rng(seed)
    shape = (20_000, 20_000)
    left, right = rng.standard_normal((2, 20_000, 5))
    rows, cols = rng.integers(20_000, size=(2, 10**7))
    rewards = rng.standard_normal(10**7) + sum(left[rows, k] * right[cols, k] for k in range(5))
    scipy = min(
        _timed(lambda: svds(sparse.csr_array((rewards, (rows, cols)), shape), 5))[1] for _ in range(2)
    )
    papers = _timed(lambda: estimate_rewards(rows, cols, rewards, shape, rank=5, method="spectral"))[1]
    estimate, ours = _timed(lambda: estimate_rewards(rows, cols, rewards))
    held = rng.integers(20_000, size=(2, 10**5))
    errors = estimate.predict(*held) - np.sum(left[held[0]] * right[held[1]], axis=1)
    del estimate
    again = _timed(lambda: estimate_rewards(rows, cols, rewards))[1]  # in memory that has been used before
    return {
        "SciPy, s": scipy,
        "the paper's, s": papers,
        "the default, s": ours,
        "a second call, s": again,
        "RMSE": errors.std(),
        "peak memory, GB": peak_memory(),
    }

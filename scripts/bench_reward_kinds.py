"""The default reward estimator on rewards as users have them: skewed, counted, rare, mistyped and real."""

import itertools

import numpy as np
import pandas as pd
from scipy import sparse

from harness import FRESH, data_file, main, over, report
from lowrank_agents import estimate_rewards

SHARES = (0.03, 0.07, 0.15)


def seeds(count):
    return range(FRESH, FRESH + count)


def positive_matrix(rng, loadings, shape=(40, 50), rank=2):
    """Low rank, with a mean entry of 1."""
    draw = {
        "uniform": rng.random,
        "gamma": lambda size: rng.gamma(2.0, size=size),
        "log-normal": lambda size: rng.lognormal(0, 0.7, size),
    }[loadings]
    means = draw((shape[0], rank)) @ draw((rank, shape[1]))
    return means / means.mean()


def noisy(rng, noise, means, arms):
    """The matrix in the units of that noise, and a reward for each arm."""
    if noise == "log-normal":
        return means, means.flat[arms] * rng.lognormal(-(0.7**2) / 2, 0.7, len(arms))
    if noise == "Poisson":
        return 2 * means, rng.poisson(2 * means.flat[arms])
    if noise == "clicks":
        rates = np.minimum(0.1 * means, 1)
        return rates, rng.random(len(arms)) < rates.flat[arms]
    return means, means.flat[arms] + 0.3 * rng.standard_t(3, len(arms))


def _coverage(seed, loadings, noise, count):
    rng = np.random.default_rng(seed)
    arms = rng.integers(40 * 50, size=count)
    means, rewards = noisy(rng, noise, positive_matrix(rng, loadings), arms)
    estimate = estimate_rewards(*np.divmod(arms, 50), rewards, means.shape)
    low, high = estimate.interval(*np.indices(means.shape))
    covered = (low <= means) & (means <= high)
    error = np.sqrt(np.mean((estimate.to_dense() - means) ** 2)) / means.std()
    return covered[means >= np.quantile(means, 0.95)].mean(), covered.mean(), error


def coverage(runs=20):
    """95% intervals on a positive 40 x 50 matrix of rank 2: the top twentieth, and all entries."""
    for noise, counts in (
        ("log-normal", (2000, 8000)),
        ("Poisson", (2000, 8000)),
        ("clicks", (8000, 40_000)),
        ("Student", (8000,)),
    ):
        for count, loadings in itertools.product(counts, ("uniform", "gamma", "log-normal")):
            top, every, error = np.mean(over(_coverage, seeds(runs), loadings, noise, count), axis=0)
            name = f"{noise}, {count:,} samples, {loadings} loadings"
            report(f"{name}: top", top, at_least=0.9)
            report(f"{name}: all", every, at_least=0.93, at_most=0.97)
            report(f"{name}: RMSE over the spread of the means", error)


def _false_signal(seed, rate, shape, count):
    rng = np.random.default_rng(seed)
    rewards = rng.standard_normal(count) if rate is None else rng.random(count) < rate
    return estimate_rewards(*(rng.integers(size, size=count) for size in shape), rewards, shape).has_signal


def signal(runs=200):
    """How often one flat mean passes for a signal."""
    for name, *case in (
        ("5,000 clicks at 0.4% on 40 x 50", 0.004, (40, 50), 5000),
        ("5,000 clicks at 0.4% on 8 x 8", 0.004, (8, 8), 5000),
        ("300 Gaussian rewards on 20 x 30", None, (20, 30), 300),
    ):
        report(name, np.mean(over(_false_signal, seeds(runs), *case)), at_most=0.05)


def real_matrices():
    files = ("reaction_yields.csv", "model_accuracy.csv", "query_latency.csv")
    if not all(paths := [data_file(name) for name in files]):
        return {}
    yields, accuracies, latencies = (pd.read_csv(path, index_col=0).to_numpy(float) for path in paths)
    return {
        "yields": yields,
        "accuracies": accuracies,
        "accuracies above 0.8": 1.0 * (accuracies > 0.8),
        "log latencies": np.log(latencies),
    }


def split(rng, matrix, count):
    """So many entries to see, and the others."""
    return np.split(rng.permutation(np.flatnonzero(~np.isnan(matrix))), [count])


def rmse(found, matrix, arms):
    return np.sqrt(np.mean((found.flat[arms] - matrix.flat[arms]) ** 2))


def _typo(seed, yields):
    rng = np.random.default_rng(seed)
    arms = split(rng, yields, 400)[0]
    typed = yields.flat[arms]
    typed[np.argmax(typed > 10)] *= 10
    logs = (yields.flat[arms], typed)
    clean, wrong = (estimate_rewards(*np.divmod(arms, yields.shape[1]), log, yields.shape) for log in logs)
    known = np.flatnonzero(~np.isnan(yields))
    ratio = rmse(wrong.to_dense(), yields, known) / rmse(clean.to_dense(), yields, known)
    return ratio, arms[np.argmax(logs[0] > 10)] in wrong.outliers, len(clean.outliers) > 0


def typo(runs=40):
    """One of 400 yields, of more than 10, is typed ten times too large."""
    for yields in list(real_matrices().values())[:1]:
        ratios, named, false = np.transpose(over(_typo, seeds(runs), yields))
        report("error over that without the typo, mean", ratios.mean(), at_most=1.1)
        report("  median", np.median(ratios))
        report("  worst", ratios.max())
        report("share of the typos that are named", named.mean())
        report("share of the clean logs with a stray named", false.mean())


def als(seen, values, rank, ridge):
    """Row and column effects plus ridged factors, on standardised values that are zero where not seen."""
    rng = np.random.default_rng(0)
    sides = [0.1 * rng.standard_normal((size, rank + 1)) for size in seen.shape]
    for _, factor in itertools.product(range(15), (0, 1)):
        other = sides[1 - factor]
        regressors = np.column_stack([np.ones(len(other)), other[:, 1:]])
        weights, targets = (seen.T, values.T) if factor else (seen, values)
        squares = weights @ np.einsum("jk,jl->jkl", regressors, regressors).reshape(len(other), -1)
        systems = squares.reshape(-1, rank + 1, rank + 1) + ridge * np.eye(rank + 1)
        sides[factor] = np.linalg.solve(systems, ((targets - weights * other[:, 0]) @ regressors)[..., None])[
            ..., 0
        ]
    return sides[0][:, :1] + sides[1][:, 0] + sides[0][:, 1:] @ sides[1][:, 1:].T


def cmfrec(seen, values, rank, ridge):
    from cmfrec import CMF

    log = sparse.coo_array((values[seen > 0], np.nonzero(seen)), seen.shape)
    model = CMF(
        k=rank, lambda_=float(ridge), nthreads=1, verbose=False, precompute_for_predictions=False
    ).fit(log)
    return model.glob_mean_ + model.user_bias_[:, None] + model.item_bias_ + model.A_ @ model.B_.T


def tuned(method, ranks, matrix, shown, hidden):
    """The error at the rank and the ridge that do best on the hidden entries themselves."""
    log = matrix.flat[shown]
    seen = np.zeros(matrix.shape)
    seen.flat[shown] = 1
    values = np.where(seen, (matrix - log.mean()) / log.std(), 0.0)
    fits = (method(seen, values, *each) for each in itertools.product(ranks, (0.3, 1, 2, 4, 10)))
    return min(
        rmse(np.clip(log.mean() + log.std() * fit, log.min(), log.max()), matrix, hidden) for fit in fits
    )


def _held_out(seed, matrix, share):
    shown, hidden = split(np.random.default_rng([seed, round(100 * share)]), matrix, int(share * matrix.size))
    estimate = estimate_rewards(*np.divmod(shown, matrix.shape[1]), matrix.flat[shown], matrix.shape)
    low, high = estimate.interval(*np.divmod(hidden, matrix.shape[1]))
    ours = rmse(estimate.to_dense(), matrix, hidden)
    covered = np.mean((low <= matrix.flat[hidden]) & (matrix.flat[hidden] <= high))
    rivals = tuned(als, (0, 1, 3, 8), matrix, shown, hidden), tuned(cmfrec, (1, 3, 8), matrix, shown, hidden)
    return ours / rivals[0], ours / rivals[1], covered


def held_out(runs=4):
    """RMSE on the hidden entries of real matrices, over that of rivals tuned on those entries."""
    overall = []
    for name, matrix in real_matrices().items():
        found = np.array([over(_held_out, seeds(runs), matrix, share) for share in SHARES])
        for share, ratios in zip(SHARES, found[..., 0], strict=True):
            report(f"{name}, {share:.0%} seen: over ALS", np.exp(np.log(ratios).mean()))
        overall.append(np.log(found[..., :2]).mean(axis=(0, 1)))
        report(f"{name}: over ALS", np.exp(overall[-1][0]), at_most=1.03)
        report(f"{name}: over ALS, median", np.median(found[..., 0]))
        report(f"{name}: over cmfrec", np.exp(overall[-1][1]))
        report(f"{name}: hidden entries within their 95% interval", found[..., 2].mean())
    if overall:
        report("geometric mean over ALS", np.exp(np.mean(overall, axis=0)[0]), at_most=0.95)
        report("geometric mean over cmfrec", np.exp(np.mean(overall, axis=0)[1]))


if __name__ == "__main__":
    main(coverage, signal, typo, held_out)

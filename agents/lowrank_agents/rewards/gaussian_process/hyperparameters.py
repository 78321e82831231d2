"""The mode of the hyperparameters' posterior, by Fisher scoring."""

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from ..priors import MOST_STEPS
from ..residual import cell_variance
from .kriging import Kriging, Scores
from .levels import WIDE
from .product import ProductCovariance

MOST_CELLS = 300
"""The hyperparameters are few, so a sample of this many cells settles them."""
TOLERANCE = 0.1
"""A gain in log posterior below this is far inside the posterior's own width."""
_DIFFERENCE = 1e-5


def learn(kernel: ProductCovariance, data: Scores) -> Floats:
    """Climb the posterior of the hyperparameters from the mean of their prior."""
    data = data.take(sample_of(data.values, MOST_CELLS))
    best = Kriging(kernel, kernel.prior_mean, data)
    step, gain = _scoring_step(best)
    for _ in range(MOST_STEPS):
        if gain < TOLERANCE:
            break
        trial = Kriging(kernel, best.hyper + step, data)
        if _log_posterior(trial) > _log_posterior(best):
            best = trial
            step, gain = _scoring_step(best)
        else:
            step /= 2
            gain /= 2
    return best.hyper


def _scoring_step(solution: Kriging) -> tuple[Floats, float]:
    """The step, cut to where the quadratic model holds, and what that model would gain by a whole one."""
    kernel = solution.kernel
    gradient, information = _score(solution)
    gradient -= kernel.prior_precision * (solution.hyper - kernel.prior_mean)
    step = np.linalg.solve(information + np.diag(kernel.prior_precision), gradient)
    return step / max(1.0, np.abs(step).max() / WIDE), float(step @ gradient) / 2


def sample_of(values: Floats, size: int) -> Ints:
    """The positions of at most that many values, in order: random ones, and enough that they differ."""
    order = np.random.default_rng(0).permutation(len(values))
    sample = order[:size]
    if not np.ptp(values[sample]):
        sample[0] = np.argmax(values != values[sample[0]])
    return np.sort(sample)


def _log_posterior(solution: Kriging) -> float:
    gap = solution.hyper - solution.kernel.prior_mean
    return solution.evidence - float(solution.kernel.prior_precision @ gap**2) / 2


def _score(solution: Kriging) -> tuple[Floats, Floats]:
    """The gradient of the evidence, and its average information, as in REML.

    With α = P·values and ∂K the change of the cells' covariance, the gradient is ½·tr((ααᵀ/s² − P)·∂K), and
    the information ½·(∂K·α)ᵀP(∂K·α)/s², less what the free scale s² takes up.
    """
    kernel = solution.kernel
    data = solution.data
    weights = solution.weights
    excess = np.outer(weights, weights / solution.scale) - solution.precision
    nudged = solution.hyper + _DIFFERENCE * np.eye(len(solution.hyper))
    changes = (np.array([kernel.variances(hyper) for hyper in nudged]) - solution.variances) / _DIFFERENCE
    diagonals = cell_variance(data.counts, changes[:, :1], changes[:, 1:])
    traces = diagonals @ excess.diagonal()
    moves = diagonals * weights
    _add_factors(solution, excess, nudged, traces, moves)
    # The scatter within cells speaks of the noise alone.
    noise_slopes = changes[:, 0] / solution.variances.noise
    squares = data.scatter / (solution.variances.noise * solution.scale)
    gradient = traces + (squares - data.repeats) * noise_slopes
    information = moves @ solution.precision @ moves.T / solution.scale
    information += max(squares, data.repeats) * np.outer(noise_slopes, noise_slopes)
    with_scale = moves @ weights / solution.scale + squares * noise_slopes
    information -= np.outer(with_scale, with_scale) / solution.freedom
    return gradient / 2, information / 2


def _add_factors(solution: Kriging, excess: Floats, nudged: Floats, traces: Floats, moves: Floats) -> None:
    """Add the product's part of tr(excess·∂K) to ``traces``, and of ∂K·α to ``moves``.

    A hyperparameter changes one factor's table only. So the other factors are summed up by pairs of levels
    once, and each of its hyperparameters then costs no more than the table.
    """
    kernel = solution.kernel
    seen = [np.unique(column, return_inverse=True) for column in solution.data.entries.T]
    tables = [kernel.table(solution.hyper, factor, levels, levels) for factor, (levels, _) in enumerate(seen)]
    parts = [table[codes][:, codes] for table, (_, codes) in zip(tables, seen, strict=True)]
    for factor, (levels, codes) in enumerate(seen):
        others = np.ones_like(excess)
        for part in parts[:factor] + parts[factor + 1 :]:
            others *= part
        members = np.eye(len(levels))[codes]
        by_pair = members.T @ (excess * others) @ members
        by_level = (others * solution.weights) @ members
        for place in range(kernel.spans[factor].start, kernel.spans[factor].stop):
            change = (kernel.table(nudged[place], factor, levels, levels) - tables[factor]) / _DIFFERENCE
            traces[place] += np.vdot(by_pair, change)
            moves[place] += np.einsum("ij,ij->i", by_level, change[codes])

"""Estimators of a reward matrix from noisy entries: the paper's (Model I) and the refined default."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.labels import encode

from ..spectral.svd import product_svd, truncated_svd
from .estimate import RewardEstimate, Seen

if TYPE_CHECKING:
    from .cells import Cells

METHODS = ("refined", "spectral")


def estimate_rewards(
    rows: Any,
    cols: Any,
    rewards: Any,
    shape: tuple[int, int] | None = None,
    rank: int | None = None,
    method: str = "refined",
    noise_std: float | None = None,
) -> RewardEstimate:
    """Estimate the matrix M from samples ``rewards[t] = M[rows[t], cols[t]] + noise``.

    Args:
        rows, cols: positions, or labels (text or categorical columns).
        shape: (m, n); left out, the smallest that holds the samples.
        rank: left out, it is chosen from the data.
        method: ``"refined"`` fits an offset, factors and a residual, under any sampling. ``"spectral"`` is
            the paper's estimator, for uniform sampling: the best approximation of that rank to the matrix
            (mn/T)·(sum of the rewards seen at each entry).
        noise_std: the deviation of the noise; left out, it is estimated.
    """
    checks.one_of(method, "method", METHODS)
    sizes = (None, None) if shape is None else checks.matrix_shape(shape)
    (rows,), m, row_labels = encode(rows, size=sizes[0], name="rows")
    (cols,), n, col_labels = encode(cols, size=sizes[1], name="cols")
    rewards = checks.rewards(rewards).ravel()
    checks.same_length(rows=rows, cols=cols, rewards=rewards)
    if not len(rewards):
        raise ValueError("there are no samples to estimate from")
    checks.require_memory(200 * (m + n), f"an estimate of a {m:,} x {n:,} matrix")
    rank = None if rank is None else checks.matrix_rank(rank, (m, n))
    noise_std = None if noise_std is None else checks.number(noise_std, "noise_std")
    if method == "spectral" and rank is not None:
        estimate = _spectral(rows, cols, rewards, None, (m, n), rank, noise_std)
    else:
        from .cells import Cells  # loads numba, which the paper's estimator does without

        cells = Cells((m, n))
        cells.add(rows * n + cols, rewards)
        estimate = estimate_cells(cells, rank, method, noise_std)
    return replace(estimate, row_labels=row_labels, col_labels=col_labels)


def estimate_cells(cells: "Cells", rank: int | None, method: str, noise_std: float | None) -> RewardEstimate:
    """``estimate_rewards`` on samples that are counted already."""
    if method == "refined":
        return _refined(cells, rank, noise_std)
    if rank is None:
        refined = _refined(cells, None, noise_std)
        # The paper has no offset term, so an offset that stands above the noise takes one more factor.
        next_value = product_svd(*refined.mean_factors, refined.rank + 1)[1][refined.rank :]
        offset_counts = np.sum(next_value**2) > _total(*refined.variance_factors)
        rank, noise_std = refined.rank + int(offset_counts), refined.noise_std
    return _spectral(cells.rows, cells.cols, cells.means, cells.counts, cells.shape, rank, noise_std)


def _spectral(
    rows: Ints,
    cols: Ints,
    values: Floats,
    counts: Floats | None,
    shape: tuple[int, int],
    rank: int,
    noise_std: float | None,
) -> RewardEstimate:
    """The paper's estimator. Each value is one reward, or the mean of ``counts`` rewards."""
    m, n = shape
    sums, gain = (values, m * n / len(values)) if counts is None else (counts * values, m * n / counts.sum())
    narrow = np.int32 if max(shape) < 2**31 else np.int64
    # Products with a COO matrix add up repeated entries, so nothing has to be sorted.
    u, s, v = truncated_svd(sparse.coo_array((sums, (rows.astype(narrow), cols.astype(narrow))), shape), rank)
    mean = u * (gain * s), v
    if noise_std is None:
        some = slice(None, None, 1 + len(values) // 100_000)
        noise_std = float(np.std(values[some] - factors.entries(*mean, rows[some], cols[some])))
    # To first order an entry's error is the noise of its row projected on V, plus that of its column on U.
    squares = sums * values if counts is None else sums * values + (counts - 1) * noise_std**2
    row_noise, col_noise = np.bincount(rows, squares, m) / n, np.bincount(cols, squares, n) / m
    variance = (
        gain**2 * np.column_stack([row_noise, (u**2).sum(axis=1)]),
        np.column_stack([(v**2).sum(axis=1), col_noise]),
    )
    return RewardEstimate(rank, noise_std, 0.0, _variation(*mean) > 3 * _total(*variance), mean, variance)


def _refined(cells: "Cells", rank: int | None, noise_std: float | None) -> RewardEstimate:
    from .factor_fit import FactorFitter, variance_factors

    fitter = FactorFitter(cells, noise_std)
    fit, doubt = fitter.fit(rank)
    scale, (noise, residual, _) = fitter.scale, fit.variances
    offset_variance = 1 / np.sum(1 / (noise / fitter.counts + residual))
    mean = _with_constant(scale * fit.left.mean, fit.right.mean, fitter.centre + scale * fit.offset)
    left, right = variance_factors(fit.left, fit.right)
    variance = _with_constant(scale**2 * left, right, scale**2 * offset_variance)
    varies = scale**2 * _variation(fit.left.mean, fit.right.mean)
    return RewardEstimate(
        rank=rank or max(fit.rank, 1),
        noise_std=scale * noise**0.5 if noise_std is None else max(noise_std, scale * noise**0.5),
        residual_std=scale * residual**0.5,
        has_signal=residual > 0 or varies > 0.25 * _total(*variance),
        mean_factors=mean,
        variance_factors=variance,
        unexplained=scale**2 * (residual or doubt.probability * doubt.upper) if cells.total > 1 else np.inf,
        unexcluded=scale**2 * max(residual, doubt.upper),
        seen=Seen(cells.arms[fitter.order], fitter.counts, cells.means[fitter.order]) if residual else None,
    )


def _with_constant(left: Floats, right: Floats, constant: float) -> tuple[Floats, Floats]:
    return np.column_stack([left, np.full(len(left), constant)]), np.column_stack(
        [right, np.ones(len(right))]
    )


def _total(left: Floats, right: Floats) -> float:
    """The sum of the entries of ``left @ right.T``."""
    return float(left.sum(axis=0) @ right.sum(axis=0))


def _variation(left: Floats, right: Floats) -> float:
    """The sum of their squared differences from their mean."""
    return float(np.vdot(left.T @ left, right.T @ right) - _total(left, right) ** 2 / len(left) / len(right))

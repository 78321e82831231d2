"""Estimators of a reward matrix from noisy entries: the paper's (Model I) and the refined default."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Floats, Ints

from .labels import encode
from .reward_estimate import RewardEstimate, Seen
from .svd import truncated_svd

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
        estimate = _spectral(rows, cols, rewards, len(rewards), (m, n), rank, noise_std)
    else:
        from .cells import Cells  # loads numba, which the paper's estimator does without

        cells = Cells((m, n))
        cells.add(rows * n + cols, rewards)
        estimate = estimate_cells(cells, rank, method, noise_std)
    return replace(estimate, row_labels=row_labels, col_labels=col_labels)


def estimate_cells(
    cells: "Cells", rank: int | None, method: str, noise_std: float | None, at_least: int = 0
) -> RewardEstimate:
    """``estimate_rewards`` on samples that are counted already. A search for the rank starts ``at_least``."""
    if method == "refined":
        return _refined(cells, rank, noise_std, at_least)
    if rank is None:
        refined = _refined(cells, None, noise_std, at_least)
        rank, noise_std = refined.rank + _offset_adds_rank(refined), refined.noise_std
    return _spectral(
        cells.rows, cells.cols, cells.counts * cells.means, cells.total, cells.shape, rank, noise_std
    )


def _offset_adds_rank(refined: RewardEstimate) -> bool:
    """Whether the matrix has one more singular value, above the noise, than the factors about its offset."""
    values = _singular_triplets(*refined.mean_factors)[1]
    noise = np.dot(*(factor.sum(axis=0) for factor in refined.variance_factors))
    return len(values) > refined.rank and values[refined.rank] ** 2 > noise


def _spectral(
    rows: Ints,
    cols: Ints,
    sums: Floats,
    total: int,
    shape: tuple[int, int],
    rank: int,
    noise_std: float | None,
) -> RewardEstimate:
    m, n = shape
    gain = m * n / total
    narrow = np.int32 if max(shape) < 2**31 else np.int64
    # Products with a COO matrix add up repeated entries, so nothing has to be sorted.
    u, s, v = truncated_svd(sparse.coo_array((sums, (rows.astype(narrow), cols.astype(narrow))), shape), rank)
    s *= gain
    # To first order an entry's error is the noise of its row projected on V, plus that of its column on U.
    squares = sums**2
    row_noise, col_noise = np.bincount(rows, squares, m) / n, np.bincount(cols, squares, n) / m
    variance = (
        gain**2 * np.column_stack([row_noise, (u**2).sum(axis=1)]),
        np.column_stack([(v**2).sum(axis=1), col_noise]),
    )
    mean = u * s, v
    if noise_std is None:
        some = slice(None, None, 1 + len(sums) // 100_000)
        noise_std = float(np.std(sums[some] - factors.entries(*mean, rows[some], cols[some])))
    varies = np.sum(s**2) - (mean[0].sum(axis=0) @ v.sum(axis=0)) ** 2 / (m * n)
    error = variance[0].sum(axis=0) @ variance[1].sum(axis=0)
    return RewardEstimate(u, s, v, noise_std, 0.0, bool(varies > 3 * error), mean, variance)


def _refined(cells: "Cells", rank: int | None, noise_std: float | None, at_least: int) -> RewardEstimate:
    from .factor_fit import FactorFitter, variance_factors

    fitter = FactorFitter(cells, noise_std)
    fit, doubt = fitter.fit(rank, at_least)
    scale, (noise, residual, _) = fitter.scale, fit.variances
    offset_variance = 1 / np.sum(1 / (noise / fitter.counts + residual))
    mean = _with_constant(scale * fit.left.mean, fit.right.mean, fitter.centre + scale * fit.offset)
    left, right = variance_factors(fit.left, fit.right)
    variance = _with_constant(scale**2 * left, right, scale**2 * offset_variance)
    u, s, v = _singular_triplets(*mean)
    kept = max(fit.rank, 1)
    smooth = fit.left.mean, fit.right.mean
    varies = np.vdot(*(f.T @ f / len(f) for f in smooth)) - np.dot(*(f.mean(axis=0) for f in smooth)) ** 2
    error = np.dot(left.mean(axis=0), right.mean(axis=0)) + offset_variance
    return RewardEstimate(
        u[:, :kept],
        s[:kept],
        v[:, :kept],
        noise_std=scale * noise**0.5 if noise_std is None else max(noise_std, scale * noise**0.5),
        residual_std=scale * residual**0.5,
        has_signal=bool(residual > 0 or varies > 0.25 * error),
        mean_factors=mean,
        variance_factors=variance,
        unexplained=scale**2 * (residual or doubt.probability * doubt.upper),
        unexcluded=scale**2 * max(residual, doubt.upper),
        seen=Seen(*(x[fitter.order] for x in (cells.arms, cells.counts, cells.means))) if residual else None,
    )


def _with_constant(left: Floats, right: Floats, constant: float) -> tuple[Floats, Floats]:
    return np.column_stack([left, np.full(len(left), constant)]), np.column_stack(
        [right, np.ones(len(right))]
    )


def _singular_triplets(left: Floats, right: Floats) -> tuple[Floats, Floats, Floats]:
    (left_basis, left_core), (right_basis, right_core) = np.linalg.qr(left), np.linalg.qr(right)
    u, s, vt = np.linalg.svd(left_core @ right_core.T, full_matrices=False)
    return left_basis @ u, s, right_basis @ vt.T

"""The refined fit: M = μ + UVᵀ + E, by alternating least squares that carries its own uncertainty.

Rows of U are N(a, A), rows of V are N(b, B) and Eᵢⱼ is N(0, τ²), with a, A, b, B and τ learned. An entry
seen N times weighs w = 1/(σ²/N + τ²). Each row in turn gets the Gaussian (variational Bayes)

    Cᵢ = (A⁻¹ + Σⱼ wᵢⱼ·E[vⱼvⱼᵀ])⁻¹,    uᵢ = Cᵢ·(A⁻¹a + Σⱼ wᵢⱼ·(ȳᵢⱼ − μ)·vⱼ),

and each column likewise. The rank grows, one spectral direction of the misses at a time, while the
evidence bound does. Like a held-out fit, that bound prices each factor; it needs no split of the data.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, require_memory

from ..spectral.svd import truncated_svd
from .cells import Cells
from .variances import Doubt, VarianceModel, Variances

LARGEST_CHOSEN_RANK = 30
_OFFSET_PRECISION = 0.01
_MAX_SWEEPS = 300


class Side(NamedTuple):
    """The factors of all rows, or of all columns: ``mean`` (m, r) and ``cov`` (m, r, r)."""

    mean: Floats
    cov: Floats

    def outer(self) -> Floats:
        return self.mean[:, :, None] * self.mean[:, None, :]


class Fit(NamedTuple):
    offset: float
    left: Side
    right: Side
    variances: Variances
    misses: Floats  # for each cell, the expected square of its mean less the fit
    evidence: float

    @property
    def rank(self) -> int:
        return self.left.mean.shape[1]


def variance_factors(left: Side, right: Side) -> tuple[Floats, Floats]:
    """Two factors whose product is the variance of each entry: tr(Cᵢ·E[vⱼvⱼᵀ]) + uᵢᵀDⱼuᵢ."""
    i, j = np.triu_indices(left.mean.shape[1])
    twice = np.where(i == j, 1.0, 2.0)
    return (
        np.hstack([left.cov[:, i, j] * twice, left.outer()[:, i, j] * twice]),
        np.hstack([(right.cov + right.outer())[:, i, j], right.cov[:, i, j]]),
    )


class FactorFitter:
    """Fits the cells' means, less ``centre`` and divided by ``scale``."""

    def __init__(self, cells: Cells, noise_std: float | None) -> None:
        self.shape = cells.shape
        self.order = np.argsort(cells.arms)
        self.rows, self.cols, self.counts = (
            cells.rows[self.order],
            cells.cols[self.order],
            cells.counts[self.order],
        )
        self.centre = float(cells.means.mean())
        spread = np.sqrt(cells.means.var() + cells.scatter / cells.total + (noise_std or 0.0) ** 2)
        self.scale = float(max(spread, 1e-8 * abs(self.centre))) or 1.0
        self.values = (cells.means[self.order] - self.centre) / self.scale
        noise = None if noise_std is None else (noise_std / self.scale) ** 2
        self._model = VarianceModel(self.counts, cells.scatter / self.scale**2, cells.repeats, noise)
        self._starts = np.searchsorted(self.rows, np.arange(self.shape[0] + 1))
        self._crowded = 8 * cells.size >= math.prod(
            self.shape
        )  # then dense products are faster, and as small

    def fit(self, rank: int | None) -> tuple[Fit, Doubt]:
        """The best fit of at most that rank. τ is 0 unless the data insist."""
        misses = self.values**2
        variances = self._model.best(misses, residual=True)
        left, right = (Side(np.zeros((size, 0)), np.zeros((size, 0, 0))) for size in self.shape)
        best = latest = Fit(0.0, left, right, variances, misses, variances.log_likelihood)
        idle = 0  # factors in a row that did not earn their place
        while latest.rank < min(*self.shape, rank or LARGEST_CHOSEN_RANK) and idle < 2:
            latest = self._improve(self._extend(latest), tolerance=0.2)
            gain = (latest.evidence - best.evidence) / (latest.rank - best.rank)
            earned = gain > (3 + latest.rank) * self._model.dispersion(best.misses, best.variances)
            idle = 0 if earned or (rank and gain > 1) else idle + 1
            if earned or (rank and gain > -3 - latest.rank):  # with a rank given, doing no harm is enough
                best = latest
        residual = self._model.doubt(best.misses).probability > 0.97
        best = self._improve(best, tolerance=0.005, residual=residual)
        return best, self._model.doubt(best.misses)

    def _matrix(self, data: Floats) -> Any:
        matrix = sparse.csr_array((data, self.cols, self._starts), self.shape)
        return matrix.toarray() if self._crowded else matrix

    def _at_cells(self, left: Floats, right: Floats) -> Floats:
        if self._crowded:
            return (left @ right.T)[self.rows, self.cols]
        return factors.entries(left, right, self.rows, self.cols)

    def _weights(self, variances: Variances) -> Floats:
        return 1 / (variances.noise / self.counts + variances.residual)

    def _errors(self, offset: float, left: Side, right: Side) -> Floats:
        return self.values - offset - self._at_cells(left.mean, right.mean)

    def _extend(self, fit: Fit) -> Fit:
        """Add the leading direction of the weighted misses, with busy rows and columns scaled down."""
        (m, n), rank = self.shape, fit.rank + 1
        require_memory(48 * (m + n) * rank**2, f"a fit of rank {rank} to a {m:,} x {n:,} matrix")
        weights = self._weights(fit.variances)
        weights = np.minimum(weights, 4 * np.median(weights))
        row_scale, col_scale = (
            (np.bincount(at, weights, size) + 0.25 * weights.sum() / size) ** -0.5
            for at, size in ((self.rows, m), (self.cols, n))
        )
        errors = self._errors(fit.offset, fit.left, fit.right)
        scaled = self._matrix(weights * errors * row_scale[self.rows] * col_scale[self.cols])
        u, s, v = truncated_svd(scaled, 1)
        size = np.sqrt(s * weights.sum())
        floor = 1e-3 * np.sqrt(np.mean(errors**2)) + 1e-9
        left, right = (
            _widen(side, new * scale[:, None] * size, floor)
            for side, new, scale in ((fit.left, u, row_scale), (fit.right, v, col_scale))
        )
        return fit._replace(left=left, right=right)

    def _improve(self, fit: Fit, tolerance: float, residual: bool = True) -> Fit:
        """Sweep until the evidence gains less than ``tolerance`` for each hundred rows and columns."""
        offset, left, right, variances, misses, evidence = fit._replace(evidence=-np.inf)
        for _ in range(_MAX_SWEEPS):
            weights = self._weights(variances)
            plain, valued = self._matrix(weights), self._matrix(weights * self.values)
            left, offset, left_cost = _update(left, right, plain, valued)
            right, offset, right_cost = _update(right, left, plain.T, valued.T)
            misses = self._errors(offset, left, right) ** 2
            misses += self._at_cells(*variance_factors(left, right))
            variances = self._model.best(misses, residual)
            before, evidence = evidence, variances.log_likelihood - left_cost - right_cost
            if evidence - before < tolerance * max(1, sum(self.shape) / 100):
                break
        return Fit(offset, left, right, variances, misses, evidence)


def _widen(side: Side, new: Floats, variance: float) -> Side:
    cov = np.pad(side.cov, ((0, 0), (0, 1), (0, 1)))
    cov[:, -1, -1] = variance
    return Side(np.hstack([side.mean, new]), cov)


def _prior(side: Side) -> tuple[Floats, Floats]:
    """The mean and precision of one side's factors. One imagined row at zero keeps a short side sane."""
    size, rank = side.mean.shape
    centre = side.mean.sum(axis=0) / (size + 1)
    centred = side.mean - centre
    cov = (centred.T @ centred + side.cov.sum(axis=0) + np.outer(centre, centre) / size) / size
    return centre, np.linalg.inv(cov + 1e-12 * np.trace(cov) * np.eye(rank))


def _update(own: Side, other: Side, weights: Any, valued: Any) -> tuple[Side, float, float]:
    """Refit one side together with the offset. Also gives the side's divergence from its prior."""
    size, rank = own.mean.shape
    centre, precision = _prior(own)
    i, j = np.triu_indices(rank)
    sums = weights @ np.hstack([(other.cov + other.outer())[:, i, j], other.mean])
    information = np.empty((size, rank, rank))
    information[:, i, j] = information[:, j, i] = sums[:, : len(i)]
    information += precision
    cov: Any = np.linalg.inv(information)
    pull, linear = sums[:, len(i) :], valued @ other.mean + precision @ centre
    free, slope = np.einsum("ikl,il->ik", cov, linear), np.einsum("ikl,il->ik", cov, pull)
    total = weights.sum()
    curvature = max(total - np.vdot(pull, slope), 1e-10 * total) + _OFFSET_PRECISION
    offset = float((valued.sum() - np.vdot(pull, free)) / curvature)
    mean = free - offset * slope
    scatter = (mean - centre).T @ (mean - centre) + cov.sum(axis=0)
    volume = np.linalg.slogdet(information)[1].sum() - size * np.linalg.slogdet(precision)[1]
    return Side(mean, cov), offset, float(np.vdot(precision, scatter) - size * rank + volume) / 2

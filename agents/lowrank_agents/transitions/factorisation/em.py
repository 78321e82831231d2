"""Stochastic factors: a spectral start, then EM in which each sample is left out of its own E-step.

This is collapsed variational Bayes of order zero, CVB0 (Asuncion, Welling, Smyth and Teh 2009, "On smoothing
and inference for topic models", arXiv:1205.2662). A sample (i, j) is shared among the components k as

    shareₖ ∝ (Nᵢₖ + αₖ)·(Nₖⱼ + β·mⱼ) / (Nₖ + β),

where the N add up the shares of all other samples. α and β follow the leave-one-out likelihood. A sample also
sways the shares of the others in its row and column. That echo is removed to first order, by a correction of
our own, akin to Onsager's in approximate message passing. Left in, it lets noise pass for structure.

With plentiful counts, leaving one out changes nothing, and plain EM on a dense table is far faster.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, require_memory
from lowrank_envs.support.jit import compiled

from ...spectral.svd import ROUNDING
from ..counts import FLOOR, is_full, marginal
from .parallel import map_blocks, row_blocks, row_ranges

_STEPS = 12  # at one sample an entry; larger counts repay more, as their square root
_MOST_STEPS = 200
_PLENTY = 100  # samples for each parameter; from here on the errors of the two fits agree within 1%
_ALPHA_RANGE = (1e-4, 1e3)  # from rows that belong to one component, to rows that are all alike
_BETA_RANGE = (1e-2, 1e12)  # from components with no smoothing, to ones that all equal the marginal
_MOST_LOST = 0.9  # the first-order echo is not to be trusted beyond this share of information
# What is kept for each row or column and component: the shares' sum and variance, the echo, the mean share.
_SUM, _VARIANCE, _ECHO, _MEAN = range(4)


class StochasticFactors(NamedTuple):
    """F, Gᵀ and their priors."""

    rows: Floats  # (rows, r)
    cols: Floats  # (groups·S, r)
    alpha: Floats  # (r,)
    beta: float
    n_groups: int

    @property
    def rank(self) -> int:
        return len(self.alpha)

    def with_weights(self, rows: Floats, cols: Floats) -> "StochasticFactors":
        """The factors that are proportional to these weights, with the same priors."""
        return self._replace(rows=rows / rows.sum(axis=1, keepdims=True), cols=_to_one(cols, self.n_groups))


def first_factors(counts: csr_array, features: Floats, n_groups: int) -> StochasticFactors:
    """Factors from spectral features (rows, r), which lie in a cone: a row's weights on its r edges."""
    rank = features.shape[1]
    n_states = counts.shape[1] // n_groups
    rows = np.maximum(features @ np.linalg.pinv(features[_corners(features)], 1e-8), 0) + FLOOR / rank
    rows /= rows.sum(axis=1, keepdims=True)
    cols = _to_one(counts.T @ rows**2 + np.finfo(float).tiny, n_groups) * (1 - FLOOR) + FLOOR / n_states
    return StochasticFactors(rows, cols, np.full(rank, 2 / rank), n_states / 2, n_groups)  # weak priors


def _to_one(cols: Floats, n_groups: int) -> Floats:
    grouped = cols.reshape(n_groups, -1, cols.shape[1])
    return (grouped / grouped.sum(axis=1, keepdims=True)).reshape(cols.shape)


def _corners(features: Floats) -> list[int]:
    """The successive projection algorithm (Gillis and Vavasis 2014, arXiv:1208.1237)."""
    rest = features.copy()
    corners = []
    for _ in range(features.shape[1]):
        lengths = np.einsum("ik,ik->i", rest, rest)
        corner = int(lengths.argmax())
        rest -= np.outer(rest @ rest[corner], rest[corner] / (lengths[corner] + np.finfo(float).tiny))
        corners.append(corner)
    return corners


def improved(counts: csr_array, first: StochasticFactors) -> StochasticFactors:
    """The factors after EM from ``first``, on counts that may be fractional."""
    base = np.concatenate([marginal(totals) for totals in counts.sum(axis=0).reshape(first.n_groups, -1)])
    if first.rank == 1 or not counts.nnz:
        return first._replace(cols=np.tile(base[:, None], first.rank))
    n_samples = counts.data.sum()
    n_steps = int(np.clip(_STEPS * np.sqrt(n_samples / counts.nnz), _STEPS, _MOST_STEPS))
    if is_full(counts) and n_samples >= _PLENTY * first.rank * sum(counts.shape):
        return _plain_em(counts, first, base, n_steps)
    return _cvb0(counts, first, base, n_steps)


def _plain_em(counts: csr_array, fit: StochasticFactors, base: Floats, n_steps: int) -> StochasticFactors:
    """The priors are not learned, since the counts outweigh them."""

    def share_out(rows: slice, table: Any) -> tuple[Floats, Floats]:
        ratios = left[rows] @ right
        np.divide(table, ratios, out=ratios)
        return ratios @ right.T, left[rows].T @ ratios

    blocks = row_blocks(counts)
    for _ in range(n_steps):
        left = np.maximum(fit.rows, ROUNDING).astype(np.float32)
        right = np.maximum(fit.cols.T, ROUNDING).astype(np.float32, order="C")
        by_row, by_col = zip(*map_blocks(share_out, blocks), strict=True)
        rows = np.vstack(by_row) * fit.rows + fit.alpha
        fit = fit.with_weights(rows, np.sum(by_col, axis=0).T * fit.cols + fit.beta * base[:, None])
    return fit


def _cvb0(counts: csr_array, first: StochasticFactors, base: Floats, n_steps: int) -> StochasticFactors:
    _, _, alpha, beta, n_groups = first
    rank = first.rank
    require_memory(
        (4 * rank + 60) * counts.nnz + 50 * rank * sum(counts.shape),
        f"a fit of rank {rank} to {counts.nnz:,} distinct transitions between {counts.shape[1]:,} states",
    )
    groups = np.arange(len(base)) // (len(base) // n_groups)
    visits = counts.sum(axis=1)
    shares = np.repeat(first.rows.astype(np.float32), np.diff(counts.indptr), axis=0)
    entries = np.asarray(counts.indptr, int), np.asarray(counts.indices, np.int32), counts.data, shares
    by_row = np.zeros((counts.shape[0], 4, rank))
    by_col = np.zeros((counts.shape[1], 4, rank))
    by_row[:, _SUM] = visits[:, None] * first.rows
    by_col[:, _SUM] = counts.T @ first.rows
    ranges = row_ranges(counts)
    for _ in range(n_steps):
        totals = by_col[:, _SUM].reshape(n_groups, -1, rank).sum(axis=1).clip(0)
        others = np.maximum(totals - 1, 0) + beta
        _echo(by_row, alpha, np.ones(len(by_row)))
        _echo(by_col, np.full(rank, beta), base)
        priors = alpha, beta * base, groups, 1 / others
        # Each range of rows is swept on its own copy of the columns' sums, and the changes are added up.
        jobs = [(entries, rows.start, by_row[rows], by_col.copy(), priors) for rows in ranges]
        from_alpha, from_beta = map(sum, zip(*map_blocks(_sweep, jobs), strict=True))
        by_col += sum(copy - by_col for *_, copy, _ in jobs)
        # Each prior is scaled by the samples that it explained over those that it was expected to.
        expected = (visits / (np.maximum(visits - 1, 0) + alpha.sum())).sum()
        alpha = np.clip(alpha * from_alpha / expected, *_ALPHA_RANGE)
        beta = float(np.clip(from_beta / (totals / others).sum(), *_BETA_RANGE))
    rows = by_row[:, _SUM].clip(0) + alpha
    cols = by_col[:, _SUM].clip(0) + beta * base[:, None]
    return first._replace(alpha=alpha, beta=beta).with_weights(rows, cols)


@compiled
def _echo(sums: Floats, prior: Floats, weights: Floats) -> None:
    """The echo is x/(1 − x), where x is the share of information lost by not seeing the components."""
    for i in range(len(sums)):
        n = 0.0
        mass = 0.0
        for k in range(len(prior)):
            n += sums[i, _SUM, k]
            mass += sums[i, _SUM, k] + weights[i] * prior[k]
        for k in range(len(prior) if n > 1 else 0):
            held = max(sums[i, _SUM, k], 0.0) + weights[i] * prior[k]
            lost = sums[i, _VARIANCE, k] / (held * max(1 - held / mass, 1e-9))
            lost = min(lost * (n - 1) / n * mass / (mass - 1), _MOST_LOST)
            sums[i, _ECHO, k] = lost / (1 - lost)
            sums[i, _MEAN, k] = held / mass
            sums[i, _VARIANCE, k] = 0.0


@compiled
def _sweep(entries: tuple, first_row: int, by_row: Floats, by_col: Floats, priors: tuple) -> tuple:
    """Share each entry of these rows anew, given all other samples. Returns what is due to α and to β."""
    starts, cols, counts, shares = entries
    alpha, pseudo_counts, groups, scales = priors  # β·mⱼ, each column's group, and 1/(Nₖ + β) in each group
    rank = len(alpha)
    weights = np.zeros(rank)
    evidence = np.zeros(rank)
    from_alpha = np.zeros(rank)
    from_beta = 0.0
    for i in range(len(by_row)):
        for entry in range(starts[first_row + i], starts[first_row + i + 1]):
            j = cols[entry]
            count = counts[entry]
            sample = min(count, 1.0)
            group = groups[j]
            prior = pseudo_counts[j]
            total = 0.0
            of_prior = 0.0
            for k in range(rank):
                old = shares[entry, k]
                row = by_row[i, _SUM, k] - sample * (old + by_row[i, _ECHO, k] * (old - by_row[i, _MEAN, k]))
                col = by_col[j, _SUM, k] - sample * (old + by_col[j, _ECHO, k] * (old - by_col[j, _MEAN, k]))
                row = max(row, 0.0) + alpha[k]
                evidence[k] = (max(col, 0.0) + prior) * scales[group, k]
                weights[k] = row * evidence[k]
                total += weights[k]
                of_prior += row * scales[group, k]
            inverse = 1.0 / total
            from_beta += count * inverse * of_prior * prior
            for k in range(rank):
                share = np.float64(np.float32(weights[k] * inverse))
                change = count * (share - shares[entry, k])
                variance = count * share * (1 - share)
                shares[entry, k] = share
                by_row[i, _SUM, k] += change
                by_col[j, _SUM, k] += change
                by_row[i, _VARIANCE, k] += variance
                by_col[j, _VARIANCE, k] += variance
                from_alpha[k] += count * inverse * evidence[k]
    return from_alpha, from_beta

"""The fit of stochastic factors to plentiful counts: plain EM on a table, over-relaxed.

With hundreds of samples behind each parameter, leaving one out changes nothing, and a step is three matrix
products, which is over ten times faster than a sweep of ``sparse_em``.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma

from lowrank_envs.support.checks import Floats

from .latent import ALPHA_RANGE, BETA_RANGE, Latent, group_totals, marginals, normalised
from .row_blocks import is_dense, map_blocks, row_blocks

_PLENTY = 50  # samples for each parameter; from here on the errors of the two fits agree within 1%
_STEPS = 24  # at one sample an entry; larger counts repay more, as their square root
_MOST_STEPS = 400
_PRIOR_SHARE = (
    1 / 3
)  # of the priors' pseudo-counts; all of them would blur the factors, as no sample is left out
_CACHED_CELLS = 1 << 16  # of the table at a time, so that their ratios stay in the processor's cache
_MOMENTUM = 0.75  # EM creeps along the directions in which components trade places
_LARGEST_PUSH = 2.0  # the factor by which momentum may change an entry
_SMALLEST_FACTOR = 1e-15  # the product of two stays a normal number in single precision


def suits(counts: csr_array, rank: int) -> bool:
    """Whether the counts are full and plentiful enough for this fit."""
    return is_dense(counts) and counts.data.sum() >= _PLENTY * rank * sum(counts.shape)


def fit(counts: csr_array, first: Latent, effort: float = 1.0) -> Latent:
    """Improve the factors ``first``, with ``effort`` times the usual steps."""
    blocks = row_blocks(counts, dense=True)
    base = marginals(counts, first.n_groups)[:, None]
    latest = first
    ahead = first
    depth = np.sqrt(max(1, counts.data.sum() / counts.nnz))
    for _ in range(int(effort * min(_STEPS * depth, _MOST_STEPS))):
        by_row, by_col = _expected_counts(blocks, ahead)
        alpha, beta = _priors(by_row, by_col, base, latest)
        earlier = latest
        by_row += _PRIOR_SHARE * alpha
        by_col += _PRIOR_SHARE * beta * base
        latest = normalised(by_row, by_col, alpha, beta, first.n_groups)
        rows = _pushed(latest.rows, earlier.rows)
        cols = _pushed(latest.cols, earlier.cols)
        ahead = normalised(rows, cols, alpha, beta, first.n_groups)
    return latest


def _pushed(latest: Floats, earlier: Floats) -> Floats:
    return latest * np.clip(1 + _MOMENTUM * (1 - earlier / latest), 1 / _LARGEST_PUSH, _LARGEST_PUSH)


def _expected_counts(blocks: list[tuple[slice, Any]], latent: Latent) -> tuple[Floats, Floats]:
    """The samples of each row and of each column that are due to each component."""
    left = np.maximum(latent.rows, _SMALLEST_FACTOR).astype(np.float32)
    right = np.maximum(latent.cols.T, _SMALLEST_FACTOR).astype(np.float32, order="C")
    by_row = np.empty_like(left)
    height = max(1, _CACHED_CELLS // right.shape[1])

    def share_out(rows: slice, table: Any) -> Any:
        by_col = np.zeros_like(right)
        for start in range(0, len(table), height):
            part = slice(start, start + height)
            weights = left[rows][part]
            ratios = weights @ right
            np.divide(table[part], ratios, out=ratios)
            by_row[rows][part] = ratios @ right.T
            by_col += weights.T @ ratios
        return by_col

    by_col = sum(map_blocks(share_out, blocks))
    return by_row * latent.rows, np.transpose(by_col) * latent.cols


def _priors(by_row: Floats, by_col: Floats, base: Floats, latent: Latent) -> tuple[Floats, float]:
    """One step of Minka's fixed point for α and for β."""
    alpha = latent.alpha
    beta = latent.beta
    gained = (digamma(by_row + alpha) - digamma(alpha)).sum(axis=0)
    expected = (digamma(by_row.sum(axis=1) + alpha.sum()) - digamma(alpha.sum())).sum()
    alpha = np.clip(alpha * gained / expected, *ALPHA_RANGE)
    gained = (base * (digamma(by_col + beta * base) - digamma(beta * base))).sum()
    expected = (digamma(group_totals(by_col, latent.n_groups) + beta) - digamma(beta)).sum()
    return alpha, float(np.clip(beta * gained / expected, *BETA_RANGE))

"""The refined transition estimator: a spectral start, stochastic factors, then each row's own counts.

Held-out counts choose the rank, and how far the low-rank model is trusted.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array, diags_array

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats

from . import latent, shrinkage
from .directions import confirmed_rank, directions, hold_out, scales
from .latent import Latent
from .shrinkage import Shrinkage

_FIRST_RANK = 12  # the search starts at or below it, since the cost of a fit grows with the rank
_PLENTY = 200_000
_SCAN_PER_ENTRY = 100  # signed factors need a scan of all S² entries, and only pay with plentiful data
_FLOOR = 0.01  # of the marginal: the least probability that signed factors give


class Refined(NamedTuple):
    """P = sparse + rows @ cols.T, and the worth k of the low-rank prior in samples."""

    sparse: Any
    rows: Floats
    cols: Floats
    strength: float


class _Fit(NamedTuple):
    prior: Latent
    shrinkage: Shrinkage
    loss: float


def refine(counts: csr_array, rank: int | None) -> Refined:
    """The estimate from a square matrix of counts, not all zero."""
    train, held = hold_out(counts)
    guess, left, right = confirmed_rank(train, held) if rank is None else (rank, *directions(train, rank))

    @cache
    def fit(size: int) -> _Fit:
        """Where rows turn out to repeat themselves, the prior is fitted again without the repeats."""
        prior = latent.fit(train, latent.start(train, left[:, :size]))
        first = _Fit(prior, *shrinkage.choose(counts, held, prior.at(held)))
        if first.shrinkage.strength == np.inf:
            return first
        prior = _refit(train, first)
        return _Fit(prior, *shrinkage.choose(counts, held, prior.at(held)))

    # With much data the held-out test of directions is sharp, and other ranks are slow to try.
    settled = counts.nnz > _PLENTY and guess <= _FIRST_RANK and fit(guess).shrinkage.strength == np.inf
    searched = rank is None and held is not train and not settled
    best = fit(_search(lambda size: fit(size).loss + size, guess, left.shape[1]) if searched else guess)
    if held is not train and guess > 2 and counts.shape[0] ** 2 <= _SCAN_PER_ENTRY * counts.nnz:
        rows, cols, floor = _project(train, right[:, :guess])
        at_held = np.maximum(
            factors.entries(rows, cols, latent.entry_rows(held), held.indices), floor[held.indices]
        )
        patch, scale = _clip(rows, cols, floor)
        shrunk, loss = shrinkage.choose(counts, held, at_held * scale[latent.entry_rows(held)])
        if loss + guess < best.loss:
            rows, cols, floor = _project(counts, directions(counts, guess)[1])
            patch, scale = _clip(rows, cols, floor)
            own, weights = shrunk.split(counts)
            patch = diags_array(weights * scale) @ patch
            whole = csr_array(patch if own is None else own + patch)
            return Refined(whole, rows * (weights * scale)[:, None], cols, shrunk.strength)
    prior = _refit(counts, best)
    own, weights = best.shrinkage.split(counts)
    return Refined(own, prior.rows * weights[:, None], prior.cols, best.shrinkage.strength)


def _search(loss: Callable[[int], float], guess: int, most: int) -> int:
    """A rank of locally least loss, on a geometric ladder through the guess."""
    ladder = [guess]
    while ladder[0] > 1:
        ladder.insert(0, ladder[0] - max(1, ladder[0] // 3 if ladder[0] > _FIRST_RANK else ladder[0] // 5))
    while ladder[-1] < most:
        ladder.append(min(most, ladder[-1] + 1 + ladder[-1] // 5))
    first = place = max(i for i, size in enumerate(ladder) if size <= min(guess, _FIRST_RANK))
    while place + 1 < len(ladder) and loss(ladder[place + 1]) < loss(ladder[place]):
        place += 1
    while 0 < place <= first and loss(ladder[place - 1]) < loss(ladder[place]):
        place -= 1
    return ladder[place]


def _refit(counts: csr_array, fit: _Fit) -> Latent:
    exact = fit.shrinkage.strength == np.inf
    evidence = counts if exact else fit.shrinkage.draws(counts, fit.prior.at(counts))
    return latent.fit(evidence, fit.prior, effort=0.3 if counts.nnz > _PLENTY else 1.0)


def _project(counts: csr_array, right: Floats) -> tuple[Floats, Floats, Floats]:
    """Signed factors of the rows' frequencies projected on these directions, and a floor for each column.

    A kernel of rank r need not have non-negative factors of rank r, or of any small rank.
    """
    base = latent.marginal(counts)
    rows = (counts @ right + 1e-6 * base @ right) / (counts.sum(axis=1)[:, None] + 1e-6)
    return rows, right / scales(counts, 0)[:, None] ** 2, _FLOOR * base


def _clip(rows: Floats, cols: Floats, floor: Floats) -> tuple[csr_array, Floats]:
    """What lifts every entry to its floor, and the scale that then makes each row sum to one."""
    blocks = factors.row_blocks((len(rows), len(cols)))
    patch = sparse.vstack([csr_array(np.maximum(floor - rows[block] @ cols.T, 0)) for block in blocks], "csr")
    return patch, 1 / (patch.sum(axis=1) + rows @ cols.sum(axis=0))

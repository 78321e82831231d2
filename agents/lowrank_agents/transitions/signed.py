"""Signed factors: each row's frequencies projected on the leading singular directions, lifted to a floor.

A kernel of rank r need not have non-negative factors of rank r, or of any small rank.
"""

from typing import NamedTuple

from scipy import sparse
from scipy.sparse import csr_array

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints

from .counts import as_sparse, marginal, scaled_rows
from .directions import scales

_CELLS_PER_ENTRY = 100  # the floor needs a scan of all cells, and signed factors only pay with plentiful data
_FLOOR = 0.01  # of the marginal: the least probability given
_EMPTY_ROW = 1e-6  # samples of the marginal added to each row, so that one with none is typical


class Signed(NamedTuple):
    """Q = ``patch + rows @ cols.T``, where the patch lifts the entries that fall below the floor."""

    patch: csr_array
    rows: Floats
    cols: Floats

    def at(self, rows: Ints, cols: Ints) -> Floats:
        """The probability of each of these entries."""
        return factors.entries(self.rows, self.cols, rows, cols) + self.patch[rows, cols]


def suits(counts: csr_array, rank: int) -> bool:
    """Whether signed factors could beat stochastic ones, which hold every kernel of rank 2."""
    return rank > 2 and counts.shape[0] * counts.shape[1] <= _CELLS_PER_ENTRY * counts.nnz


def fit(counts: csr_array, right: Floats) -> Signed:
    """The signed factors along these directions (S, r) of the columns."""
    base = marginal(counts.sum(axis=0))
    rows = (counts @ right + _EMPTY_ROW * base @ right) / (counts.sum(axis=1)[:, None] + _EMPTY_ROW)
    cols = right / scales(counts, 0)[:, None] ** 2
    blocks = factors.row_blocks(counts.shape)
    patch = sparse.vstack([as_sparse(_FLOOR * base - rows[block] @ cols.T) for block in blocks], "csr")
    scale = 1 / (patch.sum(axis=1) + rows @ cols.sum(axis=0))
    return Signed(scaled_rows(patch, scale), rows * scale[:, None], cols)

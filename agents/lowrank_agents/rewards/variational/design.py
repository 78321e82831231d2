"""Which cells were seen, and sums over them for each level.

Cells are cut into blocks by their number alone, so any number of threads gives the same sums.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.threads import BLOCK, thread_map

from ..low_rank import PLENTY, Pair
from .levels import Levels, flat, joined, outer


class Design:
    """The places of cells, sorted by arm, on a grid of any number of factors.

    Attributes:
        seen: for each factor, the levels that have a cell.
        step: the number of cells in a block.
    """

    def __init__(self, shape: tuple[int, ...], levels: Ints) -> None:
        self.shape = shape
        self.levels = levels
        self.size = levels.shape[1]
        self.seen = [np.flatnonzero(np.bincount(at)) for at in levels]
        self.step = max(BLOCK, PLENTY * sum(shape)) if len(shape) == 2 else BLOCK
        self._blocks = [slice(start, start + self.step) for start in range(0, self.size, self.step)]
        self._patterns = thread_map(self._pattern, self._blocks) if len(shape) == 2 else []

    def _pattern(self, cells: slice) -> tuple[slice, slice, Any]:
        """A block's cells, the rows that they span, and a sparse matrix of those rows with its transpose."""
        rows, cols = self.levels[:, cells]
        span = slice(rows[0], rows[-1] + 1)
        starts = np.searchsorted(rows, np.arange(span.start, span.stop + 1))
        narrow = np.int32 if max(self.shape[1], len(cols)) < 2**31 else np.int64
        arrays = np.empty(len(cols)), cols.astype(narrow), starts.astype(narrow)
        matrix = sparse.csr_array(arrays, (len(starts) - 1, self.shape[1]))
        return cells, span, (matrix, matrix.T)

    def totals(self, factor: int, values: Floats) -> Floats:
        """The sum of the cells' values for each level of the factor."""
        if len(self.shape) == 2:
            return self.product(factor, values, np.ones(self.shape[1 - factor]))
        return np.bincount(self.levels[factor], values, self.shape[factor]).astype(float)

    def product(self, factor: int, values: Floats, table: Floats) -> Floats:
        """For a matrix with these values at the cells: it times ``table`` or, for factor 1, its transpose."""
        table = np.ascontiguousarray(table)

        def part(pattern: tuple[slice, slice, Any]) -> Floats:
            cells, span, matrices = pattern
            matrices[factor].data = values[cells]
            return matrices[factor] @ (table[span] if factor else table)

        total = np.zeros((self.shape[factor], *table.shape[1:]))
        for (_, span, _), sums in zip(self._patterns, thread_map(part, self._patterns), strict=True):
            total[slice(None) if factor else span] += sums
        return total

    def normal_equations(self, factor: int, sides: Sequence[Levels], weights: Floats, pulls: Floats) -> Pair:
        """The matrix and the right side of each level's weighted least squares, given the other factors.

        ``pulls`` are the cells' working values times their ``weights``.
        """
        width = sides[0].mean.shape[1]
        i, j = np.triu_indices(width)
        (nothing,) = flat((1,), 0.0)  # the other factors of a grid that has only one

        def moments(others: Levels) -> Floats:
            products = others.cov + outer(others.mean)
            products[:, 0, 0] = others.mean[:, 0]  # the effect times its regressor, which is 1
            return np.hstack([others.regressors(), products[:, i, j]])

        def part(cells: slice) -> Floats:
            rest = [other for other in range(len(sides)) if other != factor]
            others = joined([sides[other] for other in rest], self.levels[rest, cells]) if rest else nothing
            lines = np.hstack(
                [weights[cells, None] * moments(others), pulls[cells, None] * others.regressors()]
            )
            own = self.levels[factor, cells]
            picker = (np.ones(len(own)), own, np.arange(len(own) + 1))
            return sparse.csc_array(picker, (self.shape[factor], len(own))) @ lines

        if len(sides) == 2:
            other = sides[1 - factor]
            sums = self.product(factor, weights, moments(other))
            pulled = self.product(factor, pulls, other.regressors())
        else:
            sums, pulled = np.split(np.sum(thread_map(part, self._blocks), axis=0), [-width], axis=1)
        # The others' effects are no regressor: they move to the right side, and 1 takes their place.
        information = np.empty((len(sums), width, width))
        information[:, i, j] = information[:, j, i] = sums[:, width:]
        linear = pulled - information[:, 0]
        information[:, 0] = information[:, :, 0] = sums[:, :width]
        return information, linear

"""The mean rewards of a bandit: a table where that is small or the user's own, two factors otherwise.

The means of more than two factors are held folded into a matrix with the same arms.
"""

from functools import cached_property

import numpy as np

from ..support import factors
from ..support.checks import Floats, Ints, require_memory

_LARGEST_TABLE = 1 << 20


class DenseMeans:
    """A full table. An arm is ``row * n + column``."""

    def __init__(self, table: Floats) -> None:
        self.shape: tuple[int, int] = (table.shape[0], table.shape[1])
        self._flat = table.flatten()
        self.row_best: Floats = table.max(axis=1)
        self.lowest = float(table.min())

    def of_arm(self, arm: int) -> float:
        return self._flat.item(arm)

    def of_arms(self, arms: Ints) -> Floats:
        return self._flat.take(arms)

    def to_dense(self) -> Floats:
        return self._flat.reshape(self.shape)


class FactoredMeans:
    """The matrix ``left @ right.T``, built only by ``to_dense``."""

    def __init__(self, left: Floats, right: Floats) -> None:
        self.shape = (len(left), len(right))
        self._left = left
        self._right = right
        self.row_best = self._at_row_argmax(left)

    @cached_property
    def lowest(self) -> float:
        return float(self._at_row_argmax(-self._left).min())

    def _at_row_argmax(self, left: Floats) -> Floats:
        # Read through of_arms, so that the best arm's regret is exactly zero.
        return self.of_arms(np.arange(len(left)) * self.shape[1] + factors.row_argmax(left, self._right))

    def of_arm(self, arm: int) -> float:
        return self.of_arms(np.array([arm])).item()

    def of_arms(self, arms: Ints) -> Floats:
        return factors.entries(self._left, self._right, *np.divmod(arms, self.shape[1]))

    def to_dense(self) -> Floats:
        m, n = self.shape
        require_memory(8 * m * n, f"the dense {m:,} x {n:,} matrix of means")
        return self._left @ self._right.T


Means = DenseMeans | FactoredMeans


def from_factors(left: Floats, right: Floats) -> Means:
    """The matrix ``left @ right.T``, as a table if that is small."""
    small = len(left) * len(right) <= _LARGEST_TABLE
    return DenseMeans(left @ right.T) if small else FactoredMeans(left, right)

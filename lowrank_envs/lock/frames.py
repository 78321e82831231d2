"""The lock's frames."""

from functools import cached_property

import numpy as np

from ..render import RED, CountMap, Frame, panel
from ..support.checks import Ints


class LockMap(CountMap):
    """A row for each action and a column for each live state: the right actions, and those tried.

    Args:
        combination: (depth, 2), the right actions.
        n_actions: the number of actions.
    """

    def __init__(self, combination: Ints, n_actions: int) -> None:
        super().__init__((n_actions, combination.size))
        self._right = combination.ravel()

    def add(self, levels: Ints, states: Ints, actions: Ints) -> None:
        """Count actions taken in live states."""
        self._count(actions, 2 * levels + states)

    @cached_property
    def _truth(self) -> Frame:
        cells = np.zeros(self._counts.shape)
        cells[self._cell(self._right, np.arange(len(self._right)))] = 1
        return panel(cells, "viridis", None, RED)

    def frame(self) -> Frame:
        """The two panels side by side."""
        return self._draw(self._truth)

"""Frames: the hidden matrix on the left, and how often each entry has been sampled on the right.

A matrix with more than 200 rows or columns is shown by evenly spaced ones, and its counts are pooled.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .support.checks import Floats, Ints

Frame = NDArray[np.uint8]
_MOST_CELLS = 200
_PANEL = 2 * _MOST_CELLS  # pixels
_MARGIN = 16
_BACKGROUND = 235, 235, 235
_RED = 255, 40, 40
_CYAN = 0, 220, 255


class CountMap(ABC):
    """How often each entry has been sampled, and the frame that shows it beside the truth."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._counts = np.zeros([min(size, _MOST_CELLS) for size in shape], np.int64)
        self._last: tuple[int, int] | None = None

    @abstractmethod
    def _truth(self) -> tuple[Floats, tuple[int, int] | None]:
        """The hidden value of each cell, and the cell to mark, if any."""

    def _cell(self, row: Any, col: Any) -> tuple[Any, Any]:
        m, n = self._shape
        height, width = self._counts.shape
        return row * height // m, col * width // n

    def add(self, rows: Any, cols: Any) -> None:
        """Count one sample, or arrays of them."""
        if isinstance(rows, int):
            self._last = self._cell(rows, cols)
            self._counts[self._last] += 1
        elif rows.size:
            np.add.at(self._counts, self._cell(rows, cols), 1)
            self._last = self._cell(rows.flat[-1], cols.flat[-1])

    def _shown(self) -> list[Ints]:
        """The first row, and the first column, of each cell."""
        sizes = zip(self._shape, self._counts.shape, strict=True)
        return [-(-np.arange(cells) * size // cells) for size, cells in sizes]

    @cached_property
    def _left(self) -> Frame:
        return _panel(*self._truth(), "viridis", _RED)

    def frame(self) -> Frame:
        """The two panels side by side."""
        truth = self._left
        counts = _panel(np.log1p(self._counts), self._last, "magma", _CYAN)
        frame = np.full(
            (len(truth) + 2 * _MARGIN, 2 * truth.shape[1] + 3 * _MARGIN, 3), _BACKGROUND, np.uint8
        )
        frame[_MARGIN:-_MARGIN, _MARGIN : _MARGIN + truth.shape[1]] = truth
        frame[_MARGIN:-_MARGIN, -_MARGIN - truth.shape[1] : -_MARGIN] = counts
        return frame


class PullMap(CountMap):
    """A bandit's means, with the best entry in red, and its pulls, with the latest in cyan."""

    def __init__(self, matrix: Any) -> None:
        super().__init__(matrix.shape)
        self._matrix = matrix

    def _truth(self) -> tuple[Floats, tuple[int, int] | None]:
        rows, cols = self._shown()
        n = self._shape[1]
        of_arms = self._matrix.of_arms
        row = self._matrix.row_best.argmax()
        best = self._cell(row, of_arms(row * n + np.arange(n)).argmax())
        return of_arms(rows[:, None] * n + cols), best


class VisitMap(CountMap):
    """An MDP's kernel, averaged over actions, and the moves made, with the latest in cyan."""

    def __init__(self, kernel: Any) -> None:
        super().__init__((kernel.n_states, kernel.n_states))
        self._kernel = kernel

    def _truth(self) -> tuple[Floats, tuple[int, int] | None]:
        shown = self._shown()[0]
        kernel = self._kernel
        if kernel.sparse is not None:
            starts = kernel.n_states * np.arange(kernel.n_actions)
            total = np.sum([kernel.sparse[start + shown][:, shown].toarray() for start in starts], axis=0)
        elif kernel.left is None:
            total = kernel.right[:, shown[:, None], shown].sum(axis=0)
        else:
            total = np.tensordot(kernel.left[:, shown], kernel.right[:, :, shown], ([0, 2], [0, 1]))
        return np.sqrt(total), None


class LockMap(CountMap):
    """A row for each action and a column for each live state: the right actions, and those tried."""

    def __init__(self, combination: Ints, n_actions: int) -> None:
        super().__init__((n_actions, combination.size))
        self._right = combination.ravel()

    def _truth(self) -> tuple[Floats, tuple[int, int] | None]:
        cells = np.zeros(self._counts.shape)
        cells[self._cell(self._right, np.arange(len(self._right)))] = 1
        return cells, None


class StateMap(CountMap):
    """The plane of the first two coordinates: the density of the components, and the states visited."""

    def __init__(self, centres: Floats, noise_std: float) -> None:
        self._side = _MOST_CELLS // 4
        super().__init__((self._side, self._side))
        self._reach = np.abs(centres[:, :2]).max() + 3 * noise_std
        self._centres = self.places(centres)
        self._spread = max(noise_std * self._side / (2 * self._reach), 0.5)

    def places(self, states: Any) -> Any:
        """The row and the column of each state, (2, n). A state of one number lies on the diagonal."""
        plane = states[:, [min(1, states.shape[1] - 1), 0]].T / self._reach
        return np.clip((plane + 1) * self._side / 2, 0, self._side - 1).astype(np.int64)

    def _truth(self) -> tuple[Floats, tuple[int, int] | None]:
        rows, cols = np.exp(-0.5 * ((np.arange(self._side) - self._centres[..., None]) / self._spread) ** 2)
        return rows.T @ cols, None


def _panel(values: Floats, marked: tuple[int, int] | None, colours: str, mark: tuple[int, int, int]) -> Frame:
    """A heat map whose sides are multiples of 16 pixels, as video encoders want, with one cell outlined."""
    from matplotlib import colormaps

    sides = [16 * max(2, -(-_PANEL * cells // (16 * max(values.shape)))) for cells in values.shape]
    rows, cols = (np.arange(side) * cells // side for side, cells in zip(sides, values.shape, strict=True))
    cells = colormaps[colours]((values - values.min()) / (np.ptp(values) or 1.0), bytes=True)[..., :3]
    image = cells[rows][:, cols]
    if marked is not None:
        top, bottom = np.searchsorted(rows, [marked[0], marked[0] + 1])
        left, right = np.searchsorted(cols, [marked[1], marked[1] + 1])
        image[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2] = mark
        image[top:bottom, left:right] = cells[marked]
    return image

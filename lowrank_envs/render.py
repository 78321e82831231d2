"""Frames: the hidden matrix on the left, and how often each entry has been sampled on the right.

A matrix with more than 200 rows or columns is shown by evenly spaced ones, and its counts are pooled.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .support.checks import Floats, Ints

Frame = NDArray[np.uint8]
_MOST_CELLS = 200  # two pixels each
_PANEL = 400  # pixels
_MARGIN = 16
_BACKGROUND = 235, 235, 235
RED = 255, 40, 40
_CYAN = 0, 220, 255


class CountMap:
    """How often each entry has been sampled, and the frame that shows it beside the truth."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._counts = np.zeros([min(size, _MOST_CELLS) for size in shape], np.int64)
        self._last: tuple[int, int] | None = None

    def _cell(self, row: Any, col: Any) -> tuple[Any, Any]:
        m, n = self._shape
        height, width = self._counts.shape
        return row * height // m, col * width // n

    def _count(self, rows: Any, cols: Any) -> None:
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

    def _draw(self, truth: Frame) -> Frame:
        counts = panel(np.log1p(self._counts), "magma", self._last, _CYAN)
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

    def add(self, arms: Ints | int) -> None:
        self._count(*divmod(arms, self._shape[1]))

    @cached_property
    def _truth(self) -> Frame:
        rows, cols = self._shown()
        n = self._shape[1]
        of_arms = self._matrix.of_arms
        row = self._matrix.row_best.argmax()
        best = self._cell(row, of_arms(row * n + np.arange(n)).argmax())
        return panel(of_arms(rows[:, None] * n + cols), "viridis", best, RED)

    def frame(self) -> Frame:
        return self._draw(self._truth)


class VisitMap(CountMap):
    """An MDP's kernel, averaged over actions, and the moves made, with the latest in cyan."""

    def __init__(self, kernel: Any) -> None:
        super().__init__((kernel.n_states, kernel.n_states))
        self._kernel = kernel

    def add(self, states: Ints | int, next_states: Ints | int) -> None:
        self._count(states, next_states)

    @cached_property
    def _truth(self) -> Frame:
        shown = self._shown()[0]
        kernel = self._kernel
        if kernel.sparse is not None:
            starts = kernel.n_states * np.arange(kernel.n_actions)
            total = np.sum([kernel.sparse[start + shown][:, shown].toarray() for start in starts], axis=0)
        elif kernel.left is None:
            total = kernel.right[:, shown[:, None], shown].sum(axis=0)
        else:
            total = np.tensordot(kernel.left[:, shown], kernel.right[:, :, shown], ([0, 2], [0, 1]))
        return panel(np.sqrt(total), "viridis", None, RED)

    def frame(self) -> Frame:
        return self._draw(self._truth)


def panel(values: Floats, colours: str, marked: tuple[int, int] | None, mark: tuple[int, int, int]) -> Frame:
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

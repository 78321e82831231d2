"""A grid read as a matrix, with or without labels."""

from dataclasses import dataclass, field

import numpy as np

from ..support.checks import Floats
from . import guesses
from .grid import BLANK, Grid, Labels
from .layout import Origin

Labelled = bool | str | None
SIDES = {True: (True, True), False: (False, False), "both": (True, True), "none": (False, False)}
SIDES |= {"rows": (True, False), "columns": (False, True)}
_LOG_HINT = "; if this is a log, name its results (--columns reward=NAME)"


@dataclass(frozen=True)
class Matrix:
    """A table of numbers.

    Attributes:
        values: the numbers, with NaN where a cell has none.
        row_labels: the name of each row, if the file gives them.
        col_labels: the name of each column, if the file gives them.
        notes: what the reader left out or assumed.
        status: the ``Status`` of each cell, if it came from text.
        origin: the file, for ``add_lines``.
    """

    values: Floats
    row_labels: Labels | None = None
    col_labels: Labels | None = None
    notes: tuple[str, ...] = ()
    status: np.ndarray | None = field(default=None, repr=False, compare=False)
    origin: Origin | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        m, n = self.values.shape
        sides = [name for name, side in (("row", self.row_labels), ("column", self.col_labels)) if side]
        labels = " and ".join(sides) or "no"
        return f"a {m} x {n} matrix with {labels} labels and {np.isnan(self.values).sum():,} blank cell(s)"


def to_matrix(grid: Grid, labels: Labelled, origin: Origin) -> Matrix:
    by_row, by_col = SIDES[_has_labels(grid) if labels is None else labels]
    short = grid.lengths < grid.columns[-1]
    if short.any():
        line = short.argmax()
        longest = short.argmin()
        raise ValueError(
            f"line {grid.lines[line]} has {grid.lengths[line]} cell(s), "
            f"but line {grid.lines[longest]} has {grid.lengths[longest]}"
        )
    rows = slice(int(by_col), None)
    cols = slice(int(by_row), None)
    body = grid.rows(rows).cols(cols)
    if not body.codes.size:
        raise ValueError(
            "it has labels but no numbers; if the first row and column are data, use --labels none"
        )
    col_labels = _edge(grid.rows(slice(1)).cols(cols), "column") if by_col else None
    status = body.statuses()
    hint = f"; leave out a column of notes with --skip{_LOG_HINT}" if body.text_columns().any() else ""
    values = body.numbers(status, hint)
    row_labels = _edge(grid.rows(rows).cols(slice(1)), "row") if by_row else None
    if labels is None:
        guesses.check_labels(grid, values, by_row)
    guesses.refuse_margins(body, values, row_labels, col_labels, trusted=labels is not None)
    return Matrix(values, row_labels, col_labels, (), status, origin._replace(cells=body))


def _has_labels(grid: Grid) -> bool:
    """Labels stand under a text or blank corner. A blank one among other blanks is a missing number."""
    wordy = grid.wordy()
    if grid.codes[0, 0] != BLANK:
        corner = grid.rows(slice(1)).cols(slice(1)).text_columns()[0]
        return bool(corner or (wordy[0, 1:].size and wordy[0, 1:].all()))
    edges = np.concatenate([grid.codes[0, 1:], grid.codes[1:, 0]])
    return bool(wordy[0].any() or wordy[:, 0].any() or not np.isnan(grid.values[edges]).any())


def _edge(cells: Grid, side: str) -> Labels:
    codes = cells.codes.ravel()
    hint = "; --labels none, rows or columns says which labels the file has"
    cells.refuse(cells.codes == BLANK, f"should be a {side} label{hint}")
    repeated = np.ones(len(codes), bool)
    repeated[np.unique(codes, return_index=True)[1]] = False
    cells.refuse(repeated, f"repeats a {side} label{hint}{_LOG_HINT if side == 'row' else ''}")
    return tuple(cells.texts[code] for code in codes)

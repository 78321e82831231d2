"""A grid read as a matrix, with or without labels."""

from dataclasses import dataclass

import numpy as np

from ..support.checks import Floats
from .grid import BLANK, Grid

Labelled = bool | str | None
SIDES = {True: (True, True), False: (False, False), "both": (True, True), "none": (False, False)}
SIDES |= {"rows": (True, False), "columns": (False, True)}
_TOTALS = ("total", "totals", "sum")
_LOG_HINT = "; if this is a log, name its columns (--columns row=NAME,col=NAME,reward=NAME)"


@dataclass(frozen=True)
class Matrix:
    """``values`` has NaN for blanks. ``notes`` say what the reader left out."""

    values: Floats
    row_labels: tuple[str, ...] | None = None
    col_labels: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        m, n = self.values.shape
        sides = [name for name, side in (("row", self.row_labels), ("column", self.col_labels)) if side]
        labels = " and ".join(sides) or "no"
        return f"a {m} x {n} matrix with {labels} labels and {np.isnan(self.values).sum():,} blank cell(s)"


def to_matrix(grid: Grid, labels: Labelled) -> Matrix:
    by_row, by_col = SIDES[_has_labels(grid) if labels is None else labels]
    short = grid.lengths < grid.columns[-1]
    if short.any():
        line, longest = short.argmax(), short.argmin()
        raise ValueError(
            f"line {grid.lines[line]} has {grid.lengths[line]} cell(s), "
            f"but line {grid.lines[longest]} has {grid.lengths[longest]}"
        )
    rows, cols = slice(int(by_col), None), slice(int(by_row), None)
    body = grid.rows(rows).cols(cols)
    if not body.codes.size:
        raise ValueError(
            "it has labels but no numbers; if the first row and column are data, use --labels none"
        )
    col_labels = _edge(grid.rows(slice(1)).cols(cols), "column") if by_col else None
    values = body.numbers(_LOG_HINT if body.wordy().mean(axis=0).max() > 0.5 else "")
    row_labels = _edge(grid.rows(rows).cols(slice(1)), "row") if by_row else None
    for names, table, side in ((row_labels, values, "row"), (col_labels, values.T, "column")):
        if names and _ends_in_total(names[-1].lower(), table):
            raise ValueError(f"the last {side}, {names[-1]!r}, holds totals and not data: delete it")
    notes = [
        f"The {side} labels look like data: if they are, use --labels {other}."
        for side, other, edge in (
            ("row", "columns", grid.codes[1:, 0]),
            ("column", "rows", grid.codes[0, 1:]),
        )
        if labels is None
        and by_row
        and np.isfinite(grid.values[edge]).all()
        and (grid.values[edge] % 1).any()
    ]
    return Matrix(values, row_labels, col_labels, tuple(notes))


def _has_labels(grid: Grid) -> bool:
    """Labels stand under a text or blank corner. A blank one among other blanks is a missing number."""
    wordy = grid.wordy()
    if grid.codes[0, 0] != BLANK:
        return bool(wordy[0, 0] or (wordy[0, 1:].size and wordy[0, 1:].all()))
    edges = np.concatenate([grid.codes[0, 1:], grid.codes[1:, 0]])
    return bool(wordy[0].any() or wordy[:, 0].any() or not np.isnan(grid.values[edges]).any())


def _edge(cells: Grid, side: str) -> tuple[str, ...]:
    codes = cells.codes.ravel()
    hint = "; --labels none, rows or columns says which labels the file has"
    cells.refuse(cells.codes == BLANK, f"should be a {side} label{hint}")
    repeated = np.ones(len(codes), bool)
    repeated[np.unique(codes, return_index=True)[1]] = False
    cells.refuse(repeated, f"repeats a {side} label{hint}{_LOG_HINT if side == 'row' else ''}")
    return tuple(cells.texts[code] for code in codes)


def _ends_in_total(name: str, table: Floats) -> bool:
    if name in _TOTALS and len(table) > 2:
        with np.errstate(over="ignore", invalid="ignore"):
            return bool(np.isclose(np.nansum(table[:-1], axis=0), table[-1], rtol=1e-3).any())
    return name == "grand total"

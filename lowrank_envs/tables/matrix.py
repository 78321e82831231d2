"""A grid read as a matrix. A guess about its labels is checked against its numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..support.checks import Floats
from . import roles
from .formats import Origin
from .grid import Grid, Labels

Labelled = bool | str | None
SIDES = {"both": (True, True), "none": (False, False), "rows": (True, False), "columns": (False, True)}
_LOG_HINT = "; if this is a log, name its results (--columns reward=NAME)"
_ID = re.compile(r"(?i)(.*[\W_])?id|index|rows?|unnamed\W*0")
_MARGINS = {"total", "grandtotal", "sum", "all", "overall", "mean", "average", "avg", "median"}
_LAST_MARGINS = 3  # how many lines at the end may be margins, as in mean, deviation and count
_COINCIDENCE = 0.02  # a line is a margin if data would match the others' mean or sum less often than this
_OTHER_SCALE = 10  # labels are told from data if their typical sizes differ by this factor
_SORTED_LINES = 4  # data are rarely in rising order over so many lines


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


def to_matrix(grid: Grid, labels: str | None) -> tuple[Matrix, Grid]:
    """The matrix, and the cells that hold its numbers. ``labels`` is one of the ``SIDES``, if it is known."""
    by_row, by_col = SIDES[labels or ("both" if _has_labels(grid) else "none")]
    if (short := grid.lengths < grid.columns[-1]).any():
        lines = [f"line {grid.lines[at]} has {grid.lengths[at]}" for at in (short.argmax(), short.argmin())]
        raise ValueError(f"{lines[0]} cell(s), but {lines[1]}")
    body = grid[by_col:, by_row:]
    if not body.codes.size:
        raise ValueError("it has labels but no numbers; if all of it is data, use --labels none")
    cols = _edge(grid[:1, by_row:], "column") if by_col else None
    hint = f"; leave out a column of notes with --skip{_LOG_HINT}" if body.text_columns.any() else ""
    values = body.numbers(marks=True, hint=hint)
    rows = _edge(grid[by_col:, :1], "row") if by_row else None
    if labels is None:
        _check_labels(grid, values[np.isfinite(values)], by_row)
    _refuse_margins(values, rows or (), cols or (), "row", trusted=labels is not None)
    _refuse_margins(values.T, cols or (), rows or (), "column", trusted=labels is not None)
    return Matrix(values, rows, cols, (), body.statuses), body


def _has_labels(grid: Grid) -> bool:
    """Labels stand under a text or blank corner. A blank one among other blanks is a missing number."""
    if grid.header[0]:
        return bool(grid[:1].text_columns[0] or (len(grid.columns) > 1 and grid[:1, 1:].wordy.all()))
    edges = np.append(grid[:1, 1:].values, grid[1:, :1].values)
    return bool(np.isinf(edges).any() or not np.isnan(edges).any())


def _edge(cells: Grid, side: str) -> Labels:
    codes = cells.codes.ravel()
    hint = "; --labels none, rows or columns says which labels the file has"
    cells.refuse(~cells.filled, f"should be a {side} label{hint}")
    repeated = np.ones(len(codes), bool)
    repeated[np.unique(codes, return_index=True)[1]] = False
    cells.refuse(repeated, f"repeats a {side} label{hint}{_LOG_HINT if side == 'row' else ''}")
    return tuple(cells.texts[code] for code in codes)


def _check_labels(grid: Grid, data: Floats, labelled: bool) -> None:
    """Refuse numbers that were taken for labels but look like data, and the reverse."""
    corner, *others = grid.header
    line = grid[:1].values[0]
    column = grid[1:, :1].values[:, 0]
    numeric_line = not np.isinf(line[1:]).any()
    numeric_column = not np.isinf(column).any()
    if not labelled and len(line) > 2 and np.array_equal(line, range(len(line))) and (data % 1).any():
        raise ValueError("its first line, 0, 1, 2, ..., may be labels: say --labels columns or --labels none")
    if not (labelled and corner and data.size) or numeric_line == numeric_column:
        return
    doubt = f"{corner!r}, could hold labels or data: say --labels both if they are labels, or else --labels"
    if numeric_line and not _are_labels(line[1:], data, 1):
        raise ValueError(f"its first line, {doubt} rows")
    is_labels = numeric_line or _ID.fullmatch(corner) or _are_labels(column, data, _SORTED_LINES)
    if numeric_column and (_continues(corner, others) or not is_labels):
        raise ValueError(f"its first column, {doubt} columns")


def _are_labels(edge: Floats, data: Floats, sorted_lines: int) -> bool:
    """Whether numbers are unlike the data: sorted, evenly spaced, round, or of another size."""
    steps = np.diff(edge)
    size = np.median(np.abs(edge))
    rising = len(edge) >= sorted_lines and (steps > 0).all()
    even = steps.tolist() == [1] or (len(edge) > 2 and np.allclose(steps, steps[0]))
    rounder = any(not (edge % unit).any() and np.mean(data % unit > 0) > 0.5 for unit in (1, 5))
    apart = size > _OTHER_SCALE * np.abs(data).max() or _OTHER_SCALE * size < np.abs(data).min()
    return bool(np.isfinite(size) and (rising or even or rounder or apart))


def _continues(label: str, others: Sequence[str]) -> bool:
    """Whether a label belongs to one series with others, as ``c3`` with ``c2``, or ``C`` with ``B``."""
    own, *ends = (re.sub(r"[-+.,\d]+|^[A-Za-z]$", "0", text) for text in (label, others[0], others[-1]))
    return own in ends


def _refuse_margins(values: Floats, labels: Labels, across: Labels, side: str, trusted: bool) -> None:
    """Refuse a first or last line that is the sum or mean of the others. If ``trusted``, only by name."""
    if len(labels) < 3:
        return
    for place in (*range(max(len(labels) - _LAST_MARGINS, 2), len(labels)), 0):
        label = labels[place]
        rest = slice(place) if place else slice(1, None)
        named = roles.plain(label) in _MARGINS and not label.startswith("=")  # =SUM(A1) is only a label here
        named |= label == labels[-1] and set(labels) & set(across) == {label}  # as in a pivot table
        suspected = named or not (trusted or _continues(label, labels[rest]))
        if suspected and _is_margin(values[place], values[rest], named):
            raise ValueError(
                f"the {side} {label!r} holds totals or means of the others, and not data: delete it, or "
                f"leave it out with --skip {label!r}{'' if named else '; if it is data, say --labels both'}"
            )


def _is_margin(line: Floats, rest: Floats, named: bool) -> bool:
    """Whether a line equals the others' sum or mean within rounding, and more closely than by chance."""
    known = np.isfinite(line) & np.isfinite(rest).any(axis=0)
    line = line[known]
    rest = rest[:, known]
    low = np.nanmin(rest, axis=0)
    high = np.nanmax(rest, axis=0)
    with np.errstate(all="ignore"):
        rounding = next((0.5 / 10**digits for digits in range(15) if (line.round(digits) == line).all()), 0)
        # A pivot table averages the raw results and not its cells, so its margin only lies among them.
        if named and known.any() and ((low - rounding <= line) & (line <= high + rounding)).all():
            return True
        spread = np.maximum(high, line) - np.minimum(low, line)
        for margin, terms in ((np.nansum(rest, axis=0), len(rest) ** 0.5), (np.nanmean(rest, axis=0), 1)):
            slack = rounding * (1 + terms * (rest % 1).any()) + 1e-9 * np.abs(line)
            close = np.abs(margin - line) <= slack
            chance = np.minimum(2 * slack / spread, 1).prod()
            if (named and close.any()) or (close.all() and chance < _COINCIDENCE):
                return True
    return False

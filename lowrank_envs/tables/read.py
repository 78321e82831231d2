"""The one reader behind every command and ``means=``."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..support import checks
from . import formats, header
from .grid import BLANK, Grid
from .logs import KINDS, Pairs, RewardLog, Steps, to_log
from .matrix import SIDES, Labelled, Matrix, to_matrix

Table = Matrix | RewardLog | Pairs | Steps


def read_table(
    path: str | os.PathLike[str],
    kind: str | None = None,
    columns: header.Columns | None = None,
    labels: Labelled = None,
) -> Table:
    """Read delimited text (gzip too), an .xlsx workbook or an .npy array. ``str`` of the result describes it.

    Args:
        kind: ``"matrix"``, ``"rewards"``, ``"pairs"``, ``"trajectory"`` or ``"steps"``, if known.
        columns: for a log, the name or number (from 1) of the column in each role: ``{"reward": "yield"}``.
        labels: for a matrix, whether it has labels: True, False, ``"rows"`` or ``"columns"``.
    """
    if kind is not None:
        checks.one_of(kind, "kind", KINDS)
    if labels is not None:
        if not isinstance(labels, bool):
            checks.one_of(labels, "labels", [side for side in SIDES if isinstance(side, str)])
        kind = kind or "matrix"
    if (kind == "matrix" and columns) or (kind != "matrix" and labels is not None):
        raise ValueError("labels are an option for a matrix, and columns for a log")
    chosen = header.by_role(columns or {})
    file = Path(path).expanduser()
    try:
        if not file.exists() or file.is_dir():
            raise ValueError("there is no such file")
        return _read(file, kind, chosen, labels)
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


def read_matrix(path: str | os.PathLike[str], labels: Labelled = None) -> Matrix:
    """A matrix, with NaN for blanks. A reward log gives the mean of each cell."""
    table = read_table(path, labels=labels)
    if isinstance(table, RewardLog):
        return table.cell_means()
    if not isinstance(table, Matrix):
        raise ValueError(f"{path}: a matrix of rewards is needed, but it holds {table}")
    return table


def _read(file: Path, kind: str | None, chosen: header.Columns, labels: Labelled) -> Table:
    if file.suffix.lower() == ".npy" and not chosen and not any(SIDES[labels or False]):
        array = formats.load_array(file)
        if array.ndim == 1 and array.dtype.kind in "iuU":
            kind = kind or "trajectory"
        if kind in (None, "matrix") and array.dtype.kind != "U":
            values = np.array(array, np.float64, ndmin=2)
            checks.finite(np.where(np.isnan(values), 0.0, values), "its numbers")
            return Matrix(values)
    source = formats.open_source(file)
    whole = Grid.of(source)
    grid = _without_empty(whole)
    notes = list(source.notes)
    if start := header.find_start(grid, kind, chosen):
        notes.append(f"Skipped the title above line {grid.lines[start]}.")
        grid = _without_empty(grid.rows(slice(start, None)))
    kind = kind or header.find_kind(grid, chosen)
    table: Table
    if kind == "matrix":
        table = to_matrix(grid, labels)
        inside = whole.rows((whole.lines > grid.lines[0]) & (whole.lines < grid.lines[-1]))
        if table.row_labels is None and (~inside.codes.any(axis=1) & (inside.lengths > 1)).any():
            notes.append("Skipped a line of empty cells; write NA in it if it is a row of the matrix.")
    else:
        body, places = header.find_roles(grid, kind, chosen)
        table = to_log(body, kind, places)
        names = grid.row_text(0) if len(body.codes) < len(grid.codes) else list(map(str, grid.columns))
        if any(names[place].lower() not in header.NAMES[role][0].split() for role, place in places.items()):
            notes.append(f"Columns: {', '.join(f'{role} = {names[at]!r}' for role, at in places.items())}.")
    return replace(table, notes=(*notes, *table.notes))


def _without_empty(grid: Grid) -> Grid:
    """Drop empty lines and columns. Among bare numbers a column is known by its place: only the last go."""
    filled = grid.codes != BLANK
    used = filled.any(axis=0)
    if not grid.wordy().any():
        used[: np.flatnonzero(used)[-1]] = True
    return grid.rows(filled.any(axis=1)).cols(used)

"""The one reader behind every command and ``means=``."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support import checks
from . import formats, layout, moves, roles
from .columns import Log, find_roles
from .grid import Labels
from .kinds import find_kind
from .matrix import SIDES, Labelled, Matrix, to_matrix
from .moves import Pairs, Steps
from .results import FactorLog, RewardLog, as_log, squeezed, to_factor_log, to_levels

if TYPE_CHECKING:
    from pandas import DataFrame

Table = Matrix | RewardLog | FactorLog | Pairs | Steps
_FROM_LOG: dict[str, Callable[[Log], FactorLog | Pairs | Steps]] = {
    "rewards": to_factor_log,
    "pairs": moves.to_pairs,
    "trajectory": moves.to_trajectories,
    "paths": moves.to_journeys,
    "steps": moves.to_steps,
}


def read_table(
    path: "str | os.PathLike[str] | DataFrame",
    kind: str | None = None,
    columns: roles.Columns | None = None,
    labels: Labelled = None,
    *,
    sheet: str | int | None = None,
    skip: roles.Names = (),
) -> Table:
    """Read a matrix or a log. A column that could change the answer is used, or refused by name.

    Args:
        path: delimited text (gzip too), an .xlsx workbook or an .npy array; or a data frame.
        kind: ``"matrix"``, ``"rewards"``, ``"pairs"``, ``"trajectory"``, ``"paths"``, ``"steps"`` or
            ``"levels"``.
        columns: for a log, the name or number (from 1) of the column in each role: ``{"reward": "yield"}``,
            or ``{"factor": ["base", "heat"]}``.
        labels: for a matrix, whether it has labels: True, False, ``"rows"`` or ``"columns"``.
        sheet: the name or number (from 1) of a workbook's sheet; by default the first.
        skip: the names or numbers of columns to leave out, and the labels of a matrix's rows.

    Returns:
        A ``Matrix``; a ``RewardLog`` of two factors or a ``FactorLog`` of any other number; ``Pairs``; or
        ``Steps``. Its ``str`` describes it, and its ``notes`` say what was left out.

    Raises:
        ValueError: if the file is damaged or ambiguous. The message names the cause.
    """
    table = _read(path, kind, columns, labels, sheet, skip, before_results=False)
    if isinstance(table, FactorLog) and table.form == "log" and len(squeezed(table).names) == 2:
        return RewardLog(table)
    return table


def read_log(
    path: str | os.PathLike[str],
    kind: str | None = None,
    columns: roles.Columns | None = None,
    labels: Labelled = None,
    *,
    sheet: str | int | None = None,
    skip: roles.Names = (),
) -> FactorLog:
    """Read the state of an experiment: a log or a matrix, with or without results, or a list of levels.

    Args:
        path: as for ``read_table``.
        kind: ``"matrix"``, ``"rewards"`` or ``"levels"``.
        columns: as for ``read_table``.
        labels: as for ``read_table``.
        sheet: as for ``read_table``.
        skip: as for ``read_table``.

    Returns:
        The factors, their levels, and each line with its status.
    """
    table = _read(path, kind, columns, labels, sheet, skip, before_results=True)
    if isinstance(table, Pairs | Steps):
        raise ValueError(f"{path}: an experiment needs results or levels, but it holds {table}")
    return as_log(table)


def read_matrix(path: str | os.PathLike[str], labels: Labelled = None) -> Matrix:
    """Read a matrix of rewards.

    Args:
        path: a matrix, or a reward log of two factors, which gives the mean of each cell.
        labels: as for ``read_table``.

    Returns:
        The matrix, with NaN for blanks.
    """
    table = read_table(path, labels=labels)
    if isinstance(table, RewardLog):
        return table.cell_means()
    if not isinstance(table, Matrix):
        raise ValueError(f"{path}: a matrix of rewards is needed, but it holds {table}")
    return table


@dataclass(frozen=True)
class Features:
    """Descriptors of a factor's levels.

    Attributes:
        factor: the name above the levels; empty if the corner is blank.
        levels: the levels, as text.
        names: the name of each descriptor.
        values: (levels, descriptors), with NaN for blanks.
    """

    factor: str
    levels: Labels
    names: Labels
    values: checks.Floats


def read_features(path: str | os.PathLike[str], sheet: str | int | None = None) -> Features:
    """Read a table whose first column lists the levels of a factor, and whose others describe them.

    Args:
        path: a file in any format that ``read_table`` takes.
        sheet: the name or number (from 1) of a workbook's sheet.

    Returns:
        The descriptors, in the order of the file.
    """
    with _noting(path) as notes:
        source = formats.open_source(Path(path).expanduser(), sheet, notes)
        grid = layout.find_table(source, "matrix", {}, notes)
        if len(grid.columns) > 2 and layout.is_index(grid.body, grid.header[0]) and grid.body.text_columns[1]:
            grid = grid[:, 1:]
        if len(grid) < 2 or len(grid.columns) < 2:
            raise ValueError("it needs a header, a column of levels and at least one column of numbers")
        factor, *names = grid.header
        codes, levels = grid[1:, :1].labels(factor or "level")
        grid[1:, :1].refuse(np.bincount(codes[:, 0])[codes] > 1, "is described twice")
        values = [grid[1:, [place]].numbers() for place in range(1, len(grid.columns))]
        return Features(factor, tuple(levels[code] for code in codes[:, 0]), tuple(names), np.hstack(values))


@contextmanager
def _noting(path: Any) -> Iterator[list[str]]:
    """A list for notes on a file. An error within the block is told with the file's name, and with those."""
    notes: list[str] = []
    try:
        yield notes
    except (OSError, ValueError) as error:
        name = path if isinstance(path, str | os.PathLike) else "the table"
        raise ValueError(f"{name}: {error}. {' '.join(notes)}" if notes else f"{name}: {error}") from None


def _read(
    path: Any, kind: str | None, columns: Any, labels: Labelled, sheet: Any, skip: Any, before_results: bool
) -> Matrix | FactorLog | Pairs | Steps:
    if isinstance(labels, bool):
        labels = "both" if labels else "none"
    if kind is not None:
        checks.one_of(kind, "kind", roles.KINDS)
    if labels is not None:
        checks.one_of(labels, "labels", SIDES)
        kind = kind or "matrix"
    if (kind in ("matrix", "levels") and columns) or (kind != "matrix" and labels):
        raise ValueError("labels are an option for a matrix, and columns for a log")
    chosen = roles.by_role(columns or {})
    with _noting(path) as notes:
        file = Path(path).expanduser() if isinstance(path, str | os.PathLike) else None
        stamp = formats.stamp(file) if file else (0, 0)  # before a change can slip in
        as_stored = not (chosen or skip or sheet) and labels in (None, "none")
        if file and file.suffix.lower() == ".npy" and as_stored:
            array = formats.load_array(file)
            if array.ndim == 1 and array.dtype.kind in "iuU":
                kind = kind or "trajectory"
            if kind in (None, "matrix") and array.dtype.kind != "U":  # too many numbers to go through text
                checks.finite(array[~np.isnan(array)], "its numbers")
                return Matrix(np.array(array, np.float64, ndmin=2))
        source = formats.open_source(file, sheet, notes) if file else formats.open_frame(path)
        whole = layout.find_table(source, kind, chosen, notes)
        grid = layout.without_skipped(whole, roles.listed(skip))
        unindexed = grid if labels or chosen else layout.without_index(grid)
        found = kind or find_kind(unindexed, chosen, before_results)
        table: Matrix | FactorLog | Pairs | Steps
        if found == "matrix":
            notes += ["Column 1 only numbers the lines."] * (unindexed is not grid)
            table, cells = to_matrix(unindexed, labels)
        elif found == "levels":
            table = to_levels(unindexed)
            cells = grid.body
        else:
            log = find_roles(grid, found, chosen, forced=kind is not None, before_results=before_results)
            notes += log.notes()
            table = _FROM_LOG[found](log)
            cells = log.body
        if file and isinstance(table, Matrix | FactorLog):
            table = replace(table, origin=formats.Origin(file.absolute(), stamp, source.sheet, whole, cells))
        return replace(table, notes=(*notes, *table.notes))

"""The one reader behind every command and ``means=``."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support import checks
from . import formats, layout, roles
from .grid import Grid
from .header import find_roles
from .kinds import find_kind
from .matrix import SIDES, Labelled, Matrix, to_matrix
from .moves import Pairs, Steps, to_pairs, to_steps, to_trajectories
from .results import FactorLog, RewardLog, as_log, matrix_sides, to_factor_log, to_levels
from .source import Source

Table = Matrix | RewardLog | FactorLog | Pairs | Steps
Skip = str | int | Sequence[str | int]


class _Options(NamedTuple):
    kind: str | None
    chosen: roles.Chosen
    labels: Labelled
    skip: list[str]
    before_results: bool


def read_table(
    path: str | os.PathLike[str],
    kind: str | None = None,
    columns: roles.Columns | None = None,
    labels: Labelled = None,
    *,
    sheet: str | int | None = None,
    skip: Skip = (),
) -> Table:
    """Read a matrix or a log. A column that could change the answer is used, or refused by name.

    Args:
        path: delimited text (gzip too), an .xlsx workbook or an .npy array.
        kind: ``"matrix"``, ``"rewards"``, ``"pairs"``, ``"trajectory"``, ``"steps"`` or ``"levels"``.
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
    table = _read(path, sheet, _options(kind, columns, labels, skip, before_results=False))
    if isinstance(table, FactorLog) and table.form == "log" and len(matrix_sides(table)) == 2:
        return RewardLog.of(table)
    return table


def read_log(
    path: str | os.PathLike[str],
    kind: str | None = None,
    columns: roles.Columns | None = None,
    labels: Labelled = None,
    *,
    sheet: str | int | None = None,
    skip: Skip = (),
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
    table = _read(path, sheet, _options(kind, columns, labels, skip, before_results=True))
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


def _options(
    kind: str | None, columns: roles.Columns | None, labels: Labelled, skip: Skip, before_results: bool
) -> _Options:
    if kind is not None:
        checks.one_of(kind, "kind", roles.KINDS)
    if labels is not None:
        if not isinstance(labels, bool):
            checks.one_of(labels, "labels", [side for side in SIDES if isinstance(side, str)])
        kind = kind or "matrix"
    if (kind in ("matrix", "levels") and columns) or (kind != "matrix" and labels is not None):
        raise ValueError("labels are an option for a matrix, and columns for a log")
    return _Options(kind, roles.by_role(columns or {}), labels, roles.listed(skip), before_results)


@contextmanager
def _named(path: str | os.PathLike[str]) -> Iterator[Path]:
    """The file. An error within the block is told with its name."""
    file = Path(path).expanduser()
    try:
        if not file.exists() or file.is_dir():
            raise ValueError("there is no such file")
        yield file
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


@contextmanager
def opened(path: str | os.PathLike[str], sheet: str | int | None) -> Iterator[tuple[Path, Source]]:
    """The file and its lines. An error within the block names the file, and the sheets that were not read."""
    with _named(path) as file:
        source = formats.open_source(file, sheet)
        try:
            yield file, source
        except ValueError as error:
            if sheet is None and source.other_sheets:
                raise ValueError(f"{error}. {_sheet_note(source)}") from None
            raise


def _sheet_note(source: Source) -> str:
    return (
        f"Read the first sheet, {source.sheet!r}; --sheet chooses {layout.quoted(list(source.other_sheets))}."
    )


def _read(path: str | os.PathLike[str], sheet: str | int | None, options: _Options) -> Table:
    plain = not (options.chosen or options.skip or sheet or any(SIDES[options.labels or False]))
    if plain and Path(path).suffix.lower() == ".npy":
        with _named(path) as file:
            array = formats.load_array(file)
            if array.ndim == 1 and array.dtype.kind in "iuU":
                options = options._replace(kind=options.kind or "trajectory")
            if options.kind in (None, "matrix") and array.dtype.kind != "U":
                values = np.array(array, np.float64, ndmin=2)
                checks.finite(np.where(np.isnan(values), 0.0, values), "its numbers")
                return Matrix(values)
    with opened(path, sheet) as (file, source):
        grid, notes = layout.find_table(source, options.kind, options.chosen)
        if sheet is None and source.other_sheets:
            notes.insert(0, _sheet_note(source))
        origin = layout.Origin(file.absolute(), layout.stamp(file), source.sheet, grid, grid)
        table = _interpret(
            layout.without_skipped(grid, options.skip) if options.skip else grid, options, origin
        )
        return replace(table, notes=(*notes, *table.notes))


def _interpret(grid: Grid, options: _Options, origin: layout.Origin) -> Table:
    unindexed = grid if options.labels is not None or options.chosen else _without_index(grid)
    kind = options.kind or find_kind(unindexed, options.chosen, options.before_results)
    if kind == "matrix":
        matrix = to_matrix(unindexed, options.labels, origin)
        return matrix if unindexed is grid else replace(matrix, notes=("Column 1 only numbers the lines.",))
    if kind == "levels":
        return replace(to_levels(unindexed), origin=origin._replace(cells=grid.rows(slice(1, None))))
    forced = options.kind is not None
    log = find_roles(grid, kind, options.chosen, forced=forced, before_results=options.before_results)
    table: Table
    if kind == "rewards":
        table = replace(to_factor_log(log), origin=origin._replace(cells=log.body))
    elif kind == "trajectory":
        if not forced and len(grid.columns) == 1 and grid.is_distinct(0) and "state" not in options.chosen:
            _refuse_lone_column(grid)
        table = to_trajectories(log)
    else:
        table = to_steps(log) if kind == "steps" else to_pairs(log)
    return replace(table, notes=(*log.notes, *table.notes))


def _refuse_lone_column(grid: Grid) -> None:
    """Lines that never repeat are prose, or a table whose delimiter we do not know."""
    if not roles.is_named(grid.row_text(0)[0], "state"):
        raise ValueError(
            "it has one column, in which nothing occurs twice: part the columns of a table by commas, "
            "semicolons, tabs, bars or spaces, or say --kind trajectory"
        )


def _without_index(grid: Grid) -> Grid:
    """Drop a first column that numbers the lines, if the labels stand in another."""
    body = grid.rows(slice(1, None))
    corner = grid.row_text(0)[0]
    if len(grid.columns) < (4 if corner else 3) or not layout.is_index(body, corner):
        return grid
    if roles.matches([corner], {}) or not body.text_columns().any():
        return grid
    return grid.cols(slice(1, None))

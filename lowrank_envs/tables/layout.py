"""Where the table lies in a file, apart from a title, units and a column that numbers its lines."""

import re
from dataclasses import replace

import numpy as np

from . import roles
from .formats import Source
from .grid import TOP_LINES, Grid, are_counts, quoted

_UNIT = re.compile(r"[°%]|^[(\[]")


def find_table(source: Source, kind: str | None, chosen: roles.Chosen, notes: list[str]) -> Grid:
    """The table from its first line on. What is left out is added to the ``notes``."""
    whole = source.grid
    if not whole.filled.any():
        raise ValueError("it is empty")
    grid = _with_corner(_without_empty(whole))
    if start := _find_header(grid, kind, chosen):
        notes.append(f"Skipped the title above line {grid.lines[start]}.")
        grid = _without_empty(grid[start:])
    if _has_units(grid):
        notes.append(f"Skipped line {grid.lines[1]}, which gives units.")
        grid = grid[grid.lines != grid.lines[1]]
    if source.lowest_merged[0] >= grid.lines[0]:
        raise ValueError(f"the cells {source.lowest_merged[1]} are merged: unmerge them, and fill in each")
    empty = whole.lines[~whole.filled.any(axis=1) & (whole.lengths > 1)]
    if ((grid.lines[0] < empty) & (empty < grid.lines[-1])).any() and not grid.wordy.any():
        notes.append("Skipped a line of empty cells; write NA in it if it is a row of the matrix.")
    return grid


def _without_empty(grid: Grid) -> Grid:
    """Drop empty lines and columns. Among bare numbers a column is known by its place: only the last go."""
    used = np.flatnonzero(grid.filled.any(axis=0))
    return grid[grid.filled.any(axis=1), used if grid.wordy.any() else slice(used[-1] + 1)]


def _with_corner(grid: Grid) -> Grid:
    """R writes no cell above the rows' names, so that its header is one short. Put the blank corner in."""
    width = grid.columns[-1]
    header = int(np.flatnonzero(grid.lengths != width).max(initial=0))
    body = grid[header + 1 :]
    if width < 3 or grid.lengths[header] != width - 1 or not len(body) or not grid.filled[header, :-1].all():
        return grid
    named = body.wordy[:, 0].all() and not body.text_columns[1:].any()
    numbered = len(body) > 1 and is_rising(body, 0) and is_index(body, "")
    is_title = body.wordy[0].all() or not grid.wordy[header:].any()
    if is_title or not (named or numbered):
        return grid
    codes = grid.codes.copy()
    codes[header] = np.roll(codes[header], 1)
    return replace(grid, codes=codes, lengths=grid.lengths + (np.arange(len(grid)) == header))


def _find_header(grid: Grid, kind: str | None, chosen: roles.Chosen) -> int:
    """The first line that names the columns of a log; or else the first below any title."""
    top = grid[:TOP_LINES]
    if kind in ("matrix", "levels"):
        return _below_title(top)
    needs = [set(roles.NEEDED[name]) for name in roles.allowed_kinds(kind, chosen)]
    for row in np.flatnonzero(top.wordy.any(axis=1)).tolist():
        line = top[row : row + 1]
        found = roles.matches(line.header, chosen)
        named = [need for need in needs if need <= found.keys()]
        if not top.filled[row:, 1:].any():  # in a single column, a word that recurs is a state
            if named and (row == 0 or (grid.codes[:, 0] == grid.codes[row, 0]).sum() == 1):
                return row
        elif any(len(need) > 1 for need in named):
            return row
        elif "reward" in found and line.wordy[0, 1:].all():
            rewards = top[:, found["reward"][:1]]
            if not np.isfinite(rewards[:row].values).any() and not rewards[row + 1 : row + 2].text_columns[0]:
                return row
    return _below_title(top)


def _below_title(top: Grid) -> int:
    """A title has words, does not fill its line, and stands alone in it or above an empty one."""
    start = 0
    for row, (filled, wordy) in enumerate(zip(top.filled[:-1], top.wordy, strict=False)):
        if filled[1:].all() or not wordy.any():
            break
        alone = not filled[1:].any() or (top.lengths[row] < top.lengths[-1] and filled.sum() <= 2)
        if (alone and start == row) or top.lines[row + 1] > top.lines[row] + 1:
            start = row + 1
    return start


def _has_units(grid: Grid) -> bool:
    """Whether the line under a header has no number, and has words or dashes above columns of numbers."""
    second = grid[1:2]
    if len(grid) < 3 or len(grid.columns) < 2 or not grid[:1].wordy.any() or np.isfinite(second.values).any():
        return False
    words = second.text_columns
    numeric = ~grid[2:].text_columns & ~(grid.codes[2:] == second.codes).any(axis=0)
    units = "".join(second[:, numeric & (words | np.isin(second.header, list("-–—")))].header)
    return bool(units and (numeric[words].all() or _UNIT.search(units)))


def is_rising(body: Grid, place: int) -> bool:
    """Whether a column holds numbers that grow from line to line."""
    values = body.column(place).values[:, 0]
    return bool(values.size and np.isfinite(values).all() and (np.diff(values) > 0).all())


def is_index(body: Grid, name: str) -> bool:
    """Whether the first column, of that name, only numbers the lines, as those of pandas and R do."""
    values = body.column(0).values[:, 0]
    counts_up = len(values) > 1 and values[0] in (0, 1) and np.array_equal(values[1:], values[:-1] + 1)
    return counts_up or (roles.plain(name) in ("", "unnamed0", "index") and are_counts(values))


def without_index(grid: Grid) -> Grid:
    """Drop a first column that numbers the lines, if the labels stand in another."""
    corner = grid.header[0]
    is_wide = len(grid.columns) >= (4 if corner else 3)
    numbered = is_wide and is_index(grid.body, corner) and not roles.matches([corner], {})
    return grid[:, 1:] if numbered and grid.body.text_columns.any() else grid


def without_skipped(grid: Grid, skip: list[str]) -> Grid:
    """Drop the columns that the user names or numbers, and the rows of a matrix that bear such a name."""
    cols = np.ones(len(grid.columns), bool)
    rows = np.ones(len(grid), bool)
    for name in skip:
        places = roles.locate(name, grid.header, grid.columns.tolist())
        is_label = name in grid.texts and not name.isdecimal() and grid.is_distinct(0)
        lines = grid.body.codes[:, 0] == (grid.texts.index(name) if is_label else -1)
        if not places and not lines.any():
            raise ValueError(f"it has no column {name!r} to skip: its first line has {quoted(grid.header)}")
        cols[places] = False
        rows[1:] &= ~lines
    kept = grid[rows, cols] if skip else grid
    if not kept.filled.any():
        raise ValueError("every column is skipped")
    return kept

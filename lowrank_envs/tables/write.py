"""Writing tables whose labels stay text, and adding to the user's own file so that nothing else changes."""

import codecs
import csv
import gzip
import io
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np

from ..support.files import atomic_write
from . import cells, formats
from .cells import Status
from .formats import Origin
from .results import FactorLog

Edits = dict[int, dict[int, Any]]  # new contents by line and column of the file, both from 1
_KEPT_PARTS = re.compile(  # of a workbook, which openpyxl writes back whole
    r"\[Content_Types]\.xml|.*\.rels|.*/|docProps/\w+\.xml"
    r"|xl/(workbook|styles|sharedStrings|theme/theme1|worksheets/\w+)\.xml"
)
_LOST_ELEMENTS = re.compile(rb"<(\w+:)?(f|extLst)[ >/]")  # of a sheet: formulas and extensions


def write_csv(path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table atomically, in UTF-8.

    Args:
        path: the file to write or replace.
        header: the name of each column.
        rows: the cells. Floats keep ten digits, NaN is left blank, and text never becomes a formula.
    """
    with atomic_write(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        writer.writerow(map(_text, header))
        writer.writerows(map(_text, row) for row in rows)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}" if value == value else ""
    if isinstance(value, str):
        return cells.guard(value)
    return "" if value is None else str(value)


def add_lines(log: FactorLog, lines: Iterable[Mapping[Any, Any]]) -> None:
    """Write runs into the file that a log was read from, in its own delimiter and encoding.

    A run fills in an untried line of the same levels, or its cell of a matrix; otherwise it is appended.
    Nothing else in the file changes: a cell that holds something stays. Read it again before adding more.

    Args:
        log: what ``read_log`` returned.
        lines: for each run, its levels as text and its result (such as ``"pending"``), under ``log.names``
            and ``log.reward_name``. Other keys become columns of a log.

    Raises:
        ValueError: if the file has changed since it was read, or cannot take the lines without a loss.
    """
    origin = log.origin
    if origin is None or origin.path.suffix.lower() == ".npy" or not origin.path.is_file():
        raise ValueError("lines can be added only to a text file or a workbook")
    from filelock import SoftFileLock, Timeout

    path = origin.path.resolve()
    lock = SoftFileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        with lock:
            if formats.stamp(path) != origin.stamp:
                raise ValueError("it has changed since it was read, so try again")
            edits = _in_matrix(log, origin, lines) if log.form == "matrix" else _in_log(log, origin, lines)
            edited = _edited_workbook if origin.path.suffix.lower() in formats.WORKBOOKS else _edited_text
            if edits:
                with atomic_write(path) as file:
                    file.write(edited(origin, edits))
    except Timeout:
        raise ValueError(f"another run is adding to it: try again, or else delete {lock.lock_file}") from None
    except ValueError as error:
        raise ValueError(f"{path.name} is left as it is: {error}. --out writes to another file") from None


def _in_matrix(log: FactorLog, origin: Origin, lines: Iterable[Mapping[Any, Any]]) -> Edits:
    untried = origin.cells.statuses == Status.UNTRIED
    places = [{level: place for place, level in enumerate(levels)} for levels in log.levels]
    edits: Edits = defaultdict(dict)
    for line in lines:
        labels = [str(line[name]) for name in log.names]
        row, col = (known.get(label) for known, label in zip(places, labels, strict=True))
        if row is None or col is None or not untried[row, col]:
            raise ValueError(f"a matrix has no free cell for {labels[0]!r} with {labels[1]!r}")
        untried[row, col] = False
        edits[int(origin.cells.lines[row])][int(origin.cells.columns[col])] = line[log.reward_name]
    return edits


def _in_log(log: FactorLog, origin: Origin, lines: Iterable[Mapping[Any, Any]]) -> Edits:
    grid = origin.grid
    headed = origin.cells.lines[0] > grid.lines[0]
    columns = {str(number): number for number in grid.columns.tolist()}
    if headed:
        columns |= dict(zip(grid.header, grid.columns.tolist(), strict=True))
    untried = {}
    for place in np.flatnonzero(log.status == Status.UNTRIED)[::-1]:
        levels = tuple(known[code] for known, code in zip(log.levels, log.entries[place], strict=True))
        untried[levels] = int(log.lines[place])
    appended = count(int(grid.lines[-1]) + 1)
    edits: Edits = defaultdict(dict)
    for line in lines:
        number = untried.pop(tuple(str(line[name]) for name in log.names), None) or next(appended)
        filled = grid.columns[grid.codes[grid.lines == number].any(axis=0)]
        for name, value in line.items():
            if name not in columns and headed:
                columns[name] = max(columns.values()) + 1
                edits[int(grid.lines[0])][columns[name]] = name
            if name in columns and (columns[name] not in filled or name == log.reward_name):
                edits[number][columns[name]] = value
    return edits


def _edited_text(origin: Origin, edits: Edits) -> bytes:
    """Only the lines that change are written anew. The others get a blank in any new column."""
    grid = origin.grid
    if grid.delimiter == " ":
        raise ValueError("columns that are parted by spaces cannot hold blanks; save it as CSV")
    data = formats.load_bytes(origin.path)
    text, encoding = formats.decode(data)
    raw = io.StringIO(text, newline="").readlines()
    ending = raw[0][len(raw[0].rstrip("\r\n")) :] or "\n"
    width = max(int(grid.columns[-1]), *map(max, edits.values()))
    lengths = dict(zip(grid.lines.tolist(), grid.lengths.tolist(), strict=True))
    decimal_comma = any("," in grid.texts[code] for code in np.unique(grid.codes[np.isfinite(grid.values)]))

    def rendered(row: list[str], number: int) -> str:
        shift = lengths.get(number, 0) - len(row)  # R's header lacks its first cell
        row = row + [""] * (width - shift - len(row))
        for column, value in edits[number].items():
            mark = "," if decimal_comma and isinstance(value, float) else "."
            row[column - 1 - shift] = _text(value).replace(".", mark)
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=grid.delimiter).writerow(row)
        return buffer.getvalue().removesuffix("\r\n") + ending

    parts = []
    for (number, row), (stop, _) in pairwise(formats.records(text, grid.delimiter)):
        line = "".join(raw[number - 1 : stop - 1])
        if number in lengths and number in edits:
            line = rendered(row, number)
        elif number in lengths and width > grid.columns[-1]:
            line = line.rstrip("\r\n") + grid.delimiter * (width - len(row)) + ending
        parts.append(line)
    text = "".join(parts)
    text += "" if text.endswith(("\r", "\n")) else ending
    text += "".join(rendered([], number) for number in sorted(edits.keys() - lengths.keys()))
    content = text.encode("utf_8_sig" if data.startswith(codecs.BOM_UTF8) else encoding)
    return gzip.compress(content) if origin.path.suffix.lower() == ".gz" else content


def _edited_workbook(origin: Origin, edits: Edits) -> bytes:
    """A workbook with anything that openpyxl would drop or leave out of step, such as a Table, is refused."""
    import openpyxl

    with zipfile.ZipFile(origin.path) as archive:
        for part in archive.namelist():
            if not _KEPT_PARTS.fullmatch(part):
                raise ValueError(f"saving it would lose or upset its part {part}")
            if part.startswith("xl/worksheets/") and _LOST_ELEMENTS.search(archive.read(part)):
                raise ValueError("saving it would lose the values of its formulas, or newer features")
    book = openpyxl.load_workbook(origin.path, keep_vba=origin.path.suffix.lower() == ".xlsm", rich_text=True)
    for number, changes in edits.items():
        for column, value in changes.items():
            cell = book[origin.sheet].cell(number, column)
            cell.value = None if value != value else value
            if isinstance(value, str):  # a level such as 90 becomes a number, and no text a formula
                cell.data_type = "s"
                if np.isfinite(cells.value(value)) and _text(cells.value(value)) == value:
                    cell.value = cells.value(value)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()

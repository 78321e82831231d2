"""File formats: delimited text, workbooks and arrays, each read as a ``Grid``."""

import csv
import gzip
import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..support.checks import require_memory
from .grid import TOP_LINES, Grid, quoted

WORKBOOKS = (".xlsx", ".xlsm")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BYTES_PER_CHARACTER = 8  # the bytes, their text and the parser's copy of it
_BYTES_PER_CELL = 100  # a Python string, and its place in a list


class Source(NamedTuple):
    grid: Grid
    sheet: str | None = None
    lowest_merged: tuple[int, str] = (0, "")  # the last line that has merged cells, and their range


class Origin(NamedTuple):
    """What it takes to write into the file that a table came from."""

    path: Path
    stamp: tuple[int, int]
    sheet: str | None
    grid: Grid  # the table, with the columns that the user skipped
    cells: Grid  # its data: the lines of a log, or the numbers of a matrix


def stamp(path: Path) -> tuple[int, int]:
    """A file's size and time of change."""
    if not path.exists() or path.is_dir():
        raise ValueError("there is no such file")
    return path.stat().st_size, path.stat().st_mtime_ns


def open_source(path: Path, sheet: str | int | None, notes: list[str]) -> Source:
    if path.suffix.lower() in WORKBOOKS:
        return _open_workbook(path, sheet, notes)
    if sheet is not None:
        raise ValueError("only a workbook (.xlsx) has sheets")
    if path.suffix.lower() == ".npy":
        array = load_array(path)
        require_memory(array.size * _BYTES_PER_CELL, f"reading its {array.size:,} cells")
        return Source(_stored_grid(array.reshape(len(array), -1).tolist()))
    text, _ = decode(load_bytes(path))
    if text.startswith("```"):  # copied from Markdown
        text = re.sub(r"(?m)^```\w*", "", text)
    delimiter = _delimiter(text)
    if delimiter == " ":
        text = re.sub(r"(?m)^# ", "", text)  # NumPy marks its header as a comment
    cells = text.count(delimiter) + text.count("\n")
    require_memory(_BYTES_PER_CHARACTER * len(text) + _BYTES_PER_CELL * cells, f"reading its {cells:,} cells")
    return Source(Grid.of(records(text, delimiter), delimiter))


def open_frame(frame: Any) -> Source:
    """A data frame, as the file that pandas would write. An index that only numbers the lines is left out."""
    if not hasattr(frame, "to_csv"):
        raise ValueError(f"a path or a pandas data frame is needed, not {type(frame).__name__}")
    text = frame.to_csv(index=frame.index.dtype.kind != "i" or any(frame.index.names))
    return Source(Grid.of(records(text, ","), ","))


@contextmanager
def _decoding(form: str) -> Iterator[None]:
    """Libraries report a damaged file by many kinds of exception."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"it cannot be read as {form}: {error}") from None


def load_array(path: Path) -> np.ndarray:
    with _decoding("a NumPy array"):
        array = np.lib.format.open_memmap(path, "r")
    if array.dtype.kind not in "biufU" or array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"a table of numbers or text is needed, not an array {array.shape} of {array.dtype}")
    require_memory(16 * array.size, f"an array of shape {array.shape}")
    return array


def load_bytes(path: Path) -> bytearray:
    """The content of a text file, after gzip is undone."""
    require_memory(_BYTES_PER_CHARACTER * path.stat().st_size, "reading it")
    data = bytearray()
    zipped = path.suffix.lower() == ".gz"
    with _decoding("gzip" if zipped else "text"), gzip.open(path) if zipped else path.open("rb") as file:
        while chunk := file.read(1 << 24):
            data += chunk
            require_memory(_BYTES_PER_CHARACTER * len(data), f"its first {len(data):,} bytes alone")
    return data


def decode(data: bytearray) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    from charset_normalizer import from_bytes

    # Labels are not prose: sampling one byte takes the first encoding that fits, however odd its text looks.
    fit = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if fit is None or "\0" in str(fit):
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252, nor named .gz, .xlsx or .npy")
    return str(fit), fit.encoding


def _delimiter(text: str) -> str:
    lines = [line for line in text[: 1 << 17].splitlines() if line.strip()][:TOP_LINES]
    common = [mark for mark in "\t;,|" if 3 * sum(mark in line for line in lines) >= len(lines)]
    if not common:
        return " " if _is_spaced(lines) else ","
    if len(common) == 1:
        return common[0]
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = {mark: SimpleDialect(mark, '"', "") for mark in common}
    detector = ConsistencyDetector(skip=False)
    scores = detector.compute_consistency_scores("\n".join(lines), list(dialects.values()))
    return max(dialects, key=lambda mark: scores[dialects[mark]].Q or 0.0)


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces part columns. In a single column of names, such as ``Room 1``, they do not."""
    rows = [re.findall(r'"[^"]*"|\S+', line) for line in lines]
    words = [word for row in rows[1:] or rows for word in row]
    if 2 * sum(bool(re.fullmatch(r"[-+.\d][-+.\deE]*|nan|NA", word)) for word in words) > len(words):
        return max(map(len, rows[1:] or rows)) > 1
    widths = {len(row) for row in rows[1:]}
    return len(widths) == 1 and 1 < len(rows[0]) <= max(widths) and set(rows[0]).isdisjoint(words)


def records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each record, with the number of its first line. The last record is an empty one."""
    # The added empty line ends up in a record only if a quote is left open.
    reader = csv.reader(io.StringIO(text + "\n\n", newline=""), delimiter=delimiter, skipinitialspace=True)
    start = end = 0
    try:
        for row in reader:
            start = end + 1
            end = reader.line_num
            yield start, row
    except csv.Error:
        raise ValueError(f"line {end + 1} has a quote that is never closed, or a huge cell") from None
    if row:
        raise ValueError(f"line {start} has a quote that is never closed")


def _stored_grid(rows: Iterable[Sequence[object]]) -> Grid:
    """Values that were stored as such. No line is short, since a blank at its end need not be stored."""

    def text(cell: object) -> str:
        if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
            return str(int(cell))
        return "" if cell is None else str(cell)

    grid = Grid.of(enumerate((list(map(text, row)) for row in rows), 1))
    return replace(grid, lengths=np.full(len(grid), len(grid.columns)))


def _open_workbook(path: Path, wanted: str | int | None, notes: list[str]) -> Source:
    """The sheet of that name or number (from 1); by default the first."""
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"), _decoding("an Excel workbook"):
        size = sum(item.file_size for item in zipfile.ZipFile(file).infolist())
        require_memory(_BYTES_PER_CHARACTER * size, "its content")
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        titles = [sheet.title for sheet in sheets]
        choices = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        if isinstance(wanted, str):
            choices |= {sheet.title.strip().casefold(): sheet for sheet in sheets}
        sheet = choices.get("1" if wanted is None else str(wanted).strip().casefold())
        if sheet is None:
            raise ValueError(f"it has no sheet {wanted!r}, only {quoted(titles)}")
        if wanted is None and len(sheets) > 1:
            notes.append(f"Read the first sheet, {titles[0]!r}; --sheet chooses {quoted(titles[1:])}.")
        return Source(_stored_grid(_rows(sheet)), sheet.title, _lowest_merged(sheet))


def _rows(sheet: Any) -> Iterator[Sequence[object]]:
    sheet.reset_dimensions()  # some programs record a wrong size
    cells = 0
    for row in sheet.iter_rows(values_only=True):
        cells += len(row)
        require_memory(_BYTES_PER_CELL * cells, "its cells")
        yield row


def _lowest_merged(sheet: Any) -> tuple[int, str]:
    """openpyxl gives blanks for merged cells, and for formulas never computed, which are refused here."""
    from openpyxl.utils import range_boundaries
    from openpyxl.xml.functions import iterparse

    lowest = (0, "")
    stored = {}
    with sheet._get_source() as xml:
        for _, element in iterparse(xml):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                lowest = max(lowest, (range_boundaries(element.get("ref"))[3], element.get("ref")))
            elif tag == "c" and element.find("{*}f") is not None:
                stored[element.get("r")] = element.findtext("{*}v") or element.get("t") == "str"
            elif tag == "row":
                element.clear()
    all_zero = len(stored) > 1 and set(stored.values()) == {"0"}  # as XlsxWriter stores every formula
    for cell, result in stored.items():
        if all_zero or not result:
            raise ValueError(f"the formula in cell {cell} has no stored value: save it from a spreadsheet")
    return lowest

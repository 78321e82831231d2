"""File formats: each gives the lines of a table as lists of text, with their numbers."""

import csv
import gzip
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support.checks import require_memory

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BYTES_PER_CHARACTER = 8  # the bytes, their text and the parser's copy of it
_BYTES_PER_CELL = 100
_SAMPLE_LINES = 50


class Source(NamedTuple):
    lines: Iterator[tuple[int, list[str]]]
    delimiter: str = ""
    notes: tuple[str, ...] = ()


def open_source(path: Path) -> Source:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        array = load_array(path)
        require_memory(array.size * _BYTES_PER_CELL, f"reading its {array.size:,} cells")
        rows = array.reshape(len(array), -1).tolist()
        return Source(enumerate(([_as_text(cell) for cell in row] for row in rows), 1))
    return _workbook(path) if suffix in (".xlsx", ".xlsm") else _delimited(_text(path))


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


def _as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return "" if cell is None else str(cell)


def _workbook(path: Path) -> Source:
    import openpyxl

    with _decoding("an Excel workbook"), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        size = sum(item.file_size for item in zipfile.ZipFile(file).infolist())
        require_memory(_BYTES_PER_CHARACTER * size, "its content")
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        sheets[0].reset_dimensions()  # some programs record a wrong size
        lines, cells = [], 0
        for number, row in enumerate(sheets[0].iter_rows(values_only=True), 1):
            if row:
                require_memory(_BYTES_PER_CELL * (cells := cells + len(row)), "its cells")
                lines.append((number, [_as_text(cell) for cell in row]))
    width = max((len(row) for _, row in lines), default=0)
    require_memory(8 * width * len(lines), "its cells")
    notes = (f"Read the first of {len(sheets)} sheets, {sheets[0].title!r}.",) if len(sheets) > 1 else ()
    return Source(((number, row + [""] * (width - len(row))) for number, row in lines), notes=notes)


def _text(path: Path) -> str:
    from charset_normalizer import from_bytes

    require_memory(_BYTES_PER_CHARACTER * path.stat().st_size, "reading it")
    data, zipped = bytearray(), path.suffix.lower() == ".gz"
    with _decoding("gzip" if zipped else "text"), gzip.open(path) if zipped else path.open("rb") as file:
        while chunk := file.read(1 << 24):
            data += chunk
            require_memory(_BYTES_PER_CHARACTER * len(data), f"its first {len(data):,} bytes alone")
    # Labels are not prose: take the first encoding that fits, however unlikely its text looks.
    fits = from_bytes(data, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    text = min(fits, key=lambda fit: ENCODINGS.index(fit.encoding), default=None)
    if text is None or "\0" in str(text):
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252, nor named .gz, .xlsx or .npy")
    return str(text)


def _delimited(text: str) -> Source:
    delimiter = _delimiter(text)
    cells = text.count(delimiter) + text.count("\n")
    require_memory(_BYTES_PER_CHARACTER * len(text) + _BYTES_PER_CELL * cells, f"reading its {cells:,} cells")
    return Source(_records(text, delimiter), delimiter)


def _delimiter(text: str) -> str:
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    lines = [line for line in text[: 1 << 17].splitlines() if line.strip()][:_SAMPLE_LINES]
    common = [mark for mark in "\t;," if 3 * sum(mark in line for line in lines) >= len(lines)]
    sample, dialects = "\n".join(lines), {mark: SimpleDialect(mark, '"', "") for mark in common}
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(sample, list(dialects.values()))
    return max(dialects, key=lambda mark: scores[dialects[mark]].Q or 0.0, default=",")


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # The added empty line ends up in a record only if a quote is left open.
    reader = csv.reader(io.StringIO(text + "\n\n", newline=""), delimiter=delimiter, skipinitialspace=True)
    start = end = 0
    row: list[str] = []
    try:
        for row in reader:
            start, end = end + 1, reader.line_num
            yield start, row
    except csv.Error as error:
        raise ValueError(
            f"line {end + 1} has a quote that is never closed, or a huge cell ({error})"
        ) from None
    if row:
        raise ValueError(f"line {start} has a quote that is never closed")

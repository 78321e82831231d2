"""What every file format gives: numbered lines of text."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

BYTES_PER_CHARACTER = 8  # the bytes, their text and the parser's copy of it
BYTES_PER_CELL = 100  # a Python string, and its place in a list


class Merged(NamedTuple):
    """Merged cells of a workbook: their range, such as ``A2:A4``, and their last line."""

    name: str
    last_line: int


class Source(NamedTuple):
    """The lines of a file. ``delimiter`` is empty if its numbers were stored as numbers."""

    lines: Iterator[tuple[int, list[str]]]
    delimiter: str = ""
    sheet: str | None = None
    other_sheets: tuple[str, ...] = ()
    merged: tuple[Merged, ...] = ()


@contextmanager
def decoding(form: str) -> Iterator[None]:
    """Libraries report a damaged file by many kinds of exception."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"it cannot be read as {form}: {error}") from None


def as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return "" if cell is None else str(cell)

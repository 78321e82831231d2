"""Writing tables whose labels stay text when a spreadsheet opens them."""

import codecs
import csv
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..support.files import atomic_write

_FORMULA = re.compile(r"'*\s*[-=+@]")
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d*)?([eE][-+]?\d+)?")


def guard(text: str) -> str:
    """The text with an apostrophe before it, if a spreadsheet would take it for a formula."""
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text[:1] == "'" and guard(text[1:]) == text else text


def write_csv(path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table atomically, in UTF-8.

    Args:
        path: the file to write or replace.
        header: the name of each column.
        rows: the cells. Floats keep ten digits, NaN is left blank, and text never becomes a formula.
    """
    with atomic_write(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file))
        writer.writerow(map(cell_text, header))
        writer.writerows(map(cell_text, row) for row in rows)


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}" if value == value else ""
    if isinstance(value, str):
        return guard(value)
    return "" if value is None else str(value)

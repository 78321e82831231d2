"""One sheet of an Excel workbook, as lines of text."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from ..support.checks import require_memory
from .source import BYTES_PER_CELL, BYTES_PER_CHARACTER, Merged, Source, as_text, decoding

SUFFIXES = (".xlsx", ".xlsm")


def open_workbook(path: Path, sheet: str | int | None) -> Source:
    """The sheet of that name or number (from 1); by default the first."""
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        with decoding("an Excel workbook"):
            size = sum(item.file_size for item in zipfile.ZipFile(file).infolist())
            require_memory(BYTES_PER_CHARACTER * size, "its content")
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        chosen = _choose(sheets, 1 if sheet is None else sheet)
        with decoding("an Excel workbook"):
            lines = _lines(chosen)
            merged, uncomputed = _merges_and_formulas(chosen)
    if uncomputed:
        raise ValueError(
            f"the formula in cell {uncomputed[0]} has no stored value: "
            "open the workbook in a spreadsheet program and save it"
        )
    width = max((len(row) for _, row in lines), default=0)
    require_memory(8 * width * len(lines), "its cells")
    padded = ((number, row + [""] * (width - len(row))) for number, row in lines)
    others = tuple(other.title for other in sheets if other is not chosen)
    return Source(padded, sheet=chosen.title, other_sheets=others, merged=tuple(merged))


def _choose(sheets: list[Any], wanted: str | int) -> Any:
    choices = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
    if isinstance(wanted, str):
        choices |= {sheet.title.strip().casefold(): sheet for sheet in sheets}
    key = str(wanted).strip().casefold()
    if key not in choices:
        raise ValueError(f"it has no sheet {wanted!r}, only {', '.join(repr(s.title) for s in sheets)}")
    return choices[key]


def _lines(sheet: Any) -> list[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs record a wrong size
    lines = []
    cells = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if row:
            cells += len(row)
            require_memory(BYTES_PER_CELL * cells, "its cells")
            lines.append((number, [as_text(cell) for cell in row]))
    return lines


def _merges_and_formulas(sheet: Any) -> tuple[list[Merged], list[str]]:
    """The merged ranges, and the formulas that were never computed. openpyxl gives blanks for both."""
    from openpyxl.utils import range_boundaries
    from openpyxl.xml.constants import SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    formula = f"{{{SHEET_MAIN_NS}}}f"
    value = f"{{{SHEET_MAIN_NS}}}v"
    merged = []
    stored = {}
    with sheet._get_source() as xml:
        for _, element in iterparse(xml):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                merged.append(Merged(element.get("ref"), range_boundaries(element.get("ref"))[3]))
            elif tag == "c" and element.find(formula) is not None:
                stored[element.get("r")] = element.findtext(value) or element.get("t") == "str"
            elif tag == "row":
                element.clear()
    if len(stored) > 1 and set(stored.values()) == {"0"}:  # XlsxWriter stores 0 for every formula
        return merged, list(stored)
    return merged, [cell for cell, result in stored.items() if not result]

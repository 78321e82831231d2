"""A table as cells of text, and what a cell means as a number or a label.

Each distinct text is stored and parsed once, so a long log of few labels costs little more than its lines.
"""

import itertools
import math
import re
import unicodedata
from array import array
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..support.checks import Bools, Floats, Ints, require_memory
from .formats import Source
from .write import unguard

BLANK = 0
"""The code of an empty cell."""

MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "none", "missing", "nd", "n.d."}
MISSING |= {"-", "--", "–", "—", "?", "."}
_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[-+−]?(\d++[.,]?\d*+|[.,]\d++)([eE][-+]?\d++)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Grid:
    codes: Ints  # (lines, columns), into texts
    lines: Ints  # the number of each line in the file
    lengths: Ints  # how many cells each line has, empty ones included
    columns: Ints  # the number of each column in the file
    texts: list[str]
    values: Floats  # of each text: NaN if it is missing, infinity if it is no number
    delimiter: str

    @classmethod
    def of(cls, source: Source) -> Self:
        seen: dict[str, int] = defaultdict(itertools.count(1).__next__, {"": BLANK})
        flat, lines, lengths = array("q"), array("q"), array("q")
        code = seen.__getitem__
        for line, cells in source.lines:
            if cells:
                flat.extend(map(code, cells))
                lines.append(line)
                lengths.append(len(cells))
        texts, merged = _tidy(list(seen))
        sizes = np.array(lengths, np.int64)
        height, width = len(sizes), int(sizes.max(initial=0))
        require_memory(32 * height * width, f"a table of {height:,} lines and {width:,} columns")
        codes = np.full((height, width), BLANK)
        codes[np.arange(width) < sizes[:, None]] = merged[np.array(flat, np.int64)]
        if not codes.any():
            raise ValueError("it is empty")
        values = np.fromiter(map(_value, texts), np.float64, len(texts))
        return cls(codes, np.array(lines), sizes, np.arange(1, width + 1), texts, values, source.delimiter)

    def rows(self, kept: Any) -> Self:
        return replace(self, codes=self.codes[kept], lines=self.lines[kept], lengths=self.lengths[kept])

    def cols(self, kept: Any) -> Self:
        return replace(self, codes=self.codes[:, kept], columns=self.columns[kept])

    def row_text(self, row: int) -> list[str]:
        return [self.texts[code] for code in self.codes[row]]

    def wordy(self) -> Bools:
        """Which cells are neither numbers nor missing."""
        return np.isinf(self.values)[self.codes]

    def refuse(self, bad: Bools, reason: str) -> None:
        """Raise for the first cell that is marked, if there is one."""
        if bad.any():
            row, col = divmod(int(bad.argmax()), self.codes.shape[1])
            text = self.texts[self.codes[row, col]]
            content = "the empty cell" if not text else repr(text if len(text) <= 60 else text[:57] + "...")
            raise ValueError(f"line {self.lines[row]}, column {self.columns[col]}: {content} {reason}")

    def numbers(self, hint: str = "") -> Floats:
        """Every cell as a number, NaN where it is missing. A comma is decimal only if that is certain."""
        self.refuse(self.wordy(), f"is not a finite number{hint}")
        used = np.flatnonzero(np.bincount(self.codes.ravel(), minlength=1) > 0)
        used = used[~np.isnan(self.values[used])].tolist()
        if commas := [code for code in used if "," in self.texts[code]]:
            grouped = self.delimiter != ";" and all(_THOUSANDS.fullmatch(self.texts[code]) for code in commas)
            if grouped or any("." in self.texts[code] for code in used):
                reason = "is ambiguous: use one decimal mark throughout, and no thousands separator"
                self.refuse(np.isin(self.codes, commas), reason)
        return self.values[self.codes]

    def labels(self, role: str) -> tuple[Ints, tuple[str, ...]]:
        """Every cell as an index into the distinct labels, which are sorted: numbers first, by value."""
        self.refuse(self.codes == BLANK, f"needs a label for {role!r}")
        used = np.flatnonzero(np.bincount(self.codes.ravel()))
        keys = np.nan_to_num(self.values[used], nan=np.inf, posinf=np.inf).tolist()
        ranked = sorted(zip(keys, (self.texts[code] for code in used), used.tolist(), strict=True))
        index = np.empty(len(self.texts), np.int64)
        index[[code for _, _, code in ranked]] = np.arange(len(used))
        return index[self.codes], tuple(text for _, text, _ in ranked)


def _tidy(raw: list[str]) -> tuple[list[str], Ints]:
    """The distinct texts without stray spaces, and the place of each raw one. Lookalikes are one text."""
    texts: list[str] = []
    places: dict[str, int] = {}
    merged = []
    for cell in raw:
        text = unguard(cell.strip())
        key = text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")
        merged.append(places.setdefault(key, len(texts)))
        if len(places) > len(texts):
            texts.append(text)
    return texts, np.array(merged)


def _value(text: str) -> float:
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", ".").replace("−", "-"))
    word = text.lower()
    return math.nan if word in MISSING else _TRUTH.get(word, math.inf)

"""A table as cells of text, and those cells as numbers or labels."""

import itertools
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..support.checks import Bools, Floats, Ints, require_memory
from ..support.labels import THOUSANDS, spelling
from . import cells
from .cells import Status

BLANK = 0  # the code of an empty cell
TOP_LINES = 50  # among which the delimiter and the header are found: titles are much shorter
Labels = tuple[str, ...]
_GROUPED = re.compile(r"[-+−]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?)([ T,]+\d.*)?|\d\d?:\d\d.*")


@dataclass(frozen=True)
class Grid:
    """Cells, indexed as an array is, by slices and lists. Each distinct text is stored and parsed once."""

    codes: Ints  # (lines, columns), into texts
    lines: Ints  # the number of each line in the file
    lengths: Ints  # how many cells each line has, empty ones included
    columns: Ints  # the number of each column in the file
    texts: list[str]
    text_values: Floats
    text_statuses: np.ndarray
    delimiter: str  # empty if the numbers were stored as numbers

    @classmethod
    def of(cls, records: Iterable[tuple[int, Sequence[str]]], delimiter: str = "") -> Self:
        """From the number and the cells of each line."""
        seen: dict[str, int] = defaultdict(itertools.count(1).__next__, {"": BLANK})
        flat = array("q")
        lines = array("q")
        lengths = array("q")
        for line, row in records:
            if row:
                flat.extend(map(seen.__getitem__, row))
                lines.append(line)
                lengths.append(len(row))
        texts, merged = _tidy(seen)
        width = max(lengths, default=0)
        require_memory(32 * len(lines) * width, f"a table of {len(lines):,} lines and {width:,} columns")
        columns = np.arange(1, width + 1)
        codes = np.full((len(lines), width), BLANK)
        codes[columns <= np.array(lengths)[:, None]] = merged[np.array(flat)]
        values = np.fromiter(map(cells.value, texts), np.float64)
        words = np.flatnonzero(~np.isfinite(values))
        statuses = np.full(len(texts), Status.RESULT, np.int8)
        statuses[words] = [cells.status(texts[code]) for code in words.tolist()]
        return cls(codes, np.array(lines), np.array(lengths), columns, texts, values, statuses, delimiter)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, key: Any) -> Self:
        rows, cols = key if isinstance(key, tuple) else (key, slice(None))
        part = replace(self, codes=self.codes[rows], lines=self.lines[rows], lengths=self.lengths[rows])
        return replace(part, codes=part.codes[:, cols], columns=self.columns[cols])

    @property
    def header(self) -> list[str]:
        return [self.texts[code] for code in self.codes[0]]

    @cached_property
    def body(self) -> Self:
        return self[1:]

    @property
    def values(self) -> Floats:
        """Of each cell: its number, NaN if that is missing, or infinity if it holds words."""
        return self.text_values[self.codes]

    @property
    def statuses(self) -> np.ndarray:
        return self.text_statuses[self.codes]

    @property
    def filled(self) -> Bools:
        return self.codes != BLANK

    @property
    def wordy(self) -> Bools:
        return np.isinf(self.values)

    @cached_property
    def text_columns(self) -> Bools:
        """Which columns hold more words than numbers. Marks such as ``failed`` count as neither."""
        return (self.wordy & (self.statuses == Status.RESULT)).sum(0) > np.isfinite(self.values).sum(0)

    def used(self) -> Ints:
        """The distinct codes."""
        return np.flatnonzero(np.bincount(self.codes.ravel(), minlength=1))

    def column(self, place: int) -> Self:
        """One column, without its blanks."""
        return self[self.codes[:, place] != BLANK, [place]]

    def is_distinct(self, place: int) -> bool:
        """Whether no text occurs twice in a column."""
        column = self.column(place)
        return len(column.used()) == len(column)

    def is_dated(self, place: int) -> bool:
        """Whether a column starts and ends with a date or a time of day."""
        codes = self.column(place).codes[:, 0]
        return len(codes) > 0 and all(_DATE.fullmatch(self.texts[code]) for code in codes[[0, -1]])

    def refuse(self, bad: Bools, reason: str) -> None:
        """Raise for the first cell that is marked, if there is one."""
        if bad.any():
            row, col = divmod(int(bad.argmax()), self.codes.shape[1])
            text = self.texts[self.codes[row, col]]
            content = "the empty cell" if not text else repr(text if len(text) <= 60 else text[:57] + "...")
            raise ValueError(f"line {self.lines[row]}, column {self.columns[col]}: {content} {reason}")

    def numbers(self, marks: bool = False, hint: str = "") -> Floats:
        """Every cell as a number; NaN where it is missing or, with ``marks``, says ``failed`` or the like."""
        unexplained = self.wordy & (self.statuses == Status.RESULT) if marks else self.wordy
        if unexplained.any() and _GROUPED.fullmatch(self.texts[self.codes.flat[unexplained.argmax()]]):
            hint = ": write it with no thousands separator"
        self.refuse(unexplained, f"is not a finite number{hint}")
        used = self.used()
        self._refuse_ambiguous(used[np.isfinite(self.text_values[used])].tolist())
        return np.where(self.wordy, np.nan, self.values)

    def _refuse_ambiguous(self, used: list[int]) -> None:
        """Refuse numbers that may be out by a factor of 100 or 1,000."""
        percents, commas, points = ([code for code in used if mark in self.texts[code]] for mark in "%,.")
        if percents:
            bare = [code for code in set(used) - set(percents) if self.text_values[code]]
            self.refuse(np.isin(self.codes, bare), "is ambiguous: write % after every number, or after none")
        marked = commas or points
        ambiguous = bool(commas and points)
        if marked and self.delimiter and all(THOUSANDS.fullmatch(self.texts[code]) for code in marked):
            # 1.250 is a decimal beside 2, and a thousand beside 980.
            largest = np.abs(self.text_values[list(set(used) - set(marked))]).max(initial=0)
            midway = np.median(np.abs(self.text_values[marked])) * 1000**0.5
            ambiguous |= largest > midway or bool(commas and self.delimiter != ";")
        if ambiguous:
            reason = "is ambiguous: use one decimal mark throughout, and no thousands separator"
            self.refuse(np.isin(self.codes, marked), reason)

    def labels(self, role: str, verbatim: bool = False) -> tuple[Ints, Labels]:
        """Every cell as an index into the distinct labels, which are sorted: numbers first, by value.

        Unless ``verbatim``, ``1.0`` is ``1``, and labels that differ only in case or spacing are refused.
        """
        self.refuse(~self.filled, f"needs a label for {role!r}")
        used = self.used().tolist()
        values = np.fmin(self.text_values[used], np.inf).tolist()
        index = np.empty(len(self.texts), np.int64)
        places: dict[str | float, int] = {}
        labels: list[str] = []
        for _, text, code in sorted(zip(values, [self.texts[code] for code in used], used, strict=True)):
            key = text if verbatim else spelling(text)
            index[code] = place = places.setdefault(key, len(labels))
            if place == len(labels):
                labels.append(text)
            elif not (isinstance(key, float) and key.is_integer()):
                advice = f"spell them alike, or keep them apart with --columns verbatim={self.columns[0]}"
                self.refuse(self.codes == code, f"and {labels[place]!r} look like one label: {advice}")
        return index[self.codes], tuple(labels)


def _tidy(raw: Iterable[str]) -> tuple[list[str], Ints]:
    """The distinct texts without stray spaces, and the place of each raw one. Lookalikes are one text."""
    texts: list[str] = []
    places: dict[str, int] = {}
    merged = []
    for cell in raw:
        text = cells.unguard(cell.strip())
        key = text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")
        merged.append(places.setdefault(key, len(texts)))
        if len(places) > len(texts):
            texts.append(text)
    return texts, np.array(merged)


def quoted(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    return ", ".join(repr(name[:30]) for name in names[:12]) + ", ..." * (len(names) > 12)


def are_counts(values: Floats) -> bool:
    return bool(np.isfinite(values).all() and (values >= 0).all() and not (values % 1).any())

"""The text of one cell: the number or the status that it stands for, and how a label is kept as text."""

import math
import re
from enum import IntEnum


class Status(IntEnum):
    """What became of a run: it has a result, is untried, was tried with no result, or is under way."""

    RESULT = 0
    UNTRIED = 1
    FAILED = 2
    PENDING = 3


_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "none", "missing", "nd", "n.d."}
_MISSING |= {"-", "--", "–", "—", "?", "."}
_TRUTH = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"([-+−]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][-+]?\d++)?)(?:\s?%)?")
_FAILED = r"fail(ed|ure)?|error|crash(ed)?|aborted|timeout|timed out|oom|no result|n[./] ?[dr]\.?|nr"
_PENDING = "pending|running|queued|planned|ongoing|in progress|to ?do|tbd"
_MARK = re.compile(rf"((?P<failed>{_FAILED})|{_PENDING})([.!]?|\s*[(:].*)")  # as in "failed (leak)"
_FORMULA = re.compile(r"'*\s*[-=+@]")
_SIGNED_NUMBER = re.compile(r"[-+]\d+(\.\d*)?([eE][-+]?\d+)?")


def value(text: str) -> float:
    """The number; NaN if it is missing, and infinity if the text is no number. ``61%`` is 61."""
    if match := _NUMBER.fullmatch(text):
        return float(match[1].replace(",", ".").replace("−", "-"))
    word = text.lower()
    return math.nan if word in _MISSING else _TRUTH.get(word, math.inf)


def status(text: str) -> Status:
    """``RESULT`` unless the text is a known mark: other words may stand for results, as ``trace`` does."""
    if mark := _MARK.fullmatch(text.lower()):
        return Status.FAILED if mark["failed"] else Status.PENDING
    return Status.UNTRIED if text.lower() in _MISSING else Status.RESULT


def guard(text: str) -> str:
    """The text with an apostrophe before it, if a spreadsheet would take it for a formula."""
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text[:1] == "'" and guard(text[1:]) == text else text

"""What the text of one cell means: a number, a missing number, or the status of a run."""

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
_FAILED = re.compile(
    r"\W*(fail\w*|error|crash\w*|abort\w*|time[d ]*out|oom|lost|no (result|reaction|product)|not detected"
    r"|n[./] ?[dr]\.?|nr)\b\D*"
)
_PENDING = re.compile(r"\W*(pending|running|queued|planned|ongoing|in progress|to ?do|tbd)\b\D*")
_WORDS = re.compile(r"(?![-+]?inf(inity)?$)\W*+([^\W\d]\W*+){2,}")


def value(text: str) -> float:
    """The number; NaN if it is missing, and infinity if the text is no number. ``61%`` is 61."""
    if match := _NUMBER.fullmatch(text):
        return float(match[1].replace(",", ".").replace("−", "-"))
    word = text.lower()
    return math.nan if word in _MISSING else _TRUTH.get(word, math.inf)


def status(text: str, any_word: bool = False) -> Status:
    """The status of a cell that holds no number. ``RESULT`` if it has none, and so should hold one.

    With ``any_word``, words in any language mean a failure. A mistyped number has digits, and never does.
    """
    word = text.lower()
    if _FAILED.fullmatch(word):
        return Status.FAILED
    if word in _MISSING:
        return Status.UNTRIED
    if _PENDING.fullmatch(word):
        return Status.PENDING
    return Status.FAILED if any_word and _WORDS.fullmatch(word) else Status.RESULT

"""Which columns of a reward log are its factors, and which holds the reward."""

import numpy as np

from . import roles
from .layout import is_index, quoted
from .log import LINE_NAMES, Log
from .times import date_columns

_MANY_LINES = 12  # with fewer, a true factor may well have a new level on every line
_OUR_COLUMNS = {"estimate", "low", "high", "result"}  # what `lowrank suggest` writes beside a combination
_NOTE_NAMES = {"note", "comment", "remark"}
_MEASURES = {"n", "weight", "frequency", "freq"}  # names of counts, but also of factors


def assign_factors(log: Log, chosen: roles.Chosen, before_results: bool) -> None:
    """Every column beside the reward is a factor, unless the user named the factors or it cannot be one."""
    places = log.places
    named = "factor" in chosen or {"row", "col"} <= set(chosen)
    is_matrix = "row" in places and "col" in places
    if "count" in places and "count" not in chosen and not _is_count(log, is_matrix):
        del places["count"]
    for role in ("row", "col"):
        if role not in chosen and ("factor" in chosen or not is_matrix):
            places.pop(role, None)
    spare = [place for place in log.spare() if not _is_bookkeeping(log, place)]
    if "reward" not in places:
        _assign_reward(log, spare, before_results)
    log.require(() if before_results else ("reward",))
    _tell_totals_from_means(log, chosen)
    spare = [place for place in spare if place not in places.get("reward", ())]
    fixed = [place for role in ("row", "col", "factor") for place in places.get(role, ())]
    if named:
        spare = []
    if len(fixed) + len(spare) > 2:
        spare = [place for place in spare if _is_factor(log, place, is_matrix)]
    if spare:
        places["factor"] = spare
    if not fixed and not spare:
        raise ValueError(f"it has no column of factors: its first line has {quoted(log.names)}")


def _is_count(log: Log, is_matrix: bool) -> bool:
    """``N`` or ``weight`` may be a factor. A log of means and counts has each combination once."""
    if "reward" not in log.places or log.cells("count").text_columns().any():
        return False
    name = roles.plain(log.name("count"))
    if name not in _MEASURES:
        return True
    others = np.delete(log.body.codes, log.places["count"] + log.places["reward"], axis=1)
    if len(np.unique(others, axis=0)) < len(others):
        log.refuse(log.places["count"][0], "could hold counts or a factor", "count or factor")
    return is_matrix or name == "n"


def _tell_totals_from_means(log: Log, chosen: roles.Chosen) -> None:
    """A reward is the mean of ``count`` results, or their total ``out_of`` so many, as clicks are."""
    given = [role for role in ("count", "out_of") if role in log.places]
    if len(given) > 1:
        log.refuse(
            log.places["count"][0], f"could count the results, as {log.name('out_of')!r} does", "factor"
        )
    if not given or given[0] in chosen or "reward" not in log.places:
        return
    rewards, counts = log.body.values[log.cells("reward", given[0]).codes].T
    known = np.isfinite(rewards)
    could_be_totals = ((rewards[known] % 1 == 0) & (rewards[known] >= 0) & (rewards <= counts)[known]).all()
    if given == ["out_of"] and not could_be_totals:
        log.places["count"] = log.places.pop("out_of")
    if given == ["count"] and could_be_totals and (rewards[known] > 1).any():
        reason = f"counts results, of which {log.name('reward')!r} could be the mean or the total"
        log.refuse(log.places["count"][0], reason, "count for a mean, out_of for a total")


def _is_bookkeeping(log: Log, place: int) -> bool:
    """Whether a column numbers or annotates the lines, and so is neither a factor nor a reward."""
    body = log.body
    name = roles.plain(log.names[place])
    if name in _OUR_COLUMNS:
        return "estimate" in map(roles.plain, log.names)
    if name in _NOTE_NAMES:
        return len(log.names) > 3 or not body.codes[:, place].all()
    if name and len(log.names) <= 3:
        return False
    if name in LINE_NAMES:
        return body.is_distinct(place) or (name != "id" and not body.cols([place]).wordy().any())
    return place == 0 and is_index(body, log.names[0]) and (name in ("", "unnamed0") or len(body) > 3)


def _assign_reward(log: Log, spare: list[int], before_results: bool) -> None:
    """With no name to go by, the reward is the one column of numbers, or the one that is still empty."""
    text = log.body.text_columns()
    numeric = [place for place in spare if not text[place]]
    empty = [place for place in numeric if not np.isfinite(log.body.values[log.body.codes[:, place]]).any()]
    if len(empty or numeric) == 1:
        log.places["reward"] = empty or numeric
    elif numeric and text[1:].any():
        notes = [log.names[place] for place in np.flatnonzero(text)[1:]]
        raise ValueError(
            f"if it is a matrix, {quoted(notes)} hold text: leave them out with --skip NAME,NAME. If it is a "
            f"log, say which of {quoted([log.names[place] for place in numeric])} holds the results, "
            "with --columns reward=NAME. If it lists levels, say --kind levels"
        )
    elif numeric or not before_results:
        log.require(("reward",))


def _is_factor(log: Log, place: int, is_matrix: bool) -> bool:
    """False for a column that cannot change the answer. One that could, but is no factor, is refused."""
    body = log.body
    name = log.names[place]
    cells = body.filled(place)
    if not cells.size:
        return False
    if len(body.cols([place]).used()) == 1:
        return True
    values = body.values[cells]
    is_clock = roles.is_named(name, "time") and np.isfinite(values).all() and values.min() > 1e8  # Unix time
    if is_clock or place in date_columns(body):
        if 2 * len(np.unique(cells)) <= len(cells) and not is_clock:
            log.refuse(place, "holds dates, which could matter", "factor")
        return False
    if roles.is_named(name, "reward"):
        if log.names[log.places["reward"][0]] != name and not roles.is_named(
            log.name("reward"), "reward", True
        ):
            return False  # the user chose another
        log.refuse(place, "could be a second reward", "reward or factor")
    if "reward" in log.places:
        tried = np.isfinite(body.values[log.cells("reward").codes[:, 0]])
        if not body.codes[tried, place].all() and (is_matrix or 2 * len(cells) <= len(body)):
            log.refuse(place, "could change the answer, but has blanks", "factor")
        if tried.all() and body.is_distinct(place) and len(body) >= (3 if is_matrix else _MANY_LINES):
            log.refuse(place, "could change the answer, but has a new value on every line", "factor")
    return True

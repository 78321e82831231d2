"""What kind of table a file holds, by the names of its columns and by what they hold."""

import numpy as np

from . import roles
from .cells import Status
from .grid import BLANK, Grid
from .times import date_columns

_ALIKE = "its columns fit a reward log and transitions alike: choose with --kind rewards, pairs or trajectory"


def find_kind(grid: Grid, chosen: roles.Chosen, before_results: bool) -> str:
    """One of ``KINDS``. With ``before_results``, the table may have no column of results yet."""
    names = grid.row_text(0)
    found = roles.matches(names, chosen, grid.columns.tolist())
    kinds = roles.allowed_kinds(None, chosen)
    complete = [kind for kind in kinds if set(roles.NEEDED[kind]) <= set(found)]
    if "rewards" in complete and "pairs" in complete:
        raise ValueError(_ALIKE)
    if complete and complete[0] != "trajectory":
        return complete[0]
    own = {role for role in found if role in chosen or roles.is_named(names[found[role][0]], role, own=True)}
    for kind in kinds:  # a log that lacks a column, which is reported as such
        if len(own & set(roles.NEEDED[kind])) > 1:
            return kind
    if chosen.keys() - {"verbatim"}:
        return complete[0] if complete else kinds[0]
    if len(names) == 1:
        return "trajectory" if grid.wordy().any() else "matrix"
    # Distinct labels under the corner "state" are the rows of a matrix.
    is_corner = found.get("state") == [0] and grid.is_distinct(0)
    if "state" in own and "reward" not in found and not is_corner:
        return "trajectory"
    return _by_content(grid.rows(slice(1, None)), names, found, before_results)


def _by_content(body: Grid, names: list[str], found: roles.Places, before_results: bool) -> str:
    text = body.text_columns()
    if "reward" in found and (text.sum() > 1 or _has_factors(body, names, found["reward"][0])):
        return "rewards"
    if _lists_levels(body, names, before_results):
        return "levels"
    journey = {*found.get("episode", ()), *found.get("time", ()), *date_columns(body)}
    others = [place for place in range(len(names)) if place not in journey]
    if len(others) == 1 and text[others[0]] and "col" not in found and not body.is_distinct(others[0]):
        if text.sum() == 2 and len(names) == 3:
            raise ValueError(_ALIKE)
        return "trajectory"
    if text.all() and not before_results:
        return "pairs" if len(names) == 2 else "matrix"
    if text.sum() < 2:
        return "matrix"
    if len(names) == 3 and text.sum() == 2 and _counts_moves(body.cols(text), body.cols(~text)):
        raise ValueError(f"{_ALIKE} (for counted pairs, --columns from=NAME,to=NAME,count=NAME)")
    return "rewards"


def _has_factors(body: Grid, names: list[str], reward: int) -> bool:
    """Whether the numbers beside a column named as a reward are levels, and not the rest of a matrix."""
    others = [place for place in range(1, len(names)) if place != reward]
    if not len(body) or not body.is_distinct(0) or (body.cols([reward]).statuses() != Status.RESULT).all():
        return True
    if others and roles.plain(names[reward]) in ("reward", "result"):
        return True
    return bool(others) and all(2 * len(body.cols([place]).used()) <= len(body) for place in others)


def _lists_levels(body: Grid, names: list[str], before_results: bool) -> bool:
    """Whether each column lists distinct levels from the top down, and they make no matrix or log."""
    filled = body.codes != BLANK
    sizes = filled.sum(axis=0)
    if not all(names) or not sizes.all() or (filled[1:] > filled[:-1]).any():
        return False
    if not all(body.is_distinct(place) for place in range(len(names))):
        return False
    text = body.text_columns()
    short = sizes < len(body)
    numeric = np.count_nonzero(~text)  # a matrix with notes has more of these than of text
    if short[0] or ((short & text).any() and numeric <= text.sum()):
        return True
    if text.sum() > 1:
        return before_results and numeric < text.sum()
    return before_results and bool(short.any()) and _are_settings(body.cols(~text))


def _are_settings(numbers: Grid) -> bool:
    """Whether each column rises through a range of its own, as settings do, and results do not."""
    places = range(len(numbers.columns))
    columns = sorted((numbers.values[numbers.filled(place)] for place in places), key=min)
    joined = np.concatenate(columns) if columns else np.zeros(0)
    return all(len(column) > 1 for column in columns) and bool((np.diff(joined) > 0).all())


def _counts_moves(labels: Grid, numbers: Grid) -> bool:
    """Whether two columns draw on one set of labels, and the numbers could count the moves between them."""
    first = labels.cols([0]).used()
    second = labels.cols([1]).used()
    counts = numbers.values[numbers.codes]
    if not np.isfinite(counts).all():
        return False
    shared = 2 * len(np.intersect1d(first, second)) >= min(len(first), len(second))
    return bool(shared and (counts >= 0).all() and (counts % 1 == 0).all())

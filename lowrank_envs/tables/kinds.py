"""What kind of table a file holds. Names decide; content decides only where it allows one reading."""

import numpy as np

from . import roles
from .cells import Status
from .grid import Grid, are_counts, quoted
from .moves import ARROW

_ALIKE = (
    "its columns fit a reward log and transitions alike: choose with --kind rewards, pairs or trajectory "
    "(for counted pairs, --columns from=NAME,to=NAME,count=NAME)"
)


def find_kind(grid: Grid, chosen: roles.Chosen, before_results: bool) -> str:
    """One of ``KINDS``. With ``before_results``, the table may have no column of results yet."""
    names = grid.header
    found = roles.matches(names, chosen, grid.columns.tolist())
    if "path" in found and "path" not in chosen and not _share_of_journeys(grid.body, found["path"][0]):
        del found["path"]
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
        return (complete or [kind for kind in kinds if kind != "steps"] or kinds)[0]
    is_corner = found.get("state") == [0] and grid.body.is_distinct(0) and len(names) > 1  # of a matrix
    if "state" in own and "reward" not in found and not is_corner:
        return "trajectory"
    return _by_content(grid, found, before_results)


def _by_content(grid: Grid, found: roles.Places, before_results: bool) -> str:
    names = grid.header
    body = grid.body
    text = body.text_columns
    for place in np.flatnonzero(text).tolist():
        if ("reward" not in found or len(names) == 2) and _share_of_journeys(body, place) > 0.5:
            raise ValueError(
                f"{names[place]!r} may hold journeys, such as a > b > c: say --columns "
                f"path={grid.columns[place]} if it does, or else --kind rewards, matrix or trajectory"
            )
    if len(names) == 1:
        if grid.wordy.any() and grid.is_distinct(0):
            raise ValueError(
                "it has one column, in which nothing occurs twice: part the columns of a table by commas, "
                "semicolons, tabs, bars or spaces, or say --kind trajectory"
            )
        return "trajectory" if grid.wordy.any() else "matrix"
    repeats = not body.is_distinct(0)
    is_log = text.sum() > 1 or (grid[:1, 1:].wordy.all() and ((repeats and not text[0]) or _is_design(body)))
    rewards = [roles.plain(names[place]) for place in found.get("reward", ())]
    if rewards:
        is_empty = (body[:, found["reward"]].statuses != Status.RESULT).all()
        if is_log or repeats or is_empty or (len(names) > 2 and rewards[0] in ("reward", "result")):
            return "rewards"
    if all(names) and _lists_levels(body, before_results):
        return "levels"
    names_results = set(rewards) - {"mean"} and (not text.any() or len(names) - 1 in found["reward"])
    if not is_log and not (names_results and len(names) > 2):
        return "matrix"
    if text.all() and len(names) == 2 and np.isin(grid.codes[0], body.codes).any():
        return "pairs"  # with no header
    if text.sum() < 2 or (text.all() and not before_results):
        raise ValueError(
            f"it looks like a log, with the columns {quoted(names)}. If it is one, name its results with "
            "--columns reward=NAME, or its states with --columns from=NAME,to=NAME or state=NAME. "
            "If it is a matrix, say --labels both, or --labels columns if its rows have none"
        )
    is_timed = {"episode", "time"} <= found.keys() and "col" not in found
    if len(names) == 3 and text.sum() == 2 and (is_timed or _counts_moves(body)):
        raise ValueError(_ALIKE)
    return "rewards"


def _share_of_journeys(body: Grid, place: int) -> float:
    used = body[:, [place]].used()
    return sum(bool(ARROW.search(body.texts[code][1:-1])) for code in used) / max(len(used), 1)


def _is_design(body: Grid) -> bool | np.bool_:
    """Whether the columns after the first are settings, each used again and again, and one of results."""
    counts = (np.unique(column, return_counts=True)[1] for column in body.codes.T[1:])
    *settings, results = sorted(int(np.sum(count == 1)) for count in counts)  # values seen once
    return len(settings) > 1 and not any(settings) and 2 * results > len(body) and body.codes[:, 1:-1].all()


def _lists_levels(body: Grid, before_results: bool) -> bool:
    """Whether each column lists distinct levels from the top down, and they make no matrix or log."""
    filled = body.filled
    text = body.text_columns
    from_the_top = filled.any(axis=0).all() and (filled[1:] <= filled[:-1]).all()
    if not from_the_top or not all(map(body.is_distinct, range(len(text)))):
        return False
    short = ~filled[-1]
    numeric = np.count_nonzero(~text)  # a matrix with notes has more of these than of text
    if short[0] or ((short & text).any() and numeric <= text.sum()):
        return True
    if text.sum() > 1:
        return before_results and numeric < text.sum()
    # Settings rise, each through a range of its own, and results do not.
    columns = sorted((body.column(place).values[:, 0] for place in np.flatnonzero(~text).tolist()), key=min)
    joined = np.concatenate(columns)
    rising = all(len(column) > 1 for column in columns) and (joined[:-1] < joined[1:]).all()
    return bool(before_results and short.any() and rising)


def _counts_moves(body: Grid) -> bool:
    """Whether two columns draw on one set of labels, and a third could count the moves between them."""
    counts = body[:, ~body.text_columns].values
    first, second = map(np.unique, body.codes.T[body.text_columns])
    shared = 2 * len(np.intersect1d(first, second)) >= min(len(first), len(second))
    return bool(shared and are_counts(counts))

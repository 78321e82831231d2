"""Where a table starts, what kind it is, and which column plays which role."""

import re
from collections.abc import Mapping

import numpy as np

from .grid import BLANK, Grid
from .logs import OPTIONAL, ROLES

NAMES = {
    "row": ("row", "rows row_id row_label user user_id context segment"),
    "col": ("col column", "cols columns col_id column_id col_label item item_id"),
    "reward": ("reward", "rewards value rating score yield result outcome click"),
    "state": ("state from", "states from_state source src origin observation obs s"),
    "next_state": (
        "next_state to",
        "next_states to_state next target destination dst next_obs next_observation",
    ),
    "action": ("action", "actions a"),
    "terminated": ("terminated", "terminal done"),
    "episode": ("episode", "episode_id trajectory_id session session_id"),
}
"""The names of each role: its own, and others that count where none of its own is present."""

Columns = Mapping[str, str]
_SEARCHED_LINES = 30


def _plain(name: str) -> str:
    """A name without case, punctuation or a unit in brackets."""
    return re.sub(r"\(.{0,20}\)$|[\W_]", "", name).casefold()


_TIERS = {role: [set(map(_plain, names.split())) for names in tiers] for role, tiers in NAMES.items()}


def by_role(columns: Columns) -> dict[str, str]:
    """The user's choice of columns, under the roles' first names."""
    roles = {name: role for role, (own, _) in _TIERS.items() for name in own}
    if unknown := [role for role in columns if _plain(role) not in roles]:
        raise ValueError(f"unknown role {unknown[0]!r} of a column: choose from {', '.join(NAMES)}, from, to")
    return {roles[_plain(role)]: str(name).strip() for role, name in columns.items()}


def _matches(names: list[str], chosen: Columns) -> dict[str, list[int]]:
    """For each role, the columns that could play it."""
    plain = [_plain(name) for name in names]
    found = {}
    for role, wanted in chosen.items():
        found[role] = [i for i, name in enumerate(names) if name == wanted]
        found[role] = found[role] or [i for i, name in enumerate(plain) if name and name == _plain(wanted)]
    taken = {i for places in found.values() for i in places}
    for role in _TIERS.keys() - chosen.keys():
        own, other = (
            [i for i, name in enumerate(plain) if name in t and i not in taken] for t in _TIERS[role]
        )
        found[role] = own or other
    return {role: places for role, places in found.items() if places}


def _kinds(kind: str | None, chosen: Columns) -> list[str]:
    """The kinds of log that the options allow."""
    kinds = [kind] if kind else list(ROLES)
    kinds = [name for name in kinds if set(chosen) <= {*ROLES[name], *OPTIONAL.get(name, ())}]
    if not kinds:
        forms = "; ".join(f"{name}: {', '.join(roles)}" for name, roles in ROLES.items())
        raise ValueError(f"the roles {', '.join(chosen)} do not fit {kind or 'one kind of log'} ({forms})")
    return kinds


def find_start(grid: Grid, kind: str | None, chosen: Columns) -> int:
    """The first line of the table, below any title."""
    top = grid.rows(slice(_SEARCHED_LINES))
    filled, wordy = top.codes != BLANK, top.wordy()
    if kind != "matrix":
        for row in range(len(filled)):
            single = not filled[row:, 1:].any()
            if row and single and (grid.codes[:, 0] == grid.codes[row, 0]).sum() > 1:
                continue  # a word of the sequence, not its name
            found = set(_matches(top.row_text(row), chosen))
            needs = [set(ROLES[name]) for name in _kinds(kind, chosen)]
            if any(need <= found and (len(need) > 1 or single) for need in needs):
                return row
    full = filled[:, 1:].all(axis=1) if len(grid.columns) > 1 else np.ones(len(filled), bool)
    start = 0
    for row in range(len(filled) - 1):
        if full[row] or not wordy[row].any():
            break
        alone = not filled[row, 1:].any() or (top.lengths[row] < top.lengths[-1] and filled[row].sum() <= 2)
        if (alone and start == row) or top.lines[row + 1] > top.lines[row] + 1:
            start = row + 1
    return start


def find_kind(grid: Grid, chosen: Columns) -> str:
    names = grid.row_text(0)
    found = set(_matches(names, chosen))
    own = {role for role, tiers in _TIERS.items() if tiers[0] & set(map(_plain, names))} | set(chosen)
    kinds = _kinds(None, chosen)
    complete = [name for name in kinds if set(ROLES[name]) <= found]
    if "rewards" in complete and "pairs" in complete:
        raise ValueError("its columns fit a reward log and transitions alike: choose with --kind")
    if complete and complete[0] != "trajectory":
        return complete[0]
    for name in kinds:  # a log that lacks a column, which is reported as such
        if len(own & set(ROLES[name])) > 1:
            return name
    if chosen:
        return complete[0] if complete else kinds[0]
    wordy = grid.wordy()
    repeats = len(np.unique(grid.codes[:, 0])) < len(grid.codes)
    if len(names) == 1:
        return "trajectory" if wordy.any() else "matrix"
    if complete and "state" in own and (repeats or _plain(names[0]) not in _TIERS["state"][0]):
        return "trajectory"  # but distinct labels under the corner "state" are the rows of a matrix
    if len(grid.codes) > 1:
        texts = wordy[1:].mean(axis=0) > 0.5
        if len(names) == 3 and texts.sum() == 2:
            return "rewards"
        if len(names) == 2 and texts.all():
            return "pairs"
    return "matrix"


def find_roles(grid: Grid, kind: str, chosen: Columns) -> tuple[Grid, dict[str, int]]:
    """The lines of data, and the column of each role."""
    names, wordy = grid.row_text(0), grid.wordy()
    needed, width = ROLES[kind], len(names)
    numbered = {
        role: int(np.flatnonzero(grid.columns == int(name))[0])
        for role, name in chosen.items()
        if re.fullmatch("[0-9]{1,6}", name)
        and int(name) in grid.columns
        and not (name in names and wordy[0].any())
    }
    found = _matches(names, {role: name for role, name in chosen.items() if role not in numbered})
    # The first line is a header if it names a role, or if it is unlike the lines below.
    recurs = (grid.codes[1:] == grid.codes[0]).any(axis=0)
    above_numbers = wordy[0] & ~wordy[1:].any(axis=0)
    headed = bool(set(found) & set(needed)) and not recurs.all()
    headed = headed or bool(above_numbers.any() or (wordy[0].all() and not recurs.any()))
    headed = headed or _plain(names[0]) == "state"
    found = (found if headed else {}) | {role: [place] for role, place in numbered.items()}
    if width == len(needed) and not chosen and not set(needed) <= set(found):
        found = _by_content(grid.rows(slice(int(headed), None)), kind, headed) or found
    _check(found, kind, chosen, names)
    if headed:
        beyond = (grid.codes != BLANK) & (grid.columns > grid.lengths[0])
        grid.refuse(beyond, f"lies beyond the header's {grid.lengths[0]} column(s)")
    roles = [role for role in (*needed, *OPTIONAL.get(kind, ())) if role in found]
    return grid.rows(slice(int(headed), None)), {role: found[role][0] for role in roles}


def _by_content(body: Grid, kind: str, headed: bool) -> dict[str, list[int]]:
    """Roles without names: the one column of numbers is the reward; with no header, the order decides."""
    order = list(range(len(ROLES[kind])))
    texts = body.wordy().sum(axis=0) > len(body.codes) / 2
    if kind == "rewards" and texts.sum() == 2:
        order.sort(key=lambda place: not texts[place])
    elif headed and kind != "trajectory":
        return {}
    return {role: [place] for role, place in zip(ROLES[kind], order, strict=True)}


def _check(found: dict[str, list[int]], kind: str, chosen: Columns, names: list[str]) -> None:
    listed = ", ".join(repr(name[:30]) for name in names[:12]) + ", ..." * (len(names) > 12)
    for role in (*ROLES[kind], *OPTIONAL.get(kind, ())):
        if role in chosen and role not in found:
            raise ValueError(f"it has no column {chosen[role]!r}: its first line has {listed}")
        if len(found.get(role, ())) > 1:
            rivals = " and ".join(repr(names[place]) for place in found[role])
            raise ValueError(
                f"{rivals} could each be the {role}: choose with --columns {role}=NAME_OR_NUMBER"
            )
    if missing := [role for role in ROLES[kind] if role not in found]:
        raise ValueError(
            f"the columns {', '.join(ROLES[kind])} are needed, but none of {listed} is known to be "
            f"{' or '.join(missing)}: add it, or name it with --columns {'=NAME,'.join(missing)}=NAME"
        )
    places = [found[role][0] for role in ROLES[kind]]
    if len(set(places)) < len(places):
        raise ValueError("one column cannot play two roles")

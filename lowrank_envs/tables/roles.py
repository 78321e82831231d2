"""The roles that a log's columns play, and the names by which they are known.

A name that is not listed here does no harm: its column is refused by name, and the user gives its role.
"""

import re
from collections.abc import Mapping, Sequence

NEEDED = {
    "rewards": ("row", "col", "reward"),
    "steps": ("state", "action", "reward", "next_state"),
    "pairs": ("state", "next_state"),
    "trajectory": ("state",),
    "paths": ("path",),
}
OPTIONAL = {
    "rewards": ("factor", "count", "out_of", "verbatim"),
    "steps": ("terminated", "truncated", "episode", "time", "count", "verbatim"),
    "pairs": ("count", "verbatim"),
    "trajectory": ("episode", "time", "verbatim"),
    "paths": ("count", "verbatim"),
}
KINDS = ("matrix", *NEEDED, "levels")
REPEATABLE = ("factor", "episode", "verbatim")  # several columns may share these roles

NAMES = {
    "row": ("row", "row_id row_label user user_id context segment"),
    "col": ("col column", "col_id column_id col_label item item_id"),
    "reward": ("reward", "value rating score yield result outcome click response mean mean_reward rew"),
    "state": ("state from", "from_state source src origin observation obs s"),
    "next_state": ("next_state to", "to_state next target destination dst next_obs next_observation"),
    "path": ("path journey", ""),
    "action": ("action", "act a"),
    "terminated": ("terminated", "termination terminal is_terminal done is_done"),
    "truncated": ("truncated", "truncation trunc is_truncated timeout time_limit time_limit_truncated"),
    "episode": (
        "episode episode_id trajectory trajectory_id session session_id user user_id customer customer_id "
        "visitor visitor_id subject subject_id patient patient_id",
        "",
    ),
    "time": ("time timestamp date datetime t ts step time_step", ""),
    "count": ("count", "n n_obs n_samples num_samples weight frequency freq"),
    "out_of": ("out_of", "impressions views attempts"),
    "factor": ("", ""),
    "verbatim": ("", ""),
}
"""The names of each role: its own, and others that count where none of its own is present."""

Names = str | int | Sequence[str | int]  # the name or number of a column, or of several
Columns = Mapping[str, Names]  # by role, as the user gives them
Chosen = dict[str, list[str]]
Places = dict[str, list[int]]


def plain(name: str) -> str:
    """A name without case, punctuation, a plural s or a unit in brackets."""
    return re.sub(r"(?<=...)s$", "", re.sub(r"[(\[].{0,20}[)\]]$|[\W_]", "", name).casefold())


_TIERS = {role: [set(map(plain, names.split())) for names in tiers] for role, tiers in NAMES.items()}
_ALIASES = {plain(role): role for role in NAMES} | {"from": "state", "to": "next_state", "column": "col"}


def is_named(name: str, role: str, own: bool = False) -> bool:
    """Whether the name is known for a role; with ``own``, as one of the role's own."""
    return any(plain(name) in tier for tier in _TIERS[role][: 1 if own else 2])


def by_role(columns: Columns) -> Chosen:
    """The user's choice of columns, under the roles' first names."""
    chosen: Chosen = {}
    for given, names in columns.items():
        role = _ALIASES.get(plain(given))
        if role is None:
            raise ValueError(f"unknown role {given!r} of a column: choose from {', '.join(NAMES)}, from, to")
        chosen.setdefault(role, []).extend(listed(names))
        if len(chosen[role]) > 1 and role not in REPEATABLE:
            raise ValueError(f"{role} is given twice")
    return chosen


def listed(names: Names) -> list[str]:
    return [str(name).strip() for name in ([names] if isinstance(names, str | int) else names)]


def locate(wanted: str, names: list[str], numbers: Sequence[int] = ()) -> list[int]:
    """The columns that the user may mean by a name, or by one of the columns' ``numbers``."""
    exact = [place for place, name in enumerate(names) if name == wanted]
    numbered = [place for place, number in enumerate(numbers) if str(number) == wanted]
    if numbered and not (exact and any(map(str.isalpha, "".join(names)))):
        return numbered
    return exact or [place for place, name in enumerate(names) if plain(name) == plain(wanted) != ""]


def matches(names: list[str], chosen: Chosen, numbers: Sequence[int] = ()) -> Places:
    """For each role, the columns that could play it."""
    found = {
        role: [place for name in wanted for place in locate(name, names, numbers)]
        for role, wanted in chosen.items()
    }
    taken = {place for role, places in found.items() if role != "verbatim" for place in places}
    free = [(place, plain(name)) for place, name in enumerate(names) if place not in taken]
    for role in _TIERS.keys() - chosen.keys():
        own, other = ([place for place, name in free if name in tier] for tier in _TIERS[role])
        found[role] = own or other
    return {role: places for role, places in found.items() if places}


def allowed_kinds(kind: str | None, chosen: Chosen) -> list[str]:
    """The kinds of log that the options allow."""
    kinds = [kind] if kind else list(NEEDED)
    kinds = [name for name in kinds if set(chosen) <= {*NEEDED[name], *OPTIONAL[name]}]
    if not kinds:
        forms = "; ".join(f"{name}: {', '.join(roles)}" for name, roles in NEEDED.items())
        raise ValueError(f"the roles {', '.join(chosen)} do not fit {kind or 'one kind of log'} ({forms})")
    return kinds

"""Which column of a log plays which role.

A column that could change the answer is used, or refused by name, or skipped because the user said so.
"""

from dataclasses import dataclass

import numpy as np

from ..support.checks import Floats, Ints
from . import roles
from .grid import Grid, Labels, are_counts, quoted
from .layout import is_index, is_rising

_LINE_NAMES = {"id", "run", "runid", "trial", "entry", "experiment", "rep", "replicate", "repeat", "seed"}
_NOTE_NAMES = {"note", "comment", "remark"}
_OUR_COLUMNS = {"estimate", "low", "high", "result"}  # what `lowrank suggest` writes beside a combination
_MEASURES = {"n", "weight", "frequency", "freq"}  # names of counts, but also of factors
_MANY_LINES = 12  # with fewer, a true factor may well have a new level on every line


@dataclass(frozen=True)
class Log:
    """The lines of a log below its header, the names of its columns, and the columns in each role."""

    body: Grid
    names: list[str]
    places: roles.Places

    def columns(self, *played: str) -> list[int]:
        return [place for role in played for place in self.places.get(role, ())]

    def cells(self, *played: str) -> Grid:
        return self.body[:, self.columns(*played)]

    def name(self, role: str) -> str:
        """Of the first column in a role; empty if there is none."""
        return self.names[self.places[role][0]] if role in self.places else ""

    def labels(self, cells: Grid, role: str) -> tuple[Ints, Labels]:
        return cells.labels(role, bool(np.isin(cells.columns, self.cells("verbatim").columns).any()))

    def counts(self, needed: np.ndarray | bool = True) -> Floats | None:
        """How many observations each line stands for, if a column says so; 1 where it is not ``needed``."""
        name = self.name("count") or self.name("out_of")
        cells = self.cells("count", "out_of")
        if not cells.columns.size:
            return None
        counts = np.where(needed, cells.numbers()[:, 0], 1.0)
        cells.refuse(~(counts >= 0), f"is not a count; if {name!r} holds none, leave it out with --skip")
        if not counts.any():
            raise ValueError(f"every count in {name!r} is zero")
        return counts

    def spare(self) -> list[int]:
        return sorted(set(range(len(self.names))) - set(self.columns(*self.places.keys() - {"verbatim"})))

    def refuse(self, place: int, reason: str, role: str) -> None:
        name = self.names[place]
        given = name if name.isidentifier() else self.body.columns[place]
        raise ValueError(
            f"column {self.body.columns[place]}, {name!r}, {reason}: leave it out with --skip {given}, "
            f"or give its role ({role}) with --columns ROLE={given}"
        )

    def require(self, needed: tuple[str, ...]) -> None:
        """Refuse a role that is missing or has rivals."""
        for role, places in self.places.items():
            if len(places) > 1 and role not in (*roles.REPEATABLE, "time"):
                rivals = " and ".join(repr(self.names[place]) for place in places)
                raise ValueError(f"{rivals} could each be the {role}: choose with --columns {role}=NAME")
        if missing := [role for role in needed if role not in self.places]:
            raise ValueError(
                f"none of the columns {quoted(self.names)} is known to be {' or '.join(missing)}: "
                f"add it, or name it with --columns {'=NAME,'.join(missing)}=NAME"
            )
        if len(self.columns(*self.places.keys() - {"verbatim"})) + len(self.spare()) > len(self.names):
            raise ValueError("one column cannot play two roles")

    def notes(self) -> list[str]:
        """The roles, unless each column bears its role's own name; and the columns that are not used."""
        notes = []
        played = {role: [self.names[place] for place in places] for role, places in self.places.items()}
        if any(not roles.is_named(names[0], role, own=True) for role, names in played.items()):
            notes.append(f"Columns: {'; '.join(f'{role} = {quoted(played[role])}' for role in played)}.")
        if spare := [self.names[place] or str(self.body.columns[place]) for place in self.spare()]:
            notes.append(f"Columns not used: {quoted(spare)}.")
        return notes


def find_roles(grid: Grid, kind: str, chosen: roles.Chosen, *, forced: bool, before_results: bool) -> Log:
    """Give every column a role, or a reason to have none. The kind is ``forced`` if the user gave it."""
    numbers = grid.columns.tolist()
    for name in (name for wanted in chosen.values() for name in wanted):
        if not roles.locate(name, grid.header, numbers):
            raise ValueError(f"it has no column {name!r}: its first line has {quoted(grid.header)}")
    headed = _is_headed(grid, kind, chosen)
    names, body = (grid.header, grid.body) if headed else (list(map(str, numbers)), grid)
    if not len(body):
        raise ValueError("it has a header but no data")
    if headed:
        beyond = grid.filled & (grid.columns > grid.lengths[0])
        grid.refuse(beyond, f"lies beyond the header's {grid.lengths[0]} column(s)")
        repeated = (body.codes == grid.codes[0]).all(axis=1) & (len(names) > 1)
        body[:, -1:].refuse(repeated, "repeats the header: delete that line")
    found = roles.matches(names, chosen, numbers)
    places = {role: found[role] for role in (*roles.NEEDED[kind], *roles.OPTIONAL[kind]) if role in found}
    if not headed and not chosen and len(names) == len(roles.NEEDED[kind]):
        order = list(range(len(names)))
        if kind == "rewards" and body.text_columns.sum() == 2:
            order.sort(key=lambda place: not body.text_columns[place])  # the column of numbers is the reward
        places = {role: [place] for role, place in zip(roles.NEEDED[kind], order, strict=True)}
    log = Log(body, names, places)
    if kind == "rewards":
        _assign_factors(log, chosen, before_results)
    else:
        _assign_moves(log, kind, chosen, forced)
    return log


def _is_headed(grid: Grid, kind: str, chosen: roles.Chosen) -> bool:
    """The first line is a header if it names a role, or if it is unlike the lines below."""
    by_name = {role: [name for name in wanted if not name.isdecimal()] for role, wanted in chosen.items()}
    recurs = (grid.body.codes == grid.codes[0]).any(axis=0)
    named = roles.matches(grid.header, by_name).keys() & {*roles.NEEDED[kind], "factor"}
    if len(named) > 1 or (named and not recurs.all()) or roles.plain(grid.header[0]) == "state":
        return True
    above_numbers = grid[:1].text_columns & ~grid.body.text_columns & ~grid.body.wordy.all(axis=0) & ~recurs
    is_journey = kind == "paths" and ">" in "".join(grid.header)
    return bool(above_numbers.any() or (grid[:1].wordy.all() and not recurs.any() and not is_journey))


def _assign_moves(log: Log, kind: str, chosen: roles.Chosen, forced: bool) -> None:
    needed = roles.NEEDED[kind]
    places = log.places
    has_episodes = places.keys() & {"episode", "terminated", "truncated"}
    if kind == "steps" and has_episodes and "next_state" not in places:
        needed = needed[:-1]  # the episode's next line gives it
    ordered = "state" in needed and "next_state" not in needed
    if "time" in roles.OPTIONAL[kind] and "time" not in chosen:
        for place in filter(log.body.is_dated, log.spare()):
            places.setdefault("time", []).append(place)
    if len(needed) == 1 and needed[0] not in places and len(log.spare()) == 1:
        places[needed[0]] = log.spare()
    log.require(needed)
    harmless = ["time"] if ordered else ["time", "episode"]
    if kind == "steps":
        harmless.append("terminated")  # `done` says nothing new beside `terminated`
    elif forced:
        harmless += ["action", "reward"] if ordered else [*roles.NEEDED["steps"], "terminated", "truncated"]
    for place in [] if set(needed) <= set(chosen) else log.spare():
        is_known = any(roles.is_named(log.names[place], role) for role in harmless)
        if not is_known and _may_matter(log, kind, place, ordered):
            log.refuse(place, "could change the answer", " or ".join(roles.OPTIONAL[kind][:-1]))


def _may_matter(log: Log, kind: str, place: int, ordered: bool) -> bool:
    """Whether a spare column beside transitions could say more than the order of their lines does."""
    column = log.body[:, [place]]
    if len(column.used()) == 1:
        return kind == "steps" and column.values[0, 0] == 1  # as a flag, it would end every episode
    indexed = place == 0 and is_index(column, log.names[0])
    if ordered:
        return not (is_rising(column, 0) or (indexed and "time" in log.places))
    return not (indexed or roles.plain(log.names[place]) in _LINE_NAMES or column.is_dated(0))


def _assign_factors(log: Log, chosen: roles.Chosen, before_results: bool) -> None:
    """Every column beside the reward is a factor, unless the user named the factors or it cannot be one."""
    places = log.places
    is_matrix = "row" in places and "col" in places
    if "count" in places and "count" not in chosen and not _is_count(log, is_matrix):
        del places["count"]
    if "factor" in chosen or not is_matrix:
        for role in {"row", "col"} - chosen.keys():
            places.pop(role, None)
    if "reward" not in places:
        _assign_reward(log, before_results)
    log.require(() if before_results else ("reward",))
    _tell_totals_from_means(log, chosen)
    if "factor" in chosen or {"row", "col"} <= set(chosen):
        return
    spare = [place for place in log.spare() if not _is_bookkeeping(log, place)]
    if len(log.columns("row", "col")) + len(spare) > 2:
        spare = [place for place in spare if _is_factor(log, place, is_matrix)]
    if spare:
        places["factor"] = spare
    elif not log.columns("row", "col"):
        raise ValueError(f"it has no column of factors: its first line has {quoted(log.names)}")


def _is_count(log: Log, is_matrix: bool) -> bool:
    """``N`` or ``weight`` may be a factor. A log of means and counts has each combination once."""
    if "reward" not in log.places or log.cells("count").text_columns.any():
        return False
    name = roles.plain(log.name("count"))
    others = np.delete(log.body.codes, log.columns("count", "reward"), axis=1)
    if name in _MEASURES and len(np.unique(others, axis=0)) < len(others):
        log.refuse(log.places["count"][0], "could hold counts or a factor", "count or factor")
    return name not in _MEASURES or is_matrix or name == "n"


def _tell_totals_from_means(log: Log, chosen: roles.Chosen) -> None:
    """A reward is the mean of ``count`` results, or their total ``out_of`` so many, as clicks are."""
    given = [role for role in ("count", "out_of") if role in log.places]
    if len(given) > 1:
        log.refuse(log.places["count"][0], f"counts results, as {log.name('out_of')!r} does", "factor")
    if not given or given[0] in chosen or "reward" not in log.places:
        return
    pairs = log.cells("reward", given[0]).values
    rewards, counts = pairs[np.isfinite(pairs[:, 0])].T
    could_be_totals = are_counts(rewards) and (rewards <= counts).all()
    if given == ["out_of"] and not could_be_totals:
        log.places["count"] = log.places.pop("out_of")
    if given == ["count"] and could_be_totals and (rewards > 1).any():
        reason = f"counts results, of which {log.name('reward')!r} could be the mean or the total"
        log.refuse(log.places["count"][0], reason, "count for a mean, out_of for a total")


def _is_bookkeeping(log: Log, place: int) -> bool:
    """Whether a column numbers or annotates the lines, and so is neither a factor nor a reward."""
    column = log.body[:, [place]]
    name = roles.plain(log.names[place])
    if name in _OUR_COLUMNS:
        return "estimate" in map(roles.plain, log.names)
    if name in _NOTE_NAMES:
        return len(log.names) > 3 or not column.filled.all()
    if name and len(log.names) <= 3:
        return False
    if name in _LINE_NAMES:
        return column.is_distinct(0) or (name != "id" and not column.wordy.any())
    return place == 0 and is_index(column, log.names[0]) and (name in ("", "unnamed0") or len(column) > 3)


def _assign_reward(log: Log, before_results: bool) -> None:
    """With no name to go by, the reward is the one column of numbers, or the one that is still empty."""
    text = log.body.text_columns
    numeric = [place for place in log.spare() if not text[place] and not _is_bookkeeping(log, place)]
    empty = [place for place in numeric if not np.isfinite(log.body[:, [place]].values).any()]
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
    name = log.names[place]
    cells = log.body.column(place)
    if len(log.body[:, [place]].used()) == 1:
        return len(cells) > 0
    if roles.is_named(name, "time") and np.isfinite(cells.values).all() and cells.values.min() > 1e8:
        return False  # Unix time
    if cells.is_dated(0):
        if 2 * len(cells.used()) <= len(cells):
            log.refuse(place, "holds dates, which could matter", "factor")
        return False
    if "reward" not in log.places:
        return True
    if roles.is_named(name, "reward"):
        if log.name("reward") != name and not roles.is_named(log.name("reward"), "reward", own=True):
            return False  # the user chose another
        log.refuse(place, "could be a second reward", "reward or factor")
    tried = np.isfinite(log.cells("reward").values[:, 0])
    if not log.body.codes[tried, place].all() and (is_matrix or 2 * len(cells) <= len(tried)):
        log.refuse(place, "could change the answer, but has blanks", "factor")
    if tried.all() and cells.is_distinct(0) and len(tried) >= (3 if is_matrix else _MANY_LINES):
        log.refuse(place, "could change the answer, but has a new value on every line", "factor")
    return True

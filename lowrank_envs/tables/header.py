"""Which column of a log plays which role.

One rule holds throughout: a column that could change the answer is used, or refused by name, or skipped
because the user said so.
"""

from . import roles
from .factors import assign_factors
from .grid import BLANK, Grid
from .layout import is_index, is_rising, quoted
from .log import LINE_NAMES, Log
from .times import date_columns


def find_roles(grid: Grid, kind: str, chosen: roles.Chosen, *, forced: bool, before_results: bool) -> Log:
    """Give every column a role, or a reason to have none.

    Args:
        grid: the table.
        kind: the kind of log.
        chosen: the columns that the user named.
        forced: whether the user gave the kind.
        before_results: whether a log of rewards may lack their column.
    """
    first_line = grid.row_text(0)
    numbers = grid.columns.tolist()
    for name in (name for wanted in chosen.values() for name in wanted):
        if not roles.locate(name, first_line, numbers):
            raise ValueError(f"it has no column {name!r}: its first line has {quoted(first_line)}")
    headed = _is_headed(grid, kind, chosen)
    if headed:
        beyond = (grid.codes != BLANK) & (grid.columns > grid.lengths[0])
        grid.refuse(beyond, f"lies beyond the header's {grid.lengths[0]} column(s)")
    body = grid.rows(slice(int(headed), None))
    if not len(body):
        raise ValueError("it has a header but no data")
    if headed and len(first_line) > 1:
        repeated = (body.codes == grid.codes[0]).all(axis=1)
        body.cols([-1]).refuse(repeated, "repeats the header: delete that line")
    names = first_line if headed else list(map(str, numbers))
    found = roles.matches(names, chosen, numbers)
    places = {role: found[role] for role in (*roles.NEEDED[kind], *roles.OPTIONAL[kind]) if role in found}
    log = Log(body, names, places)
    if not headed and not chosen and len(names) == len(roles.NEEDED[kind]):
        _assign_in_order(log, kind)
    if kind == "rewards":
        assign_factors(log, chosen, before_results)
    else:
        _assign_moves(log, kind, chosen, forced)
    return Log(body, names, places, _notes(log))


def _is_headed(grid: Grid, kind: str, chosen: roles.Chosen) -> bool:
    """The first line is a header if it names a role, or if it is unlike the lines below."""
    first_line = grid.row_text(0)
    by_name = {role: [name for name in wanted if not name.isdecimal()] for role, wanted in chosen.items()}
    recurs = (grid.codes[1:] == grid.codes[0]).any(axis=0)
    named = roles.matches(first_line, by_name).keys() & {*roles.NEEDED[kind], "factor"}
    if len(named) > 1 or (named and not recurs.all()):
        return True
    first = grid.rows(slice(1))
    above_numbers = first.text_columns() & ~grid.rows(slice(1, None)).text_columns() & ~recurs
    above_numbers &= ~grid.rows(slice(1, None)).wordy().all(axis=0)
    unlike = above_numbers.any() or (first.wordy().all() and not recurs.any())
    return bool(unlike) or roles.plain(first_line[0]) == "state"


def _assign_in_order(log: Log, kind: str) -> None:
    """With no header the order decides, except that the one column of numbers is the reward."""
    order = list(range(len(log.names)))
    text = log.body.text_columns()
    if kind == "rewards" and text.sum() == 2:
        order.sort(key=lambda place: not text[place])
    log.places.update({role: [place] for role, place in zip(roles.NEEDED[kind], order, strict=True)})


def _assign_moves(log: Log, kind: str, chosen: roles.Chosen, forced: bool) -> None:
    if kind == "trajectory":
        dates = [place for place in date_columns(log.body) if place in log.spare()]
        if dates and "time" not in chosen:
            log.places.setdefault("time", []).extend(dates)
        if "state" not in log.places and len(log.spare()) == 1:
            log.places["state"] = log.spare()
    log.require(roles.NEEDED[kind])
    if set(roles.NEEDED[kind]) <= set(chosen):
        return
    known = ["time"] if kind == "trajectory" else ["time", "episode"]  # each line of the others stands alone
    if kind == "steps":
        known.append("terminated")  # `done` says nothing new beside `terminated`
    elif forced:
        known += (
            ["action", "reward", "next_state", "terminated", "truncated"]
            if kind == "pairs"
            else ["action", "reward"]
        )
    for place in log.spare():
        if not any(roles.is_named(log.names[place], role) for role in known) and _may_matter(
            log, kind, place
        ):
            log.refuse(place, "could change the answer", " or ".join(roles.OPTIONAL[kind][:-1]))


def _may_matter(log: Log, kind: str, place: int) -> bool:
    """Whether a spare column beside transitions could say more than the order of their lines does."""
    body = log.body
    distinct = body.cols([place]).used()
    if len(distinct) == 1:
        return kind == "steps" and body.values[distinct[0]] == 1  # as a flag, it would end every episode
    indexed = place == 0 and is_index(body, log.names[0])
    if kind == "trajectory":
        return not (is_rising(body, place) or (indexed and "time" in log.places))
    return not (indexed or roles.plain(log.names[place]) in LINE_NAMES or place in date_columns(body))


def _notes(log: Log) -> tuple[str, ...]:
    """The roles, unless each column bears its role's own name; and the columns that are not used."""
    notes = []
    played = {role: [log.names[place] for place in places] for role, places in log.places.items()}
    if any(not roles.is_named(names[0], role, own=True) for role, names in played.items()):
        notes.append(f"Columns: {'; '.join(f'{role} = {quoted(names)}' for role, names in played.items())}.")
    if spare := log.spare():
        notes.append(
            f"Columns not used: {quoted([log.names[p] or str(log.body.columns[p]) for p in spare])}."
        )
    return tuple(notes)

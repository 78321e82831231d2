"""A log's lines, with the role of each column."""

from dataclasses import dataclass

import numpy as np

from ..support.checks import Floats, Ints, require_memory
from . import roles
from .grid import Grid, Labels
from .layout import quoted

LINE_NAMES = {"id", "run", "runid", "trial", "entry", "experiment", "rep", "replicate", "repeat", "seed"}
"""The names of columns that only tell lines apart."""


@dataclass(frozen=True)
class Log:
    """The lines of a log below its header, the names of its columns, and the columns in each role."""

    body: Grid
    names: list[str]
    places: roles.Places
    notes: tuple[str, ...] = ()

    def cells(self, *played: str) -> Grid:
        return self.body.cols([place for role in played for place in self.places[role]])

    def name(self, role: str) -> str:
        return self.names[self.places[role][0]]

    def labels(self, cells: Grid, role: str) -> tuple[Ints, Labels]:
        verbatim = self.body.columns[self.places.get("verbatim", [])]
        return cells.labels(role, bool(np.isin(cells.columns, verbatim).any()))

    def counts(self, needed: np.ndarray | bool = True) -> Floats | None:
        """How many observations each line stands for, if a column says so; 1 where it is not ``needed``."""
        role = "out_of" if "out_of" in self.places else "count"
        if role not in self.places:
            return None
        counts = np.where(needed, self.cells(role).numbers()[:, 0], 1.0)
        reason = f"is not a count; if {self.name(role)!r} holds none, leave it out with --skip"
        self.cells(role).refuse(~(counts >= 0), reason)
        if not counts.any():
            raise ValueError(f"every count in {self.name(role)!r} is zero")
        return counts

    def spare(self) -> list[int]:
        """The columns that have no role."""
        used = {place for role, places in self.places.items() if role != "verbatim" for place in places}
        return [place for place in range(len(self.names)) if place not in used]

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
                raise ValueError(
                    f"{rivals} could each be the {role}: choose with --columns {role}=NAME_OR_NUMBER"
                )
        if missing := [role for role in needed if role not in self.places]:
            raise ValueError(
                f"none of the columns {quoted(self.names)} is known to be {' or '.join(missing)}: "
                f"add it, or name it with --columns {'=NAME,'.join(missing)}=NAME"
            )
        used = [place for role, places in self.places.items() if role != "verbatim" for place in places]
        if len(set(used)) < len(used):
            raise ValueError("one column cannot play two roles")


def refuse_ids(cells: Grid, distinct: int, shape: tuple[int, int]) -> None:
    """Labels that hardly repeat are line ids: nothing can be learned, and the matrix would be huge."""
    if 2 * distinct > len(cells):
        require_memory(
            8 * shape[0] * shape[1],
            f"column {' or '.join(map(str, cells.columns))} looks like unique ids ({distinct:,} labels on "
            f"{len(cells):,} lines): their {shape[0]:,} x {shape[1]:,} matrix",
        )

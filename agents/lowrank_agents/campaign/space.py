"""The combinations of a campaign: from labels in data frames to numbers, and back.

An *entry* has the position of each factor's level, in the order listed. An *arm* is one number for an entry,
in the grid of the sorted levels. Models and picks see only arms, so the order listed changes nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from lowrank_envs.support import factors as grids
from lowrank_envs.support.checks import Bools, Ints
from lowrank_envs.support.labels import MISSING

from .factor import Descriptors, Factor
from .region import Region, levels_of

SUMMARY = ("estimate", "low", "high")  # the columns that follow the factors in every answer


@dataclass(eq=False)
class Space:
    """Factors, and which of their combinations may be run. It never changes: methods give another."""

    factors: list[Factor]
    descriptors: list[Descriptors | None]  # of each factor's levels
    blocks: list[Any]  # the names of the factors that cannot be chosen; the others are ``chosen``
    allowed: Ints | None = None  # entries, if not every combination may be run

    saved: ClassVar = {"allowed": "allowed", "descriptors": "descriptors"}
    transient: ClassVar = ("factors", "names", "chosen", "shape")

    def __post_init__(self) -> None:
        self.names = [factor.name for factor in self.factors]
        for name in self.names:
            if type(name) not in (str, int):
                raise ValueError(f"the name of a factor must be text, but got {name!r}")
            if name in SUMMARY or self.names.count(name) > 1:
                raise ValueError(f"a factor cannot be named {name!r}: another column has that name")
        self._require_names(self.blocks, "blocks")
        self.chosen = ~self.named(self.blocks)
        if not self.chosen.any():
            raise ValueError("a campaign needs at least one factor that can be chosen")
        self.shape = grids.checked_shape([len(factor.levels) for factor in self.factors])

    @classmethod
    def of(cls, given: Any, blocks: Any) -> Self:
        """From the levels of each factor, or from a data frame with a line for each allowed combination."""
        if isinstance(given, Mapping):
            return cls([Factor(*item) for item in given.items()], [None] * len(given), _listed(blocks))
        if not isinstance(given, pd.DataFrame):
            raise ValueError(f"factors must be a dict of levels or a data frame, not {type(given).__name__}")
        factors = [Factor(name, column.unique()) for name, column in given.items()]
        space = cls(factors, [None] * len(factors), _listed(blocks))
        return replace(space, allowed=space.entries(given))

    def described(self, features: Any) -> Self:
        """With descriptors: a dict by factor, data frames that each name their factor, or None."""
        if not isinstance(features, Mapping):
            tables = [features] if isinstance(features, pd.DataFrame) else _listed(features)
            features = {self._subject(table): table for table in tables if table is not None}
        self._require_names(features, "features")
        pairs = zip(self.factors, self.descriptors, strict=True)
        descriptors = [f.descriptors(features[f.name]) if f.name in features else old for f, old in pairs]
        return replace(self, descriptors=descriptors)

    def extended(self, columns: Any) -> Self:
        """With any new levels of a data frame, or of a dict from some factors to lists."""
        factors = [f.extended(columns[f.name]) if f.name in columns else f for f in self.factors]
        return replace(self, factors=factors)

    def widened(self, more: Any) -> Self:
        """With further levels, or further allowed combinations: whichever this space was given."""
        if self.allowed is not None:
            if not isinstance(more, pd.DataFrame):
                raise ValueError("this campaign lists its allowed combinations: add a data frame of more")
            space = self.extended(self.table(more))
            return replace(space, allowed=np.concatenate([self.allowed, space.entries(more)]))
        if not isinstance(more, Mapping):
            raise ValueError("this campaign allows every combination: add a dict from factors to new levels")
        self._require_names(more, "add")
        return self.extended({name: _listed(levels) for name, levels in more.items()})

    def told(self, table: pd.DataFrame, pending: Ints) -> tuple[Self, Ints]:
        """The space with the new levels of some runs, and their entries. A measured setting adds none."""
        near = np.column_stack([factor.find(table[factor.name], asked=True) for factor in self.factors])
        near *= self.chosen
        asked = (near != MISSING).all(axis=1) & np.isin(self.arms(near), self.arms(pending))
        entries = np.column_stack([factor.find(table[factor.name]) for factor in self.factors])
        entries = np.where(asked[:, None] & self.chosen, near, entries)
        new = {name: table[name][entries[:, at] == MISSING] for at, name in enumerate(self.names)}
        space = self.extended(new)
        for column, factor in zip(entries.T, space.factors, strict=True):
            column[column == MISSING] = factor.positions(new[factor.name])
        return space, entries

    def table(self, combinations: Any, blocks: bool = False) -> pd.DataFrame:
        """A data frame from one, from a list of dicts or from one line. It must have ``blocks`` if asked."""
        if isinstance(combinations, pd.Series):
            combinations = combinations.to_dict()
        if isinstance(combinations, Mapping) and all(map(_is_one, combinations.values())):
            combinations = [combinations]
        table = combinations if isinstance(combinations, pd.DataFrame) else pd.DataFrame(combinations)
        for name, needed in zip(self.names, self.chosen | blocks, strict=True):
            if not needed <= list(table.columns).count(name) <= 1:
                raise ValueError(f"the combinations need one column {name!r}, but have {list(table.columns)}")
        return table

    def entries(self, table: pd.DataFrame) -> Ints:
        """The entry of each line. A block that the table lacks is at the first of its sorted levels."""
        first = np.zeros(len(table), np.int64)
        columns = [f.positions(table[f.name]) if f.name in table else f.order[first] for f in self.factors]
        return np.column_stack(columns)

    def arms(self, entries: Ints, kept: Bools | bool = True) -> Ints:
        """The arm of each entry. Factors that are not ``kept`` count as 0, so that such arms add up."""
        ranks = [factor.ranks[column] for factor, column in zip(self.factors, entries.T, strict=True)]
        return np.ravel_multi_index(tuple((np.column_stack(ranks) * kept).T), self.shape)

    def entries_of(self, arms: Ints) -> Ints:
        """The entry of each arm."""
        columns = zip(self.factors, levels_of(arms, self.shape).T, strict=True)
        return np.column_stack([factor.order[ranks] for factor, ranks in columns])

    def frame(self, entries: Ints, shown: Bools | bool = True, **columns: Any) -> pd.DataFrame:
        """A column of labels for each factor that is chosen or ``shown``, and then those given."""
        parts = zip(self.factors, entries.T, self.chosen | shown, strict=True)
        labels = {factor.name: factor.column(column) for factor, column, kept in parts if kept}
        if taken := set(labels) & set(columns):
            raise ValueError(f"a factor is named {taken.pop()!r}, as is a column of this table")
        return pd.DataFrame(labels | columns)

    def named(self, names: Iterable[Any]) -> Bools:
        """Whether each factor is among the names."""
        return np.array([name in names for name in self.names], bool)

    def region(self, kept: Bools | bool, where: Any = None) -> Region:
        """The allowed arms of the ``kept`` factors. ``where`` gives some of them a level or a list."""
        where = {} if where is None else where
        if not isinstance(where, Mapping):
            raise ValueError(f"where must be a dict from factors to levels, but got {where!r}")
        self._require_names(where, "where")
        choices = [np.arange(size) for size in np.where(kept, self.shape, 1)]
        for at in np.flatnonzero(kept & self.named(where)):
            factor = self.factors[at]
            positions = factor.positions(_listed(where[factor.name], factor.levels))
            choices[at] = np.unique(factor.ranks[positions])
            if not len(choices[at]):
                raise ValueError(f"where leaves a factor with no level: {where!r}")
        if self.allowed is None or not (kept & self.chosen).any():  # any block may come
            return Region(self.shape, choices)
        return Region(self.shape, choices, self.arms(self.allowed, kept))

    def _subject(self, table: Any) -> Any:
        """The factor that a table of descriptors names, in its index or in a column."""
        named = [table.index.name, *table.columns] if isinstance(table, pd.DataFrame) else []
        subjects = [name for name in self.names if name in named]
        if len(subjects) != 1:
            raise ValueError(f"features must be a dict by factor, or frames that name one of {self.names}")
        return subjects[0]

    def _require_names(self, names: Iterable[Any], what: str) -> None:
        for name in names:
            if name not in self.names:
                raise ValueError(f"{what} names {name!r}, which is no factor: choose from {self.names}")


def _is_one(value: Any) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def _listed(levels: Any, known: Sequence[Any] = ()) -> list[Any]:
    """One level or several, as a list. A tuple is one level if it is known as one."""
    return [levels] if _is_one(levels) or (isinstance(levels, tuple) and levels in known) else list(levels)

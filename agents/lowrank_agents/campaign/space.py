"""The combinations of a campaign: from labels in data frames to positions, and back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from lowrank_envs.support import factors as grids
from lowrank_envs.support.checks import Ints

from .factor import Factor
from .region import Region

SUMMARY = ("estimate", "low", "high")
"""The columns that follow the factors in every answer."""


class Space:
    """Factors, and which of their combinations may be run. It never changes: methods give another.

    Args:
        factors: at least one.
        allowed: distinct entries, if not every combination may be run.
    """

    def __init__(self, factors: Sequence[Factor], allowed: Ints | None = None) -> None:
        self.factors = list(factors)
        self.allowed = allowed
        self.names = [factor.name for factor in factors]
        if not self.names:
            raise ValueError("a campaign needs at least one factor")
        for name in self.names:
            if type(name) not in (str, int):
                raise ValueError(f"the name of a factor must be text, but got {name!r}")
            if name in SUMMARY or self.names.count(name) > 1:
                raise ValueError(f"a factor cannot be named {name!r}: another column has that name")
        self.shape = grids.checked_shape([len(factor.levels) for factor in factors])

    @classmethod
    def of(cls, given: Any) -> Self:
        """From the levels of each factor, or from a data frame with a line for each allowed combination."""
        if isinstance(given, Mapping):
            return cls([Factor(name, levels) for name, levels in given.items()])
        if not isinstance(given, pd.DataFrame):
            raise ValueError(
                "a campaign needs a dict from each factor's name to its levels, or a data frame of the "
                f"allowed combinations, but got a {type(given).__name__}"
            )
        space = cls([Factor(name, column.unique()) for name, column in given.items()])
        return cls(space.factors, np.unique(space.entries(given), axis=0))

    def described(self, features: Any) -> "Space":
        """With descriptors: a dict by factor, or data frames that each name their factor."""
        if isinstance(features, pd.DataFrame):
            features = [features]
        if not isinstance(features, Mapping):
            features = {self._subject(table): table for table in _listed(features)}
        self._require_names(features, "features")
        factors = [f.described(features[f.name]) if f.name in features else f for f in self.factors]
        return Space(factors, self.allowed)

    def with_levels(self, columns: Any) -> "Space":
        """With any new levels of a data frame, or of a dict from some factors to lists."""
        factors = [f.extended(columns[f.name]) if f.name in columns else f for f in self.factors]
        return self if factors == self.factors else Space(factors, self.allowed)

    def widened(self, more: Any) -> "Space":
        """With further levels, or further allowed combinations: whichever this space was given."""
        if self.allowed is not None:
            if not isinstance(more, pd.DataFrame):
                raise ValueError(
                    "this campaign has a table of allowed combinations: add a data frame of more"
                )
            space = self.with_levels(self.table(more))
            return Space(
                space.factors, np.unique(np.concatenate([self.allowed, space.entries(more)]), axis=0)
            )
        if not isinstance(more, Mapping):
            raise ValueError("this campaign allows every combination: add a dict from factors to new levels")
        self._require_names(more, "add")
        return self.with_levels({name: _listed(levels) for name, levels in more.items()})

    def table(self, combinations: Any) -> pd.DataFrame:
        """A data frame with a column for each factor: from one, from a list of dicts, or from one line."""
        if isinstance(combinations, pd.Series):
            combinations = combinations.to_dict()
        if isinstance(combinations, Mapping) and all(map(_is_one, combinations.values())):
            combinations = [combinations]
        table = combinations if isinstance(combinations, pd.DataFrame) else pd.DataFrame(combinations)
        for name in self.names:
            if list(table.columns).count(name) != 1:
                raise ValueError(f"the combinations need one column {name!r}, but have {list(table.columns)}")
        return table

    def entries(self, table: pd.DataFrame) -> Ints:
        """The position of each line's levels: (lines, factors)."""
        return np.column_stack([factor.positions(table[factor.name]) for factor in self.factors])

    def arms(self, entries: Ints) -> Ints:
        """One number for each entry, good until a factor gains a level."""
        return np.ravel_multi_index(tuple(entries.T), self.shape)

    def frame(self, entries: Ints, **columns: Any) -> pd.DataFrame:
        """A column of labels for each factor, and then those given."""
        labels = {f.name: f.column(column) for f, column in zip(self.factors, entries.T, strict=True)}
        if taken := set(labels) & set(columns):
            raise ValueError(f"a factor is named {taken.pop()!r}, as is a column of this table")
        return pd.DataFrame(labels | columns)

    def region(self, where: Mapping[Any, Any] | None, closed: Ints) -> Region:
        """The allowed combinations that are not closed. ``where`` gives some factors a level or a list."""
        where = {} if where is None else where
        if not isinstance(where, Mapping):
            raise ValueError(f"where must be a dict from factors to levels, but got {where!r}")
        self._require_names(where, "where")
        choices = [
            np.unique(f.positions(_listed(where[f.name], f.levels))) if f.name in where else np.arange(size)
            for f, size in zip(self.factors, self.shape, strict=True)
        ]
        if not all(map(len, choices)):
            raise ValueError(f"where leaves a factor with no level: {where!r}")
        return Region(self.shape, choices, self.allowed, closed)

    def _subject(self, table: Any) -> Any:
        """The factor that a table of descriptors names, in its index or in a column."""
        named = [table.index.name, *table.columns] if isinstance(table, pd.DataFrame) else []
        subjects = [name for name in self.names if name in named]
        if len(subjects) != 1:
            raise ValueError(
                f"features must be a dict by factor, or data frames that name one of {self.names}"
            )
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

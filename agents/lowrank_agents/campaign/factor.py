"""One factor of a campaign: its levels by label, and what is known of them."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.labels import MISSING, second_spelling
from lowrank_envs.tables import cells

from ..rewards.gaussian_process.levels import LevelCovariance

Descriptors = dict[Any, list[float]]
TOLERANCE = 0.1  # of a measured setting from its level, as a share of the way to the next level or to zero


class Factor:
    """A named list of distinct levels: texts, numbers, booleans, tuples of those, or None.

    Attributes:
        order: the positions of the levels when they are sorted, with numbers first.
        ranks: the place of each level in that order.
    """

    def __init__(self, name: Any, levels: Iterable[Any]) -> None:
        if isinstance(levels, str | bytes | Mapping) or not isinstance(levels, Iterable):
            raise ValueError(f"the levels of {name!r} must be a list, but got {levels!r}")
        self.name = name
        self.levels = [_plain(level, name) for level in levels]
        self._positions = {level: position for position, level in enumerate(self.levels)}
        if not self.levels:
            raise ValueError(f"the factor {name!r} has no levels")
        if len(self._positions) < len(self.levels):
            twice = next(level for at, level in enumerate(self.levels) if self._positions[level] != at)
            raise ValueError(f"the factor {name!r} has the level {twice!r} twice")
        values = _numbers(self.levels)
        self.order = np.lexsort([np.array([repr(level) for level in self.levels], object), values])
        self.ranks = self.order.argsort()
        self._numbers = np.sort(values[~np.isnan(values)])

    def find(self, values: Any, asked: bool = False) -> Ints:
        """The position of each value among the levels, or ``MISSING``.

        A number near a level is a measurement of it, as 89.6 is of 90. But whole numbers may be ids, so
        they count only if the run was ``asked``; then anything within a third of the gap does.
        """
        codes, distinct = self._distinct(values)
        found = np.array([self._positions.get(value, MISSING) for value in distinct], np.int64)
        unknown = np.flatnonzero(found == MISSING)
        readings = _numbers([distinct[place] for place in unknown])
        known = self._numbers
        if len(known) and (asked or (readings % 1 > 0).any()):
            nearest = np.searchsorted((known[1:] + known[:-1]) / 2, readings)
            steps = np.diff(known, prepend=-np.inf, append=np.inf)
            gaps = np.minimum(steps[1:], steps[:-1])
            reach = gaps / 3 if asked and len(known) > 1 else TOLERANCE * np.minimum(gaps, np.abs(known))
            errors = np.abs(readings - known[nearest])
            near = (errors > 0) & (errors < reach[nearest])
            found[unknown[near]] = self.order[nearest[near]]
        return found[codes]

    def positions(self, values: Any) -> Ints:
        """As ``find``, but a value that is no level is refused."""
        if MISSING in (found := self.find(values)):
            value = _plain(list(values)[found.argmin()], self.name)
            raise ValueError(f"{value!r} is no level of {self.name!r}: check its spelling, or add() it")
        return found

    def extended(self, values: Any) -> "Factor":
        """With those of the values that are new as further levels. A second spelling of one is refused."""
        new = [value for value in self._distinct(values)[1] if value not in self._positions]
        if not new:
            return self
        if None in new:
            raise ValueError(f"a level of {self.name!r} is missing")
        if pair := second_spelling(new, self.levels):
            raise ValueError(f"{pair[1]!r} looks like another spelling of {pair[0]!r}, in {self.name!r}")
        return Factor(self.name, self.levels + new)

    def column(self, positions: Ints) -> pd.Series:
        """The labels at those positions, in the type that pandas gives the levels."""
        kind = object if None in self._positions else None
        return pd.Series(self.levels, dtype=kind).take(positions).reset_index(drop=True)

    def covariance(self, descriptors: Descriptors | None = None) -> LevelCovariance:
        """How alike the sorted levels are, for the model."""
        numeric = len(np.unique(self._numbers)) == len(self.levels)
        table = None
        if descriptors:
            unknown = [math.nan] * len(next(iter(descriptors.values())))
            table = np.array([descriptors.get(self.levels[at], unknown) for at in self.order])
        return LevelCovariance(len(self.levels), self._numbers if numeric else None, table)

    def descriptors(self, table: Any) -> Descriptors:
        """From a data frame or a mapping by level, or an array in order. Levels to come may be among them."""
        labels = self.levels
        if isinstance(table, Mapping):
            labels = list(table)
            table = list(table.values())
        elif isinstance(table, pd.Series | pd.DataFrame):
            table = table.set_index(self.name) if self.name in getattr(table, "columns", ()) else table
            if not isinstance(table.index, pd.RangeIndex) or set(labels) <= set(table.index):
                labels = list(table.index)
        what = f"the features of {self.name!r}"
        values = checks.floats(table, what)
        if values.ndim not in (1, 2) or len(values) != len(labels) or not values.size:
            raise ValueError(f"{what} need a line for each of {len(labels)} levels, but are {values.shape}")
        checks.rewards(values[~np.isnan(values)], what)
        lines = values.reshape(len(labels), -1).tolist()
        descriptors = {_plain(label, self.name): line for label, line in zip(labels, lines, strict=True)}
        if len(descriptors) < len(labels):
            raise ValueError(f"{what} describe a level twice")
        if absent := [level for level in self.levels if level not in descriptors]:
            raise ValueError(f"{what} have no line for {absent[0]!r}: add one, blank if nothing is known")
        return descriptors

    def _distinct(self, values: Any) -> tuple[Ints, list[Any]]:
        column = values if isinstance(values, pd.Series) else pd.Series(list(values), dtype=object)
        try:
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
        except TypeError as error:
            raise ValueError(f"the levels of {self.name!r} must be text or numbers: {error}") from None
        return codes, [_plain(value, self.name) for value in distinct]


def _plain(level: Any, name: Any) -> Any:
    """A level as a plain Python value, which can be saved. Every kind of missing value is None."""
    if isinstance(level, tuple):
        return tuple(_plain(part, name) for part in level)
    if isinstance(level, np.bool_ | np.number | np.str_):
        level = level.item()
    if level is None or level is pd.NA or (isinstance(level, float) and math.isnan(level)):
        return None
    if type(level) not in (str, int, float, bool):
        raise ValueError(f"the levels of {name!r} must be text or numbers, but got {level!r}: pass its str()")
    return level


def _numbers(levels: list[Any]) -> Floats:
    """NaN for each level but finite numbers, and texts that spell them."""
    values = (cells.value(level) if isinstance(level, str) else level for level in levels)
    found = np.array([value if isinstance(value, numbers.Real) else math.nan for value in values], float)
    return np.where(np.isfinite(found), found, np.nan)

"""A set of combinations that is never listed in full, unless it was given as a list."""

import copy
import math
from collections.abc import Callable, Sequence

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints

from ..rewards import search

NO_ARMS = np.empty(0, np.int64)
Score = Callable[[Ints], Floats]


def levels_of(arms: Ints, shape: tuple[int, ...]) -> Ints:
    """(arms, factors)."""
    return np.column_stack(np.unravel_index(arms, shape))


class Region:
    """The arms that combine the sorted ``choices`` of each factor's levels, or the ``allowed`` among them.

    They are open until ``without`` closes them, and ``size`` counts the open ones.
    """

    def __init__(self, shape: tuple[int, ...], choices: Sequence[Ints], allowed: Ints | None = None) -> None:
        self.shape = shape
        self._choices = choices
        self._sizes = tuple(map(len, choices))
        self._list = None if allowed is None else np.unique(self.spanned(allowed))
        self._closed = NO_ARMS
        self.size = math.prod(self._sizes) if self._list is None else len(self._list)

    def spanned(self, arms: Ints) -> Ints:
        """Those of the arms that use only levels among the choices."""
        return arms[np.all(list(map(np.isin, np.unravel_index(arms, self.shape), self._choices)), axis=0)]

    def open(self, arms: Ints) -> Ints:
        """Those of the arms that are open."""
        arms = self.spanned(arms) if self._list is None else arms[np.isin(arms, self._list)]
        return arms[~np.isin(arms, self._closed)]

    def without(self, arms: Ints) -> "Region":
        region = copy.copy(self)
        region._closed = np.union1d(self._closed, self.open(arms))
        region.size -= len(region._closed) - len(self._closed)
        return region

    def all(self) -> Ints:
        """Every open arm, in order."""
        return self.open(self._arms(np.arange(self.size + len(self._closed))))

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Distinct open arms in random order: that many, or all."""
        places = rng.choice(self.size + len(self._closed), min(count, self.size) + len(self._closed), False)
        return self.open(self._arms(places))[:count]

    def highest(self, score: Score, count: int, starts: Ints, rng: np.random.Generator) -> Ints:
        """Distinct open arms with high scores: ``count``, or all.

        A list or a small grid is scored whole. In a large grid the search climbs one factor at a time from
        the ``starts``, the most promising first, and may miss an isolated peak.
        """

        def along(heads: Ints, factor: int) -> Floats:
            size = self._sizes[factor]
            places = heads.repeat(size, axis=1)
            places[factor] = np.tile(np.arange(size), heads.shape[1])
            return score(self._arms(np.ravel_multi_index([*places], self._sizes))).reshape(-1, size)

        if self._list is not None or self.size <= max(count, search.WHOLE_SCAN):
            arms = self.all()
        else:
            closed = self._places(self._closed)
            found, _ = search.search(rng, self._sizes, along, self._places(starts), closed)
            arms = np.union1d(self._arms(found), self.sample(count, rng))
        return arms if len(arms) <= count else arms[factors.largest(score(arms), count)]

    def _places(self, arms: Ints) -> Ints:
        """The number in the grid of the choices of each arm that lies in it."""
        columns = map(np.searchsorted, self._choices, np.unravel_index(self.spanned(arms), self.shape))
        return np.ravel_multi_index(list(columns), self._sizes)

    def _arms(self, places: Ints) -> Ints:
        """The arms with those numbers in the list, or else in the grid of the choices."""
        if self._list is not None:
            return self._list[places]
        columns = map(np.take, self._choices, np.unravel_index(places, self._sizes))
        return np.ravel_multi_index(list(columns), self.shape)

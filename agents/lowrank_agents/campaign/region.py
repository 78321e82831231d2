"""A set of combinations that is never listed in full, unless it was given as a list."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Bools, Floats, Ints

from ..rewards import search

Score = Callable[[Ints], Floats]


class Region:
    """The combinations of some levels of each factor, less those that are closed.

    A combination is an *entry*, the position of each factor's level; lists of them are (entries, factors).

    Args:
        shape: the number of levels of each factor.
        choices: for each factor, the levels that may be used, in rising order.
        allowed: distinct entries, if only those may be used.
        closed: entries that may not be used.

    Attributes:
        listed: whether the entries come from a list, and not from every combination of the choices.
        size: the number of entries that are open.
    """

    def __init__(
        self, shape: tuple[int, ...], choices: Sequence[Ints], allowed: Ints | None, closed: Ints
    ) -> None:
        self.shape = shape
        self.choices = choices
        self.listed = allowed is not None
        self._sizes = tuple(len(levels) for levels in choices)
        self._closed = np.unique(self.arms(closed[self.spans(closed)]))
        self._extent = math.prod(self._sizes)
        if allowed is not None:
            self._list = allowed[self.spans(allowed)]
            self._closed = np.intersect1d(self._closed, self.arms(self._list))
            self._extent = len(self._list)
        self.size = self._extent - len(self._closed)

    def arms(self, entries: Ints) -> Ints:
        """One number for each entry."""
        return np.ravel_multi_index(tuple(entries.T), self.shape)

    def spans(self, entries: Ints) -> Bools:
        """Whether each entry uses only levels among the choices."""
        inside = np.ones(len(entries), bool)
        for column, levels, size in zip(entries.T, self.choices, self.shape, strict=True):
            if len(levels) < size:
                inside &= np.isin(column, levels)
        return inside

    def is_open(self, entries: Ints) -> Bools:
        """Whether each entry of the region is not closed."""
        if not len(self._closed):
            return np.ones(len(entries), bool)
        arms = self.arms(entries)
        return self._closed.take(self._closed.searchsorted(arms), mode="clip") != arms

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Distinct open entries in random order: that many, or all."""
        drawn = rng.choice(self._extent, min(count + len(self._closed), self._extent), replace=False)
        return self._open_at(drawn)[:count]

    def highest(self, score: Score, count: int, starts: Ints, rng: np.random.Generator) -> Ints:
        """Distinct open entries with high scores, the highest first: ``count``, or all.

        A list or a small grid is scored whole. In a large grid the search climbs one factor at a time, and
        may miss an isolated peak.

        Args:
            score: a number for each of a list of entries.
            count: how many.
            starts: promising entries, open or not, the best first.
            rng: draws further starts.
        """
        if self.listed or self._extent <= search.WHOLE_SCAN:
            edges = [*range(0, self._extent, factors.BLOCK_ENTRIES), self._extent]
            blocks = (self._open_at(np.arange(*edges[at : at + 2])) for at in range(len(edges) - 1))
        else:
            found = np.concatenate([self._climb(score, starts, rng), self.sample(count, rng)])
            blocks = (block for block in [np.unique(found, axis=0)])
        entries = np.empty((0, len(self.shape)), np.int64)
        scores = np.empty(0)
        for block in blocks:
            scores = np.concatenate([scores, score(block)])
            kept = np.argsort(-scores, kind="stable")[:count]
            entries = np.concatenate([entries, block])[kept]
            scores = scores[kept]
        return entries

    def _climb(self, score: Score, starts: Ints, rng: np.random.Generator) -> Ints:
        def along(heads: Ints, factor: int) -> Floats:
            places = heads.repeat(self._sizes[factor], axis=1)
            places[factor] = np.tile(np.arange(self._sizes[factor]), heads.shape[1])
            return score(self._entries(places)).reshape(heads.shape[1], -1)

        closed = np.column_stack(np.unravel_index(self._closed, self.shape))
        inside = starts[self.spans(starts)]
        return self._open_at(
            search.search(rng, self._sizes, along, *map(self._positions, (inside, closed)))[0]
        )

    def _positions(self, entries: Ints) -> Ints:
        """Of entries in the grid of the choices."""
        places = [levels.searchsorted(column) for levels, column in zip(self.choices, entries.T, strict=True)]
        return np.ravel_multi_index(places, self._sizes)

    def _entries(self, places: Ints) -> Ints:
        return np.column_stack([levels[at] for levels, at in zip(self.choices, places, strict=True)])

    def _open_at(self, positions: Ints) -> Ints:
        if self.listed:
            entries = self._list[positions]
        else:
            entries = self._entries(np.array(np.unravel_index(positions, self._sizes)))
        return entries[self.is_open(entries)]

"""Bandit rules that ignore the matrix and play the arm with the largest index: mean + σ·bonus.

UCB1 is from Auer, Cesa-Bianchi and Fischer (2002), "Finite-time Analysis of the Multiarmed Bandit Problem",
and MOSS from Audibert and Bubeck (2009), "Minimax Policies for Adversarial and Stochastic Bandits".
"""

import heapq
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Bools, Floats, Ints

from ..base import CHUNK, RowPolicy
from ..counting import CountingAgent, Pool

RENEWAL_GROWTH = 1.01
"""What all indices share, the time and an estimated σ, is renewed whenever time has grown by this factor."""
LONG_RECORD = 1000
"""For speed, an arm is pulled once more for each so many pulls that it has had: its index barely moves."""
ROWS_PER_VISITOR = 20
"""One visitor for each so many rows is served between feedbacks, so that they seldom share a row."""


@dataclass(kw_only=True, eq=False, repr=False)
class IndexAgent(CountingAgent):
    """Pulls each arm once, then the one with the largest index. Given rows, it does so in each row alone."""

    serves_rows = True
    any_factors = True
    saved: ClassVar = {"pool": "_pool", "column order": "_column_order"}
    cached: ClassVar = {"indices": "_indices", "sigma": "_sigma", "renewed at": "_renewed_at"}

    subset: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.subset = None if self.subset is None else checks.whole(self.subset, "subset", 1)
        self._pool = Pool(self.rng, self.n_arms, self.subset)
        self._column_order = np.empty(0, np.int64)  # random, and drawn on need; a subset is its first columns
        self._indices = np.empty(0)  # of each cell, with room to spare; −∞ outside the subset
        self._sigma = 0.0
        self._renewed_at = 0

    def _bonus(self, counts: Any, rows: int) -> Any:
        """The bonus in units of σ, for one count or an array, where time is shared among so many rows."""
        return 0.0

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        seen = self._seen
        known = seen.size
        cells = seen.add(arms, rewards)
        if seen.total >= int(RENEWAL_GROWTH * self._renewed_at):
            self._rebuild()
        elif len(cells) > 1 or seen.size > known:
            self._update(cells)
        elif self._indices.item(cell := cells.item()) > -math.inf:  # plain Python beats arrays of one
            self._indices[cell] = seen.means.item(cell) + self._sigma * self._bonus(seen.counts.item(cell), 1)

    def _rebuild(self) -> None:
        """Renew the time, σ and every index."""
        self._sigma = self._noise_estimate()
        self._renewed_at = self._seen.total
        self._update(np.arange(self._seen.size))

    def _update(self, cells: Ints) -> None:
        seen = self._seen
        if len(self._indices) < seen.size:
            self._indices = np.pad(self._indices, (0, seen.size))
        indices = seen.means[cells] + self._sigma * self._bonus(seen.counts[cells], 1)
        self._indices[cells] = np.where(self._pool.holds(seen.arms[cells]), indices, -np.inf)

    def _choose(self, count: int | None) -> Ints:
        untried = self._pool.untried(self.rng, self._seen, count or CHUNK)
        if not len(untried):
            return self._pick(count)
        if count in (None, len(untried)):
            return untried
        if (self._indices[: self._seen.size] == -np.inf).all():
            return np.resize(untried, count)
        return np.concatenate([untried, self._pick(count - len(untried))])

    def _pick(self, count: int | None) -> Ints:
        """Tried arms. In a batch, each pull counts as if it had paid the arm's mean, which moves the next."""
        seen = self._seen
        indices = self._indices[: seen.size]
        if count is None or count == 1:
            cell = indices.argmax()
            repeats = count or min(1 + int(seen.counts.item(cell)) // LONG_RECORD, CHUNK)
            return np.array([seen.arms.item(cell)] * repeats)
        cells = factors.largest(indices, count)
        heap = sorted((-indices.item(cell), cell, seen.counts.item(cell)) for cell in cells.tolist())
        picked = []
        for _ in range(count):
            _, cell, pulls = heap[0]
            picked.append(cell)
            index = seen.means.item(cell) + self._sigma * self._bonus(pulls + 1, 1)
            heapq.heapreplace(heap, (-index, cell, pulls + 1))
        return seen.arms[picked]

    def _row_policy(self) -> RowPolicy:
        drawn = len(self._column_order)
        if drawn < self.shape[1]:
            new = self.rng.permutation(np.arange(drawn, self.shape[1]))
            self._column_order = np.append(self._column_order, new)
        return self._largest_in_rows

    def _largest_in_rows(self, rows: Ints, available: Bools | None) -> Ints:
        """The largest index on offer in each row. Where none of a subset is on offer, any column that is."""
        order = self._column_order
        columns = order[: self.subset]
        scores = self._row_scores(self._seen.find(rows[:, None] * self.shape[1] + columns))
        if available is None:
            return columns[scores.argmax(axis=1)]
        offers = available[:, order]
        places = np.where(offers[:, : len(columns)], scores, -np.inf).argmax(axis=1)
        return order[np.where(offers[np.arange(len(rows)), places], places, offers.argmax(axis=1))]

    def _row_scores(self, cells: Ints) -> Floats:
        """The index of each cell in its row; ∞ for −1, which is untried."""
        scores = np.full(cells.shape, np.inf)
        tried = cells >= 0
        scores[tried] = self._seen.means[cells[tried]] + self._sigma * self._row_bonus(cells[tried])
        return scores

    def _row_bonus(self, cells: Ints) -> Any:
        return self._bonus(self._seen.counts[cells], self.shape[0])

    def _batch_size(self) -> int:
        return 1 + self.shape[0] // ROWS_PER_VISITOR

    def _grow(self, shape: tuple[int, ...]) -> None:
        self._pool.renumber(self.shape, shape)
        self._seen.grow(shape)


class Greedy(IndexAgent):
    """Pulls each arm once, then always the best mean. See ``BanditAgent`` for the other arguments.

    Args:
        subset: play only this many random arms or, given rows, columns.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class UCB(IndexAgent):
    """UCB1: the bonus after t rounds is σ·√(2·log(t)/N). See ``BanditAgent`` for the other arguments.

    Args:
        optimism: a factor on the bonus. The published rule has 1; less is usually better.
        subset: play only this many random arms or, given rows, columns.
    """

    optimism: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.optimism = checks.number(self.optimism, "optimism")

    def _bonus(self, counts: Any, rows: int) -> Any:
        return self.optimism * (2 * math.log(1 + self._renewed_at / rows) / counts) ** 0.5


@dataclass(kw_only=True, eq=False, repr=False)
class MOSS(UCB):
    """UCB with the bonus σ·√(2·log⁺(T/(K·N))/N), for K arms. See ``UCB`` for the other arguments.

    Args:
        horizon: T, the number of rounds; left out, the time so far.
    """

    horizon: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.horizon = None if self.horizon is None else checks.whole(self.horizon, "horizon", 1)

    def _bonus(self, counts: Any, rows: int) -> Any:
        arms = self.n_arms if self.subset is None else min(self.n_arms, rows * self.subset)
        share = (self.horizon or self._renewed_at) / arms
        if isinstance(counts, float):
            return self.optimism * math.sqrt(2 * math.log(share / counts) / counts) if counts < share else 0.0
        return self.optimism * np.sqrt(2 * np.log(np.maximum(share / counts, 1)) / counts)


class RandomPlay(Greedy):
    """Pulls uniformly at random, and recommends the best mean. Its arguments are those of ``Greedy``."""

    def _choose(self, count: int | None) -> Ints:
        arms = self._pool.subset
        return self.rng.choice(self.n_arms if arms is None else arms, count or self._as_many_again())

    def _row_scores(self, cells: Ints) -> Floats:
        return self.rng.random(cells.shape)

    def _batch_size(self) -> int:
        return self._as_many_again()

    def _cell_scores(self) -> Floats:
        return self._seen.means

"""What the library's own bandit agents share: sums for the entries tried, and a way to draw the untried."""

import math
from typing import ClassVar

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints

from ..rewards.observations import Observations
from .base import CHUNK, BanditAgent

WARM_UP = 10
"""The uniform pulls that any estimate needs, to give its priors a centre and a scale."""
BATCH_SHARE = 0.045
"""A decision is kept for this share of the pulls so far, so T pulls take about log(T) decisions."""
LEARNED_IN_A_BATCH = 0.25
"""Between two decisions, an entry's pulls add at most this share to what is known of it."""


def untried(rng: np.random.Generator, seen: Observations, count: int) -> Ints:
    """So many arms with no reward yet, or all that are left, at random. A large grid is never listed."""
    n_arms = math.prod(seen.shape)
    if not count or seen.size == n_arms:
        return np.empty(0, np.int64)
    drawn = rng.choice(n_arms, min(n_arms, seen.size + count), replace=False)
    return drawn[seen.find(drawn) < 0][:count]


class Pool:
    """All arms of a grid, or a random subset of ``size`` of them. It never lists the whole of a large grid.

    Untried arms come in random order, so that first pulls and ties favour no part of the grid.

    Attributes:
        subset: its arms in order, or None for all.
    """

    saved: ClassVar = {"subset": "subset", "queue": "_queue"}

    def __init__(self, rng: np.random.Generator, n_arms: int, size: int | None) -> None:
        self._queue = np.empty(0, np.int64)
        self.subset: Ints | None = None
        if size is not None:
            checks.require_memory(32 * min(size, n_arms), f"a subset of {size:,} arms")
            self._queue = rng.choice(n_arms, min(size, n_arms), replace=False)
            self.subset = np.sort(self._queue)

    def holds(self, arms: Ints) -> Bools:
        """Whether each arm may be played."""
        if self.subset is None:
            return np.ones(len(arms), bool)
        return self.subset[self.subset[:-1].searchsorted(arms)] == arms

    def untried(self, rng: np.random.Generator, seen: Observations, count: int) -> Ints:
        """The next ``count`` arms that have no reward yet, or as many as there are."""
        unseen = math.prod(seen.shape) - seen.size
        if not unseen:
            return self._queue[:0]
        # Tried arms leave only the head of the queue, so that asking for one arm takes constant time.
        window = count
        left = self._queue[:0]
        while len(left) < min(count, len(self._queue)):
            window *= 2
            head = self._queue[:window]
            left = head[seen.find(head) < 0]
            self._queue = self._queue[len(head) - len(left) :]
            self._queue[: len(left)] = left
        if self.subset is None and len(self._queue) < min(count, unseen):
            self._queue = untried(rng, seen, seen.size + max(count, CHUNK))
        return self._queue[:count].copy()

    def renumber(self, old: tuple[int, ...], new: tuple[int, ...]) -> None:
        """Follow the grid to a larger shape. A subset stays the same entries."""
        if self.subset is None:
            self._queue = np.empty(0, np.int64)
        else:
            self.subset = np.asarray(np.ravel_multi_index(np.unravel_index(self.subset, old), new))
            self._queue = np.asarray(np.ravel_multi_index(np.unravel_index(self._queue, old), new))


class CountingAgent(BanditAgent):
    """Keeps its rewards in ``_seen``. With no model, it recommends the highest lower confidence bound."""

    saved: ClassVar = {"observations": "_seen"}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._seen = Observations(self.shape)

    def _noise_estimate(self) -> float:
        """``noise_std``, or the deviation within arms; until there are repeats, that between them."""
        seen = self._seen
        if self.noise_std is not None or not seen.size:
            return self.noise_std or 0.0
        return math.sqrt((seen.scatter + seen.means.var()) / (seen.repeats + 1))

    def _cell_scores(self) -> Floats:
        """Bounds that hold for all cells at once, so that a lucky pull does not beat a long record."""
        seen = self._seen
        return seen.means - self._noise_estimate() * np.sqrt(2 * math.log(seen.size or 1) / seen.counts)

    def _best_arm(self) -> int:
        return self._seen.arms.item(self._cell_scores().argmax()) if self._seen.size else 0

    def _scores(self, arms: Ints) -> Floats:
        return np.append(self._cell_scores(), np.finfo(float).min)[self._seen.find(arms)]

    def _uniform(self, count: int | None, wanted: int) -> Ints:
        return self.rng.integers(self.n_arms, size=count or min(wanted, CHUNK))

    def _as_many_again(self) -> int:
        """The size of a batch that feedback cannot change."""
        return min(self.samples_seen or 1, CHUNK)

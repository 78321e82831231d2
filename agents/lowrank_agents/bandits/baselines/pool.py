"""The arms that a rule which ignores the matrix may play, and what it reads from their rewards."""

import math
from typing import ClassVar

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints

from ...rewards.observations import Observations
from ..base import CHUNK


def pooled_noise_std(seen: Observations) -> float:
    """The deviation within arms; until there are repeats, that between them stands in."""
    between = float(seen.means.var()) if seen.size else 0.0
    return math.sqrt((seen.scatter + between) / (seen.repeats + 1))


def lower_bounds(seen: Observations, noise_std: float) -> Floats:
    """What each cell's mean is at least, all cells at once: a lucky pull does not beat a long record."""
    return seen.means - noise_std * np.sqrt(2 * math.log(max(seen.size, 1)) / seen.counts)


class Pool:
    """All arms of a grid, or a random subset of them. It never lists the whole of a large grid.

    Untried arms come in random order, so that first pulls and ties favour no part of the grid.

    Args:
        rng: draws the subset.
        n_arms: the size of the grid.
        size: the size of the subset; None for all arms.
    """

    saved: ClassVar = {"subset": "_subset", "queue": "_queue"}

    def __init__(self, rng: np.random.Generator, n_arms: int, size: int | None) -> None:
        self._queue = np.empty(0, np.int64)
        self._subset: Ints | None = None
        if size is not None:
            checks.require_memory(32 * min(size, n_arms), f"a subset of {size:,} arms")
            self._queue = rng.choice(n_arms, min(size, n_arms), replace=False)
            self._subset = np.sort(self._queue)

    def holds(self, arms: Ints) -> Bools:
        """Whether each arm may be played."""
        if self._subset is None:
            return np.ones(len(arms), bool)
        return self._subset[self._subset[:-1].searchsorted(arms)] == arms

    def random(self, rng: np.random.Generator, n_arms: int, count: int) -> Ints:
        """Arms drawn uniformly, with replacement."""
        return rng.integers(n_arms, size=count) if self._subset is None else rng.choice(self._subset, count)

    def untried(self, rng: np.random.Generator, seen: Observations, n_arms: int, count: int) -> Ints:
        """The next ``count`` arms that have no reward yet, or as many as there are."""
        if seen.size == n_arms:
            return self._queue[:0]
        window = 2 * count
        while len(self._queue) and self._drop_tried(seen, window) < min(count, len(self._queue)):
            window *= 2
        if self._subset is None and len(self._queue) < min(count, n_arms - seen.size):
            drawn = rng.choice(n_arms, min(n_arms, 2 * seen.size + max(count, CHUNK)), replace=False)
            self._queue = drawn[seen.find(drawn) < 0]
        return self._queue[:count].copy()

    def renumber(self, old: tuple[int, ...], new: tuple[int, ...]) -> None:
        """Follow the grid to a larger shape. A subset stays the same entries."""
        if self._subset is None:
            self._queue = np.empty(0, np.int64)
        else:
            self._subset = np.asarray(np.ravel_multi_index(np.unravel_index(self._subset, old), new))
            self._queue = np.asarray(np.ravel_multi_index(np.unravel_index(self._queue, old), new))

    def _drop_tried(self, seen: Observations, window: int) -> int:
        """Remove the tried arms from the head of the queue. Gives how many of that head are left."""
        head = self._queue[:window]
        left = head[seen.find(head) < 0]
        self._queue = self._queue[len(head) - len(left) :]
        self._queue[: len(left)] = left
        return len(left)

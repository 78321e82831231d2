"""A count and a mean for each arm, as the rules that ignore the matrix keep them."""

import math

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints


def best_supported(counts: Floats, means: Floats) -> int:
    """Of the arms pulled at least half as often as any, the place of the one with the best mean."""
    return int(np.where(2 * counts >= counts.max(), means, -np.inf).argmax())


class ArmTable:
    """Statistics of all arms or of a random subset. An arm's place in the table is its *slot*.

    Slots are in random order, so that ties and first pulls favour no part of the matrix. With ``per_row``
    the table is m runs of ``width`` slots, one for each row, and the subset is of columns.
    """

    def __init__(
        self, rng: np.random.Generator, shape: tuple[int, int], subset: int | None, per_row: bool
    ) -> None:
        runs, options = shape if per_row else (1, shape[0] * shape[1])
        self.width = options if subset is None else min(checks.whole(subset, "subset", 1), options)
        checks.require_memory(56 * runs * self.width, f"statistics of {runs * self.width:,} separate arms")
        chosen = rng.choice(options, self.width, replace=False)
        self.arms: Ints = (np.arange(runs)[:, None] * options + chosen).ravel()
        self.counts, self.means = np.zeros(len(self.arms)), np.zeros(len(self.arms))
        self.scatter, self.repeats = 0.0, 0
        self._order = np.argsort(self.arms)
        self._sorted = self.arms[self._order]

    def add_one(self, arm: int, reward: float) -> int:
        """Count one reward, in plain Python, which is faster than arrays of one. Gives the slot, or -1."""
        at = self._sorted.searchsorted(arm) if self._sorted.item(-1) >= len(self._sorted) else arm
        if at >= len(self._sorted) or self._sorted.item(at) != arm:
            return -1
        slot = self._order.item(at)
        count, change = self.counts.item(slot) + 1, reward - self.means.item(slot)
        self.counts[slot] = count
        self.means[slot] += change / count
        self.scatter += change * change * (1 - 1 / count)
        self.repeats += count > 1
        return slot

    def add(self, arms: Ints, rewards: Floats) -> Ints:
        """Count the rewards of those arms that are in the table. Gives the slots that changed."""
        at = self._sorted[:-1].searchsorted(arms)
        known = self._sorted[at] == arms
        slots, group, counts = np.unique(self._order[at[known]], return_inverse=True, return_counts=True)
        means = np.bincount(group, rewards[known]) / counts
        before, change = self.counts[slots], means - self.means[slots]
        share = counts / (before + counts)
        self.scatter += float(
            np.sum((rewards[known] - means[group]) ** 2) + np.sum(change**2 * before * share)
        )
        self.repeats += len(group) - int(np.count_nonzero(before == 0))
        self.counts[slots] += counts
        self.means[slots] += change * share
        return slots

    def noise_std(self) -> float:
        """The deviation within arms; until there are repeats, that between them stands in."""
        seen = self.means[self.counts > 0]
        return math.sqrt((self.scatter + (seen.var() if len(seen) else 0.0)) / (self.repeats + 1))

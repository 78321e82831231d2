"""Bets that entries' means lie on one side of a level: an e-process for each entry.

A batch of n rewards with mean x, from an entry whose rewards have the deviation s, has the score
z = ±√n·(level − x)/s. A stake κ, chosen before the batch, multiplies the entry's wealth by

    (1 + max(0, 1 + κz)²) / (2 + κ²).

If the level is the entry's mean, z has mean 0 and variance 1, so this has an expectation of at most 1,
whatever the skew and the tails. By Ville's inequality, the wealth then ever reaches 1/α with probability at
most α (testing by betting: Ramdas, Grünwald, Vovk and Shafer 2023, https://arxiv.org/abs/2210.01948).

The wealth must be read at any level and with the latest deviations. So a few batches are kept, and the
rest are folded into a lower bound on their log wealth. The function h(y) = log(1 + max(0, y)²) lies above its
tangent at y₀ less c·(y − y₀)², for c = min(1/8, h(y₀)/y₀²); and parabolas add up to a few sums for each cell.
"""

from typing import ClassVar

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from ....rewards.observations import Observations

KEPT = 1 << 13
"""Batches are folded once there are more than so many."""


class Bets:
    """The batches on which a stake was placed, one for each cell and round.

    Args:
        side: the sign in z: 1 to bet that means are below the level, and −1 that they are above it.
        first_stake: the stake on each reward that comes before any ``place``.
    """

    saved: ClassVar = {
        "cells": "_cells",
        "batches": "_batches",
        "folded": "_folded",
        "origin": "_origin",
        "open": "_open",
        "stake on new cells": "_new_stake",
    }

    def __init__(self, side: float, first_stake: float) -> None:
        self.side = side
        self._cells = np.empty(0, np.int64)
        self._batches = np.empty((3, 0))  # the count, the mean and the stake κ of each
        self._folded = np.empty((7, 0))  # each cell's six coefficients of that bound, and its floor
        self._origin = 0.0  # levels and means are measured from here in it, so that a large offset cancels
        self._open = np.empty((3, 0))  # each cell's count and mean as the round began, and its stake
        self._new_stake = first_stake

    def place(self, seen: Observations, stakes: Floats, new_stake: float) -> None:
        """Bet on the rewards that come from now on: ``stakes`` on the cells, and ``new_stake`` on new ones.

        Each is κ for one reward: at best, the entry's distance from the level in deviations.
        """
        self._open = np.array([seen.counts, seen.means, stakes])
        self._new_stake = new_stake

    def settle(self, seen: Observations) -> None:
        """Record the rewards that have come since ``place``, as one batch for each cell."""
        new = np.outer([0.0, 0.0, self._new_stake], np.ones(seen.size - self._open.shape[1]))
        counts, means, stakes = np.hstack([self._open, new])
        cells = np.flatnonzero((seen.counts > counts) & (stakes > 0))
        totals = seen.counts[cells]
        sizes = totals - counts[cells]
        batch_means = means[cells] + (seen.means[cells] - means[cells]) * (totals / sizes)
        self._cells = np.append(self._cells, cells)
        self._batches = np.hstack([self._batches, [sizes, batch_means, stakes[cells] * np.sqrt(sizes)]])
        self._open = np.empty((3, 0))
        self._new_stake = 0.0

    def evidence(self, level: float, deviations: Floats) -> Floats:
        """Each cell's log wealth, given the deviation of its rewards if its mean were ``level``."""
        gains = np.log1p(np.maximum(1 + self._winnings(level, deviations), 0) ** 2)
        gains -= np.log(2 + self._batches[2] ** 2)
        wealth = np.bincount(self._cells, gains, len(deviations)).astype(np.float64)
        constant, slope, shift, square, cross, rest, least = self._folded
        at = level - self._origin
        scales = 1 / deviations[: len(least)]
        parabola = (square * at**2 - 2 * cross * at + rest) * scales**2
        wealth[: len(least)] += np.maximum(constant + (slope * at - shift) * scales - parabola, least)
        return wealth

    def fold(self, level: float, deviations: Floats) -> None:
        """If batches are many, replace them by a lower bound that is exact at this level and deviations."""
        if len(self._cells) <= KEPT:
            return
        if not self._folded.size:
            self._origin = level
        self._folded = np.pad(self._folded, ((0, 0), (0, len(deviations) - self._folded.shape[1])))
        small = self._batches[2] < 1  # under a large stake, the bound would soon be far from the truth
        winnings = self._winnings(level, deviations)
        for part in np.array_split(np.flatnonzero(small), len(small) // KEPT):
            np.add.at(self._folded.T, self._cells[part], self._parabolas(part, winnings[part]).T)
        self._cells = self._cells[~small]
        self._batches = self._batches[:, ~small]

    def _parabolas(self, batches: Ints, winnings: Floats) -> Floats:
        """What some batches add to ``_folded``, given κz where the bound is to be exact."""
        sizes, means, stakes = self._batches[:, batches]
        y = np.maximum(1 + winnings, 0)
        tangents = 2 * y / (1 + y**2)
        curvatures = np.minimum(np.log1p(y**2) / np.where(y > 0, y**2, 1), 1 / 8)
        least = -np.log(2 + stakes**2)
        rates = self.side * stakes * np.sqrt(sizes)
        powers = np.vander(means - self._origin, 3, increasing=True).T
        constant = np.log1p(y**2) - tangents * winnings - curvatures * winnings**2 + least
        linear = (tangents + 2 * curvatures * winnings) * rates * powers[:2]
        return np.vstack([constant, linear, curvatures * rates**2 * powers, least])

    def _winnings(self, level: float, deviations: Floats) -> Floats:
        """κz for each batch."""
        sizes, means, stakes = self._batches
        return self.side * stakes * (level - means) * np.sqrt(sizes) / deviations[self._cells]

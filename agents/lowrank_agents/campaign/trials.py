"""The trial log of a campaign: every run that was told, and what is still under way."""

from collections import Counter
from typing import ClassVar

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints


class TrialLog:
    """Runs as entries, which stay the same when a factor gains levels. Pending ones have no blocks yet.

    Attributes:
        entries: (runs, factors), in the order told.
        results: of each run; NaN if it failed.
        weights: of how many results each is the mean.
        pending: (runs, factors) that have been asked and not told.
    """

    saved: ClassVar = {"entries": "entries", "results": "results", "weights": "weights", "pending": "pending"}

    def __init__(self, chosen: Bools) -> None:
        self.entries = np.empty((0, len(chosen)), np.int64)
        self.results = np.empty(0)
        self.weights = np.empty(0)
        self.pending = np.empty((0, len(chosen)), np.int64)
        self.chosen = chosen

    def reserve(self, entries: Ints) -> None:
        """Mark runs as pending."""
        self.pending = np.concatenate([self.pending, entries * self.chosen])

    def release(self, entries: Ints) -> None:
        """End one pending run, the oldest, for each of the entries that has one."""
        if len(self.pending):
            ended = Counter(map(tuple, (entries * self.chosen).tolist()))
            waits = []
            for run in map(tuple, self.pending.tolist()):
                ended[run] -= 1
                waits.append(ended[run] < 0)
            self.pending = self.pending[waits]

    def record(self, entries: Ints, results: Floats, weights: Floats) -> None:
        """Enter runs, which are then no longer pending. A refusal changes nothing."""
        checks.same_length(combinations=entries, results=results, weights=weights)
        checks.rewards(results[~np.isnan(results)], "results")
        if (weights < 1).any() or (weights % 1).any():
            raise ValueError("weights must be whole numbers of at least 1")
        self.release(entries)
        self.entries = np.concatenate([self.entries, entries])
        self.results = np.concatenate([self.results, results])
        self.weights = np.concatenate([self.weights, weights])

"""Held-out transitions, and the test that matters to a planner: does a model predict their values?

Log loss hardly sees a thousandth of probability spread over all states, yet to a planner that is a short cut
to the goal. The values V of random rewards differ little between neighbours and much between far states, so
they show it. The test is our own; its nearest relative is the loss of value-aware model learning (Farahmand,
Barreto and Nikovski 2017, "Value-aware loss function for model-based reinforcement learning").
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Bools, Floats, Ints

from ...spectral.splits import CLEAR, HELD_SHARE, held_counts, z_score
from ..counts import ENOUGH, LARGE, count_matrix, distinct_entries, row_range, scaled_rows
from ..estimate import TransitionEstimate

_MOST_HELD_ENTRIES = 50_000  # enough to tell models apart; the rest is better spent on the fit
_N_REWARDS = 8
_HORIZON = 100  # steps, as under the usual discount of 0.99
_LEAK = 1.1  # times the held-out squared change of value: smoothing alone gives about this much


class Tests(NamedTuple):
    """Held-out transitions, in order of their rows. Each comes with what its row has seen besides it."""

    rows: Ints
    cols: Ints
    weights: Floats  # how many were held out
    repeats: Floats  # the other samples of the same entry
    others: Floats  # the other samples of the row
    distinct: Floats  # the distinct entries among those

    def where(self, kept: Bools | slice) -> "Tests":
        """Some of the tests."""
        return Tests._make(column[kept] for column in self)


class Split(NamedTuple):
    """All ``counts``, the part ``train`` to fit, and ``tests`` from the rest, unless not ``apart``."""

    counts: csr_array
    train: csr_array
    tests: Tests
    apart: bool

    def tests_of(self, rows: slice) -> slice:
        """Where the tests of these rows stand."""
        return slice(*np.searchsorted(self.tests.rows, [rows.start, rows.stop]))

    def of_rows(self, rows: slice) -> "Split":
        """The split of these rows alone."""
        tests = self.tests.where(self.tests_of(rows))
        tests = tests._replace(rows=tests.rows - rows.start)
        return Split(row_range(self.counts, rows), row_range(self.train, rows), tests, self.apart)


def split_of(counts: csr_array) -> Split:
    """Hold out samples at random. A fractional count is so many whole samples, lighter or heavier."""
    held = held_counts(counts.data, share=min(HELD_SHARE, _MOST_HELD_ENTRIES / counts.nnz))
    apart = bool(max(held.sum(), np.count_nonzero(held)) >= ENOUGH)
    if not apart:  # so few samples have to serve for both fitting and testing
        held = counts.data
    entries = np.flatnonzero(held)
    rows = np.searchsorted(counts.indptr, entries, side="right") - 1
    whole = counts.data[entries]
    one_sample = whole / np.maximum(np.rint(whole), 1)
    repeats = whole - one_sample
    others = np.maximum(counts.sum(axis=1)[rows] - one_sample, 0)
    distinct = np.maximum(distinct_entries(counts)[rows] - np.minimum(whole, 1) + np.minimum(repeats, 1), 0)
    tests = Tests(rows, counts.indices[entries].astype(np.int64), held[entries], repeats, others, distinct)
    train = counts.copy()
    if apart:
        rest = whole - tests.weights
        train.data[entries] = rest * (rest > one_sample / 2)  # less is left only by rounding
        train.eliminate_zeros()
    return Split(counts, train, tests, apart)


class Verdict(NamedTuple):
    """What the held-out values clearly show of a model, and its squared error over their variance."""

    beats_counts: bool
    loses_to_pooling: bool  # to counts that are shrunk toward those of their state's other actions
    leaks: bool  # its E(V′ − V)² is too large: it moves further than held-out steps do
    error: float


class ValueTest:
    """Tests of each action's estimate from the training counts, on the values of random rewards."""

    def __init__(self, split: Split) -> None:
        size = split.train.shape[1]
        visits = split.train.sum(axis=1)
        self._tests = split.tests.where(visits[split.tests.rows] > 0)
        self._values = _random_values(split.train)
        rows = self._tests.rows
        totals = split.train @ self._values
        of_state = totals.reshape(-1, size, _N_REWARDS).sum(axis=0)[rows % size]
        of_state /= visits.reshape(-1, size).sum(axis=0)[rows % size, None]
        own = visits[rows, None]
        rivals = [self._errors((totals[rows] + k * of_state) / (own + k)) for k in (0, 3, 30, 300)]
        self._of_counts = rivals[0]
        self._of_pooled = min(rivals, key=self._tests.weights.dot)

    def verdict(self, estimates: Sequence[TransitionEstimate]) -> Verdict:
        """The verdict on one estimate for each action."""
        rows, _, weights, repeats, *_ = self._tests
        moments = np.hstack([self._values, self._values**2])
        means, squares = np.hsplit(np.vstack([each.operator @ moments for each in estimates])[rows], 2)
        errors = self._errors(means)
        left = self._values[rows % len(self._values)]
        changes = (squares - 2 * left * means + left**2).mean(axis=1)
        total = weights.sum() or 1
        # Steps that are new to their rows allow more change. If most are, the values follow chance moves.
        new = weights @ (repeats == 0) / total
        excess = changes - (_LEAK + new) * self._errors(left)
        return Verdict(
            beats_counts=z_score(self._of_counts - errors, weights) > CLEAR,
            loses_to_pooling=z_score(errors - self._of_pooled, weights) > CLEAR,
            leaks=bool(new < 1 / 2) and z_score(excess, weights) > CLEAR,
            error=12 * float(weights @ errors / total),  # ranks have the variance 1/12
        )

    def _errors(self, expected: Floats) -> Floats:
        return ((self._values[self._tests.cols] - expected) ** 2).mean(axis=1)


def _random_values(counts: csr_array) -> Floats:
    """The values (S, rewards) of a random walk on the moves seen, as ranks, so that no outlier decides."""
    size = counts.shape[1]
    kept = np.arange(0, counts.nnz, 1 + counts.nnz // max(LARGE, 10 * size))  # enough to connect the states
    origins = (np.searchsorted(counts.indptr, kept, side="right") - 1) % size
    links = count_matrix(origins, counts.indices[kept], counts.data[kept], (size, size))
    links += links.T
    visits = links.sum(axis=1)
    seen = np.flatnonzero(visits)
    shares = visits / visits.sum()
    walk = scaled_rows(links, 1 / np.where(visits > 0, visits, 1))
    expected_rewards = np.random.default_rng(0).standard_normal((len(visits), _N_REWARDS))
    values = expected_rewards.copy()
    for _ in range(_HORIZON):
        expected_rewards = walk @ expected_rewards
        expected_rewards -= shares @ expected_rewards
        values += expected_rewards
        if (shares @ expected_rewards**2).max() < _HORIZON**-2:  # all later steps add less than the first
            break
    ranks = np.full(values.shape, 0.5)
    ranks[seen] = values[seen].argsort(axis=0).argsort(axis=0) / len(seen)
    return ranks

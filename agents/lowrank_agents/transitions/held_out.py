"""Counts to fit a model on, and samples to test it on: drawn at random, or as stretches of a trajectory."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Bools, Floats, Ints

from .counts import entry_rows, pair_keys, with_values

_HELD_SHARE = 0.2
_MOST_HELD_ENTRIES = 50_000  # enough to tell models apart; the rest is better spent on the fit
_MOST_HELD_STEPS = 250_000  # the same for a trajectory, whose held steps have to be sorted
_FEWEST_TO_SPLIT = 50  # samples; fewer have to serve for both fitting and testing
_FEWEST_STRETCHES = 5  # so that they come from all along the trajectory
_MOST_STRETCHES = 50  # so that each outlasts the trajectory's memory
_LAGS_IN_A_STRETCH = 10  # so that few of its pairs overlap with pairs outside it
_ROUNDING = 1e-9  # of a count: what subtracting all of its parts may leave


class Tests(NamedTuple):
    """Held-out transitions. Each comes with what its row has seen besides it, or besides its stretch."""

    rows: Ints
    cols: Ints
    weights: Floats  # how many were held out
    repeats: Floats  # the other samples of the same entry
    others: Floats  # the other samples of the row
    distinct: Floats  # the distinct entries among those

    def z_score(self, gains: Floats) -> float:
        """How many standard errors the mean of these gains, one for each test, lies above zero."""
        return float(self.weights @ gains / np.sqrt(self.weights @ gains**2 + np.finfo(float).tiny))

    def where(self, kept: Bools) -> "Tests":
        """Some of the tests."""
        return Tests._make(column[kept] for column in self)


class Split(NamedTuple):
    """All ``counts``, the part ``train`` to fit, and ``tests`` from the rest, unless not ``apart``."""

    counts: csr_array
    train: csr_array
    tests: Tests
    apart: bool

    def of_rows(self, rows: slice) -> "Split":
        """The split of these rows alone."""
        inside = (rows.start <= self.tests.rows) & (self.tests.rows < rows.stop)
        tests = self.tests.where(inside)
        tests = tests._replace(rows=tests.rows - rows.start)
        return Split(self.counts[rows], self.train[rows], tests, self.apart)


def at_random(counts: csr_array) -> Split:
    """Hold out independent samples. A fractional count is so many whole samples, lighter or heavier."""
    samples = np.maximum(np.rint(counts.data), 1)
    share = min(_HELD_SHARE, _MOST_HELD_ENTRIES / counts.nnz)
    held = np.random.default_rng(0).binomial(samples.astype(np.int64), share)
    apart = samples.sum() >= _FEWEST_TO_SPLIT and bool(held.any())
    if not apart:
        held = samples
    entries = np.flatnonzero(held)
    one_sample = counts.data[entries] / samples[entries]
    return _split(counts, entries, held[entries] * one_sample, one_sample, np.arange(len(entries)), apart)


def stretches(n_pairs: int, lag: int, n_entries: int) -> Ints | None:
    """The times to hold out of a trajectory's pairs, as (stretches, length); None if it is too short."""
    n_lags = n_pairs // lag
    if n_lags < _FEWEST_TO_SPLIT:
        return None
    n_held = int(n_lags * min(_HELD_SHARE, _MOST_HELD_ENTRIES / n_entries, _MOST_HELD_STEPS / n_lags))
    n_stretches = min(max(n_held // _LAGS_IN_A_STRETCH, _FEWEST_STRETCHES), _MOST_STRETCHES)
    length = max(n_held // n_stretches, 1)
    period = n_lags // n_stretches
    offsets = np.random.default_rng(0).integers(period - length + 1, size=n_stretches)
    return lag * (period * np.arange(n_stretches) + offsets)[:, None] + np.arange(lag * length)


def by_stretches(counts: csr_array, states: Ints, next_states: Ints, scale: Floats) -> Split:
    """Hold out whole stretches of a trajectory, since its nearby pairs need not be independent.

    Args:
        counts: of all pairs, with sorted indices.
        states: where each held pair starts, with a line for each stretch.
        next_states: where it ends.
        scale: (S,), what one pair adds to the counts of its row.

    Returns:
        The split, in which a test is to be predicted from everything outside its own stretch.
    """
    n_stretches = len(states)
    size = counts.shape[0]
    keys = pair_keys(entry_rows(counts), counts.indices, size)
    held_keys, places = np.unique(pair_keys(states, next_states, size), return_inverse=True)
    entries = np.searchsorted(keys, held_keys)[places.reshape(states.shape)]
    found, repeats = np.unique(entries * n_stretches + np.arange(n_stretches)[:, None], return_counts=True)
    entries, stretches = np.divmod(found, n_stretches)
    rows = keys[entries] // size
    held = repeats * scale[rows]
    together = np.unique(rows * n_stretches + stretches, return_inverse=True)[1]
    return _split(counts, entries, held, held, together, apart=True)


def _split(
    counts: csr_array, entries: Ints, held: Floats, left_out: Floats, together: Ints, apart: bool
) -> Split:
    """Hold out so much of these entries. Tests of one row with the same ``together`` are left out as one."""
    rows = np.searchsorted(counts.indptr, entries, side="right") - 1
    whole = counts.data[entries]
    repeats = np.where(whole - left_out > _ROUNDING * whole, whole - left_out, 0.0)
    others = counts.sum(axis=1)[rows] - np.bincount(together, left_out)[together]
    vanished = np.bincount(together, np.minimum(whole, 1) - np.minimum(repeats, 1))[together]
    distinct = distinct_entries(counts)[rows] - vanished
    cols = counts.indices[entries].astype(np.int64)
    tests = Tests(rows, cols, held, repeats, np.maximum(others, 0), np.maximum(distinct, 0))
    if not apart:
        return Split(counts, counts, tests, apart)
    train = counts.copy()
    np.subtract.at(train.data, entries, held)
    train.data[entries[train.data[entries] <= _ROUNDING * whole]] = 0
    train.eliminate_zeros()
    return Split(counts, train, tests, apart)


def distinct_entries(counts: csr_array) -> Floats:
    """The number of entries in each row. One with less than a whole sample counts for that much."""
    return with_values(counts, np.minimum(counts.data, 1)).sum(axis=1)

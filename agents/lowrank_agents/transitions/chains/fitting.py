"""From checked pairs or counts to an estimate, by each method."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, Ints

from ...spectral.transitions import number_of_splits, spectral_kernel
from .. import trajectories
from ..counts import FLOOR, TransitionCounts, is_full, scaled_rows
from ..estimate import TransitionEstimate
from ..factorisation.directions import directions, projected
from ..factorisation.parallel import fitting
from ..selection.held_out import ValueTest, split_of
from ..selection.rank import RankSearch
from ..shrinkage import Shrinkage


class CodedPairs(NamedTuple):
    """Checked transitions between ``size`` states."""

    states: Ints
    next_states: Ints
    size: int
    weights: Floats | None = None
    lag: int = 0  # the steps that a pair spans, if they come from trajectories in order of time

    def subset(self, first: int, step: int) -> "CodedPairs":
        """Every ``step``-th pair, from the ``first``."""
        part = slice(first, None, step)
        weights = None if self.weights is None else self.weights[part]
        return CodedPairs(self.states[part], self.next_states[part], self.size, weights, -(-self.lag // step))


def from_pairs(pairs: CodedPairs, rank: int | None, method: str, splits: int | str = 1) -> TransitionEstimate:
    """The estimate from pairs and checked settings."""
    if splits == "auto":
        splits = _paper_splits(from_pairs(pairs, rank, "refined"))
    tally = TransitionCounts(pairs.size)
    tally.add(pairs.states, 0, pairs.next_states, pairs.weights)
    counts = tally.matrix()
    overlap = np.ones(pairs.size)
    if pairs.lag > 1:
        overlap = trajectories.overlap(pairs.states, pairs.next_states, pairs.size, pairs.lag)
    elif pairs.weights is not None:  # each line is at least one sample, even if the weights are shares
        overlap *= min(1.0, pairs.weights.mean())
    if splits != 1:
        if method != "counts" and rank is None:
            rank = from_pairs(pairs, None, method).rank
        subsets = (pairs.subset(first, int(splits)) for first in range(int(splits)))
        estimate = _average(from_pairs(subset, rank, method) for subset in subsets)
    elif method == "counts" or (method == "spectral" and rank is not None):
        estimate = from_counts(counts, rank, method)
    else:
        estimate = _selected(pairs, counts, overlap, rank, method)
    return replace(estimate, counts=counts, overlap=overlap)


def from_counts(counts: csr_array, rank: int | None, method: str) -> TransitionEstimate:
    """The estimate from (S, S) counts of independent pairs, and checked settings."""
    size = counts.shape[0]
    if method == "counts" or not counts.nnz:
        visits = counts.sum(axis=1)
        unseen = visits == 0
        own = scaled_rows(counts, 1 / (visits + unseen))
        return TransitionEstimate(0, 0.0, own, 1.0 * unseen[:, None], np.full((1, size), 1 / size), counts)
    if method == "spectral":
        rank = rank or RankSearch(split_of(counts), None).directions.rank
        kernel, left, right = spectral_kernel(counts.toarray() if is_full(counts) else counts, rank)
        return replace(_whole(kernel, rank, counts), frequency_factors=(left, right))
    with fitting():
        return _refined(counts, rank)


def _refined(counts: csr_array, rank: int | None) -> TransitionEstimate:
    """Shrinkage toward stochastic factors, or spectral projection if that has less held-out loss."""
    split = split_of(counts)
    search = RankSearch(split, rank)
    model, _, cost = search.best()
    rank, _, right = search.directions
    # Rank 2 has nonnegative factors, and ones that are exact at the confirmed rank leave nothing to gain.
    lacking = rank > 2 and (model.factors.rank > rank or not model.shrinkage.exact)
    if lacking and split.apart and is_full(counts):
        chances = projected(split.train, right[:, :rank])[split.tests.rows, split.tests.cols]
        if rank - split.tests.weights @ np.log(chances) < cost:
            return _whole(csr_array(projected(counts, directions(counts, rank).right)), rank, counts)
    factors, shrinkage = model.refitted(counts)
    if split.apart and not shrinkage.exact and ValueTest(split).verdict(model.estimates(split.train)).leaks:
        # The prior is then too weak to plan on, yet no transition is impossible.
        shrinkage = Shrinkage(FLOOR * shrinkage.strength, FLOOR * shrinkage.discount, shrinkage.stay)
    return shrinkage.estimates(counts, factors.rows, factors.cols)[0]


def _whole(kernel: Floats | csr_array, rank: int, counts: csr_array) -> TransitionEstimate:
    """The estimate that is held entry by entry, with no factors."""
    none = np.empty((counts.shape[0], 0))
    return TransitionEstimate(rank, math.inf, kernel, none, none.T, counts)


def _selected(
    pairs: CodedPairs, counts: csr_array, overlap: Floats, rank: int | None, method: str
) -> TransitionEstimate:
    """The estimate whose choices are made on held-out samples, of which ``overlap`` pairs make one."""
    # Random starts depend on the order of the states. In order of first visit, names make no difference.
    first = _first_seen(pairs)
    order = np.argsort(first, kind="stable")
    independent = _reordered(counts, order)
    independent.data /= np.repeat(overlap[order], np.diff(independent.indptr))
    if method == "spectral":
        return from_counts(counts, RankSearch(split_of(independent), None).directions.rank, method)
    fit = from_counts(independent, rank, method)
    places = np.argsort(order)
    own = None if fit.sparse is None else _reordered(fit.sparse, places)
    left = fit.row_factors[places]
    right = fit.col_factors[:, places]
    fit = replace(fit, sparse=own, row_factors=left, col_factors=right)
    return _with_unseen_region(fit, pairs, first) if pairs.lag else fit


def _average(estimates: Iterable[TransitionEstimate]) -> TransitionEstimate:
    """The mean of estimates from subsets of the counts. One dense part is held at a time."""
    total = None
    parts = []
    for estimate in estimates:
        if estimate.sparse is not None:
            total = estimate.sparse if total is None else total + estimate.sparse
        parts.append(replace(estimate, sparse=None, counts=None))
    n = len(parts)
    frequencies = None
    if halves := [part.frequency_factors for part in parts if part.frequency_factors]:
        frequencies = np.hstack([left for left, _ in halves]) / n, np.hstack([right for _, right in halves])
    return replace(
        max(parts, key=lambda part: part.rank),
        strength=n * float(np.median([part.strength for part in parts])),
        sparse=None if total is None else total / n,
        row_factors=np.hstack([part.row_factors for part in parts]) / n,
        col_factors=np.vstack([part.col_factors for part in parts]),
        splits=n,
        frequency_factors=frequencies,
    )


def _paper_splits(pooled: TransitionEstimate) -> int:
    n_steps = pooled.visits.sum()
    try:
        mixing_time = pooled.mixing_time()
    except ValueError:  # it never mixes
        return number_of_splits(n_steps, pooled.n_states, math.inf, 0.0)
    rarest = pooled.stationary()[pooled.visits > 0].min()
    return number_of_splits(n_steps, pooled.n_states, mixing_time, rarest)


def _first_seen(pairs: CodedPairs) -> Ints:
    """When each state was first left. After the last pair come mere destinations, then the unseen."""
    n = len(pairs.states)
    first = np.full(pairs.size, 2 * n)
    np.minimum.at(first, pairs.states, np.arange(n))
    if first.max() == 2 * n:
        np.minimum.at(first, pairs.next_states, np.arange(n, 2 * n))
    return first


def _with_unseen_region(estimate: TransitionEstimate, pairs: CodedPairs, first: Ints) -> TransitionEstimate:
    """Let the states never seen lead to each other as often as the latest new states led to newer ones.

    What a slow chain has not seen is a region that it would stay in, and the typical row is wrong for that.
    """
    unseen = first == 2 * len(pairs.states)
    discoveries = np.sort(first[first < len(pairs.states)])
    latest = discoveries[len(discoveries) // 2 :]
    onward = first[pairs.next_states[latest]] > latest
    if not unseen.any() or onward.sum() < 2:
        return estimate
    weights = unseen * onward.sum() / (len(latest) + 1)
    return replace(
        estimate,
        sparse=None if estimate.sparse is None else scaled_rows(estimate.sparse, 1 - weights),
        row_factors=np.column_stack([estimate.row_factors * (1 - weights)[:, None], weights]),
        col_factors=np.vstack([estimate.col_factors, unseen / unseen.sum()]),
    )


def _reordered(matrix: csr_array, order: Ints) -> csr_array:
    """The rows and columns in this order, as a new matrix with sorted indices."""
    return matrix[order].tocsc()[:, order].tocsr()

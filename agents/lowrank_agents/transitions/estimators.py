"""Estimates of a transition matrix P from pairs of states or from trajectories.

``"spectral"`` is the paper's Model II: M̂ is the best rank-r approximation of the frequencies of the pairs,
and row i of P̂ is the positive part of row i of M̂, normalised. ``"refined"`` is the default, and ``"counts"``
the rows' own frequencies. The paper's and the counts' rows are uniform where nothing is left.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Ints
from lowrank_envs.support.labels import Labels, encode

from ..spectral.svd import truncated_svd
from .directions import confirmed_rank, hold_out
from .estimate import TransitionEstimate
from .refined import refine

METHODS = ("refined", "spectral", "counts")


def estimate_transitions(
    states: Any,
    next_states: Any,
    n_states: int | None = None,
    rank: int | None = None,
    method: str = "refined",
    splits: int | str = 1,
) -> TransitionEstimate:
    """P̂ from pairs, given as numbers from zero or as labels. The paper's Model II(a).

    Args:
        n_states: by default, one more than the largest state, or the number of labels.
        rank: by default, chosen on held-out pairs.
        method: ``"refined"``, ``"spectral"`` (the paper's) or ``"counts"``.
        splits: as in ``estimate_chain``, for pairs that are the steps of a trajectory, in order.
    """
    (rows, cols), size, labels = encode(states, next_states, size=_size(n_states), name="states")
    checks.same_length(states=rows, next_states=cols)
    return _estimate(rows, cols, size, labels, n_states is None, rank, method, splits)


def estimate_chain(
    trajectory: Any,
    n_states: int | None = None,
    rank: int | None = None,
    method: str = "refined",
    splits: int | str = 1,
    lag: int = 1,
) -> TransitionEstimate:
    """P̂ from a trajectory, or from several: a list of them, or the rows of an array. The paper's Model II(b).

    Args:
        splits: average the estimates of τ interleaved subsets of the transitions. ``"auto"`` takes the
            paper's τ = 2·t_mix·log(T/ν_min) from a pooled estimate, but leaves each subset S·log S samples.
        lag: estimate the law of the state that many steps later.
    """
    lag = checks.whole(lag, "lag", 1)
    if not isinstance(trajectory, list | tuple) and np.ndim(trajectory) != 1:
        trajectory = np.atleast_2d(trajectory)
        trajectory = trajectory.ravel() if trajectory.shape[1] == 1 else list(trajectory)
    several = isinstance(trajectory, list | tuple) and len(trajectory) and np.ndim(trajectory[0])
    given = trajectory if several else [trajectory]
    if several and any(np.ndim(path) != 1 for path in given):
        raise ValueError("each trajectory must be a sequence of states")
    paths, size, labels = encode(*given, size=_size(n_states), name="the trajectory's states")
    rows, cols = [path[:-lag] for path in paths], [path[lag:] for path in paths]
    pairs = (rows[0], cols[0]) if len(paths) == 1 else (np.concatenate(rows), np.concatenate(cols))
    return _estimate(*pairs, size, labels, n_states is None, rank, method, splits)


def count_pairs(rows: Ints, cols: Ints, size: int) -> Any:
    """How often each pair occurs: dense where that is no larger than the samples, else a CSR matrix."""
    if size * size > 2 * len(rows):
        return csr_array((np.ones(len(rows)), (rows, cols)), shape=(size, size))
    pairs = rows * size
    pairs += cols
    return np.bincount(pairs, minlength=size * size).reshape(size, size).astype(np.float64)


def check_settings(size: int, rank: int | None, method: str, copies: int = 1) -> None:
    """Refuse an unknown method, an impossible rank, or more states than the method can hold."""
    checks.one_of(method, "method", METHODS)
    if rank is not None:
        checks.matrix_rank(rank, (size, size))
    checks.require_memory(200 * size, f"an estimate of {size:,} states")
    if method == "spectral":
        checks.require_memory(
            16 * copies * size * size, f"the paper's estimator, which is dense, at {size:,} states"
        )


def refuse_ids(size: int, n: int) -> None:
    """Refuse a column in which hardly any of many states occurs twice."""
    if size > max(10_000, 0.9 * n):
        raise ValueError(
            f"{n:,} transitions name {size:,} states, so these look like unique ids (their matrix would "
            f"need {8 * size * size / 1e9:,.1f} GB of memory); give n_states if they really are states"
        )


def from_counts(counts: Any, rank: int | None, method: str, order: Ints | None = None) -> TransitionEstimate:
    """The estimate from a square matrix of counts, sparse or dense, and checked settings.

    Random splits and starts depend on the order of the states: given an ``order`` that moves with their
    labels, so does the estimate.
    """
    size, visits = counts.shape[0], counts.sum(axis=1)
    if method == "counts" or not visits.any():
        own = csr_array(diags_array(1 / np.maximum(visits, 1)) @ counts)
        return TransitionEstimate(
            0, 0.0, own, 1.0 * (visits == 0)[:, None], np.full((1, size), 1 / size), counts
        )
    if method == "spectral":
        return _spectral(counts, int(rank or confirmed_rank(*hold_out(_reordered(counts, order)))[0]))
    own, rows, cols, strength = refine(_reordered(counts, order), rank and int(rank))
    if order is not None:
        back = np.argsort(order)
        own, rows, cols = None if own is None else _reordered(own, back), rows[back], cols[back]
    return TransitionEstimate(rows.shape[1], strength, own, rows, np.ascontiguousarray(cols.T), counts)


def average(
    subsets: Any, counts: Any, rank: int | None, method: str, order: Ints | None = None
) -> TransitionEstimate:
    """The mean of the estimates from each subset's counts. The rank is chosen on their sum, ``counts``."""
    if method != "counts" and rank is None:
        rank = from_counts(counts, None, method, order).rank or None
    total, parts = None, []
    for subset in subsets:
        part = from_counts(subset, rank, method, order)
        if part.sparse is not None:
            total = part.sparse if total is None else total + part.sparse
        parts.append(replace(part, sparse=None, tally=None))
    n, frequencies = len(parts), [part.frequency_factors for part in parts if part.frequency_factors]
    return TransitionEstimate(
        max(part.rank for part in parts),
        float(np.median([part.strength for part in parts])) * n,
        None if total is None else total / n,
        np.hstack([part.row_factors for part in parts]) / n,
        np.vstack([part.col_factors for part in parts]),
        counts,
        n,
        frequency_factors=(
            (np.hstack([left for left, _ in frequencies]) / n, np.hstack([right for _, right in frequencies]))
            if frequencies
            else None
        ),
    )


def _size(n_states: int | None) -> int | None:
    return None if n_states is None else checks.whole(n_states, "n_states", 1)


def _estimate(
    rows: Ints,
    cols: Ints,
    size: int,
    labels: Labels,
    inferred: bool,
    rank: int | None,
    method: str,
    splits: Any,
) -> TransitionEstimate:
    if not len(rows):
        raise ValueError("there are no transitions to estimate from")
    if splits != "auto":
        splits = checks.whole(splits, "splits, unless 'auto',", 1, len(rows))
    if inferred:
        refuse_ids(size, len(rows))
    check_settings(size, rank, method)
    counts = count_pairs(rows, cols, size)
    order = _first_seen(rows, cols, size) if method == "refined" or rank is None else None
    if splits == "auto":
        splits = _paper_splits(from_counts(counts, rank, "refined", order))
    if splits == 1:
        return replace(from_counts(counts, rank, method, order), labels=labels)
    subsets = (count_pairs(rows[k::splits], cols[k::splits], size) for k in range(splits))
    return replace(average(subsets, counts, rank, method, order), labels=labels)


def _spectral(counts: Any, rank: int) -> TransitionEstimate:
    size = counts.shape[0]
    left, values, right = truncated_svd(counts, rank)
    left *= values / counts.sum()
    kernel = left @ right.T
    np.maximum(kernel, 0, out=kernel)
    sums = kernel.sum(axis=1)
    empty = sums <= 1e-12 * sums.max()  # what is left of such a row is rounding
    kernel[empty], sums[empty] = 1, size
    kernel /= sums[:, None]
    none = np.empty((size, 0))
    return TransitionEstimate(rank, math.inf, kernel, none, none.T, counts, frequency_factors=(left, right))


def _paper_splits(pooled: TransitionEstimate) -> int:
    n, size = pooled.visits.sum(), pooled.n_states
    most = max(1, int(n / (size * math.log(max(size, 3)))))
    try:
        steps = pooled.mixing_time()
    except ValueError:  # it never mixes, so no τ is large enough
        return most
    rarest = max(pooled.stationary()[pooled.visits > 0].min(), 1 / n)
    return min(most, max(1, math.ceil(2 * steps * math.log(n / rarest))))


def _first_seen(rows: Ints, cols: Ints, size: int) -> Ints:
    """The states in order of first appearance, as an origin or else as a destination."""
    first, times = np.full(size, 2 * len(rows)), np.arange(len(rows))
    np.minimum.at(first, rows, times)
    np.minimum.at(first, cols, times + len(rows))
    return np.argsort(first, kind="stable")


def _reordered(matrix: Any, order: Ints | None) -> csr_array:
    matrix = csr_array(matrix)
    return matrix if order is None else matrix[order][:, order].sorted_indices()

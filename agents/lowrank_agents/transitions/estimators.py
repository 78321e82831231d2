"""Estimates of a transition matrix P from pairs of states or from trajectories, as users hold them."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.labels import MISSING, encode, refuse_ids

from . import trajectories
from .chains.fitting import CodedPairs, from_pairs
from .counts import scaled_rows
from .estimate import TransitionEstimate

METHODS = ("refined", "spectral", "counts")
_LARGEST_WEIGHT = 1e15  # counts stay whole numbers in double precision


def estimate_transitions(
    states: Any,
    next_states: Any,
    n_states: int | None = None,
    rank: int | None = None,
    method: str = "refined",
    splits: int | str = 1,
    *,
    weights: Any = None,
) -> TransitionEstimate:
    """Estimate a transition matrix from pairs of states: the paper's Model II(a).

    Args:
        states: where each transition starts: numbers from zero, or labels. A pair with a missing state is
            left out.
        next_states: where each ends.
        n_states: by default, one more than the largest state, or the number of labels.
        rank: by default, chosen on held-out pairs.
        method: ``"refined"``, ``"spectral"`` (the paper's) or ``"counts"`` (each row's own frequencies).
        splits: as in ``estimate_chain``, for pairs that are the steps of a trajectory, in order.
        weights: how many times each pair occurred; by default once.

    Returns:
        The estimate.
    """
    given = _checked_size(n_states)
    (rows, cols), size, labels = encode(states, next_states, size=given, name="states", missing=True)
    checks.same_length(states=rows, next_states=cols)
    kept: Any = slice(None)
    if min(rows.min(initial=0), cols.min(initial=0)) == MISSING:
        kept = (rows != MISSING) & (cols != MISSING)
    if weights is not None:
        weights = _checked_weights(weights, rows)
        kept = (rows != MISSING) & (cols != MISSING) & (weights > 0)
        weights = weights[kept]
    pairs = CodedPairs(rows[kept], cols[kept], size, weights)
    splits = _check_pairs(pairs, given is None, rank, method, splits)
    estimate = from_pairs(pairs, rank and int(rank), method, splits)
    is_end = trajectories.find_ends(estimate.visits, estimate.counts.sum(axis=0))
    return replace(_ending(estimate, is_end, method), labels=labels)


def estimate_chain(
    trajectory: Any,
    n_states: int | None = None,
    rank: int | None = None,
    method: str = "refined",
    splits: int | str = 1,
    lag: int = 1,
) -> TransitionEstimate:
    """Estimate a transition matrix from one trajectory or several: the paper's Model II(b).

    Args:
        trajectory: a sequence of states, as numbers from zero or as labels; or a list or Series of such
            sequences, or a table with one in each row. A missing or masked state breaks a trajectory there.
        n_states: by default, one more than the largest state, or the number of labels.
        rank: by default, chosen on held-out pairs.
        method: ``"refined"``, ``"spectral"`` (the paper's) or ``"counts"`` (each row's own frequencies).
        splits: average the estimates of τ interleaved subsets of the transitions. ``"auto"`` takes the
            paper's τ = 2·t_mix·log(T/ν_min) from a pooled estimate, but leaves each subset S·log S samples.
        lag: estimate the distribution of the state that many steps later.

    Returns:
        The estimate.
    """
    lag = checks.whole(lag, "lag", 1)
    given = _checked_size(n_states)
    paths = trajectories.as_paths(trajectory)
    paths, size, labels = encode(*paths, size=given, name="the trajectory's states", missing=True)
    path = trajectories.joined(paths)
    steps = trajectories.pairs(path, 1)
    splits = _check_pairs(CodedPairs(*steps, size), given is None, rank, method, splits)
    is_end = np.zeros(size, bool)
    if len(steps[0]) < len(path) - 1:  # a single unbroken trajectory ends only once
        departures, arrivals = (np.bincount(states, minlength=size).astype(float) for states in steps)
        is_end = trajectories.find_ends(departures, arrivals)
    if lag > 1:
        steps = trajectories.pairs(path, lag, is_end if is_end.any() else None)
        splits = _check_pairs(CodedPairs(*steps, size), False, rank, method, splits)
    estimate = from_pairs(CodedPairs(*steps, size, lag=lag), rank and int(rank), method, splits)
    return replace(_ending(estimate, is_end, method), labels=labels, lag=lag)


def check_settings(size: int, rank: int | None, method: str, copies: int = 1) -> None:
    """Refuse an unknown method, an impossible rank, or more states than the method can hold."""
    checks.one_of(method, "method", METHODS)
    if rank is not None:
        checks.matrix_rank(rank, (size, size))
    checks.require_memory(200 * size, f"an estimate of {size:,} states")
    if method == "spectral":
        what = f"the paper's estimator, which is dense, at {size:,} states"
        checks.require_memory(16 * copies * size * size, what)


def _checked_size(n_states: int | None) -> int | None:
    return None if n_states is None else checks.whole(n_states, "n_states", 1)


def _checked_weights(weights: Any, states: Ints) -> Floats:
    if np.ma.is_masked(weights):
        raise ValueError("weights must not be masked: give the pairs to leave out a weight of 0")
    weights = checks.finite(weights, "weights").ravel()
    checks.same_length(states=states, weights=weights)
    for extreme in (weights.min(initial=0), weights.max(initial=0)):
        checks.number(float(extreme), "each weight", 0, _LARGEST_WEIGHT)
    return weights


def _check_pairs(
    pairs: CodedPairs, size_inferred: bool, rank: int | None, method: str, splits: Any
) -> int | str:
    """Refuse what cannot be estimated, and return the checked ``splits``."""
    n_pairs = len(pairs.states)
    if not n_pairs:
        raise ValueError("there are no transitions to estimate from")
    if size_inferred:
        n = n_pairs if pairs.weights is None else max(n_pairs, int(pairs.weights.sum()))
        refuse_ids("without n_states, the column of states", 2 * n, (pairs.size, pairs.size))
    check_settings(pairs.size, rank, method)
    return splits if splits == "auto" else checks.whole(splits, "splits, unless 'auto',", 1, n_pairs)


def _ending(estimate: TransitionEstimate, is_end: Bools, method: str) -> TransitionEstimate:
    """The estimate with these ends, which stay put. The paper's rows are left as the paper has them."""
    if not is_end.any() or method == "spectral":
        return replace(estimate, end_states=np.flatnonzero(is_end))
    ends = np.flatnonzero(is_end)
    own = csr_array((np.ones(len(ends)), (ends, ends)), (len(is_end), len(is_end)))
    if estimate.sparse is not None:
        own = own + scaled_rows(estimate.sparse, np.where(is_end, 0.0, 1.0))
    return replace(estimate, sparse=own, row_factors=estimate.row_factors * ~is_end[:, None], end_states=ends)

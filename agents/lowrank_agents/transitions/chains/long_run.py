"""The long run of an estimated chain: its stationary distribution, mixing time, absorption and timescales.

Smoothing connects all states, so every estimate has a stationary distribution. Whether it means anything is
read from the graph of the transitions seen. Definitions: Levin and Peres, "Markov chains and mixing times".
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array, diags_array
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs, lgmres

from lowrank_envs.support.checks import Bools, Floats, require_memory

from ...spectral.svd import ROUNDING
from ..counts import ENOUGH, entry_rows

_LARGEST_DENSE = 1000  # states: a dense solve or product takes well under a second
_MINOR = 0.1  # a share of samples that is small enough to be chance, or where a recording began or stopped
_PROBES = 32  # classes, starts or Krylov vectors that are looked at together
_PROBE_STEPS = 3  # after which little but the slow part of a random function is left
_MOST_STEPS = 20_000  # products with the kernel, before a chain is given up as too slow


def closed_classes(counts: csr_array, kernel: LinearOperator, is_end: Bools) -> list[Bools]:
    """The states of each class that is never left.

    Thin data close classes by chance. One counts if it is an end, has many samples, or is hardly ever left by
    the estimate.
    """
    graph = counts + diags_array(float(ENOUGH) * is_end)
    rows = entry_rows(graph)
    cols = graph.indices
    visits = graph.sum(axis=1)
    n_classes, classes = csgraph.connected_components(graph, connection="strong")
    inside = classes[rows] == classes[cols]
    cyclic = np.unique(rows[inside])
    if not len(cyclic):
        return []
    # A move to a dead end, such as the last state of a trajectory, is no way out.
    alive = np.isfinite(csgraph.dijkstra(graph.T, indices=cyclic, unweighted=True, min_only=True))
    closed = np.setdiff1d(classes[cyclic], classes[rows[~inside & alive[cols]]])
    samples = np.bincount(classes, visits, n_classes)

    def is_sure(group: int) -> bool:
        members = classes == group
        leaving = visits[members] @ (kernel @ (1.0 - members))[members]
        return samples[group] >= ENOUGH or leaving < _MINOR * samples[group]

    return [classes == group for group in closed[np.argsort(-samples[closed])[:_PROBES]] if is_sure(group)]


def main_classes(counts: csr_array) -> Bools:
    """The states of the largest strongly connected class, and of any other with many samples."""
    classes = csgraph.connected_components(counts, connection="strong")[1]
    samples = np.bincount(classes, counts.sum(axis=1))
    return samples[classes] >= _MINOR * samples.max()


def require_aperiodic(counts: csr_array, members: Bools) -> None:
    """Refuse a class in which the lengths of all cycles have a common factor."""
    if members.any():
        graph = counts[members][:, members]
        levels = csgraph.dijkstra(graph, indices=0, unweighted=True).astype(np.int64)
        period = np.gcd.reduce(levels[entry_rows(graph)] + 1 - levels[graph.indices])
        if period > 1:
            raise ValueError(f"the chain never mixes: it is periodic, with period {period}")


def stationary(kernel: LinearOperator, guess: Floats) -> Floats:
    """The ν with ν·P = ν, as the solution of (I − Pᵀ + g·1ᵀ)·ν = g."""
    shares = _solve(lambda x: x - kernel.T @ x + np.multiply.outer(guess, x.sum(axis=0)), guess, guess)
    shares = np.maximum(shares, 0)
    return shares / shares.sum()


def absorption(kernel: LinearOperator, stops: Bools, end: int) -> Floats:
    """Each state's chance h of reaching ``end`` first among the ``stops``: elsewhere, h = P·h."""
    reached = 1.0 * (np.arange(len(stops)) == end)
    return _solve(lambda x: x - ((kernel @ x).T * ~stops).T, reached, reached).clip(0, 1)


def _solve(system: Callable[[Floats], Floats], target: Floats, guess: Floats) -> Floats:
    """The x with system(x) = target. A large system is iterated on, unless that converges too slowly."""
    size = len(guess)
    if size > _LARGEST_DENSE:
        operator = LinearOperator((size, size), system, dtype=float)
        solution, failed = lgmres(operator, target, guess, rtol=1e-10, atol=0, maxiter=_MOST_STEPS // _PROBES)
        if not failed:
            return solution
    require_memory(32 * size * size, f"the long run of a slow chain of {size:,} states")
    # Where the system is singular, the tiny damping keeps the solution near the guess.
    return guess + np.linalg.solve(system(np.eye(size)) + ROUNDING * np.eye(size), target - system(guess))


def mixing_time(kernel: LinearOperator, limit: Floats, epsilon: float) -> int:
    """The least t with maxᵢ ½‖Pᵗ(i, ·) − ν‖₁ ≤ ε."""
    size = len(limit)

    def mixed(rows: Floats) -> bool:
        return np.abs(rows - limit).sum(axis=1).max() <= 2 * epsilon

    if size <= _LARGEST_DENSE:
        return _by_doubling(kernel @ np.eye(size), mixed)
    # The slowest starts are those at which random functions of the state are furthest from settling.
    probes = np.random.default_rng(0).standard_normal((size, _PROBES))
    for _ in range(_PROBE_STEPS):
        probes = kernel @ probes
    rows = np.zeros((_PROBES, size))
    rows[np.arange(_PROBES), np.abs(probes - limit @ probes).argmax(axis=0)] = 1
    for steps in range(1, _MOST_STEPS + 1):
        rows = (kernel.T @ rows.T).T
        if mixed(rows):
            return steps
    raise ValueError(f"the chain has not mixed after {_MOST_STEPS:,} steps")


def _by_doubling(kernel: Floats, mixed: Callable[[Floats], bool]) -> int:
    """Square the kernel until it is mixed, then bisect."""
    powers = [kernel]
    while not mixed(powers[-1]):
        if 2 ** len(powers) > 1 / ROUNDING:  # or rounding alone would mix it
            raise ValueError("the chain never mixes: it is periodic, or has classes that are never left")
        powers.append(powers[-1] @ powers[-1])
    steps = 0
    reached = np.eye(len(kernel))
    for doubling in reversed(range(len(powers) - 1)):
        further = reached @ powers[doubling]
        if not mixed(further):
            steps += 2**doubling
            reached = further
    return steps + 1


def leading_moduli(sparse: Any, left: Floats, right: Floats, count: int) -> Floats:
    """The largest moduli of the eigenvalues of ``sparse + left @ right``, its rows scaled to sum to 1."""
    sums = left @ right.sum(axis=1) + (0 if sparse is None else sparse.sum(axis=1))
    scale = diags_array(1 / np.where(sums > 0, sums, 1))
    if sparse is None:  # the others are zero
        values = np.append(np.linalg.eigvals(right @ (scale @ left)), np.zeros(count))
    else:
        values = _eigenvalues(scale @ sparse, scale @ left, right, count)
    moduli = np.sort(np.abs(values))[::-1][:count]
    return np.where(moduli > 1 - ROUNDING, 1.0, moduli)


def _eigenvalues(sparse: Any, left: Floats, right: Floats, count: int) -> Any:
    """At least ``count`` of them. A large matrix is iterated on, unless that converges too slowly."""
    size = len(left)
    if size > _LARGEST_DENSE and 4 * count < size:
        kernel = LinearOperator((size, size), lambda x: sparse @ x + left @ (right @ x), dtype=float)
        start = np.random.default_rng(0).standard_normal(size)
        width = min(size, 2 * (count + _PROBES))
        with contextlib.suppress(ArpackNoConvergence):
            return eigs(kernel, count, v0=start, ncv=width, maxiter=_MOST_STEPS // _PROBES, tol=ROUNDING)[0]
    require_memory(24 * size * size, f"the eigenvalues of a dense matrix of {size:,} states")
    return np.linalg.eigvals(left @ right + sparse)

"""The long run of an estimated chain: its stationary law and its mixing time, where the data support one.

Smoothing connects all states, so every estimate has both. Whether they mean anything is read from the graph
of the transitions seen.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import LinearOperator, lgmres

from lowrank_envs.support.checks import Bools, Floats

from .latent import entry_rows

_LARGEST_DENSE = 1000
_SURE_SAMPLES, _SURE_LEAK = 50, 0.1
_PROBES, _MOST_STEPS = 32, 20_000


def closed_class(counts: csr_array, kernel: LinearOperator) -> Bools:
    """The one class of states that is never left, or no state; several such classes are refused.

    Thin data close classes by chance. One counts if it has many samples, or the estimate hardly leaves it.
    """
    rows, cols, visits = entry_rows(counts), counts.indices, counts.sum(axis=1)
    n_classes, classes = csgraph.connected_components(counts, connection="strong")
    inside = classes[rows] == classes[cols]
    cyclic = np.unique(rows[inside])
    if not len(cyclic):
        return np.zeros(len(classes), bool)
    # A move to a dead end, such as the last state of a trajectory, is no way out.
    alive = np.isfinite(csgraph.dijkstra(counts.T, indices=cyclic, unweighted=True, min_only=True))
    closed = np.setdiff1d(classes[cyclic], classes[rows[~inside & alive[cols]]])
    samples = np.bincount(classes, visits, n_classes)

    def is_sure(group: int) -> bool:
        members = classes == group
        return samples[group] >= _SURE_SAMPLES or (
            visits[members] @ (kernel @ (1.0 - members))[members] < _SURE_LEAK * samples[group]
        )

    sure = [group for group in closed[np.argsort(-samples[closed])[:_PROBES]] if is_sure(group)]
    if len(sure) > 1:
        first, second = (np.argmax(classes == group) for group in sure[:2])
        raise ValueError(
            f"the chain has no single stationary law and never mixes: states {first} and {second} "
            "are in separate classes, neither of which was ever left"
        )
    return np.isin(classes, sure)


def require_aperiodic(counts: csr_array, members: Bools) -> None:
    if members.any():
        graph = counts[members][:, members]
        levels = csgraph.dijkstra(graph, indices=0, unweighted=True).astype(np.int64)
        period = np.gcd.reduce(levels[entry_rows(graph)] + 1 - levels[graph.indices])
        if period > 1:
            raise ValueError(f"the chain never mixes: it is periodic, with period {period}")


def stationary(kernel: LinearOperator, guess: Floats) -> Floats:
    """The ν with ν·P = ν, as the solution of (I − Pᵀ + g·1ᵀ)·ν = g."""
    size = len(guess)
    if size <= _LARGEST_DENSE:
        system = np.eye(size) - kernel.T @ np.eye(size) + guess[:, None]
        law = guess + np.linalg.lstsq(system, guess - system @ guess, rcond=1e-14)[0]
    else:
        operator = LinearOperator(kernel.shape, lambda x: x - kernel.T @ x + guess * x.sum(), dtype=float)
        law, failed = lgmres(operator, guess, x0=guess, rtol=1e-10, atol=0, maxiter=_MOST_STEPS // 30)
        if failed:
            raise ValueError("the stationary law was not found: the chain mixes too slowly")
    law = np.maximum(law, 0)
    return law / law.sum()


def mixing_time(kernel: LinearOperator, law: Floats, epsilon: float) -> int:
    """The least t with maxᵢ ½‖Pᵗ(i, ·) − ν‖₁ ≤ ε."""
    size = len(law)

    def mixed(laws: Floats) -> bool:
        return np.abs(laws - law).sum(axis=1).max() <= 2 * epsilon

    if size <= _LARGEST_DENSE:  # square until mixed, then bisect
        powers = [kernel @ np.eye(size)]
        while not mixed(powers[-1]):
            if len(powers) > 36:
                raise ValueError("the chain never mixes: it is periodic, or has classes that are never left")
            powers.append(powers[-1] @ powers[-1])
        steps, reached = 0, np.eye(size)
        for doubling in reversed(range(len(powers) - 1)):
            if not mixed(further := reached @ powers[doubling]):
                steps, reached = steps + 2**doubling, further
        return steps + 1
    # The slowest starts are those at which random functions of the state are furthest from settling.
    probes = np.random.default_rng(0).standard_normal((size, _PROBES))
    for _ in range(3):
        probes = kernel @ probes
    laws = np.zeros((_PROBES, size))
    laws[np.arange(_PROBES), np.abs(probes - law @ probes).argmax(axis=0)] = 1
    for steps in range(1, _MOST_STEPS + 1):
        if mixed(laws := (kernel.T @ laws.T).T):
            return steps
    raise ValueError(f"the chain has not mixed after {_MOST_STEPS:,} steps")

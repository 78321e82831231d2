"""Families of MDPs, each with a kernel P[a] = F[a] @ G[a] of rank at most r.

A random family is a function of a generator and the sizes S, A and r. A classic problem of r states is lifted
to more states by giving each of them copies that behave alike.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..support import checks
from ..support.checks import Floats, Ints

if TYPE_CHECKING:
    from .classic import Classic

RANDOM_FAMILIES = ("mixture", "block", "sticky", "lock", "shared", "common")
CLASSIC_FAMILIES = ("river", "deep-sea", "rooms")
FAMILIES = RANDOM_FAMILIES + CLASSIC_FAMILIES

_PEAKED = 0.3  # the Dirichlet parameter of a distribution that puts most of its mass on one or two factors

Rng = np.random.Generator


class FamilySettings(NamedTuple):
    """The arguments of ``LowRankMDP`` that describe an instance. None stands for the family's default."""

    n_states: int | None = None
    n_actions: int | None = None
    rank: int | None = None
    stay: float | None = None
    side: int | None = None


class Instance(NamedTuple):
    """What ``Kernel`` takes, the rewards (latent if left out) and the distribution of the start (uniform)."""

    transitions: Any
    rewards: Floats | None = None
    initial: Floats | None = None


def draw_instance(rng: Rng, family: str, settings: FamilySettings) -> Instance:
    """Check the settings as the user gave them, and draw one MDP of the family."""
    checks.one_of(family, "family", FAMILIES)
    if settings.stay is not None and family != "sticky":
        raise ValueError(f"stay= needs family='sticky', not {family!r}")
    if settings.side is not None and family not in ("deep-sea", "rooms"):
        raise ValueError(f"side= needs family='deep-sea' or 'rooms', not {family!r}")
    if family in CLASSIC_FAMILIES:
        return _classic_instance(rng, family, settings)

    n_states = checks.whole(_given(settings.n_states, 200), "n_states", 1)
    n_actions = checks.whole(_given(settings.n_actions, 4), "n_actions", 1)
    rank = checks.whole(_given(settings.rank, 4), f"the rank of an MDP with {n_states} states", 1, n_states)
    _require_memory(n_states, n_actions, rank)
    if family == "sticky":
        stay = checks.number(_given(settings.stay, 0.98), "stay", 0, 1)
        return _sticky(rng, n_states, n_actions, rank, stay)
    draw = {"mixture": _mixture, "block": _block, "lock": _lock, "shared": _shared, "common": _common}[family]
    return draw(rng, n_states, n_actions, rank)


def latent_rewards(rng: Rng, right: Floats) -> Floats:
    """R(s) = Σ w[a, k]·G[a, k, s] with standard normal w, rescaled to [0, 1]. ``right`` is G."""
    raw = np.tensordot(rng.standard_normal(right.shape[:2]), right, 2)
    return (raw - raw.min()) / (np.ptp(raw) or 1.0)


def _mixture(rng: Rng, n_states: int, n_actions: int, rank: int) -> Instance:
    """Each state mixes r distributions of the next state, and both differ from action to action."""
    left = rng.dirichlet(np.full(rank, _PEAKED), (n_actions, n_states))
    right = rng.dirichlet(np.ones(n_states), (n_actions, rank))
    return Instance((left, right))


def _common(rng: Rng, n_states: int, n_actions: int, rank: int) -> Instance:
    """One G serves every action: the low-rank MDP of the literature."""
    left = rng.dirichlet(np.full(rank, _PEAKED), (n_actions, n_states))
    right = rng.dirichlet(np.full(n_states, _PEAKED), rank)
    return Instance((left, np.broadcast_to(right, (n_actions, rank, n_states))))


def _shared(rng: Rng, n_states: int, n_actions: int, rank: int) -> Instance:
    """One F serves every action and spans the rewards, so Q = F·(W + γ·G·V) has rank r for every policy."""
    features = rng.dirichlet(np.full(rank, _PEAKED), n_states)
    right = rng.dirichlet(np.full(n_states, 0.1), (n_actions, rank))
    left = np.broadcast_to(features, (n_actions, n_states, rank))
    return Instance((left, right), features @ rng.random((rank, n_actions)))


def _block(rng: Rng, n_states: int, n_actions: int, rank: int) -> Instance:
    """The next block depends on block and action, and the state is drawn within it."""
    between = rng.dirichlet(np.full(rank, _PEAKED), (n_actions, rank))
    weights = rng.standard_exponential(n_states)
    return Instance(_block_factors(between, _consecutive(n_states, rank), weights))


def _sticky(rng: Rng, n_states: int, n_actions: int, rank: int, stay: float) -> Instance:
    """A block MDP that leaves its block with probability 1 - ``stay``."""
    between = np.ones((n_actions, rank, rank))
    if rank > 1:
        away = rng.dirichlet(np.full(rank - 1, _PEAKED), (n_actions, rank))
        between *= stay
        between[:, ~np.eye(rank, dtype=bool)] = (1 - stay) * away.reshape(n_actions, -1)
    weights = rng.standard_exponential(n_states)
    return Instance(_block_factors(between, _consecutive(n_states, rank), weights))


def _lock(rng: Rng, n_states: int, n_actions: int, rank: int) -> Instance:
    """Blocks in a line. One action in each advances (in the last, stays); the others return to the first."""
    line = np.arange(rank)
    keys = rng.integers(n_actions, size=rank)
    targets = np.zeros((n_actions, rank), np.int64)
    targets[keys, line] = np.minimum(line + 1, rank - 1)
    blocks = _consecutive(n_states, rank)
    left, right = _block_factors(np.eye(rank)[targets], blocks, np.ones(n_states))
    return Instance((left, right), 1.0 * (blocks == rank - 1), right[0, 0])


def _classic_instance(rng: Rng, family: str, settings: FamilySettings) -> Instance:
    """A classic problem; with more states than its own, each becomes copies, entered uniformly."""
    problem = _classic_problem(rng, family, settings)
    size, n_actions = problem.rewards.shape
    for name, given, own in ("n_actions", settings.n_actions, n_actions), ("rank", settings.rank, size):
        if given is not None and given != own:
            raise ValueError(f"family={family!r} sets {name} to {own}: leave out {name}={given!r}")
    n_states = checks.whole(_given(settings.n_states, size), "n_states", 1)
    if n_states % size:
        raise ValueError(
            f"n_states must be a multiple of the {size} states of family={family!r}, but got {n_states}"
        )
    if n_states == size:
        return Instance(problem.transitions, problem.rewards, 1.0 * (np.arange(size) == 0))

    _require_memory(n_states, n_actions, size)
    blocks = rng.permutation(_consecutive(n_states, size))
    between = np.stack([matrix.toarray() for matrix in problem.transitions])
    left, right = _block_factors(between, blocks, np.ones(n_states))
    return Instance((left, right), problem.rewards[blocks], right[0, 0])


def _classic_problem(rng: Rng, family: str, settings: FamilySettings) -> "Classic":
    from . import classic  # it imports SciPy, which the other families do without

    if family == "river":
        length = checks.whole(_given(settings.rank, 6), "rank, the length of the river,", 2)
        _require_memory(length, 2, length)
        return classic.river(length)
    if family == "deep-sea":
        side = checks.whole(_given(settings.side, 10), "side", 1)
        _require_memory(side**2, 2, side**2)
        return classic.deep_sea(rng, side)
    side = checks.whole(_given(settings.side, 19), "side", 3)
    _require_memory(side**2, 4, side**2)
    return classic.rooms(side)


def _consecutive(n_states: int, n_blocks: int) -> Ints:
    """The block of each state, if blocks are runs of equal length."""
    return np.arange(n_states) * n_blocks // n_states


def _block_factors(between: Floats, blocks: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """F and G from the (A, r, r) moves between blocks, each state's block, and its weight within it."""
    n_actions, rank, _ = between.shape
    within = (blocks == np.arange(rank)[:, None]) * weights
    within /= within.sum(axis=1, keepdims=True)
    return between.take(blocks, axis=1), np.broadcast_to(within, (n_actions, *within.shape))


def _require_memory(n_states: int, n_actions: int, rank: int) -> None:
    """For the rewards, the two factors and their alias tables."""
    n_bytes = 8 * n_states * n_actions * (4 * rank + 1)
    checks.require_memory(n_bytes, f"an MDP of {n_states:,} states and {n_actions:,} actions")


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value

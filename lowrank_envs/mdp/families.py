"""Families of random MDPs, each with a kernel P[a] = F[a] @ G[a] of rank at most r."""

from typing import NamedTuple

import numpy as np

from ..support import checks
from ..support.checks import Floats, Ints

FAMILIES = ("mixture", "block", "sticky", "lock", "shared")
Rng = np.random.Generator


class Instance(NamedTuple):
    """Left out, the rewards are latent and the start is uniform."""

    factors: tuple[Floats, Floats]
    rewards: Floats | None = None
    initial: Floats | None = None


def mixture(rng: Rng, n_states: int, n_actions: int, rank: int) -> Instance:
    """Each state mixes r laws of the next state, and both differ from action to action."""
    left = rng.dirichlet(np.full(rank, 0.3), (n_actions, n_states))
    return Instance((left, rng.dirichlet(np.ones(n_states), (n_actions, rank))))


def shared(rng: Rng, n_states: int, n_actions: int, rank: int) -> Instance:
    """One F serves every action and spans the rewards, so Q = F·(W + γ·G·V) has rank r for every policy."""
    features = rng.dirichlet(np.full(rank, 0.3), n_states)
    right = rng.dirichlet(np.full(n_states, 0.1), (n_actions, rank))
    left = np.broadcast_to(features, (n_actions, n_states, rank))
    return Instance((left, right), features @ rng.random((rank, n_actions)))


def block(rng: Rng, n_states: int, n_actions: int, rank: int) -> Instance:
    """The next block depends on block and action, and the state is drawn within it."""
    between = rng.dirichlet(np.full(rank, 0.3), (n_actions, rank))
    return Instance(_block_factors(between, rng.standard_exponential(n_states)))


def sticky(rng: Rng, n_states: int, n_actions: int, rank: int, stay: float) -> Instance:
    """A block MDP that leaves its block with probability 1 - ``stay``."""
    between = np.ones((n_actions, rank, rank))
    if rank > 1:
        away = rng.dirichlet(np.full(rank - 1, 0.3), (n_actions, rank))
        between *= stay
        between[:, ~np.eye(rank, dtype=bool)] = (1 - stay) * away.reshape(n_actions, -1)
    return Instance(_block_factors(between, rng.standard_exponential(n_states)))


def lock(rng: Rng, n_states: int, n_actions: int, rank: int) -> Instance:
    """Blocks in a line. One action in each advances (in the last, stays); the others return to the first."""
    blocks = np.arange(rank)
    targets = np.zeros((n_actions, rank), np.int64)
    targets[rng.integers(n_actions, size=rank), blocks] = np.minimum(blocks + 1, rank - 1)
    left, right = _block_factors(np.eye(rank)[targets], np.ones(n_states))
    return Instance((left, right), 1.0 * (_blocks(n_states, rank) == rank - 1), right[0, 0])


def _blocks(n_states: int, rank: int) -> Ints:
    return np.arange(n_states) * rank // n_states


def _block_factors(between: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """F and G from the (A, r, r) moves between blocks and each state's weight within its block."""
    n_actions, rank, _ = between.shape
    blocks = _blocks(len(weights), rank)
    within = (blocks == np.arange(rank)[:, None]) * weights
    within /= within.sum(axis=1, keepdims=True)
    return between.take(blocks, axis=1), np.broadcast_to(within, (n_actions, *within.shape))


def latent_rewards(rng: Rng, right: Floats) -> Floats:
    """R(s) = Σ w[a, k]·G[a, k, s] with standard normal w, rescaled to [0, 1]."""
    raw = np.tensordot(rng.standard_normal(right.shape[:2]), right, 2)
    return (raw - raw.min()) / (np.ptp(raw) or 1.0)


def draw_instance(
    rng: Rng, family: str, n_states: int, n_actions: int, rank: int, stay: float | None
) -> Instance:
    checks.one_of(family, "family", FAMILIES)
    n_states, n_actions = checks.whole(n_states, "n_states", 1), checks.whole(n_actions, "n_actions", 1)
    sizes = n_states, n_actions, checks.whole(rank, f"the rank of an MDP with {n_states} states", 1, n_states)
    checks.require_memory(
        8 * n_states * n_actions * (4 * rank + 1), f"an MDP of {n_states:,} states and {n_actions:,} actions"
    )
    if family == "sticky":
        return sticky(rng, *sizes, checks.number(0.98 if stay is None else stay, "stay", 0, 1))
    if stay is not None:
        raise ValueError(f"stay= needs family='sticky', not {family!r}")
    return {"mixture": mixture, "block": block, "lock": lock, "shared": shared}[family](rng, *sizes)

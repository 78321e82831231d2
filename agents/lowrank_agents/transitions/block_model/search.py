"""The search for the partition with the most evidence: merges of blocks, and moves of single states.

It is the agglomerative heuristic of Peixoto (2014), "Efficient Monte Carlo and greedy heuristic for the
inference of stochastic block models", arXiv:1310.4378, with many moves made at once. Each state starts alone,
and blocks are merged all the way down, also at a loss, since the first merges of thin rows rarely pay.
"""

import numpy as np
from numpy.random import Generator

from lowrank_envs.support.checks import Floats, Ints

from ..counts import EVIDENCE
from .evidence import Graph, Partition, move_gains, partition_of

_TRIES = 12  # blocks proposed to each node
_MERGED_SHARE = 0.3  # of the blocks in one round: those with the largest gains
_MOVING_SHARE = 0.7  # of the states in one sweep; if all moved at once, pairs would swap for ever
_ROUNDS = 4  # the most sweeps between merges, and the most rounds of polishing and of splitting


def descend(level: Partition, most: int, fewest: int = 1) -> Partition | None:
    """The best level with at most ``most`` blocks on the way down from this one to ``fewest``, if any."""
    rng = np.random.default_rng(0)
    best = None
    while True:
        if level.n_blocks <= most and (best is None or level.log_evidence > best.log_evidence):
            best = level
        # The α that suits blocks of one state is so large that no merge would show.
        labels = _merged(level._replace(alpha=min(level.alpha, 1.0)), rng, at_a_loss=True)
        if level.n_blocks <= fewest or np.array_equal(labels, level.labels):
            return best
        level = partition_of(level.graph, labels)
        n_sweeps = min(len(labels) // level.n_blocks, _ROUNDS)  # tiny blocks gain more by merges
        level = _swept(level, rng, n_sweeps)


def polish(level: Partition) -> Partition:
    """Make the merges and moves that gain evidence."""
    rng = np.random.default_rng(0)
    for _ in range(_ROUNDS):
        before = level
        level = _swept(partition_of(level.graph, _merged(level, rng, at_a_loss=False)), rng, _ROUNDS)
        if level.log_evidence <= before.log_evidence + EVIDENCE:
            return max(level, before, key=lambda each: each.log_evidence)
    return level


def split_and_merge(best: Partition, most: int) -> Partition:
    """Split each block by one random edge of each state and merge the pieces anew, while that gains.

    No merge or move undoes the union of two blocks, but their states' edges tell them apart.
    """
    rng = np.random.default_rng(0)
    for _ in range(_ROUNDS):
        edges = best.states.edges
        marks = edges.indices[_drawn(edges.indptr, np.arange(edges.shape[0]), rng)].astype(int)
        pieces = partition_of(best.graph, marks * best.n_blocks + best.labels)
        level = polish(descend(pieces, most, best.n_blocks) or best)
        if level.log_evidence <= best.log_evidence + EVIDENCE:
            break
        best = level
    return best


def _swept(level: Partition, rng: Generator, n_sweeps: int) -> Partition:
    """The partition after most states took their best block, so many times or until none would move."""
    for _ in range(n_sweeps):
        labels = _best_moves(level, level.states, level.labels, rng)[0]
        if np.array_equal(labels, level.labels):
            break
        moving = rng.random(len(labels)) < _MOVING_SHARE
        level = partition_of(level.graph, np.where(moving, labels, level.labels))
    return level


def _merged(level: Partition, rng: Generator, at_a_loss: bool) -> Ints:
    """The labels after the merges with the largest gains.

    A block joins at most one heavier block, since a light one that fits two would tie them together.
    """
    labels = np.arange(level.n_blocks)
    partners, gains = _best_moves(level, level.blocks, labels, rng)
    chosen = np.argsort(-gains, kind="stable")[: max(1, int(_MERGED_SHARE * level.n_blocks))]
    if not at_a_loss:
        chosen = chosen[gains[chosen] > 0]
    weights = np.argsort(np.argsort(level.blocks.arrivals + level.blocks.visits.sum(axis=1), kind="stable"))
    lighter = np.where(weights[chosen] < weights[partners[chosen]], chosen, partners[chosen])
    heavier = chosen + partners[chosen] - lighter
    first = np.unique(lighter, return_index=True)[1]
    labels[lighter[first]] = heavier[first]
    while (labels[labels] != labels).any():
        labels = labels[labels]
    return labels[level.labels]


def _best_moves(level: Partition, movers: Graph, homes: Ints, rng: Generator) -> tuple[Ints, Floats]:
    """Each node's best block and its gain, of its home and a few random blocks that share one of its edges.

    To move a whole block is to merge two, so a block chooses its home only if no other was drawn.
    """
    size = len(homes)
    by_column = level.blocks.edges.tocsc()
    columns = movers.edges.indices[_drawn(movers.edges.indptr, np.tile(np.arange(size), _TRIES), rng)]
    drawn = np.append(homes, by_column.indices[_drawn(by_column.indptr, columns, rng)])
    pairs = np.sort(drawn * size + np.arange(len(drawn)) % size)
    blocks, nodes = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], size)
    gains = move_gains(level, movers, nodes, blocks, homes[nodes] == blocks)
    if movers is level.blocks:
        gains[nodes == blocks] = -np.inf
    best = np.full(size, -np.inf)
    np.maximum.at(best, nodes, gains)
    chosen = homes.copy()
    chosen[nodes[gains == best[nodes]]] = blocks[gains == best[nodes]]
    return chosen, best


def _drawn(starts: Ints, rows: Ints, rng: Generator) -> Ints:
    """A random entry in each of these rows of a compressed matrix."""
    return starts[rows] + (rng.random(len(rows)) * np.diff(starts)[rows]).astype(int)

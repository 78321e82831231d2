"""The gains that steer the search for blocks are the differences of the evidence that it maximises."""

import numpy as np
import pytest
from scipy.special import gammaln

from lowrank_agents.transitions.block_model.evidence import graph_of, move_gains, partition_of

LABELS = np.array([0, 1, 2, 0, 1, 2, 0, 3, 4, 5, 3, 4, 5, 3])


def random_edges(n):
    """Between the first seven states and the last seven, so that gains within either half are exact."""
    rng = np.random.default_rng(n)
    origins = np.append(np.arange(14), rng.integers(14, size=n))
    return origins, rng.integers(2, size=n + 14), rng.integers(7, size=n + 14) + 7 * (origins < 7)


def evidence(edges, labels, level):
    """The formula written out densely, without the terms that no partition changes."""
    origins, actions, targets = edges
    labels = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(labels)
    between = np.zeros((2, len(sizes), len(sizes)))
    np.add.at(between, (actions, labels[origins], labels[targets]), 1)
    total = (gammaln(level.alpha) - gammaln(level.alpha + between.sum(axis=2))).sum()
    total += (np.log(level.alpha) + gammaln(between[between > 0])).sum()
    total += (between > 0).sum(axis=(0, 1)) @ np.log(sizes / 14)
    within = gammaln(level.beta * sizes) - gammaln(level.beta * sizes + between.sum(axis=(0, 1)))
    return total + (within + gammaln(sizes)).sum()


@pytest.mark.parametrize("n", [20, 300, 100_000])
def test_the_evidence_is_the_formula(n):
    edges = random_edges(n)
    level = partition_of(graph_of(*edges, np.ones(n + 14), 2), LABELS)
    of_states = (gammaln(level.beta + np.bincount(edges[2])) - gammaln(level.beta)).sum()
    assert level.log_evidence == pytest.approx(evidence(edges, LABELS, level) + of_states)


@pytest.mark.parametrize("n", [20, 300, 100_000])
@pytest.mark.parametrize("whole_blocks", [False, True])
def test_gains_of_moves_and_merges(n, whole_blocks):
    edges = random_edges(n)
    level = partition_of(graph_of(*edges, np.ones(n + 14), 2), LABELS)
    movers, homes = (level.blocks, np.arange(6)) if whole_blocks else (level.states, LABELS)
    blocks, nodes = np.divmod(np.arange(6 * len(homes)), len(homes))
    same_half = (blocks < 3) == (homes[nodes] < 3)
    blocks, nodes = blocks[same_half], nodes[same_half]
    gains = move_gains(level, movers, nodes, blocks, homes[nodes] == blocks)
    for node, block, gain in zip(nodes, blocks, gains, strict=True):
        moved = node == (LABELS if whole_blocks else np.arange(14))
        joined, alone = (evidence(edges, np.where(moved, label, LABELS), level) for label in (block, 6))
        assert gain == pytest.approx(0 if whole_blocks and node == block else joined - alone, abs=1e-6)

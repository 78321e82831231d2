"""The finest blocks between which every move is certain: a congruence closure.

If moves between blocks are certain, all successors of one block under one action are alike, and theirs too.
That closure merges only what the data force. The partition with the most evidence also merges blocks that the
data have not yet told apart, and a planner that believes it stops looking for the difference.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array

from lowrank_envs.support.checks import Ints

from ..counts import count_matrix, entry_rows


def siblings(counts: csr_array) -> Ints:
    """Labels (S,) under which all successors in one row of stacked counts (A·S, S) are in one block."""
    size = counts.shape[1]
    n_nodes = size + counts.shape[0]  # a graph of the states, then the rows
    links = count_matrix(size + entry_rows(counts), counts.indices, counts.data, (n_nodes, n_nodes))
    return csgraph.connected_components(links, directed=False)[1][:size]


def closure(counts: csr_array, labels: Ints) -> Ints:
    """Merge blocks, which keep ``siblings`` together, until each has one next block under each action.

    Chance moves soon leave one block; a deterministic table keeps its states apart.
    """
    size = counts.shape[1]
    tried = np.flatnonzero(np.diff(counts.indptr))
    actions, origins = np.divmod(tried, size)
    next_states = counts.indices[counts.indptr[tried]]
    successor = np.empty(counts.shape[0], np.int64)
    while True:
        rows = actions * size + labels[origins]
        targets = labels[next_states]
        successor[rows] = targets  # any one of them
        others = successor[rows]
        differ = others != targets
        if not differ.any():
            return labels
        links = count_matrix(others[differ], targets[differ], np.ones(differ.sum()), (size, size))
        labels = csgraph.connected_components(links, directed=False)[1][labels]

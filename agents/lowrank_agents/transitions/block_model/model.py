"""The kernel P[a] = F·T[a]·G of a block MDP: from state to block, to the next block, to a state in it."""

import math

import numpy as np
from scipy.sparse import csgraph, csr_array

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.labels import MISSING

from ..counts import count_matrix, entry_rows, marginal
from .evidence import Graph, Partition, graph_of, partition_of
from .search import descend, polish, split_and_merge

_CLEAR_EVIDENCE = 10.0  # nats, for certain moves against none, or against each block that they keep apart
_MOST_BLOCK_PAIRS = 4_000_000  # A·K², which the time of a plan follows
_MOST_CELLS = 50_000_000  # of the row factors, (A·S, K): 0.4 GB


class Blocks:
    """The model of stacked counts (A·S, S) under a partition of the states ``seen``.

    Attributes:
        labels: (S,), ``MISSING`` for a state never seen.
        memberships: (S, K), one-hot; zero for a state never seen.
        between: (A, K, K), the counts between blocks.
    """

    def __init__(self, counts: csr_array, seen: Ints, partition: Partition) -> None:
        size = counts.shape[1]
        used, inside = np.unique(partition.labels[: len(seen)], return_inverse=True)
        self.partition = partition
        self.labels = np.full(size, MISSING)
        self.labels[seen] = inside
        self.memberships = 1.0 * (self.labels[:, None] == np.arange(len(used)))
        actions, origins = np.divmod(entry_rows(counts), size)
        self.between = np.zeros((counts.shape[0] // size, len(used), len(used)))
        np.add.at(self.between, (actions, self.labels[origins], self.labels[counts.indices]), counts.data)
        self._arrivals = counts.sum(axis=0)

    def factors(self, smoothed: bool = False) -> tuple[Floats, Floats]:
        """F·T, (A·S, K), and Gᵀ, (S, K). Unless smoothed, as a log loss needs, T is plain frequencies."""
        shares = _rows_to_one(self.memberships.sum(axis=0))
        within = self.memberships * (self._arrivals + self.partition.beta)[:, None]
        # By Good and Turing, the states never seen are as likely as those entered once, and in their blocks.
        entered_once = (self._arrivals == 1) @ self.memberships
        if smoothed:
            moves = self.between + self.partition.alpha * shares
            unseen = self.labels == MISSING
            within[unseen] = entered_once / max(unseen.sum(), 1)
            within += marginal(self._arrivals)[:, None] / 2  # half a sample of each block may lead anywhere
        else:  # where a block never took an action, it goes where that action usually leads
            usual = self.between.sum(axis=1, keepdims=True)
            usual = np.where(usual.any(axis=2, keepdims=True), usual, shares)
            moves = np.where(self.between.any(axis=2, keepdims=True), self.between, usual)
        moves = _rows_to_one(moves)
        of_unseen = _rows_to_one(entered_once + shares) @ moves
        rows = np.concatenate([moves, of_unseen[:, None]], axis=1)[:, self.labels]  # MISSING reads the last
        return rows.reshape(-1, len(shares)), within / within.sum(axis=0)


def find_blocks(
    counts: csr_array, endings: Floats, rank: int | None, guess: Ints | None, brief: bool
) -> Blocks | None:
    """The blocks with the most evidence.

    Args:
        counts: stacked, (A·S, S).
        endings: (S, A), how often episodes ended there: further evidence of which states are alike.
        rank: the most blocks allowed.
        guess: labels (S,) to polish, where ``MISSING`` states start alone; None for a full search.
        brief: whether to leave blocks that were wrongly merged.

    Returns:
        The blocks; None if there is only one, or too many to hold.
    """
    graph, seen = _graph(counts, endings)
    most = _most_blocks(counts, seen, rank) + len(graph.sizes) - len(seen)
    labels = -1 - np.arange(len(graph.sizes))
    if guess is not None:
        labels[: len(seen)] = np.where(guess[seen] == MISSING, labels[: len(seen)], guess[seen])
    start = partition_of(graph, labels)
    level = descend(start, most) if guess is None or start.n_blocks > most else start
    if level is None:
        return None
    level = polish(level) if brief else split_and_merge(polish(level), most)
    return Blocks(counts, seen, level) if np.ptp(level.labels[: len(seen)]) else None


def certain_blocks(
    counts: csr_array, endings: Floats, fewest: int, rank: int | None, rival: Blocks | None
) -> Blocks | None:
    """The finest blocks between which moves are certain, if they are clearly better than none or one.

    They merge only what the data force. The ``rival`` with the most evidence also merges blocks that the data
    have not yet told apart, and a planner that believes it stops looking for the difference.
    """
    size = counts.shape[1]
    labels = _closure(counts)
    if len(np.unique(labels[counts.sum(axis=0) > 0])) < max(fewest, 2) or len(np.unique(labels)) == size:
        return None
    graph, seen = _graph(counts, endings)
    outside = np.full(len(graph.sizes) - len(seen), size)
    found, *plain = (partition_of(graph, np.append(each, outside)) for each in (labels[seen], 0 * seen, seen))
    needed = max(level.log_evidence for level in plain) + _CLEAR_EVIDENCE
    if rival:
        kept_apart = max(1 + found.n_blocks - rival.partition.n_blocks, 0)
        needed = max(needed, rival.partition.log_evidence - _CLEAR_EVIDENCE * kept_apart)
    if found.log_evidence > needed and found.n_blocks - len(outside) <= _most_blocks(counts, seen, rank):
        return Blocks(counts, seen, found)
    return None


def _closure(counts: csr_array) -> Ints:
    """A congruence closure: merge all successors of a block under one action, until each has only one.

    Chance moves soon leave one block; a deterministic table keeps its states apart.
    """
    size = counts.shape[1]
    starts = np.pad(counts.indptr, (size, 0))  # a graph of the states, then the rows that lead to them
    links = csr_array((counts.data, counts.indices, starts), (len(starts) - 1,) * 2)
    labels = csgraph.connected_components(links, directed=False)[1][:size]
    tried = np.flatnonzero(np.diff(counts.indptr))
    actions, origins = np.divmod(tried, size)
    successor = np.empty(counts.shape[0], np.int64)
    while True:
        rows = actions * size + labels[origins]
        targets = labels[counts.indices[counts.indptr[tried]]]
        successor[rows] = targets  # any one of them
        if np.array_equal(successor[rows], targets):
            return labels
        links = count_matrix(successor[rows], targets, np.ones(len(rows)), (size, size))
        labels = csgraph.connected_components(links, directed=False)[1][labels]


def _most_blocks(counts: csr_array, seen: Ints, rank: int | None) -> int:
    affordable = math.isqrt(_MOST_BLOCK_PAIRS * counts.shape[1] // counts.shape[0])
    return min(rank or len(seen) - 1, affordable, _MOST_CELLS // counts.shape[0])


def _graph(counts: csr_array, endings: Floats) -> tuple[Graph, Ints]:
    """The graph of the states seen, and those states. Episodes end in one more node."""
    size, n_actions = endings.shape
    taken, last = np.nonzero(endings.T)
    actions, origins = np.divmod(np.append(entry_rows(counts), taken * size + last), size)
    targets = np.append(counts.indices, np.full(len(last), size))
    weights = np.ceil(np.append(counts.data, endings[last, taken]))
    is_node = np.bincount(np.append(origins, targets), minlength=size) > 0
    nodes = np.cumsum(is_node) - 1
    seen = np.flatnonzero(is_node[:size])
    return graph_of(nodes[origins], actions, nodes[targets], weights, n_actions), seen


def _rows_to_one(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)

"""The graph of the transitions seen, and the evidence for a partition of its nodes into blocks.

The partition follows a Chinese restaurant process. Under action a, the block after k is drawn from a
distribution with the prior Dirichlet(α·nₗ/n), where nₗ of the n nodes are in block l; the node within l from
one with the prior Dirichlet(β). With both summed out, and α·nₗ/n taken as small, the log evidence is

    Σ_{a,k} [lnΓ(α) − lnΓ(α + Nₐₖ)] + Σ_{Nₐₖₗ > 0} [ln α + lnΓ(Nₐₖₗ)] + Σ_s [lnΓ(β + m_s) − lnΓ(β)]
    + Σ_l [Dₗ·ln(nₗ/n) + lnΓ(β·nₗ) − lnΓ(β·nₗ + Mₗ) + lnΓ(nₗ)],

up to a constant. Node s has m_s arrivals; block l has Mₗ, from Dₗ distinct pairs (a, k).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.jit import compiled

from ..counts import count_matrix

_ALPHAS = np.geomspace(1e-3, 1e3, 19)  # from moves that are certain, to ones that may lead anywhere
_BETAS = np.geomspace(1e-1, 1e2, 10)  # from a few favoured nodes in a block, to all alike
_TABULATED = np.arange(2048.0)  # the counts whose lnΓ is looked up


class Graph(NamedTuple):
    """The transitions out of and into nodes, each of which stands for ``sizes`` states.

    Column 2·(l·A + a) of ``edges`` counts those to l under action a, and the next column those from l.
    """

    edges: csr_array
    visits: Floats  # (nodes, A)
    arrivals: Floats
    sizes: Floats

    @property
    def totals(self) -> Floats:
        """n, M and D: each node's states, arrivals and incoming edges, (3, nodes)."""
        sources = np.add.reduceat(self.edges.indices & 1, self.edges.indptr[:-1], dtype=float)
        return np.array([self.sizes, self.arrivals, sources])


class Partition(NamedTuple):
    """Each state's block, the edges of states and of blocks to blocks, and the α and β that suit it best."""

    graph: Graph
    labels: Ints
    states: Graph
    blocks: Graph
    alpha: float
    beta: float
    log_evidence: float

    @property
    def n_blocks(self) -> int:
        """K."""
        return len(self.blocks.sizes)


def graph_of(origins: Ints, actions: Ints, targets: Ints, counts: Floats, n_actions: int) -> Graph:
    """The graph with these edges, whose counts are whole numbers. Every node must have an edge."""
    size = max(origins.max(), targets.max()) + 1
    nodes = np.append(origins, targets)
    columns = np.append(2 * (targets * n_actions + actions), 2 * (origins * n_actions + actions) + 1)
    edges = count_matrix(nodes, columns, np.tile(counts, 2), (size, 2 * size * n_actions))
    visits = np.bincount(origins * n_actions + actions, counts, size * n_actions).reshape(size, n_actions)
    return Graph(edges, visits.astype(float), np.bincount(targets, counts, size).astype(float), np.ones(size))


def partition_of(graph: Graph, labels: Ints) -> Partition:
    """The partition of the graph's states with these labels, which may have gaps."""
    labels = np.unique(labels, return_inverse=True)[1]
    width = 2 * graph.visits.shape[1]
    columns = (labels[:, None] * width + np.arange(width)).ravel()
    one_hot = csr_array((np.ones(len(columns)), columns, np.arange(len(columns) + 1)))
    states = graph._replace(edges=graph.edges @ one_hot)
    starts = np.append(0, np.bincount(labels).cumsum())
    members = csr_array((np.ones(len(labels)), np.argsort(labels), starts))
    blocks = Graph._make(members @ field for field in states)

    visits, times = np.unique(blocks.visits, return_counts=True)
    alphas = _ALPHAS[:, None]
    by_alpha = (gammaln(alphas) - gammaln(alphas + visits)) @ times + blocks.edges.nnz / 2 * np.log(_ALPHAS)
    arrivals, times = np.unique(graph.arrivals, return_counts=True)
    betas = _BETAS[:, None]
    by_beta = (gammaln(betas + arrivals) - gammaln(betas)) @ times
    by_beta += _block_terms(blocks.totals, betas, len(labels)).sum(axis=1)
    counts = blocks.edges.data
    evidence = by_alpha.max() + by_beta.max() + gammaln(counts[counts > 2]).sum() / 2  # each is listed twice
    # Blocks of one state say nothing of β.
    beta = _BETAS[by_beta.argmax()] if len(blocks.sizes) < len(labels) else 1.0
    return Partition(graph, labels, states, blocks, _ALPHAS[by_alpha.argmax()], beta, evidence)


def _block_terms(totals: Floats, beta: Floats | float, n: int) -> Floats:
    """What each block adds to the last sum of the log evidence, given its totals; nothing if it is empty."""
    sizes, arrivals, sources = totals
    sizes = np.maximum(sizes, 1)
    within = gammaln(beta * sizes) - gammaln(beta * sizes + arrivals)
    return sources * np.log(sizes / n) + within + gammaln(sizes)


def move_gains(level: Partition, movers: Graph, nodes: Ints, blocks: Ints, at_home: Bools) -> Floats:
    """The log evidence with each node in a block, over that with the node standing alone.

    The blocks at the far ends of the edges are held fixed. The gains are therefore exact unless edges run
    among the node and the block themselves.

    Args:
        level: the partition.
        movers: its ``states`` or its ``blocks``.
        nodes: (pairs,), of the movers.
        blocks: (pairs,), sorted.
        at_home: (pairs,), whether the node is in that block already.
    """
    hosts = level.blocks
    n = len(level.labels)
    # An edge that both have saves the price of opening one: ln α, and ln(nₗ/n) for its target l.
    prices = np.full((level.n_blocks, movers.visits.shape[1], 2), math.log(level.alpha))
    prices[:, :, 0] += np.log(hosts.sizes / n)[:, None]
    tables = gammaln(_TABULATED), gammaln(_TABULATED + level.alpha), level.alpha, prices.ravel()
    gains, shared = np.zeros((2, len(nodes)))
    room = np.zeros(prices.size)
    _add_overlaps(_arrays(movers), _arrays(hosts), (nodes, blocks, at_home), tables, room, gains, shared)

    own = movers.totals
    added = own[:, nodes]
    added[2] -= shared
    before = hosts.totals[:, blocks] - at_home * added
    alone = _block_terms(own, level.beta, n)[nodes]
    return gains + _block_terms(before + added, level.beta, n) - _block_terms(before, level.beta, n) - alone


def _arrays(graph: Graph) -> tuple[Ints, Ints, Floats, Floats]:
    edges = graph.edges
    return np.asarray(edges.indptr, int), np.asarray(edges.indices, int), edges.data, graph.visits


@compiled
def _add_overlaps(
    movers: tuple, hosts: tuple, pairs: tuple, tables: tuple, room: Floats, gains: Floats, shared: Floats
) -> None:
    """For pairs in order of their blocks: the gains from pooling counts, and the sources that both have."""
    starts, columns, counts, visits = movers
    host_starts, host_columns, host_counts, host_visits = hosts
    nodes, blocks, at_home = pairs
    of_counts, of_visits, alpha, prices = tables
    for pair in range(len(nodes)):
        node = nodes[pair]
        block = blocks[pair]
        if pair == 0 or block != blocks[pair - 1]:
            for edge in range(host_starts[block], host_starts[block + 1]):
                room[host_columns[edge]] = host_counts[edge]
        for edge in range(starts[node], starts[node + 1]):
            known = room[columns[edge]] - at_home[pair] * counts[edge]
            if known > 0:
                gains[pair] += _pooling(counts[edge], known, of_counts, 0.0) - prices[columns[edge]]
                shared[pair] += columns[edge] & 1
        for action in range(visits.shape[1]):
            known = host_visits[block, action] - at_home[pair] * visits[node, action]
            gains[pair] -= _pooling(visits[node, action], known, of_visits, alpha) + of_visits[0]
        if pair == len(nodes) - 1 or block != blocks[pair + 1]:
            for edge in range(host_starts[block], host_starts[block + 1]):
                room[host_columns[edge]] = 0.0


@compiled
def _pooling(x: float, y: float, table: Floats, offset: float) -> float:
    """f(x + y) − f(x) − f(y) for f = lnΓ(· + offset), whose first values are in the table."""
    if x + y < len(table):
        return table[int(x + y)] - table[int(x)] - table[int(y)]
    return math.lgamma(x + y + offset) - math.lgamma(x + offset) - math.lgamma(y + offset)

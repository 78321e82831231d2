"""The graph of the transitions seen, and the evidence for a partition of its nodes into blocks.

The partition follows a Chinese restaurant process. Under action a, the block after k is drawn from a
distribution with the prior Dirichlet(α·nₗ/n), where nₗ of the n nodes are in block l; the node within l from
one with the prior Dirichlet(β). With both summed out, and α·nₗ/n taken as small, the log evidence is

    Σ_{a,k} [lnΓ(α) − lnΓ(α + Nₐₖ)] + Σ_{Nₐₖₗ > 0} [ln α + lnΓ(Nₐₖₗ)] + Σ_s [lnΓ(β + m_s) − lnΓ(β)]
    + Σ_l [Dₗ·ln(nₗ/n) + lnΓ(β·nₗ) − lnΓ(β·nₗ + Mₗ) + lnΓ(nₗ)],

up to a constant. Node s has m_s arrivals; block l has Mₗ, from Dₗ distinct pairs (a, k).
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from lowrank_envs.support.checks import Floats, Ints

from ..counts import count_matrix

_ALPHAS = np.geomspace(1e-3, 1e3, 19)  # from moves that are certain, to ones that may lead anywhere
_BETAS = np.geomspace(1e-1, 1e2, 10)  # from a few favoured nodes in a block, to all alike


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
    edges = graph.edges @ _one_hot((labels[:, None] * width + np.arange(width)).ravel())
    states = graph._replace(edges=edges)
    members = _one_hot(labels).T.tocsr()
    blocks = Graph._make(members @ field for field in states)

    visits, times = np.unique(blocks.visits, return_counts=True)
    alphas = _ALPHAS[:, None]
    by_alpha = (gammaln(alphas) - gammaln(alphas + visits)) @ times + blocks.edges.nnz / 2 * np.log(_ALPHAS)
    arrivals, times = np.unique(graph.arrivals, return_counts=True)
    betas = _BETAS[:, None]
    by_beta = (gammaln(betas + arrivals) - gammaln(betas)) @ times
    by_beta += block_terms(blocks.totals, betas, len(labels)).sum(axis=1)
    counts = blocks.edges.data
    evidence = by_alpha.max() + by_beta.max() + gammaln(counts[counts > 2]).sum() / 2  # each is listed twice
    beta = _BETAS[by_beta.argmax()]
    if len(blocks.sizes) == len(labels):  # blocks of one state say nothing of β
        beta = 1.0
    return Partition(labels, states, blocks, float(_ALPHAS[by_alpha.argmax()]), float(beta), float(evidence))


def block_terms(totals: Floats, beta: Floats | float, n: int) -> Floats:
    """What each block adds to the last sum of the log evidence, given its totals; nothing if it is empty."""
    sizes, arrivals, sources = totals
    sizes = np.maximum(sizes, 1)
    within = gammaln(beta * sizes) - gammaln(beta * sizes + arrivals)
    return sources * np.log(sizes / n) + within + gammaln(sizes)


def _one_hot(labels: Ints) -> csr_array:
    return csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))

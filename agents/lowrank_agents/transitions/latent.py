"""Stochastic factors F·G of a matrix of transition counts.

Row i of F is the law of a hidden component given row i; row k of G is the law of the next state given
component k. The priors are Fᵢ ~ Dirichlet(α) and Gₖ ~ Dirichlet(β·m), m being the marginal of the next state.

The columns may come in groups of S, one for each action. Then one F serves them all, and each has its own G.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.factors import entries

from .counts import marginal

ALPHA_RANGE = (1e-4, 1e3)
"""From rows that belong to one component, to rows that are all alike."""
BETA_RANGE = (1e-2, 1e12)
"""From laws with no smoothing, to laws that all equal the marginal."""
_TINY = 1e-300
_KMEANS_STEPS = 5
# EM cannot leave a zero, so a start gives some weight to every component and to every next state.
_SPREAD_OF_ROWS = 0.02
_SPREAD_OF_LAWS = 1e-3
_FIRST_ALPHA = 2.0  # in all
_FIRST_BETA = 0.5  # for each state


class Latent(NamedTuple):
    """F, Gᵀ and their priors."""

    rows: Floats  # (rows, r)
    cols: Floats  # (groups·S, r)
    alpha: Floats  # (r,)
    beta: float
    n_groups: int

    @property
    def rank(self) -> int:
        return len(self.alpha)

    def at(self, rows: Ints, cols: Ints) -> Floats:
        """The probability of each of these entries."""
        return entries(self.rows, self.cols, rows, cols)


def marginals(counts: csr_array, n_groups: int) -> Floats:
    """m for each group of columns, side by side."""
    return np.concatenate([marginal(totals) for totals in counts.sum(axis=0).reshape(n_groups, -1)])


def group_totals(cols: Floats, n_groups: int) -> Floats:
    """The sums over each group's next states, (groups, r)."""
    return cols.reshape(n_groups, -1, cols.shape[1]).sum(axis=1)


def normalised(row_weights: Floats, col_weights: Floats, alpha: Floats, beta: float, n_groups: int) -> Latent:
    """The factors that are proportional to these weights."""
    totals = np.repeat(group_totals(col_weights, n_groups), len(col_weights) // n_groups, axis=0)
    rows = row_weights / row_weights.sum(axis=1, keepdims=True)
    return Latent(rows, col_weights / totals, alpha, beta, n_groups)


def start(counts: csr_array, features: Floats, n_groups: int = 1) -> Latent:
    """First factors from spectral features (rows, r), which lie in a cone with r edges.

    Successive projection finds the edges, a few k-means steps take the noise out of them, and a row's
    weights are its coordinates along them.
    """
    rank = features.shape[1]
    edges = features[_corners(features)]
    for _ in range(_KMEANS_STEPS):
        unit = edges / (np.linalg.norm(edges, axis=1, keepdims=True) + _TINY)
        members = (features @ unit.T).argmax(axis=1) == np.arange(rank)[:, None]
        sizes = members.sum(axis=1, keepdims=True)
        edges = np.where(sizes > 0, members @ features / np.maximum(sizes, 1), edges)
    rows = np.maximum(features @ np.linalg.pinv(edges, 1e-8), 0) + _SPREAD_OF_ROWS / rank
    rows /= rows.sum(axis=1, keepdims=True)

    n_states = counts.shape[1] // n_groups
    cols = counts.T @ rows**2
    totals = np.repeat(group_totals(cols, n_groups), n_states, axis=0)
    cols = cols / (totals + _TINY) + _SPREAD_OF_LAWS / n_states
    beta = _FIRST_BETA * n_states if rank > 1 else BETA_RANGE[1]  # a lone component is the marginal
    return normalised(rows, cols, np.full(rank, _FIRST_ALPHA / rank), beta, n_groups)


def _corners(features: Floats) -> list[int]:
    """The longest row, then the longest once that direction is projected out, and so on."""
    rest = features.copy()
    corners = []
    for _ in range(features.shape[1]):
        lengths = np.einsum("ik,ik->i", rest, rest)
        corner = int(lengths.argmax())
        rest -= np.outer(rest @ rest[corner], rest[corner] / (lengths[corner] + _TINY))
        corners.append(corner)
    return corners

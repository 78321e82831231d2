"""Dirichlet shrinkage of each row's counts toward a low-rank prior Q, with Pitman–Yor discounting.

    Pᵢⱼ = (Cᵢⱼ − d·[Cᵢⱼ > 0] + (k + d·Dᵢ)·((1 − ε)·Qᵢⱼ + ε·[i = j])) / (Nᵢ + k)

Row i has Nᵢ samples in Dᵢ distinct entries. The strength k is infinite when the prior is exact and near zero
when rows are deterministic; the discount d trusts scattered rows less than peaked ones; ε is a chance of
staying put, which no low rank can hold. As Nᵢ grows with k finite, the row tends to its own frequencies.

The form is that of Teh (2006), "A hierarchical Bayesian language model based on Pitman-Yor processes", with
one table for each entry. Its parameters are those of least leave-one-out log loss.
"""

from itertools import cycle
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, diags_array

from lowrank_envs.support.checks import Floats

from .counts import EVIDENCE, action_rows, distinct_entries, entry_rows, row_range, with_values
from .estimate import TransitionEstimate
from .selection.held_out import Split

_EVIDENCE_PER_SAMPLE = 0.02  # nats that suffice where the tests are too few to reach EVIDENCE
# The search runs over log k, d and log ε, from the best of a few strengths.
_BOUNDS = [(-12, 16), (0, 0.95), (-16, -0.01)]
_STARTS = [np.array([log_strength, 0.1, -7.0]) for log_strength in (-2, 1, 4, 7)]


class Shrinkage(NamedTuple):
    """k, d and ε."""

    strength: float = np.inf
    discount: float = 0.0
    stay: float = 0.0

    @property
    def exact(self) -> bool:
        """Whether the rows' own counts add nothing to the prior."""
        return self.strength == np.inf

    def pseudo_counts(self, counts: csr_array) -> Floats:
        """The prior's pseudo-count, k + d·Dᵢ, for each row."""
        return self.strength + self.discount * distinct_entries(counts)

    def estimates(self, counts: csr_array, rows: Floats, cols: Floats) -> list[TransitionEstimate]:
        """P for each action of stacked counts, and Q = ``rows @ cols.T``: factors stacked too, or shared."""
        size = counts.shape[1]
        lefts = cycle(np.split(rows, len(rows) // size))
        rights = cycle(part.T.copy() for part in np.split(cols, len(cols) // size))
        actions = (row_range(counts, action) for action in action_rows(counts))
        return list(map(self._estimate, actions, lefts, rights))

    def _estimate(self, counts: csr_array, left: Floats, right: Floats) -> TransitionEstimate:
        if self.exact:
            return TransitionEstimate(len(right), self.strength, None, left, right, counts)
        totals = counts.sum(axis=1) + self.strength
        discounted = counts.data - self.discount * np.minimum(counts.data, 1)
        weights = self.pseudo_counts(counts) / totals
        own = with_values(counts, discounted / totals[entry_rows(counts)])
        own = own + diags_array(self.stay * weights, format="csr")
        left = left * ((1 - self.stay) * weights)[:, None]
        return TransitionEstimate(len(right), self.strength, own, left, right, counts)

    def draws(self, counts: csr_array, prior: Floats) -> csr_array:
        """How many of each entry's samples came from Q, not from the row repeating itself."""
        rows = entry_rows(counts)
        low_rank = (1 - self.stay) * prior
        prior = low_rank + self.stay * (rows % counts.shape[1] == counts.indices)
        mass = self.pseudo_counts(counts)[rows] * prior
        first = np.minimum(counts.data, 1)
        drawn = first + mass * np.log1p((counts.data - first) / (mass + 0.5))  # a difference of digammas
        return with_values(counts, drawn * low_rank / prior)


def choose_shrinkage(split: Split, prior: Floats) -> tuple[Shrinkage, Floats]:
    """The shrinkage that best predicts each test from all other counts, and its log loss on each.

    ``prior`` is Q at the tests, fitted without them.
    """
    tests = split.tests
    n = tests.weights.sum()
    if not n:
        return Shrinkage(strength=1.0), np.empty(0)
    repeated = np.minimum(tests.repeats, 1)
    stays = (tests.rows % split.counts.shape[1] == tests.cols) - prior
    weights = tests.weights / np.sqrt(n)  # so that the optimiser's tolerances follow the noise

    def terms(point: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The prior's weight, its probability with staying put, and the two sides of P's fraction."""
        strength = np.exp(point[0])
        mass = strength + point[1] * tests.distinct
        base = prior + np.exp(point[2]) * stays
        return mass, base, tests.repeats - point[1] * repeated + mass * base, tests.others + strength

    def loss(point: Floats) -> tuple[float, Floats]:
        mass, base, top, bottom = terms(point)
        slope = weights / top
        by_strength = np.exp(point[0]) * (weights @ (1 / bottom) - slope @ base)
        by_discount = slope @ (repeated - tests.distinct * base)
        by_stay = -np.exp(point[2]) * (slope @ (mass * stays))
        return weights @ np.log(bottom / top), np.array([by_strength, by_discount, by_stay])

    first = min(_STARTS, key=lambda point: loss(point)[0])
    best = minimize(loss, first, jac=True, method="L-BFGS-B", bounds=_BOUNDS, options={"ftol": 1e-6}).x
    top, bottom = terms(best)[2:]
    shrunk = np.log(bottom / top)
    exact = -np.log(prior)
    if tests.weights @ (exact - shrunk) < min(EVIDENCE, _EVIDENCE_PER_SAMPLE * n):
        return Shrinkage(), exact
    return Shrinkage(float(np.exp(best[0])), float(best[1]), float(np.exp(best[2]))), shrunk

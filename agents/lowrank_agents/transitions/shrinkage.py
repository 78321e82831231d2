"""How far each row's own counts are trusted against a low-rank prior Q.

    Pᵢⱼ = (Cᵢⱼ − d·[Cᵢⱼ > 0] + (k + d·Dᵢ)·((1 − ε)·Qᵢⱼ + ε·[i = j])) / (Nᵢ + k)

Row i has Nᵢ samples in Dᵢ distinct entries. The strength k is infinite when the prior is exact and near zero
when rows are deterministic; the discount d trusts scattered rows less than peaked ones; ε is a chance of
staying put, which no low rank can hold. As Nᵢ grows with k finite, the row tends to its own frequencies.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, diags_array

from lowrank_envs.support.checks import Floats

from .latent import entry_rows

_EVIDENCE = 4.0  # nats that the three parameters must gain on the held-out samples


class Shrinkage(NamedTuple):
    strength: float = np.inf
    discount: float = 0.0
    stay: float = 0.0

    def mass(self, counts: csr_array) -> Floats:
        """The prior's worth in samples, k + d·Dᵢ, for each row."""
        return self.strength + self.discount * np.diff(counts.indptr)

    def split(self, counts: csr_array) -> tuple[csr_array | None, Floats]:
        """The sparse part of P, and the weight of Q in each row."""
        if self.strength == np.inf:
            return None, np.ones(counts.shape[0])
        scale = 1 / (counts.sum(axis=1) + self.strength)
        own = counts.copy()
        own.data = (own.data - self.discount) * scale[entry_rows(own)]
        weights = self.mass(counts) * scale
        return csr_array(own + diags_array(self.stay * weights)), (1 - self.stay) * weights

    def draws(self, counts: csr_array, prior: Floats) -> csr_array:
        """How many of each entry's samples came from Q, not from the row repeating itself."""
        rows, drawn = entry_rows(counts), counts.copy()
        low_rank = (1 - self.stay) * prior
        prior = low_rank + self.stay * (rows == counts.indices)
        mass = self.mass(counts)[rows] * prior
        drawn.data = (1 + mass * np.log1p((counts.data - 1) / (mass + 0.5))) * low_rank / prior
        return drawn


def choose(counts: csr_array, held: csr_array, prior: Floats) -> tuple[Shrinkage, float]:
    """The shrinkage that best predicts each held-out sample from all other counts, and its loss in nats.

    ``held`` is part of ``counts``; ``prior`` is Q at its entries, fitted without them.
    """
    rows, weights = entry_rows(held), held.data
    repeats = counts[rows, held.indices] - 1
    repeated, stays = repeats > 0, (rows == held.indices) - prior
    others = counts.sum(axis=1)[rows] - 1
    distinct = np.diff(counts.indptr)[rows] - 1.0 + repeated
    n = weights.sum()

    def loss(point: Floats) -> tuple[float, Floats]:
        strength, discount, stay = np.exp(point[0]), point[1], np.exp(point[2])
        mass, base = strength + discount * distinct, prior + stay * stays
        top, bottom = repeats - discount * repeated + mass * base, others + strength
        slope = weights / top
        gradient = [
            strength * (weights @ (1 / bottom) - slope @ base),
            slope @ (repeated - distinct * base),
            -stay * (slope @ (mass * stays)),
        ]
        return weights @ np.log(bottom / top) / np.sqrt(n), np.array(gradient) / np.sqrt(n)

    first = min((np.array([level, 0.1, -7.0]) for level in (-2, 1, 4, 7)), key=lambda point: loss(point)[0])
    bounds = [(-12, 16), (0, 0.95), (-16, -0.01)]
    best = minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
    exact, shrunk = -weights @ np.log(prior), best.fun * np.sqrt(n)
    if shrunk > exact - min(_EVIDENCE, 0.02 * n):
        return Shrinkage(), exact
    return Shrinkage(float(np.exp(best.x[0])), float(best.x[1]), float(np.exp(best.x[2]))), shrunk

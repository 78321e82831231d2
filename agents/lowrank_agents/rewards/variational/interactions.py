"""Interactions of pairs and triples of factors as random effects: a hierarchical analysis of variance.

Each combination of a term's levels has an effect b ~ N(0, s²), and each term learns its s² (Gelman, 2005,
"Analysis of variance: why it is more important than ever", arXiv math/0504499). These are the leading
terms of the Gaussian process's covariance, fitted by backfitting in time that is linear in the cells.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

MOST_TERMS = 32
"""Orders past the pairs are added while the terms stay this few."""
EFFECTS_A_CELL = 4
"""A term with more effects for each cell seldom sees one twice, so it is left to the residual."""


class Interaction(NamedTuple):
    """One term: its factors, the posterior mean and variance of each effect, and their prior variance."""

    factors: tuple[int, ...]
    mean: Floats
    variance: Floats
    prior: float

    def codes(self, levels: Ints | Sequence[Ints]) -> Ints:
        """The place of each entry's effect in the flat tables, from its level of each factor."""
        return np.ravel_multi_index([levels[factor] for factor in self.factors], self.mean.shape)


def first_interactions(shape: tuple[int, ...], cells: int, variance: float) -> tuple[Interaction, ...]:
    """The terms to fit, with no effects yet and a share of the predictor's ``variance``.

    The term of all the factors is the residual.
    """
    varying = [factor for factor, size in enumerate(shape) if size > 1]
    terms: list[Interaction] = []
    for order in range(2, len(varying)):
        if order > 2 and len(terms) + math.comb(len(varying), order) > MOST_TERMS:
            break
        for chosen in combinations(varying, order):
            sizes = [shape[factor] for factor in chosen]
            if math.prod(sizes) <= EFFECTS_A_CELL * cells:
                prior = variance / len(varying) ** (order + 1)
                terms.append(Interaction(chosen, np.zeros(sizes), np.zeros(sizes), prior))
    return tuple(terms)


def backfitted(
    terms: Sequence[Interaction], levels: Ints, weights: Floats, gradients: Floats
) -> tuple[Interaction, ...]:
    """Each term in turn, given the rest. ``gradients`` are the cells' weighted errors, and are used up."""
    updated = []
    for term in terms:
        codes = term.codes(levels)
        information = np.bincount(codes, weights, term.mean.size).reshape(term.mean.shape)
        pulls = np.bincount(codes, gradients, term.mean.size).reshape(term.mean.shape)
        variance = 1 / (information + 1 / term.prior)
        mean = variance * (pulls + information * term.mean)
        gradients -= weights * (mean - term.mean).take(codes)
        # MacKay's (1992) update: the effects' sum of squares over the number that the data determine.
        prior = np.vdot(mean, mean) / np.vdot(information, variance)
        least = np.finfo(float).eps / information.max()
        updated.append(Interaction(term.factors, mean, variance, float(max(prior, least))))
    return tuple(updated)

"""The mean and the variance of the predictor η at any entries, from the Gaussians of the levels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.threads import blockwise

from ..low_rank import MatrixPredictor, Pair, Predictor
from .interactions import Interaction
from .levels import Levels, joined, outer


class GridPredictor(NamedTuple):
    """η on any number of factors."""

    sides: Sequence[Levels]
    terms: Sequence[Interaction]
    offset_variance: float

    def means(self, arms: Ints) -> Floats:
        levels = self._levels(arms)
        effects = np.zeros(len(arms))
        loadings = np.ones((len(arms), self.sides[0].mean.shape[1] - 1))
        for side, at in zip(self.sides, levels, strict=True):
            effects += side.mean[:, 0].take(at)
            loadings *= side.mean[:, 1:].take(at, axis=0)
        return effects + loadings.sum(axis=1) + sum(term.mean.take(term.codes(levels)) for term in self.terms)

    def variances(self, arms: Ints) -> Floats:
        levels = self._levels(arms)
        (variances,) = blockwise(
            lambda at: (joined(self.sides, levels[:, at]).cov.sum(axis=(1, 2)),), len(arms)
        )
        variances += sum(term.variance.take(term.codes(levels)) for term in self.terms)
        return np.maximum(variances, 0.0) + self.offset_variance

    def _levels(self, arms: Ints) -> Ints:
        return np.array(np.unravel_index(arms, [len(side.mean) for side in self.sides]))


def predictor(
    sides: Sequence[Levels], terms: Sequence[Interaction], offset_variance: float = 0.0
) -> Predictor:
    """η of these levels and interactions. A matrix has none, and is read as a product of two factors."""
    if len(sides) != 2:
        return GridPredictor(sides, terms, offset_variance)
    left, right = variance_factors(*sides)
    left[:, 0] += offset_variance  # its partner in the other factor is 1
    return MatrixPredictor(mean_factors(*sides), (left, right))


def roughly(exact: MatrixPredictor, seen: Sequence[Ints]) -> MatrixPredictor:
    """With each entry's variance as its row's average plus its column's, over the levels ``seen``."""
    left, right = (np.hsplit(each, 2) for each in exact.variance)
    of_rows = left[0] @ right[0][seen[1]].mean(axis=0)
    of_cols = right[1] @ left[1][seen[0]].mean(axis=0)
    variance = (
        np.column_stack([of_rows, np.ones_like(of_rows)]),
        np.column_stack([np.ones_like(of_cols), of_cols]),
    )
    return exact._replace(variance=variance)


def mean_factors(rows: Levels, cols: Levels) -> Pair:
    """Two factors whose product is the mean of the predictor."""
    left = np.column_stack([rows.mean, np.ones(len(rows.mean))])
    return left, np.column_stack([cols.regressors(), cols.mean[:, 0]])


def variance_factors(rows: Levels, cols: Levels) -> Pair:
    """Two factors whose product is its variance: tr(Cᵢ·E[xⱼxⱼᵀ]) + xᵢᵀDⱼxᵢ, for the regressors x."""
    i, j = np.triu_indices(rows.mean.shape[1])
    twice = np.where(i == j, 1.0, 2.0)
    squares = outer(cols.regressors())
    squares[:, 1:, 1:] += cols.cov[:, 1:, 1:]
    left = np.hstack([rows.cov[:, i, j] * twice, outer(rows.regressors())[:, i, j] * twice])
    return left, np.hstack([squares[:, i, j], cols.cov[:, i, j]])

"""The low-rank part of an estimate, read at any entries without building the matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints

from .likelihood import IDENTITY, Likelihood, clip, moments_of_mean

Pair = tuple[Floats, Floats]


@dataclass(frozen=True)
class Rows:
    """Every entry of these rows, flat."""

    rows: slice

    def read(self, pair: Pair) -> Floats:
        return (pair[0][self.rows] @ pair[1].T).ravel()

    def hidden(self, mean: Pair) -> float:
        return 0.0


@dataclass(frozen=True)
class Entries:
    """The entries at flat ``rows`` and ``cols``. A −1 stands for a row or a column that was never seen."""

    rows: Ints
    cols: Ints

    @cached_property
    def _strange(self) -> bool:
        return min(self.rows.min(initial=0), self.cols.min(initial=0)) < 0

    def read(self, pair: Pair) -> Floats:
        """The product of two factors there. A row never seen is the average row, and so is a column."""
        left, right = map(_with_average, pair) if self._strange else pair
        return factors.entries(left, right, self.rows, self.cols)

    def hidden(self, mean: Pair) -> Floats | float:
        """The variance that comes of not knowing a row or a column: it may be like any of the others."""
        if not self._strange:
            return 0.0
        left, right = map(_with_average, mean)
        across_rows, across_cols = (np.atleast_2d(np.cov(table.T, bias=True)) for table in mean)
        of_cols = np.sum(right @ across_rows * right, axis=1)
        of_rows = np.sum(left @ across_cols * left, axis=1)
        of_cols[-1] += np.vdot(across_rows, across_cols) / 2
        of_rows[-1] += np.vdot(across_rows, across_cols) / 2
        return (self.rows < 0) * of_cols[self.cols] + (self.cols < 0) * of_rows[self.rows]


Places = Rows | Entries


@dataclass(frozen=True)
class Surface:
    """One fit: pairs of factors whose products are the predictor's mean and variance, and its link.

    ``weight`` is its share in the estimate.
    """

    mean: Pair
    variance: Pair
    likelihood: Likelihood
    weight: float = 1.0

    def moments(self, places: Places, variance: bool) -> tuple[Floats, Any]:
        """The expected mean reward at the places and, if asked, its variance."""
        predictor = places.read(self.mean)
        if self.likelihood.link == IDENTITY and not variance:
            return clip(self.likelihood, predictor), 0.0
        spread = np.maximum(places.read(self.variance) + places.hidden(self.mean), 0.0)
        mean, spread = moments_of_mean(self.likelihood, predictor, spread)
        return clip(self.likelihood, mean), spread


def blended(surfaces: Sequence[Surface], places: Places, variance: bool) -> tuple[Floats, Any]:
    """The mean and the variance of a mixture of fits: where they disagree, the variance grows."""
    parts = [surface.moments(places, variance) for surface in surfaces]
    if len(parts) == 1:
        return parts[0]
    weights = [surface.weight for surface in surfaces]
    mean = clip(surfaces[0].likelihood, np.dot(weights, [own for own, _ in parts]))
    return mean, np.dot(weights, [spread + (own - mean) ** 2 for own, spread in parts]) if variance else 0.0


def total(pair: Pair) -> float:
    """The sum of the entries of the product of two factors."""
    return float(pair[0].sum(axis=0) @ pair[1].sum(axis=0))


def variation(pair: Pair) -> float:
    """The sum of their squared differences from their mean."""
    left, right = pair
    # Rows, columns and the rest apart, so that a large offset cancels exactly.
    across = left - left.mean(axis=0)
    down = right - right.mean(axis=0)
    of_rows = len(right) * np.sum((across @ right.mean(axis=0)) ** 2)
    of_cols = len(left) * np.sum((down @ left.mean(axis=0)) ** 2)
    return float(of_rows + of_cols + np.vdot(across.T @ across, down.T @ down))


def _with_average(table: Floats) -> Floats:
    return np.vstack([table, table.mean(axis=0)])

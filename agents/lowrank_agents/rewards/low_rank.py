"""A low-rank estimate, read at any entries without building the grid.

mean = g(η) + residual, where the *predictor* η has a mean and a variance at each entry, g is the
likelihood's link, and the residual moves each entry seen toward its own mean (see ``residual``).
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints

from .interface import RewardModel
from .likelihood import IDENTITY, Likelihood, clip, mean_of, moments_of_mean, variance_function
from .priors import Units
from .residual import Variances, own_share

UNSHRUNK = 2.0
"""Real levels have heavier tails than their Gaussian prior. Errors allow for this many times its pull."""
PLENTY = 16
"""Work on a whole row or column is small beside that on so many of its entries, one by one."""

Pair = tuple[Floats, Floats]


class Predictor(Protocol):
    """The posterior of η."""

    def means(self, arms: Ints) -> Floats: ...

    def variances(self, arms: Ints) -> Floats: ...


class MatrixPredictor(NamedTuple):
    """η in a matrix: two factors whose product is its mean, and two whose product is its variance."""

    mean: Pair
    variance: Pair

    def means(self, arms: Ints) -> Floats:
        return _read(*self.mean, arms)

    def variances(self, arms: Ints) -> Floats:
        return np.maximum(_read(*self.variance, arms), 0.0)

    def with_unseen(self) -> "MatrixPredictor":
        """With one more row and one more column, each of which may be like any of the others."""
        left, right, *variance = (
            np.vstack([each, each.mean(axis=0)]) for each in (*self.mean, *self.variance)
        )
        across_rows, across_cols = (np.atleast_2d(np.cov(each.T, bias=True)) for each in self.mean)
        in_new_row = np.sum(right @ across_rows * right, axis=1)
        in_new_row[-1] += np.vdot(across_rows, across_cols)
        in_new_col = np.sum(left @ across_cols * left, axis=1)
        new_row, new_col = (np.arange(len(each)) == len(each) - 1 for each in (left, right))
        variance[0] = np.column_stack([variance[0], new_row, in_new_col])
        return MatrixPredictor(
            (left, right), (variance[0], np.column_stack([variance[1], in_new_row, new_col]))
        )


class OwnResults(NamedTuple):
    """The entries seen, as sorted arms, with the count and mean of each."""

    arms: Ints
    counts: Floats
    means: Floats


@dataclass(frozen=True, eq=False)
class LowRankModel(RewardModel):
    """One fit.

    Attributes:
        predictor: the posterior of η.
        variances: σ² and τ² at a typical entry.
        prior: the mean and the variance of η over the cells, toward which each entry was shrunk.
        rank: the number of components that stand above their own error.
        has_residual: whether the data show that τ is above zero.
        unexplained: the τ² that standard errors allow for.
        scales: for each factor, what multiplies that in each level; none if all are alike.
        own: the entries' own results, held only where there may be a residual.
    """

    shape: tuple[int, ...]
    method: str
    likelihood: Likelihood
    predictor: Predictor
    variances: Variances
    prior: Units | None = None
    rank: int = 1
    has_residual: bool = False
    unexplained: float = 0.0
    scales: tuple[Floats, ...] = ()
    own: OwnResults | None = None

    def moments(self, arms: Ints) -> tuple[Floats, Floats]:
        predictor = self.predictor.means(arms)
        uncertainty = self.predictor.variances(arms)
        means, variances = moments_of_mean(self.likelihood, predictor, uncertainty)
        if self.prior is not None:
            pulls = np.minimum(uncertainty / self.prior.variance, 1.0) * (predictor - self.prior.centre)
            unshrunk = mean_of(self.likelihood, predictor + UNSHRUNK * pulls)
            variances += (unshrunk - mean_of(self.likelihood, predictor)) ** 2
        means = clip(self.likelihood, means)
        unexplained = self.unexplained * variance_function(self.likelihood, means)
        if self.scales:
            levels = np.unravel_index(arms, self.shape)
            unexplained *= math.prod(scale[at] for scale, at in zip(self.scales, levels, strict=True))
        at, shares = self._move_to_own(arms, means)
        variances[at] *= (1 - shares) ** 2
        unexplained[at] *= 1 - shares
        return means, variances + unexplained

    def means(self, arms: Ints) -> Floats:
        if self.likelihood.link == IDENTITY:
            return self.typical(arms)
        return self.moments(arms)[0]

    def typical(self, arms: Ints) -> Floats:
        means = clip(self.likelihood, mean_of(self.likelihood, self.predictor.means(arms)))
        self._move_to_own(arms, means)
        return means

    def with_unseen(self) -> "LowRankModel":
        """The model of a matrix with a last row and a last column that were never seen."""
        assert isinstance(self.predictor, MatrixPredictor)
        shape = (self.shape[0] + 1, self.shape[1] + 1)
        return replace(self, shape=shape, predictor=self.predictor.with_unseen(), scales=(), own=None)

    def _move_to_own(self, arms: Ints, means: Floats) -> tuple[Ints, Floats]:
        """Move the means of entries seen toward their own, in place. Gives their places and their shares."""
        if self.own is None:
            return np.empty(0, np.int64), np.empty(0)
        at, cells = matches(arms, self.own.arms)
        shares = own_share(self.own.counts[cells], *self.variances)
        means[at] = clip(self.likelihood, means[at] + shares * (self.own.means[cells] - means[at]))
        return at, shares


def matches(arms: Ints, known: Ints) -> tuple[Ints, Ints]:
    """Where ``arms`` are among the sorted ``known``: their places, and their places in ``known``."""
    first, last = np.searchsorted(known, [arms.min(initial=factors.MAX_ARMS), arms.max(initial=-1) + 1])
    if first >= last:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    cells = first + np.searchsorted(known[first : last - 1], arms)
    at = np.flatnonzero(known[cells] == arms)
    return at, cells[at]


def total(pair: Pair) -> float:
    """The sum of the entries of the product of two factors."""
    return float(pair[0].sum(axis=0) @ pair[1].sum(axis=0))


def _read(left: Floats, right: Floats, arms: Ints) -> Floats:
    """The product of two factors at these arms. Where they crowd, whole rows are faster to build."""
    n = len(right)
    first = arms.min(initial=len(left) * n) // n
    rows = left[first : arms.max(initial=0) // n + 1]
    if len(rows) * n <= PLENTY * len(arms):
        return (rows @ right.T).take(arms - first * n)
    return factors.entries(left, right, *np.divmod(arms, n))

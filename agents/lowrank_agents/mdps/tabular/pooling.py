"""Partial pooling of the means of cells in groups, by empirical Bayes.

The model is one-way random effects (Fay and Herriot 1979, "Estimates of Income for Small Places"). A sample
of cell i in group g has the mean θᵢ and the variance σ²_g, and θᵢ ~ N(m_g, ρᵢ·σ²_g). Given Nᵢ samples of
mean ȳᵢ,

    E[θᵢ] = wᵢ·ȳᵢ + (1 − wᵢ)·m̂_g,    wᵢ = Nᵢρᵢ / (1 + Nᵢρᵢ),    Var[θᵢ | m_g] = σ²_g·ρᵢ·(1 − wᵢ).

The variance ratio ρ is fitted by restricted maximum likelihood, which adaptive sampling does not bias. It may
differ between kinds of cells. Arrays over the cells may have any shape.
"""

from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

PRECISION = 1e-12
"""A difference below this share of its terms is put down to rounding."""

_SCORING_STEPS = 2  # from the moment estimate; more change no plan
_FLOOR = 0.5  # standard errors: about the posterior mean of a variance whose estimate is below zero
_PSEUDO_COUNT = 2.0  # the samples for which the variance of all groups counts in that of each


class CellSums:
    """For each cell, the number of its samples, their sum and the sum of their squares.

    Attributes:
        means: zero for a cell with no samples.
        scatter: the sum of the squared deviations from the cell's mean.
        noise: the pooled variance of a sample about its cell's mean; zero if no cell has two samples.
    """

    def __init__(self, counts: Floats, sums: Floats, squares: Floats) -> None:
        self.counts = counts
        self.sums = sums
        self.squares = squares
        self.means = ratio(sums, counts)
        self.scatter = np.maximum(squares - sums * self.means, 0)
        is_noisy = self.scatter.sum() > PRECISION * squares.sum()
        self.noise = is_noisy * self.scatter.sum() / max(np.maximum(counts - 1, 0).sum(), 1)

    def of_groups(self, groups: Ints) -> "CellSums":
        """The same for each group."""
        return CellSums(*(totals(groups, column) for column in (self.counts, self.sums, self.squares)))

    def spread(self, groups: Ints) -> float | None:
        """The variance of the true means within a group, by ANOVA; None if no group has two sampled cells."""
        whole = self.of_groups(groups)
        freedom = np.count_nonzero(self.counts) - np.count_nonzero(whole.counts)
        if not freedom:
            return None
        between = (self.counts * (self.means - whole.means[groups]) ** 2).sum()
        weight = self.counts.sum() - ratio(totals(groups, self.counts**2), whole.counts).sum()
        return max(between - self.noise * freedom, 0.0) / weight


class Pooling(NamedTuple):
    """For each cell: w, its weight in its group's mean m̂, the posterior variance of its mean, and σ²."""

    own: Floats
    weights: Floats
    variances: Floats
    noises: Floats

    def shrink(self, means: Floats, targets: Floats) -> Floats:
        """The posterior mean of each cell, given that of its group."""
        return self.own * means + (1 - self.own) * targets


def pool(cells: CellSums, groups: Ints, kinds: Ints | None = None) -> Pooling:
    """Fit the model. With no noise, a cell keeps its own mean, and one with no samples has its group's."""
    counts = cells.counts
    spread = cells.spread(groups)
    if not cells.noise or spread is None:
        if spread is None:
            spread = cells.spread(np.zeros_like(groups)) or 0.0
        own = np.sign(counts)
        variances = np.where(own, ratio(cells.noise, counts), spread)
        noises = np.full(counts.shape, cells.noise)
        return Pooling(own, ratio(own, totals(groups, own)[groups]), variances, noises)

    freedom = np.maximum(totals(groups, np.maximum(counts, counts > 0)) - 1, 0)
    rho = np.full(counts.shape, spread / cells.noise + 1 / counts.sum())
    rho = _fit_ratios(cells, groups, freedom, rho, np.zeros_like(groups), prior=0.0)
    if kinds is not None:
        rho = _fit_ratios(cells, groups, freedom, rho, kinds, prior=1.0)

    precisions, weights, _, scatter = _residuals(cells, groups, rho)
    noises = (scatter + _PSEUDO_COUNT * scatter.sum() / freedom.sum()) / (freedom + _PSEUDO_COUNT)
    own = precisions * rho
    return Pooling(own, weights, noises[groups] * rho * (1 - own), noises[groups])


def _fit_ratios(
    cells: CellSums, groups: Ints, freedom: Floats, base: Floats, kinds: Ints, prior: float
) -> Floats:
    """ρ = base·f[kind] by Fisher scoring, with each σ² profiled out. A priori, f ~ N(1, 1/prior)."""
    rounding = PRECISION * totals(groups, cells.squares)
    factors = np.ones(kinds.max() + 1)
    for _ in range(_SCORING_STEPS):
        precisions, weights, squares, scatter = _residuals(cells, groups, base * factors[kinds])
        # A group whose samples are all equal says nothing of a ratio of variances.
        inverse_noises = ratio(freedom, scatter * (scatter > rounding))[groups]
        expected = (inverse_noises > 0) * (1 - weights)
        slopes = base * precisions
        score = totals(kinds, slopes * (squares * inverse_noises - expected)) / 2
        information = totals(kinds, (slopes * expected) ** 2) / 2 + prior
        if not information.all():
            break
        factors += (score + prior * (1 - factors)) / information
        factors = np.maximum(factors, _FLOOR / np.sqrt(information))
    return base * factors[kinds]


def _residuals(cells: CellSums, groups: Ints, rho: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Each cell's precision, weight in m̂ and weighted squared residual, and each group's sum of squares."""
    precisions = cells.counts / (1 + cells.counts * rho)
    weights = precisions * ratio(1.0, totals(groups, precisions))[groups]
    squares = precisions * (cells.means - totals(groups, weights * cells.means)[groups]) ** 2
    return precisions, weights, squares, totals(groups, cells.scatter + squares)


def ratio(above: Floats | float, below: Floats) -> Floats:
    """A quotient that is zero where the divisor is."""
    return above / np.where(below > 0, below, np.inf)


def totals(groups: Ints, values: Floats) -> Floats:
    """The sum of the values in each group."""
    return np.asarray(np.bincount(groups.ravel(), values.ravel()), float)

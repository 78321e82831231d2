"""Improving a fit of a given rank and link: alternating least squares that carries its own uncertainty.

The likelihood turns each cell into a working value and a weight. Each factor in turn then gets a new prior
and a Gaussian for each of its levels, given the means and covariances of the others. σ and τ follow.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from lowrank_envs.support.checks import Floats, Ints

from ..likelihood import IDENTITY, Likelihood, averaged, outlier_weight, predictor_of
from ..priors import level_scales
from ..residual import cell_weight
from .design import BLOCK, Design
from .levels import Levels, balanced, updated
from .variances import SMALLEST_VARIANCE, VarianceModel, Variances

MOST_SWEEPS = 300
"""Over 2 + rank, since sweeps grow costly. Fits settle in about ten, unless rewards have no noise."""
FIRST_VARIANCE = 0.01
"""The variance that a new effect or loading starts with, relative to its square."""
STEP = 0.6
"""How far working values move toward their new ones under a curved link. Full steps can oscillate."""


class Fit(NamedTuple):
    """The levels of each factor, the likelihood, and σ² and τ², for rewards in standard units.

    Where some levels are noisier than others, ``scales`` holds the factor by which each multiplies V.
    """

    sides: tuple[Levels, ...]
    likelihood: Likelihood
    variances: Variances
    scales: tuple[Floats, ...] = ()

    @property
    def rank(self) -> int:
        return self.sides[0].mean.shape[1] - 1

    @property
    def divergence(self) -> float:
        return sum(side.divergence for side in self.sides)

    @property
    def plain(self) -> bool:
        """Whether a cell's working value and weight are the same whatever the predictor."""
        likelihood = self.likelihood
        return (
            likelihood.link == IDENTITY
            and likelihood.even
            and math.isinf(likelihood.freedom)
            and not self.scales
        )


class Errors(NamedTuple):
    """How a fit meets each cell. ``slope`` and ``spread`` are plain numbers where all cells share them."""

    predictor: Floats
    variance: Floats  # of the predictor
    fitted: Floats
    slope: Floats
    spread: Floats  # V at the fitted mean
    error: Floats  # the cell's mean less the fitted one
    miss: Floats  # its expected square


class Knowledge(NamedTuple):
    """What is known of the variances beforehand: σ² or None, and the b of the residual's prior."""

    noise: float | None
    concentration: float
    two_valued: bool


class Data:
    """Cells sorted by arm, in standard units. ``freedoms`` are the degrees of freedom of ``scatters``."""

    def __init__(self, design: Design, statistics: tuple[Floats, ...], knowledge: Knowledge) -> None:
        self.design = design
        self.counts, self.means, self.scatters, self.freedoms = self._statistics = statistics
        self.knowledge = knowledge
        self.model = VarianceModel(self.counts, self.freedoms, *knowledge)

    def part(self, cells: Ints) -> "Data":
        design = Design(self.design.shape, self.design.levels[:, cells])
        return Data(design, tuple(line[cells] for line in self._statistics), self.knowledge)

    @cached_property
    def _sample(self) -> "Data":
        return self.part(np.arange(0, self.design.size, math.ceil(self.design.size / BLOCK)))

    @property
    def sample(self) -> "Data":
        """All cells or, of very many, enough evenly spaced ones to give σ to a fraction of a percent."""
        return self if self.design.size <= BLOCK else self._sample

    def errors(self, fit: Fit) -> Errors:
        predictor = self.design.predictor(fit.sides)
        variance = self.design.variance(fit.sides)
        fitted, slope, spread = averaged(fit.likelihood, predictor, variance)
        for scales, at in zip(fit.scales, self.design.levels, strict=False):
            spread = spread * scales[at]
        error = self.means - fitted
        return Errors(predictor, variance, fitted, slope, spread, error, error**2 + slope**2 * variance)

    def trust(self, fit: Fit, errors: Errors) -> Floats | float:
        """The factor by which heavy tails raise or lower each cell's weight."""
        if math.isinf(fit.likelihood.freedom):
            return 1.0
        return outlier_weight(fit.likelihood, self.squares(fit, errors), 1 + self.freedoms)

    def squares(self, fit: Fit, errors: Errors) -> Floats:
        """Each cell's sum of squared standardised errors. It should be about 1 + ``freedoms``."""
        between = errors.miss * cell_weight(self.counts, *fit.variances)
        return (between + self.scatters / fit.variances.noise) / errors.spread

    def precisions(self, fit: Fit, errors: Errors) -> Floats:
        """The inverse variance of each cell's mean about the fitted one."""
        return cell_weight(self.counts, *fit.variances) * (self.trust(fit, errors) / errors.spread)

    def linearised(self, fit: Fit, errors: Errors) -> tuple[Floats, Floats]:
        """Each cell's weight, and the gradient of its log-likelihood in the predictor."""
        precisions = self.precisions(fit, errors) * errors.slope
        weights = precisions * errors.slope
        gradients = precisions * errors.error
        if math.isfinite(
            fit.likelihood.freedom
        ):  # Student noise carries less information than its weights say
            weights *= 1 - 2 / (fit.likelihood.freedom + self.freedoms + 3)
        if fit.likelihood.link != IDENTITY:  # no cell may move its own predictor by more than 1 in a step
            weights += np.maximum(np.abs(gradients) - 1 / (errors.variance + SMALLEST_VARIANCE), 0.0)
        return weights, gradients


def start(data: Data, likelihood: Likelihood) -> Fit:
    """A first guess with no loadings: each level's effect is the mean of its cells, on the link's scale."""
    values = data.means
    if likelihood.link != IDENTITY:
        values = predictor_of(likelihood, (values + values.mean()) / 2)
    variance = FIRST_VARIANCE * (values.var() or 1.0)
    sides = []
    for factor, size in enumerate(data.design.shape):
        totals = data.design.totals(factor, values - values.mean())
        effects = totals / (1 + np.bincount(data.design.levels[factor], minlength=size))
        effects += values.mean() / len(data.design.shape)
        sides.append(Levels(effects[:, None], np.full((size, 1, 1), variance)))
    fit = Fit(tuple(sides), likelihood, Variances(1.0, 0.0))
    return with_variances(data.sample, fit, data.sample.errors(fit))


def improve(data: Data, fit: Fit, tolerance: float, tick: Callable[[str], None]) -> Fit:
    """Sweep until the predictor moves by less than ``tolerance`` of its own variance, in mean square."""
    judged = data.sample if fit.plain else data
    errors = judged.errors(fit)
    weights, pulls = _working(data, fit, errors)
    for _ in range(MOST_SWEEPS // (2 + fit.rank)):
        sides = list(fit.sides)
        for factor, seen in enumerate(data.design.seen):
            sides[factor] = updated(sides[factor], data.design.evidence(factor, sides, weights, pulls), seen)
        fit = fit._replace(sides=balanced(sides))
        before = errors
        errors = judged.errors(fit)
        fit = with_variances(judged, fit, errors)
        if fit.scales:
            fit, errors = _with_scales(data, fit, errors)
        tick(f"rank {fit.rank}")
        information = judged.precisions(fit, errors) * errors.slope**2
        moves = (errors.predictor - before.predictor) ** 2 + (
            errors.variance**0.5 - before.variance**0.5
        ) ** 2
        if information @ moves <= tolerance * (information @ errors.variance):
            break
        step = 1.0 if fit.likelihood.link == IDENTITY else STEP
        new_weights, new_pulls = _working(data, fit, errors)
        weights = new_weights if step == 1 else weights + step * (new_weights - weights)
        pulls = new_pulls if step == 1 else pulls + step * (new_pulls - pulls)
    return fit


def _working(data: Data, fit: Fit, errors: Errors) -> tuple[Floats, Floats]:
    """Each cell's weight, and its working value times that weight."""
    if fit.plain:
        weights = cell_weight(data.counts, *fit.variances)
        return weights, weights * data.means
    weights, gradients = data.linearised(fit, errors)
    return weights, weights * errors.predictor + gradients


def _with_scales(data: Data, fit: Fit, errors: Errors) -> tuple[Fit, Errors]:
    """Each level's own scale of noise, one factor at a time."""
    scales = list(fit.scales)
    for factor, at in enumerate(data.design.levels):
        squares = data.design.totals(factor, data.squares(fit, errors) * data.trust(fit, errors))
        new = level_scales(squares * scales[factor], data.design.totals(factor, 1 + data.freedoms))
        errors = errors._replace(spread=errors.spread * (new / scales[factor])[at])
        scales[factor] = new
    return fit._replace(scales=tuple(scales)), errors


def gain(data: Data, old: Fit, new: Fit, old_errors: Errors, new_errors: Errors) -> float:
    """The rise in the evidence bound from one fit to another, in nats, whatever their links and variances.

    The likelihood's gradient is integrated along the line between them, on which each cell's variance
    changes evenly. So only a mean and a variance are needed, and no density (a quasi-likelihood).
    """
    before = data.precisions(old, old_errors)
    precisions = before / exprel(np.log(before / data.precisions(new, new_errors)))
    return float(precisions @ (old_errors.miss - new_errors.miss) / 2 - (new.divergence - old.divergence))


def with_variances(data: Data, fit: Fit, errors: Errors) -> Fit:
    """The fit with the likeliest σ² and τ²."""
    weights = data.trust(fit, errors) / errors.spread
    variances = data.model.likeliest(weights * errors.miss, float(np.sum(weights * data.scatters)))
    return fit._replace(variances=variances)

"""Improving a fit of a given rank and link: alternating least squares that carries its own uncertainty.

The likelihood turns each cell into a working value and a weight. Each factor in turn then gets a new prior
and a Gaussian for each of its levels, given the means and covariances of the others. σ and τ follow.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from .. import kinds
from ..likelihood import BERNOULLI, IDENTITY, Likelihood, averaged, outlier_weight, predictor_of
from ..residual import cell_weight
from .design import BLOCK, Design
from .levels import Levels, updated
from .variances import VarianceModel, Variances

NU = 0
POWER = 1
DAMP = .6
MOST_SWEEPS = 60
"""A guard only: fits settle in tens of sweeps, or about a hundred on sparse rewards with no noise."""
FIRST_VARIANCE = 0.01
"""The variance that a new effect or loading starts with, relative to its square."""


class Fit(NamedTuple):
    """The levels of each factor, the likelihood, and σ² and τ², for rewards in standard units."""

    sides: tuple[Levels, ...]
    likelihood: Likelihood
    variances: Variances
    scales: tuple[Floats, ...] = ()

    @property
    def rank(self) -> int:
        return self.sides[0].mean.shape[1] - 1

    @property
    def plain(self) -> bool:
        """Whether a cell's working value and weight are the same whatever the predictor."""
        return not self.scales and self.likelihood.link == IDENTITY and self.likelihood.even and math.isinf(self.likelihood.freedom)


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

    def __init__(self, design: Design, statistics: Floats, knowledge: Knowledge) -> None:
        self.design = design
        self.counts, self.means, self.scatters, self.freedoms = self._statistics = statistics
        self.knowledge = knowledge
        self.model = VarianceModel(self.counts, self.freedoms.sum(), *knowledge)

    def part(self, cells: Ints) -> "Data":
        design = Design(self.design.shape, self.design.levels[:, cells])
        return Data(design, self._statistics[:, cells], self.knowledge)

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
        for scales, at in zip(fit.scales, self.design.levels):
            spread = spread * scales[at] ** POWER
        error = self.means - fitted
        return Errors(predictor, variance, fitted, slope, spread, error, error**2 + slope**2 * variance)

    def trust(self, fit: Fit, errors: Errors) -> Floats | float:
        """The factor by which heavy tails raise or lower each cell's weight."""
        if math.isinf(fit.likelihood.freedom):
            return 1.0
        square = self.scatters / fit.variances.noise + errors.miss * cell_weight(self.counts, *fit.variances)
        return outlier_weight(fit.likelihood, square / errors.spread, 1 + self.freedoms)

    def precisions(self, fit: Fit, errors: Errors) -> Floats:
        """The inverse variance of each cell's mean about the fitted one."""
        return cell_weight(self.counts, *fit.variances) * (self.trust(fit, errors) / errors.spread)

    def linearised(self, fit: Fit, errors: Errors) -> tuple[Floats, Floats]:
        """Each cell's weight, and the gradient of its log-likelihood in the predictor."""
        precisions = self.precisions(fit, errors) * errors.slope
        weights = precisions * errors.slope
        gradients = precisions * errors.error
        if math.isfinite(fit.likelihood.freedom):  # Student noise carries less information than its weights say
            weights *= 1 - 2 / (fit.likelihood.freedom + self.freedoms + 3)
        if fit.likelihood.link != IDENTITY:  # no cell may move its own predictor by more than 1 in a step
            weights += np.maximum(np.abs(gradients) - 1 / errors.variance, 0.0)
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
    return _with_variances(data.sample, fit, data.sample.errors(fit))


def improve(data: Data, fit: Fit, tolerance: float, tick) -> Fit:
    """Sweep until the predictor moves by less than ``tolerance`` of its own variance, in mean square."""
    sample = data.sample
    errors = sample.errors(fit)
    for _ in range(MOST_SWEEPS):
        if fit.plain:
            weights = cell_weight(data.counts, *fit.variances)
            pulls = weights * data.means
        else:
            everywhere = errors if sample is data else data.errors(fit)
            weights, gradients = data.linearised(fit, everywhere)
            pulls = weights * everywhere.predictor + gradients
            if _ and fit.likelihood.link != IDENTITY:
                weights = last[0] + DAMP * (weights - last[0])
                pulls = last[1] + DAMP * (pulls - last[1])
            last = weights, pulls
        sides = list(fit.sides)
        for factor, seen in enumerate(data.design.seen):
            sides[factor] = updated(sides[factor], data.design.evidence(factor, sides, weights, pulls), seen)
        before = errors
        errors = sample.errors(fit._replace(sides=tuple(sides)))
        previous = fit.variances
        fit = _with_variances(sample, fit._replace(sides=tuple(sides)), errors)
        if NU and not data.knowledge.two_valued:
            scales = list(fit.scales or [np.ones(n) for n in data.design.shape])
            sq = errors.miss * data.precisions(fit, errors)
            for f, at in enumerate(data.design.levels):
                sq = sq * scales[f][at] ** (POWER - 1)
            sq = sq / (sq.mean() if POWER < 1 else 1)
            for f, at in enumerate(data.design.levels):
                sq = sq * scales[f][at]
                scales[f] = (NU + data.design.totals(f, sq)) / (NU + data.design.totals(f, 1 + 0 * sq))
                sq = sq / scales[f][at]
            fit = fit._replace(scales=tuple(scales))
            errors = sample.errors(fit)
        tick(f"rank {fit.rank}")
        weights = sample.precisions(fit, errors) * errors.slope**2
        moved = weights @ ((errors.predictor - before.predictor) ** 2 + (np.sqrt(errors.variance) - np.sqrt(before.variance)) ** 2)
        if moved < tolerance * (weights @ errors.variance):
            break
    return fit


def with_kind(data: Data, fit: Fit) -> Fit:
    """The fit with the variance function and the tails that its errors show."""
    data = data.sample
    errors = data.errors(fit)
    weights = cell_weight(data.counts, *fit.variances)
    # A cell pulls the fit toward itself by its leverage, which would make the best-known cells look quiet.
    leverages = data.precisions(fit, errors) * errors.slope**2 * errors.variance
    signed = errors.error * np.sqrt(weights * (1 + leverages))
    squares = signed**2 + data.scatters / fit.variances.noise
    likelihood = kinds.from_errors(fit.likelihood, errors.fitted, squares, 1 + data.freedoms, signed)
    fit = fit._replace(likelihood=likelihood)
    return _with_variances(data, fit, data.errors(fit))


def gain(data: Data, old: Fit, new: Fit, old_errors: Errors, new_errors: Errors) -> float:
    """The rise in the evidence bound from one fit to another, in nats, whatever their links and variances.

    The likelihood's gradient is integrated along the line between them, on which each cell's variance
    changes evenly. So only a mean and a variance are needed, and no density (a quasi-likelihood).
    """
    before = data.precisions(old, old_errors)
    change = before / data.precisions(new, new_errors) - 1 + np.finfo(float).eps / 3
    precisions = before * np.log1p(change) / change
    divergence = sum(side.divergence for side in new.sides) - sum(side.divergence for side in old.sides)
    return float(precisions @ (old_errors.miss - new_errors.miss) / 2 - divergence)


def _with_variances(data: Data, fit: Fit, errors: Errors) -> Fit:
    weights = data.trust(fit, errors) / errors.spread
    variances = data.model.likeliest(weights * errors.miss, float(np.sum(weights * data.scatters)))
    return fit._replace(variances=variances)

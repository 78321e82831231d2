"""Improving a fit of a given rank and link: alternating least squares that carries its own uncertainty.

The likelihood turns each cell into a working value and a weight. Each factor in turn then gets a new prior
and a Gaussian for each of its levels, given the means and covariances of the others. σ and τ follow.
"""

import numpy as np

from lowrank_envs.support.checks import Floats
from lowrank_envs.support.threads import blockwise

from ..likelihood import BERNOULLI, IDENTITY, Likelihood, predictor_of
from ..priors import MOST_STEPS
from ..residual import Variances, cell_weight
from .data import Data, Errors, Fit
from .interactions import backfitted
from .levels import FIRST_VARIANCE, Levels, balanced, updated
from .predictors import predictor

TOLERANCE = 0.005
"""A fit has settled once a sweep moves it by this share of its variance, far less than a standard error."""
STEP = 0.6
"""How far working values move toward their new ones if the link or V is curved. Full steps oscillate."""
OVERDISPERSED = 0.3
"""The excess of dispersion that is let pass: components that are still to be found cause as much."""
FEW_HITS = 6.0
"""Through a link, interactions can single out so few hits and see no noise. Half the variance then is."""
IMAGINED_ERRORS = 30.0
"""The typical errors that a level's own scale of noise starts from: scales differ by about a quarter."""


def start(data: Data, likelihood: Likelihood) -> Fit:
    """A first guess with no loadings: each level's effect is the mean of its cells, on the link's scale."""
    values = data.seen.means
    if likelihood.link != IDENTITY:  # half way to the mean, rewards lie well within the link's range
        heights = np.maximum((values - likelihood.origin) / likelihood.unit, 0.0)
        values = predictor_of(
            likelihood, likelihood.origin + likelihood.unit * (heights + heights.mean()) / 2
        )
    centre = values.mean()
    sides = []
    for factor, at in enumerate(data.design.levels):
        counts = 1 + np.bincount(at, minlength=data.design.shape[factor])
        effects = data.design.totals(factor, values - centre) / counts + centre / len(data.design.shape)
        sides.append(Levels(effects[:, None], np.full((len(counts), 1, 1), FIRST_VARIANCE * values.var())))
    return Fit(tuple(sides), likelihood, Variances(data.variances.unit, 0.0))


def improve(data: Data, fit: Fit, near: Errors | None = None) -> Errors:
    """Sweep until the predictor settles. A mere guess takes its first working values from a sound fit."""
    errors = near or with_variances(data, data.errors(fit))
    fit = fit._replace(variances=errors.fit.variances)
    tolerance = np.sqrt(TOLERANCE) if data.large else TOLERANCE  # there, each sweep closes most of the gap
    working = _working(data, errors)
    for sweep in range(MOST_STEPS):
        before = errors
        errors = with_variances(data, data.errors(_swept(data, fit, *working)))
        if fit.scales:
            errors = data.errors(_with_scales(data, errors))
        fit = errors.fit
        data.settings.tick(f"rank {fit.rank}")
        information = errors.precisions * errors.slope**2
        moves = (errors.predictor - before.predictor) ** 2
        moves += (np.sqrt(errors.variance) - np.sqrt(before.variance)) ** 2
        if (sweep or not near) and information @ moves <= tolerance * (information @ errors.variance):
            break
        new = _working(data, errors, working)
        if fit.likelihood.link != IDENTITY or not fit.likelihood.even:
            new = tuple(old + STEP * (each - old) for old, each in zip(working, new, strict=True))
        working = new
    return errors


def with_variances(data: Data, errors: Errors) -> Errors:
    """With the likeliest σ² and τ², raised where the cells that inform the fit err by more than they say.

    Where hits are rare, the quiet background makes the noise look small, and the fit would chase each hit.
    This is a sandwich correction of the posterior's scale (Lyddon, Holmes and Walker, 2019, "General
    Bayesian updating and the loss-likelihood bootstrap", arXiv 1709.07616).
    """
    fit = errors.fit
    weights = errors.robust_weights
    variances = data.variances.likeliest(weights * errors.squared, weights * errors.scatters / errors.spread)
    errors = errors._replace(fit=fit._replace(variances=variances))
    leverages = np.minimum(errors.leverages, 1.0)
    squares = errors.precisions * errors.spread * errors.squared
    dispersion = max(1.0, float(leverages @ squares / (leverages.sum() or 1.0)) - OVERDISPERSED)
    if fit.interactions and fit.likelihood.link != IDENTITY and fit.likelihood.kind != BERNOULLI:
        squares = (errors.means - errors.means.mean()) ** 2 / data.variances.unit
        hits = squares.sum() ** 2 / (squares @ squares or 1.0)  # the cells that carry the variance
        dispersion = max(dispersion, FEW_HITS / (FEW_HITS + hits) * data.variances.unit / sum(variances))
    variances = Variances(dispersion * variances.noise, dispersion * variances.residual)
    return errors._replace(fit=fit._replace(variances=variances, dispersion=dispersion))


def _swept(data: Data, fit: Fit, weights: Floats, pulls: Floats) -> Fit:
    """Each factor and each interaction in turn, given the cells' weights and weighted working values."""
    design = data.design
    for term in fit.interactions:
        pulls = pulls - weights * term.mean.take(term.codes(design.levels))
    sides = list(fit.sides)
    for factor, seen in enumerate(design.seen):
        sides[factor] = updated(sides[factor], *design.normal_equations(factor, sides, weights, pulls), seen)
    if fit.interactions:
        gradients = pulls - weights * predictor(sides, ()).means(data.seen.arms)
        fit = fit._replace(interactions=backfitted(fit.interactions, design.levels, weights, gradients))
    return fit._replace(sides=balanced(sides))


def _working(data: Data, errors: Errors, old: tuple[Floats, ...] = ()) -> tuple[Floats, ...]:
    """Each cell's weight, and its working value times that weight. The ``old`` may be overwritten."""

    def plain(at: slice) -> tuple[Floats, Floats]:
        weights = cell_weight(data.seen.counts[at], *errors.fit.variances)
        return weights, weights * data.seen.means[at]

    def linearised(own: Errors) -> tuple[Floats, Floats]:
        weights, gradients = own.linearised()
        return weights, weights * own.predictor + gradients

    return blockwise(plain, data.seen.size, old) if errors.fit.plain else data.each(errors, linearised)


def _with_scales(data: Data, errors: Errors) -> Fit:
    """Each level's own scale of noise, one factor at a time."""
    squares, counts = data.each(errors, lambda own: (own.standardised * own.robust_weights, 1 + own.freedoms))
    scales = []
    for factor, old in enumerate(errors.fit.scales):
        total = old * data.design.totals(factor, squares)
        new = (total + IMAGINED_ERRORS) / (data.design.totals(factor, counts) + IMAGINED_ERRORS)
        scales.append(np.minimum(new, IMAGINED_ERRORS))  # with no cap, levels of zeros would take σ to 0
        squares *= (old / scales[-1]).take(data.design.levels[factor])
    return errors.fit._replace(scales=tuple(scales))

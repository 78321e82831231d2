"""Leave-one-out predictions with no refit, by the cavity method.

A cell's weight w and gradient g are taken out of the Gaussian of each of its levels, which moves that
level by −C·x·g/(1 − w·xᵀCx), for its covariance C and the cell's regressors x (Opper and Winther, 2000,
"Gaussian processes for classification: mean-field algorithms", Neural Computation 12).
"""

import math

import numpy as np

from lowrank_envs.support.checks import Floats

from ..likelihood import moments_of_mean
from ..priors import JITTER
from .data import Data, Errors

LEAST_KEPT = 0.03
"""The least share of its error's variance that a cell is taken to show: high leverages are only rough."""


def cautiously_left_out(data: Data, errors: Errors, simpler: Floats | None = None) -> Floats:
    """The predictions by which a fit competes with others.

    Where a fit interpolates a cell, the exact step is one small number over another, so even its sign is
    rounding error; yet capped leverages flatter the fit. There it knows no more than a ``simpler`` model,
    by default the overall mean, whose prediction stands in if it is the worse.
    """
    exact = left_out(data, errors, JITTER) - errors.means
    capped = left_out(data, errors) - errors.means
    plain = (errors.means.mean() if simpler is None else simpler) - errors.means
    worse = np.where(np.abs(plain) > np.abs(capped), plain, capped)
    return errors.means + np.where(np.abs(exact) > np.abs(worse), worse, exact)


def left_out(data: Data, errors: Errors, least_kept: float = LEAST_KEPT) -> Floats:
    """What a fit would predict for each cell of the sample without that cell, before any bounds.

    A level keeps at least the share ``least_kept`` of its precision.
    """
    fit = errors.fit
    weights, gradients = errors.linearised()
    variance = errors.variance.copy()
    levels = data.sample.design.levels
    regressors = [side.regressors().take(at, axis=0) for side, at in zip(fit.sides, levels, strict=True)]
    predictor = np.zeros(len(weights))
    loadings = np.ones((len(weights), fit.rank))

    def step(leverage: Floats) -> Floats:
        kept = np.maximum(1 - weights * leverage, least_kept)
        variance[:] += leverage / kept - leverage
        return gradients / kept

    for factor, (side, at) in enumerate(zip(fit.sides, levels, strict=True)):
        others = math.prod(regressors[:factor] + regressors[factor + 1 :], start=np.ones_like(regressors[0]))
        moves = np.einsum("ikl,il->ik", side.cov.take(at, axis=0), others)
        cavity = side.mean.take(at, axis=0) - moves * step(np.einsum("ik,ik->i", moves, others))[:, None]
        predictor += cavity[:, 0]
        loadings *= cavity[:, 1:]
    for term in fit.interactions:
        codes = term.codes(levels)
        own = term.variance.take(codes)
        predictor += term.mean.take(codes) - own * step(own)
    predictions = moments_of_mean(fit.likelihood, predictor + loadings.sum(axis=1), variance)[0]
    # Each level's prior was learned from the same cells. As in generalised cross-validation, errors
    # are raised by the share of the cells that the covariances of the loadings use up.
    width = fit.rank + 1
    learned = sum(min(width * (width + 1) // 2, len(seen) * width) - 1 for seen in data.design.seen)
    used = learned / data.seen.size * np.minimum(errors.robust_weights, 1.0)
    return errors.means - (errors.means - predictions) / np.maximum(1 - used, LEAST_KEPT)

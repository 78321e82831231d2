"""From a fit to the model that is read at any entry."""

import numpy as np

from ...spectral.svd import product_svd
from ..likelihood import variance_function
from ..low_rank import LowRankModel, OwnResults, total
from ..priors import Units
from ..residual import Variances
from .data import Data, Errors, Fit
from .predictors import mean_factors, predictor, variance_factors

SURE = 0.97
"""The probability past which the data are said to show a residual."""
NEGLIGIBLE = 0.01
"""A residual that moves entries by less than this share is not worth holding the cells for."""


def summarised(data: Data, errors: Errors, method: str) -> LowRankModel:
    """The model of a fit, under the name ``method``."""
    fit = errors.fit
    seen = data.seen
    (noise, residual), chance = data.variances.posterior(errors.squared, errors.scatters / errors.spread)
    own = None
    if residual * seen.counts.max() > NEGLIGIBLE * noise:
        own = OwnResults(seen.arms, seen.counts, seen.means)
        if fit.likelihood.heavy:  # a lone outlier is no reason to move its entry
            (weights,) = data.each(errors, lambda each: (np.where(each.freedoms, 1.0, each.robust_weights),))
            own = own._replace(counts=seen.counts * np.minimum(weights, 1.0))
    # Where the data leave open how much is residual, errors allow for most of it.
    share = residual / (noise + residual)
    allowance = residual if chance > SURE else (noise + residual) * min(share * (1 + share) ** 2, 1.0)
    allowance *= fit.dispersion / np.mean(variance_function(fit.likelihood, errors.fitted))
    typical = float(np.mean(errors.spread))
    information = np.mean(errors.precisions * errors.slope**2) * seen.size
    spread = errors.predictor.var() + errors.variance.mean()
    return LowRankModel(
        shape=seen.shape,
        method=method,
        likelihood=fit.likelihood,
        predictor=predictor(fit.sides, fit.interactions, 1 / information),
        prior=Units(errors.predictor.mean(), spread) if errors.variance.any() else None,
        variances=Variances(typical * noise, typical * residual),
        rank=_rank(fit, data),
        has_residual=chance > SURE,
        unexplained=typical * allowance,
        scales=fit.scales,
        own=own,
    )


def _rank(fit: Fit, data: Data) -> int:
    """The components that stand above their own error. In a matrix, effects count if none holds them."""
    if len(fit.sides) != 2:
        return max(fit.rank, 1)
    rows, cols = (side.take(seen) for side, seen in zip(fit.sides, data.design.seen, strict=True))
    error = total(variance_factors(rows, cols)) / (fit.rank + 1)
    left, right = mean_factors(rows, cols)
    u, values, v = product_svd(left - left.mean(axis=0), right - right.mean(axis=0), left.shape[1])
    clear = values**2 > error
    rank = int(clear.sum())
    for own, other, basis in ((left, right, u[:, clear]), (right, left, v[:, clear])):
        effects = (own - own.mean(axis=0)) @ other.mean(axis=0)
        rest = effects - basis @ (basis.T @ effects)
        rank += int(len(other) * (rest @ rest) > error)
    return min(max(rank, 1), len(left), len(right))

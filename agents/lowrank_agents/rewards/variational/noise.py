"""Reading the kind of noise from a fit's errors: how it grows with the mean, by level, and in the tails."""

import math

import numpy as np

from lowrank_envs.support.checks import Bools, Floats

from .. import kinds, links
from ..likelihood import POISSON, SKEWED, averaged
from ..priors import JITTER
from ..residual import cell_weight, own_share
from .data import Data, Errors, Fit
from .design import Design
from .sweeps import improve

MOST_SKEWNESS = 0.1
"""Past this, to play down large errors would bias the mean: about that of log-normal noise of 20%."""
LARGE_SHARE = 0.25
"""With more of the rewards at one value, or of the errors residual, large errors are no outliers."""


def with_noise(data: Data, errors: Errors) -> Errors:
    """The fit, settled under the variance function, the levels' scales and the tails that its errors show."""
    if not data.settings.learns_noise:
        return errors
    fit = _learned(data.sample, errors)
    return errors if fit.plain and errors.fit.plain else improve(data, fit)


def _learned(data: Data, errors: Errors) -> Fit:
    fit = errors.fit
    usual = data.likelihood.linked(fit.likelihood.link, fit.likelihood.origin, fit.likelihood.unit)
    if sum(fit.variances) < JITTER * data.variances.unit:  # errors of rounding have no kind
        return fit._replace(likelihood=usual, scales=())
    # A cell pulls the fit toward itself by its leverage, which would make the least known look quiet.
    weights = cell_weight(errors.counts, *fit.variances) / np.maximum(1 - errors.leverages, LARGE_SHARE)
    signed = (errors.means - errors.fitted) * np.sqrt(weights)
    squares = signed**2 + errors.scatters / fit.variances.noise
    freedoms = 1 + errors.freedoms
    # The fitted means keep that pull. So skewed noise shows as a V that rises, as in an exponential family,
    # even where the means are flat.
    likelihood = kinds.with_variance(usual, errors.fitted, squares, freedoms)
    likelihood = links.fit_for_link(likelihood, float(errors.fitted.mean()))
    if likelihood.kind == POISSON and kinds.PILE * len(np.unique(data.seen.lows)) > data.seen.size:
        likelihood = likelihood._replace(kind=SKEWED)  # the values of counts would recur
    # What may be residual is signal yet to be found, so no cell is taken to be quieter than that share.
    share = own_share(1.0, *fit.variances)
    likelihood = likelihood._replace(least=max(likelihood.least, share))
    spreads = averaged(likelihood, errors.predictor, errors.variance)[2]
    scales: tuple[Floats, ...] = ()
    if _levels_differ(data.design, squares / spreads / freedoms, errors.freedoms == 0):
        scales = fit.scales or tuple(np.ones(size) for size in data.design.shape)
        spreads *= math.prod(own[at] for own, at in zip(scales, data.design.levels, strict=True))
    pile = max(np.mean(errors.means == end) for end in (errors.means.min(), errors.means.max()))
    signed /= np.sqrt(spreads)
    skewness = abs(signed.mean() - np.median(signed)) * math.sqrt(freedoms.mean())
    if max(pile, share * bool(scales)) <= LARGE_SHARE and skewness < MOST_SKEWNESS * signed.std():
        likelihood = kinds.with_tails(likelihood, squares / spreads, freedoms)
    return fit._replace(likelihood=likelihood, scales=scales)


def _levels_differ(design: Design, squares: Floats, single: Bools) -> bool:
    """Whether cells of one level have errors of a like size. Sizes are capped, so outliers cannot fake it."""
    sizes = np.minimum(squares, np.quantile(squares, 0.95))
    for kind in (single, ~single):
        sizes[kind] -= sizes[kind].sum() / max(kind.sum(), 1)
    products = 0.0
    variance = 0.0
    for factor in range(len(design.shape)):
        totals, second, fourth = (design.totals(factor, sizes**power) for power in (1, 2, 4))
        products += np.sum(totals**2 - second)
        variance += 2 * np.sum(second**2 - fourth)
    return bool(products > kinds.EVIDENCE * np.sqrt(max(variance, 0.0)))

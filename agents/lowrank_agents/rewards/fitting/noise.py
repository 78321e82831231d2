"""Reading the kind of noise from a fit's errors: how it grows with the mean, by level, and in the tails."""

import math

import numpy as np

from lowrank_envs.support.checks import Floats

from .. import kinds
from ..likelihood import averaged
from ..residual import cell_weight, own_share
from .data import Data, Fit
from .sweeps import with_variances

LEVELS_DIFFER = 4.0
"""Standard errors by which the levels' noise must differ more than chance before each gets a scale."""
MOSTLY_NOISE = 0.25
"""With a larger share of residual, large errors in noisy levels are structure and no outliers."""
LARGEST_PILE = 0.25
"""With more of the rewards at one value, as with rare purchases, the others are no outliers."""


def learned(data: Data, fit: Fit) -> Fit:
    """The fit with the variance function, the levels' scales and the tails that its errors show."""
    errors = data.errors(fit)
    # A cell pulls the fit toward itself by its leverage, which would make the least known look quiet.
    leverages = data.cells.leverages(fit, errors)
    signed = errors.error * np.sqrt(cell_weight(data.cells.counts, *fit.variances) * (1 + leverages))
    squares = signed**2 + data.cells.scatters / fit.variances.noise
    freedoms = 1 + data.cells.freedoms
    likelihood = kinds.with_variance(fit.likelihood, errors.fitted, squares, freedoms)
    # What may be residual is signal yet to be found, so no cell is taken to be quieter than that share.
    share = own_share(1.0, *fit.variances)
    likelihood = likelihood._replace(least=max(likelihood.least, share))
    spreads = averaged(likelihood, errors.predictor, errors.variance)[2]
    scales: tuple[Floats, ...] = ()
    if _levels_differ(data, squares / spreads / freedoms):
        scales = fit.scales or tuple(np.ones(size) for size in data.design.shape)
        spreads = spreads * math.prod(own[at] for own, at in zip(scales, data.design.levels, strict=True))
    pile = max(
        np.mean(data.cells.means == extreme) for extreme in (data.cells.means.min(), data.cells.means.max())
    )
    explained = bool(scales) and share > MOSTLY_NOISE
    if (
        not explained
        and pile < LARGEST_PILE
        and kinds.is_symmetric(signed / np.sqrt(spreads), freedoms.mean())
    ):
        likelihood = kinds.with_tails(likelihood, squares / spreads, freedoms)
    fit = fit._replace(likelihood=likelihood, scales=scales)
    return with_variances(data.sample, fit)


def _levels_differ(data: Data, squares: Floats) -> bool:
    """Whether cells of one level have errors of a like size. Sizes are capped, so outliers cannot fake it."""
    single = data.cells.freedoms == 0
    sizes = np.minimum(squares, np.quantile(squares, 0.95))
    for kind in (single, ~single):
        sizes[kind] -= sizes[kind].sum() / max(kind.sum(), 1)
    products = 0.0
    variance = 0.0
    for factor in range(len(data.design.shape)):
        totals, second, fourth = (data.design.totals(factor, sizes**power) for power in (1, 2, 4))
        products += np.sum(totals**2 - second)
        variance += 2 * np.sum(second**2 - fourth)
    return bool(products > LEVELS_DIFFER * np.sqrt(max(variance, 0.0)))

"""The models that variational Bayes fits to one log, each with its leave-one-out predictions."""

from functools import cache

from lowrank_envs.support.checks import Floats

from ..likelihood import IDENTITY, Likelihood, clip
from ..residual import Variances
from ..stacking import Candidate
from .data import Data, Errors, Fit, spaced
from .interactions import first_interactions
from .leave_one_out import cautiously_left_out
from .levels import flat
from .rank import grown
from .summary import summarised
from .sweeps import improve, start, with_variances

MEAN = "overall mean"
THINNING = 8
"""If one cell in so many leaves plenty for each level, the fit to those is the first guess for all."""


def mean(data: Data) -> Candidate:
    """One mean for all entries, which differ only by their residuals."""
    sides = flat(data.seen.shape, data.units.centre)
    errors = data.errors(Fit(sides, data.likelihood, Variances(data.variances.unit, 0.0)))
    others = (data.seen.means.sum() - errors.means) / max(data.seen.size - 1, 1)
    return Candidate(others, lambda: summarised(data, with_variances(data, errors), MEAN))


def effects(data: Data, likelihood: Likelihood, interactions: bool = False) -> Candidate:
    """A random effect for each level and, if asked, for each combination of a few factors' levels."""
    fit = start(data, likelihood)
    if interactions:
        variance = data.units.variance if likelihood.link == IDENTITY else 1.0
        fit = fit._replace(interactions=first_interactions(data.seen.shape, data.seen.size, variance))
    return _candidate(data, improve(data, fit))


def low_rank(data: Data, likelihood: Likelihood) -> list[Candidate]:
    """The effects with as many components as the data support; then, on few cells, the effects alone."""
    if data.seen.size > THINNING * data.design.step:
        some = data.seen.take(spaced(data.seen.size, data.seen.size // THINNING))
        thinned = Data(some, data.likelihood, data.settings._replace(quick=True))
        first = grown(thinned, improve(thinned, start(thinned, likelihood)))
        return [_candidate(data, grown(data, improve(data, first.fit)))]
    first = improve(data, start(data, likelihood))
    last = grown(data, first)
    additive = _candidate(data, first)
    return [additive] if last is first else [_candidate(data, last, additive.left_out), additive]


def _candidate(data: Data, errors: Errors, simpler: Floats | None = None) -> Candidate:
    method = "additive model"
    if errors.fit.rank or errors.fit.interactions:
        method = "low rank" if errors.fit.rank else "effects and interactions"
    predictions = clip(data.likelihood, cautiously_left_out(data, errors, simpler))
    return Candidate(predictions, cache(lambda: summarised(data, errors, method)))

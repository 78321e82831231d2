"""The expected next value (P̂·V)ᵢ of each row: how uncertain it is, and what shrinkage took from it."""

import numpy as np

from lowrank_envs.support.checks import Floats

from .estimate import TransitionEstimate

_SAMPLES_PER_COMPONENT = 3  # a sample tells less about its row's components than if its own were seen
_PRIOR_COMPONENTS = 2  # the worth of the prior on a row's components
_ALIGNED = 3.0  # times what chance gives
_OUT_OF_SAMPLE = 0.75  # of a slope fitted to the estimate's own samples, as measured on mixtures
_CLEAR = 3.0  # standard errors
_ROUNDING = 1e-12  # of a square of values that are scaled to at most 1


def standard_errors(estimate: TransitionEstimate, values: Floats) -> Floats:
    """A rough standard error of each row's expected next value, from its Dirichlet posteriors."""
    values = values - values.mean()
    rows = estimate.row_factors
    means = estimate.col_factors @ values
    variance = _moments(estimate, values)[1]
    between = np.clip(rows.sum(axis=1) * (rows @ means**2) - (rows @ means) ** 2, 0, variance)
    components_seen = (estimate.visits + estimate.borrowed) / _SAMPLES_PER_COMPONENT + _PRIOR_COMPONENTS
    samples = np.minimum(estimate.visits + estimate.strength, estimate.visits.sum())
    return np.sqrt(between / components_seen + variance / (samples + 1))


def component_span(estimate: TransitionEstimate, values: Floats) -> float:
    """How far apart the low-rank part puts the expected next values of the rows."""
    weights = estimate.row_factors.sum(axis=1)
    means = (estimate.row_factors @ (estimate.col_factors @ values))[weights > 0] / weights[weights > 0]
    return float(np.ptp(means)) if len(means) else 0.0


def corrections(estimate: TransitionEstimate, values: Floats) -> Floats:
    """What to add to P̂·V, judging by the values that each row's own samples led to.

    The factors are shrunk by what suits a V unrelated to them. That is too much for a V that lines up with
    the components, and structure too faint to be found among all directions can show along this one.
    Both corrections are zero unless the samples show them clearly, and fade as samples grow.
    """
    values = values - values.mean()
    visits = estimate.visits
    n = visits.sum()
    if not n or not estimate.rank or not values.any():
        return np.zeros(len(values))
    scale = np.abs(values).max()
    values = values / scale
    expected, variance = _moments(estimate, values)
    seen = estimate.counts @ values / np.where(visits > 0, visits, 1)
    stretch = _stretch(estimate, values, expected, seen)

    residuals = seen - expected - stretch
    noise = variance[visits > 0]
    excess = (visits @ residuals**2 - noise.sum()) / n
    if n * excess <= _CLEAR * np.sqrt(2 * noise @ noise) + _ROUNDING:
        return scale * stretch
    signal = visits * excess
    return scale * (stretch + residuals * signal / np.where(visits > 0, signal + variance, 1))


def _stretch(estimate: TransitionEstimate, values: Floats, expected: Floats, seen: Floats) -> Floats:
    """How much further from their mean the rows' expectations belong, if V lines up with the components."""
    visits = estimate.visits
    contrasts = estimate.col_factors - estimate.col_factors.mean(axis=0)
    deviations = expected - visits @ expected / visits.sum()
    aligned = ((contrasts @ values) ** 2).sum()
    by_chance = _ALIGNED * (contrasts**2).sum() * values.var()
    if aligned <= by_chance or visits @ deviations**2 <= _ROUNDING * visits.sum():
        return np.zeros(len(values))
    slope = _OUT_OF_SAMPLE * (visits * deviations) @ seen / (visits @ deviations**2)
    return max(slope - 1, 0) * (1 - by_chance / aligned) * deviations


def _moments(estimate: TransitionEstimate, values: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of the next value."""
    expected = estimate.operator @ values
    return expected, np.maximum(estimate.operator @ values**2 - expected**2, 0)

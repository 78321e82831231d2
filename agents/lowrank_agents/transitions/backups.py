"""The expected next value (P̂·V)ᵢ of each row: how uncertain it is, and what shrinkage took from it."""

import numpy as np

from lowrank_envs.support.checks import Floats

from .estimate import TransitionEstimate

_ALIGNED = 3.0  # times what chance gives
_OUT_OF_SAMPLE = 0.75  # of a slope fitted to the estimate's own samples, as measured on mixtures


def standard_errors(estimate: TransitionEstimate, values: Floats) -> Floats:
    """A rough standard error of each row's expected next value, from its Dirichlet posteriors."""
    values, rows = values - values.mean(), estimate.row_factors
    means, spread = estimate.col_factors @ values, _moments(estimate, values)[1]
    hidden = rows.sum(axis=1) * (rows @ means**2) - (rows @ means) ** 2
    # A sample tells less about its row's components than it would if its own component were seen.
    hidden = np.clip(hidden, 0, spread) / (estimate.visits / 3 + 2)
    worth = np.minimum(estimate.visits + estimate.strength, estimate.visits.sum())
    return np.sqrt(hidden + spread / (worth + 1))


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
    values, visits, n = values - values.mean(), estimate.visits, estimate.visits.sum()
    if not n or not values.any():
        return np.zeros(len(values))
    values, scale = values / np.abs(values).max(), np.abs(values).max()
    expected, spread = _moments(estimate, values)
    seen = estimate.counts @ values / np.maximum(visits, 1)
    contrasts, varying = (
        estimate.col_factors - estimate.col_factors.mean(axis=0),
        expected - visits @ expected / n,
    )
    aligned, by_chance = ((contrasts @ values) ** 2).sum(), _ALIGNED * (contrasts**2).sum() * values.var()
    stretch = np.zeros(len(values))
    if aligned > by_chance and visits @ varying**2 > 1e-12 * n:
        slope = _OUT_OF_SAMPLE * (visits * varying) @ seen / (visits @ varying**2)
        stretch = max(slope - 1, 0) * (1 - by_chance / aligned) * varying
    missed, noise = seen - expected - stretch, spread[visits > 0]
    excess = (visits @ missed**2 - noise.sum()) / n
    if n * excess <= 3 * np.sqrt(2 * noise @ noise) + 1e-12:
        return scale * stretch
    return scale * (stretch + missed * visits * excess / (visits * excess + spread + 1e-300))


def _moments(estimate: TransitionEstimate, values: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of the next value."""
    expected = estimate.operator @ values
    return expected, np.maximum(estimate.operator @ values**2 - expected**2, 0)

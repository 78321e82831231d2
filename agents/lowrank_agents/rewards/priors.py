"""The priors and limits that the methods of inference share. Priors take their scale from the data."""

from typing import NamedTuple

from .likelihood import Likelihood
from .observations import Observations

RESIDUAL_ODDS = 3.0
"""The odds that there is a residual."""
RESOLUTION = 1e-8
"""The least spread of rewards, relative to their size, that sums of squares in 64 bits can resolve."""
JITTER = 1e-9
"""A negligible share of a variance. Added to a diagonal, it keeps a covariance positive definite."""
MOST_STEPS = 30
"""Of any iterative fit. They settle in about ten, unless the rewards have no noise."""


class Units(NamedTuple):
    """Where rewards lie and how far they spread: the mean of the cells, and the variance of one reward."""

    centre: float
    variance: float


def units_of(seen: Observations, noise_std: float | None = None) -> Units:
    """The units of at least one observation, given σ if it is known. The variance is never zero."""
    centre = float(seen.means.mean())
    variance = float(seen.means.var()) + seen.scatter / seen.total + (noise_std or 0.0) ** 2
    return Units(centre, max(variance, (RESOLUTION * centre) ** 2) or 1.0)


def share_concentration(likelihood: Likelihood, units: Units) -> float:
    """The b of the Beta(1, b) prior on the residual's share τ²/(σ² + τ²).

    It is 1, for a uniform share, unless rewards spread further than their mean lies from a bound, as rare
    clicks do. Means spread no further than that as a rule, so the rest is noise.
    """
    room = min(units.centre - likelihood.low, likelihood.high - units.centre)
    return max(1.0, units.variance / room**2) if room > 0 else 1.0

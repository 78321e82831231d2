"""The priors of the reward model. They take their centre and scale from the data, so units do not matter.

    η = offset + Σ_f effect_f[level] + Σ_k Π_f loading_f[level, k],    mean = g(η) + residual

The levels of one factor draw their effect and loadings from one Gaussian. Its mean and covariance are
learned, under a normal-inverse-Wishart prior.
"""

from typing import NamedTuple

from .observations import Observations

RESIDUAL_ODDS = 3.0
"""The odds that there is a residual. Its share τ²/(σ² + τ²) is then uniform."""
RESOLUTION = 1e-8
"""The least spread of rewards, relative to their size, that sums of squares in 64 bits can resolve."""


class Units(NamedTuple):
    """Where rewards lie and how far they spread: the mean of the cells, and the variance of one reward."""

    centre: float
    variance: float


def units_of(seen: Observations, noise_std: float | None = None) -> Units:
    """The units of at least one observation, given σ if it is known. The variance is never zero."""
    centre = float(seen.means.mean())
    variance = float(seen.means.var()) + seen.scatter / seen.total + (noise_std or 0.0) ** 2
    return Units(centre, max(variance, (RESOLUTION * centre) ** 2) or 1.0)

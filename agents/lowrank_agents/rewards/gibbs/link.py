"""The scale on which the sampler works: the means themselves, or the logarithm that the fit offers.

Under a log link, the model is Gaussian on the transformed means of the cells. The link is chosen by the
profile likelihood of Box and Cox (1964), "An Analysis of Transformations". Here η rises with the reward.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats

from .. import kinds, links
from ..likelihood import BERNOULLI, IDENTITY, LOG, Likelihood, mean_of, slope_at
from ..observations import Observations


class Stated(NamedTuple):
    """What the user says of the rewards; None is learned."""

    noise_std: float | None = None
    noise: str | None = None
    bounds: kinds.Bounds | None = None

    def require_possible(self, seen: Observations, rewards: Floats) -> None:
        """Refuse further rewards that the stated kind of noise cannot give."""
        if self.noise in (None, "gaussian"):
            return
        values = np.append(rewards, [seen.lowest, seen.highest] if seen.total else [])
        together = Observations.of((1,), np.zeros(len(values), np.int64), values)
        kind = kinds.from_values(together, self.noise, self.bounds)
        if kind.kind == BERNOULLI and not kind.low <= values.min() <= values.max() <= kind.high:
            raise ValueError(
                f"noise='bernoulli' needs rewards within bounds={self.bounds}, "
                f"but they span [{values.min():g}, {values.max():g}]"
            )


def direction(link: Likelihood) -> float:
    """−1 where the fit's predictor falls as the reward rises, and otherwise 1."""
    return 1.0 if link.link == IDENTITY else math.copysign(1.0, link.unit)


def to_link(link: Likelihood, means: Any) -> Any:
    """η at these means; past the link's range, its value at the end."""
    if link.link == IDENTITY:
        return means
    with np.errstate(divide="ignore"):
        return direction(link) * np.log(np.clip((means - link.origin) / link.unit, 0, 1))


def from_link(link: Likelihood, predictors: Any) -> Any:
    """The means at these η."""
    return mean_of(link, direction(link) * predictors)


def transformed(link: Likelihood, seen: Observations) -> tuple[Floats, Floats]:
    """Each cell's mean on the link's scale, and its scatter there by the delta method."""
    return to_link(link, seen.means), seen.scatters / slope_at(link, seen.means) ** 2


def holds(link: Likelihood, seen: Observations) -> bool:
    """Whether all rewards lie within the link's range."""
    low, high = sorted((link.origin, link.origin + link.unit))
    return link.link == IDENTITY or low < seen.lowest <= seen.highest < high


def best_link(likelihood: Likelihood, seen: Observations, current: Likelihood) -> Likelihood:
    """The likelihood, or its form with a log link. A ``current`` log link keeps its range, if that holds."""
    if seen.two_valued or not np.ptp(seen.means):
        return likelihood
    logs = [link for link in links.curved(likelihood, seen) if link.link == LOG]
    if logs and current.link == LOG and holds(current, seen):
        logs = [current]
    candidates = [link for link in (likelihood, *logs) if holds(link, seen)]
    return max(candidates, key=lambda link: _evidence(link, seen))


def _evidence(link: Likelihood, seen: Observations) -> float:
    """The log-likelihood of Gaussian means and Gaussian noise on the link's scale, with the Jacobian."""
    means, scatters = transformed(link, seen)
    weights = seen.counts if seen.scatter else np.ones(seen.size)
    variances = np.array([means.var(), scatters.sum()])
    spread = np.log(np.where(variances > 0, variances, 1.0)) @ [seen.size, weights.sum() - seen.size]
    return float(-spread / 2 - weights @ np.log(np.abs(slope_at(link, seen.means))))

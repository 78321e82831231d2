"""The likelihood: how rewards vary about their mean, and how that mean follows the low-rank part.

The low-rank part η gives the mean g(η), through a link. A reward has the variance σ²·V(mean) and the
residual τ²·V(mean), where the variance function V is quadratic: that covers Gaussian, Bernoulli, Poisson,
gamma and negative binomial rewards (McCullagh and Nelder, 1989, "Generalized linear models").

``Likelihood`` is a record of numbers, and its functions take numbers or arrays. ``kinds`` learns one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats

NOISES = ("gaussian", "bernoulli", "poisson", "skewed", "heavy")
GAUSSIAN, BERNOULLI, POISSON, SKEWED, HEAVY = range(5)
IDENTITY, LOG, LOGIT = range(3)
_LEAN = 1.75  # the skew of an uncertain rate or scale over that of a gamma: 1.5 if log-normal, 2 if inverse
_LARGEST_PREDICTOR = 25.0  # past this, 64 bits would lose the distance from a bound, and so the slope
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)  # quadrature, exact up to the ninth moment
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()


class Likelihood(NamedTuple):
    """A kind of reward. The default is Gaussian noise on an unbounded mean. Give floats for floats.

    Attributes:
        kind: a position in ``NOISES``.
        low: the least that a mean can be.
        high: the most that it can be.
        link: ``IDENTITY``, ``LOG`` or ``LOGIT``: η is the mean, log x with x ≤ 1, or log(x/(1 − x)).
        origin: with ``unit``, gives the position x = (mean − origin)/unit that a curved link works on.
        unit: negative where rewards run down from a ceiling.
        zero: V = constant + linear·d + quadratic·d², for d = mean − zero.
        constant: see ``zero``.
        linear: see ``zero``.
        quadratic: see ``zero``.
        least: the smallest value of V, so that no cell has an infinite weight.
        freedom: the degrees of freedom of Student noise; infinite unless there are outliers.
    """

    kind: int = GAUSSIAN
    low: float = -math.inf
    high: float = math.inf
    link: int = IDENTITY
    origin: float = 0.0
    unit: float = 1.0
    zero: float = 0.0
    constant: float = 1.0
    linear: float = 0.0
    quadratic: float = 0.0
    least: float = 1.0
    freedom: float = math.inf

    @property
    def name(self) -> str:
        return NOISES[self.kind]

    @property
    def even(self) -> bool:
        """Whether the variance is the same at every mean."""
        return not (self.linear or self.quadratic)

    @property
    def heavy(self) -> bool:
        """Whether the noise is Student's, so that large errors are played down."""
        return math.isfinite(self.freedom)

    def linked(self, link: int, origin: float, unit: float) -> "Likelihood":
        return self._replace(link=link, origin=origin, unit=unit)


def clip(likelihood: Likelihood, mean: Any) -> Any:
    """The nearest mean within the support."""
    return np.minimum(np.maximum(mean, likelihood.low), likelihood.high)


def variance_function(likelihood: Likelihood, mean: Any) -> Any:
    """V(mean). It is 1 for Gaussian rewards. For two-valued ones it is the variance itself, so σ² = 1."""
    d = clip(likelihood, mean) - likelihood.zero
    value = likelihood.constant + d * (likelihood.linear + d * likelihood.quadratic)
    return np.maximum(value, likelihood.least)


def mean_of(likelihood: Likelihood, predictor: Any) -> Any:
    """g(η), the inverse of the link. The identity is not clipped."""
    if likelihood.link == IDENTITY:
        return predictor * 1.0
    odds = np.exp(np.minimum(np.maximum(predictor, -_LARGEST_PREDICTOR), _LARGEST_PREDICTOR))
    if likelihood.link == LOG:
        return likelihood.origin + likelihood.unit * np.minimum(odds, 1.0)
    return likelihood.origin + likelihood.unit * odds / (1 + odds)


def slope_at(likelihood: Likelihood, mean: Any) -> Any:
    """g′(η), where g(η) = ``mean``."""
    if likelihood.link == IDENTITY:
        return 0.0 * mean + 1.0
    height = mean - likelihood.origin
    return height if likelihood.link == LOG else height * (1 - height / likelihood.unit)


def outlier_weight(likelihood: Likelihood, square: Any, count: Any) -> Any:
    """The factor on a cell's precision under Student noise: (ν + N)/(ν + ``square``); 1 with no outliers.

    ``square`` is the cell's sum of squared standardised errors, about N for an ordinary cell.
    """
    return (1 + count / likelihood.freedom) / (1 + square / likelihood.freedom)


def predictor_of(likelihood: Likelihood, mean: Any) -> Any:
    """The link itself: the η for which g(η) = ``mean``."""
    if likelihood.link == IDENTITY:
        return mean
    x = (mean - likelihood.origin) / likelihood.unit
    return np.log(x) if likelihood.link == LOG else np.log(x / (1 - x))


def averaged(likelihood: Likelihood, predictor: Floats, variance: Floats) -> tuple[Any, Any, Any]:
    """The expectations of g(η), g′(η) and V(g(η)), for a Gaussian η of that mean and variance."""
    if likelihood.link == IDENTITY and likelihood.even:
        return predictor, 1.0, 1.0
    means = mean_of(likelihood, predictor + np.multiply.outer(_NODES, np.sqrt(variance)))
    terms = means, slope_at(likelihood, means), variance_function(likelihood, means)
    return _NODE_WEIGHTS @ terms[0], _NODE_WEIGHTS @ terms[1], _NODE_WEIGHTS @ terms[2]


def moments_of_mean(likelihood: Likelihood, predictor: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of g(η), for a Gaussian η of that mean and variance."""
    if likelihood.link == IDENTITY:
        return predictor, variance
    means = mean_of(likelihood, predictor + np.multiply.outer(_NODES, np.sqrt(variance)))
    mean = _NODE_WEIGHTS @ means
    return mean, _NODE_WEIGHTS @ (means - mean) ** 2


def quantile(likelihood: Likelihood, mean: Floats, deviation: Floats, z: float) -> Floats:
    """The value z deviations from the mean of an uncertain mean reward, within the support.

    For rates, counts and scales it leans away from a bound as a gamma distribution does, by the cube of
    Wilson and Hilferty (1931); the skews from two bounds add. Other means may well lie on their bound.
    """
    if likelihood.kind not in (BERNOULLI, POISSON) and likelihood.quadratic <= 0:
        return clip(likelihood, mean + z * deviation)
    reach = _LEAN * deviation
    with np.errstate(divide="ignore", invalid="ignore"):
        skew = np.fmin(reach / (mean - likelihood.low), 1) - np.fmin(reach / (likelihood.high - mean), 1)
    step = z / 3 - skew / 9
    return clip(likelihood, mean + deviation * step * (3 + skew * step * (3 + skew * step)))

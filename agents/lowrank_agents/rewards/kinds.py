"""Learning the kind of reward: its support from the values, and its variance and tails from the errors."""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats

from .likelihood import BERNOULLI, GAUSSIAN, HEAVY, NOISES, POISSON, SKEWED, Likelihood, variance_function
from .observations import Observations

Bounds = tuple[float, float]

PILE = 5
"""Distinct cells that share an extreme value make it a bound. Fewer do so by rounding, or by chance."""
EVIDENCE = 4.0
"""The gain in log-likelihood that a richer kind of noise must show: by chance, about 1 in 400."""
LEAST_VARIANCE = 0.1
"""V near a bound, as a share of V at the mean reward. A fit there is too rough to trust a smaller one."""
FREEDOMS = (3.0, 6.0, 12.0)
"""The degrees of freedom tried for Student noise."""


def checked_settings(noise: Any, bounds: Any) -> tuple[str | None, Bounds | None]:
    """A user's ``noise=`` and ``bounds=``. An end of the bounds that is None or infinite is open."""
    if noise is not None:
        checks.one_of(noise, "noise", NOISES)
    if bounds is None:
        return noise, None
    if np.shape(bounds) != (2,):
        raise ValueError(f"bounds must be a pair (low, high), but got {bounds!r}")
    ends = [-math.inf if bounds[0] is None else bounds[0], math.inf if bounds[1] is None else bounds[1]]
    low, high = checks.floats(ends, "bounds").tolist()
    if not low < high:
        raise ValueError(f"bounds must have low below high, but got {bounds!r}")
    return noise, (low, high)


def from_values(seen: Observations, noise: str | None = None, bounds: Bounds | None = None) -> Likelihood:
    """What the values alone show, with no fit: the support, and whether rewards are two-valued.

    Args:
        seen: the observations.
        noise: a kind of noise that the user asserts.
        bounds: a support that the user asserts.

    Returns:
        A likelihood with the identity link: Bernoulli, the kind asserted, or else Gaussian.
    """
    if not seen.total:
        return Likelihood() if bounds is None else Likelihood(GAUSSIAN, *bounds)
    low, high = bounds or _support(seen)
    centre = float(np.average(seen.means, weights=seen.counts))
    if noise == "bernoulli" or (noise is None and _is_two_valued(seen, bounds)):
        return _bernoulli(seen, centre, *_two_values(seen, bounds))
    origin, unit = _position(low, high, centre, seen)
    likelihood = Likelihood(HEAVY if noise == "heavy" else GAUSSIAN, low, high, origin, unit)
    if noise in ("poisson", "skewed"):
        if math.isinf(low) and math.isinf(high):
            raise ValueError(f"noise={noise!r} needs rewards of one sign, or bounds=")
        shape = (0.0, 1.0, 0.0) if noise == "poisson" else (0.0, 0.0, 1.0)
        return _with_variance(likelihood, NOISES.index(noise), shape, centre)
    return likelihood._replace(freedom=FREEDOMS[0]) if noise == "heavy" else likelihood


def from_errors(likelihood: Likelihood, fitted: Floats, squares: Floats, freedoms: Floats) -> Likelihood:
    """The variance function and the tails that best explain a fit's errors. Bernoulli stays as it is.

    Args:
        likelihood: from ``from_values``, or from an earlier call.
        fitted: the mean at each cell.
        squares: each cell's sum of squared errors, in the rewards' units: ``scatters`` will do.
        freedoms: the number of errors in each sum: for ``scatters``, the count less one.

    Returns:
        The likelihood with its kind, V and degrees of freedom set. V is 1 at the mean of ``fitted``.
    """
    used = freedoms > 0
    if likelihood.kind == BERNOULLI or not squares[used].any():
        return likelihood
    centre = float(fitted.mean())
    fitted = fitted[used]
    squares = squares[used]
    freedoms = freedoms[used]
    best = likelihood
    best_score = -math.inf
    for kind, shape in _variance_shapes(likelihood):
        candidate = _with_variance(likelihood, kind, shape, centre)
        spreads = variance_function(candidate, fitted)
        for freedom in (math.inf, *FREEDOMS) if kind == GAUSSIAN else (math.inf,):
            score = _log_likelihood(squares / spreads, freedoms, freedom) - freedoms @ np.log(spreads) / 2
            score -= EVIDENCE * ((kind != GAUSSIAN) + math.isfinite(freedom))
            if score > best_score:
                best_score = score
                heavy = kind == GAUSSIAN and math.isfinite(freedom)
                best = candidate._replace(kind=HEAVY if heavy else kind, freedom=freedom)
    return best


def from_repeats(seen: Observations, noise: str | None = None, bounds: Bounds | None = None) -> Likelihood:
    """``from_values``, refined by the scatter within cells: all that can be learned with no fit."""
    likelihood = from_values(seen, noise, bounds)
    return likelihood if noise else from_errors(likelihood, seen.means, seen.scatters, seen.counts - 1)


def _support(seen: Observations) -> Bounds:
    """A pile at an extreme is a bound. Failing that, so is zero for rewards of one sign."""
    low = 0.0 if seen.lowest >= 0 else -math.inf
    high = 0.0 if seen.highest <= 0 and seen.lowest < 0 else math.inf
    if not seen.flat and np.count_nonzero(seen.lows == seen.lowest) >= PILE:
        low = seen.lowest
    if not seen.flat and np.count_nonzero(seen.highs == seen.highest) >= PILE:
        high = seen.highest
    return low, high


def _is_two_valued(seen: Observations, bounds: Bounds | None) -> bool:
    """Two values count only once they recur, and not merely as the repeats of two noiseless entries."""
    if bounds is not None:
        ends = {seen.lowest, seen.highest}
        return seen.two_valued and math.isfinite(bounds[1] - bounds[0]) and ends <= set(bounds)
    recurring = seen.size >= PILE or (seen.total >= PILE and seen.scatter > 0)
    return seen.binary or (seen.two_valued and not seen.flat and recurring)


def _two_values(seen: Observations, bounds: Bounds | None) -> Bounds:
    if bounds is not None and math.isfinite(bounds[1] - bounds[0]):
        return bounds
    if seen.two_valued and not seen.flat:
        return seen.lowest, seen.highest
    if seen.lowest >= 0 and seen.highest <= 1:
        return 0.0, 1.0
    if seen.flat:
        return min(seen.lowest, 0.0), max(seen.lowest, 0.0)
    raise ValueError("noise='bernoulli' needs rewards with two values, rates in [0, 1], or bounds=")


def _bernoulli(seen: Observations, centre: float, low: float, high: float) -> Likelihood:
    square = (high - low) ** 2
    rate = (seen.total * (centre - low) / (high - low) + 0.5) / (seen.total + 1)
    least = LEAST_VARIANCE * square * rate * (1 - rate)
    return Likelihood(BERNOULLI, low, high, low, high - low, 0.0, square, -square, least)


def _position(low: float, high: float, centre: float, seen: Observations) -> tuple[float, float]:
    """The origin, at the bound nearer to the mean reward, and the unit: to the other bound, or the mean."""
    if math.isinf(low) and math.isinf(high):
        return centre, (seen.highest - seen.lowest) or 1.0
    near, far = (low, high) if centre - low <= high - centre else (high, low)
    return near, ((far if math.isfinite(far) else centre) - near) or math.copysign(1.0, far - near)


def _variance_shapes(likelihood: Likelihood) -> list[tuple[int, tuple[float, float, float]]]:
    """Each kind that the support allows, with the coefficients of its V."""
    shapes = [(GAUSSIAN, (1.0, 0.0, 0.0))]
    if math.isfinite(likelihood.low) or math.isfinite(likelihood.high):
        shapes += [(POISSON, (0.0, 1.0, 0.0)), (SKEWED, (0.0, 0.0, 1.0))]
    if math.isfinite(likelihood.high - likelihood.low):
        shapes.append((POISSON, (0.0, 1.0, -1.0)))
    return shapes


def _with_variance(
    likelihood: Likelihood, kind: int, shape: tuple[float, float, float], centre: float
) -> Likelihood:
    x = (centre - likelihood.origin) / likelihood.unit
    typical = max(shape[0] + x * (shape[1] + x * shape[2]), 0.0) or 1.0
    constant, linear, quadratic = (coefficient / typical for coefficient in shape)
    least = LEAST_VARIANCE ** (2 if kind == SKEWED else 1)
    return likelihood._replace(kind=kind, constant=constant, linear=linear, quadratic=quadratic, least=least)


def _log_likelihood(squares: Floats, counts: Floats, freedom: float) -> float:
    """Of groups of Student errors that share a scale within each group, at the best overall scale."""
    total = counts.sum()
    scale = squares.sum() / total
    if math.isinf(freedom):
        return float(-total * (math.log(2 * math.pi * scale) + 1) / 2)
    for _ in range(5):
        weights = (freedom + counts) / (freedom + squares / scale)
        scale = weights @ squares / (weights @ counts)
    constant = gammaln((freedom + counts) / 2).sum() - len(counts) * gammaln(freedom / 2)
    kernel = (freedom + counts) @ np.log1p(squares / (freedom * scale))
    return float(constant - (total * math.log(freedom * math.pi * scale) + kernel) / 2)

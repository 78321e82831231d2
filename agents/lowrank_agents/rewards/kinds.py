"""Learning the kind of reward: its support from the values, and its variance and tails from the errors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import gammaln

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats

from .likelihood import (
    BERNOULLI,
    GAUSSIAN,
    HEAVY,
    NOISES,
    POISSON,
    SKEWED,
    Likelihood,
    variance_function,
)
from .observations import Observations
from .priors import RESOLUTION

Bounds = tuple[float, float]

PILE = 5
"""Distinct cells that share an extreme value make it a bound. Fewer do so by rounding, or by chance."""
EVIDENCE = 4.0
"""The gain in log-likelihood that a richer kind of noise must show: by chance, about 1 in 400."""
LEAST_VARIANCE = 0.1
"""V near a bound, as a share of V at the mean reward. A fit there is too rough to trust a smaller one."""
BASES = (0.02, 0.25)
"""The values of that share that are tried where errors can show it."""
NEAR = 3.0
"""A bound further from the data than so many times their range has no bearing on them."""
FREEDOMS = (3.0, 12.0)
"""The degrees of freedom tried for Student noise. The first is that of ``noise="heavy"``."""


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
        return Likelihood(GAUSSIAN, *bounds or ())
    centre = float(seen.means @ seen.counts / seen.total)
    if noise == "bernoulli" or (noise is None and _is_two_valued(seen, bounds)):
        low, high = _two_values(seen, bounds)
        rate = (seen.total * (centre - low) / (high - low) + 0.5) / (seen.total + 1)
        least = LEAST_VARIANCE * (high - low) ** 2 * rate * (1 - rate)
        return Likelihood(
            BERNOULLI, low, high, zero=low, constant=0.0, linear=high - low, quadratic=-1.0, least=least
        )
    likelihood = Likelihood(GAUSSIAN, *bounds or _support(seen))
    if noise in ("poisson", "skewed"):
        zero = nearer_bound(likelihood, centre)
        if math.isinf(zero):
            raise ValueError(f"noise={noise!r} needs rewards of one sign, or bounds=")
        zeros = [zero] if noise == "poisson" else [zero, zero]
        return rising(likelihood, NOISES.index(noise), zeros, BASES[0], centre)
    return likelihood._replace(kind=HEAVY, freedom=FREEDOMS[0]) if noise == "heavy" else likelihood


def nearer_bound(likelihood: Likelihood, mean: float) -> float:
    return min(likelihood.low, likelihood.high, key=lambda bound: abs(bound - mean))


def rising(
    likelihood: Likelihood, kind: int, zeros: Sequence[float], base: float, centre: float
) -> Likelihood:
    """With V = base + (1 − base)·p(mean)/p(centre), for the polynomial p with one or two such zeros."""
    size = (1 - base) / (math.prod(centre - zero for zero in zeros) or 1.0)
    linear, quadratic = (size, 0.0) if len(zeros) == 1 else (size * (zeros[0] - zeros[1]), size)
    return likelihood._replace(
        kind=kind, zero=zeros[0], constant=base, linear=linear, quadratic=quadratic, least=base
    )


def with_variance(likelihood: Likelihood, fitted: Floats, squares: Floats, freedoms: Floats) -> Likelihood:
    """The likelihood of ``from_values``, with the variance function that best explains a fit's errors.

    At each cell, the ``squares`` of so many errors, ``freedoms``, are summed about the ``fitted`` mean.
    V is 1 at the average of those means, and is constant unless the evidence is against that.
    """
    used = freedoms > 0
    if likelihood.kind == BERNOULLI or not squares[used].any():
        return likelihood
    candidates = _variance_functions(likelihood, fitted.clip(likelihood.low, likelihood.high))
    squares = squares[used]
    freedoms = freedoms[used]
    spreads = np.array([variance_function(candidate, fitted[used]) for candidate in candidates])
    scales = (1 / spreads) @ squares / freedoms.sum()
    scores = -(np.log(spreads) @ freedoms + freedoms.sum() * np.log(scales)) / 2
    best = int(scores.argmax())
    # This Gaussian likelihood is right on average for any noise, but heavy tails make its gains vary more.
    surprise = (squares / spreads[best] / scales[best] - freedoms) ** 2
    dispersion = max(1.0, surprise.sum() / (2 * freedoms.sum()))
    return candidates[best if scores[best] - scores[0] > EVIDENCE * dispersion else 0]


def with_tails(likelihood: Likelihood, squares: Floats, freedoms: Floats) -> Likelihood:
    """The likelihood with Student noise, if these sums of squared errors, each over V, call for it."""
    used = freedoms > 0
    if likelihood.kind == BERNOULLI or not squares[used].any():
        return likelihood
    gain, freedom = max((_student_gain(squares[used], freedoms[used], each), each) for each in FREEDOMS)
    if gain < EVIDENCE:
        return likelihood
    return likelihood._replace(kind=HEAVY if likelihood.even else likelihood.kind, freedom=freedom)


def from_repeats(seen: Observations, noise: str | None = None, bounds: Bounds | None = None) -> Likelihood:
    """``from_values``, refined by the scatter within cells: all that can be learned with no fit."""
    likelihood = from_values(seen, noise, bounds)
    if noise or not seen.repeats:
        return likelihood
    # One imagined typical reward keeps a cell that has shown only zeros from passing for noiseless.
    fitted = (seen.counts * seen.means + seen.means.mean()) / (seen.counts + 1)
    likelihood = with_variance(likelihood, fitted, seen.scatters, seen.counts - 1)
    if math.isfinite(likelihood.low) or math.isfinite(likelihood.high):
        return likelihood  # without the errors' signs, heavy tails cannot be told from skew
    return with_tails(likelihood, seen.scatters / variance_function(likelihood, fitted), seen.counts - 1)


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
    if seen.binary or seen.flat or not seen.two_valued:
        return seen.binary
    if seen.scatter > 0:
        return seen.total >= PILE
    return seen.size >= PILE and 1 < int(np.sum(seen.means == seen.lowest)) < seen.size - 1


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


def _student_gain(squares: Floats, counts: Floats, freedom: float) -> float:
    """The log-likelihood of Student errors that share a scale in each cell, less that of Gaussian ones."""
    total = counts.sum()
    scale = squares.sum() / total
    gaussian = -total * (math.log(2 * scale) + 1) / 2
    for _ in range(5):  # steps of EM toward the best overall scale
        weights = (freedom + counts) / (freedom + squares / scale)
        scale = weights @ squares / (weights @ counts)
    kernel = (freedom + counts) @ np.log1p(squares / (freedom * scale)) + total * math.log(freedom * scale)
    return float(np.sum(gammaln((freedom + counts) / 2) - gammaln(freedom / 2)) - kernel / 2 - gaussian)


def _variance_functions(likelihood: Likelihood, fitted: Floats) -> list[Likelihood]:
    """A constant V, then those that rise from one end of the means: like an arch, a line or a square.

    An end is a bound where one is near, and otherwise the extreme of the fitted means.
    """
    span = np.ptp(fitted)
    centre = float(fitted.mean())
    if span <= RESOLUTION * abs(centre):
        return [likelihood]
    low = likelihood.low if fitted.min() - likelihood.low < NEAR * span else fitted.min()
    high = likelihood.high if likelihood.high - fitted.max() < NEAR * span else fitted.max()
    shapes = [(SKEWED, [low, high])]
    for end in (low, high):
        shapes += [
            (POISSON if end in (likelihood.low, likelihood.high) else SKEWED, [end]),
            (SKEWED, [end, end]),
        ]
    return [likelihood, *(rising(likelihood, *shape, base, centre) for base in BASES for shape in shapes)]

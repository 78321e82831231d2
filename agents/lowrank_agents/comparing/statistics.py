"""Summaries over seeds, with 95% intervals that are left out where they would not cover.

The mean has Student's interval, with the first Cornish-Fisher term for skew (Johnson, 1978, "Modified t tests
and confidence intervals for asymmetrical populations"), which we apply to the longer tail only. The
interquartile mean and the probability of improvement, which we pair by seed, follow Agarwal et al. (2021,
"Deep reinforcement learning at the edge of the statistical precipice", https://arxiv.org/abs/2108.13264).
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

LEVEL = 0.95
ENOUGH_SEEDS = 5  # fewer show nothing of the skew that scores usually have, so no interval can be trusted


class Estimate(NamedTuple):
    """A figure and the ends of its interval, which are NaN where it has none."""

    value: float
    low: float = np.nan
    high: float = np.nan


def mean(values: ArrayLike, of: Callable[[Any], Any] = np.asarray) -> Estimate:
    """The mean over seeds, or a smooth function of it, whose deviation and skew come from the jackknife.

    Args:
        values: (seeds, ...) scores.
        of: maps means of shape (...) to a number, and (k, ...) to k numbers.

    Returns:
        The estimate; its interval needs ``ENOUGH_SEEDS``.
    """
    sample = np.asarray(values, float)
    n = len(sample)
    if n == 0:
        return Estimate(np.nan)
    centre = float(of(sample.mean(axis=0)))
    if n < ENOUGH_SEEDS:
        return Estimate(centre)
    left_out = of((sample.sum(axis=0) - sample) / (n - 1))
    if not np.isfinite(left_out).all():
        return Estimate(centre)
    residuals = (n - 1) * (left_out.mean() - left_out)
    deviation = residuals.std(ddof=1)
    if deviation <= np.finfo(float).resolution * n * abs(centre):
        return Estimate(centre, centre, centre)
    skewness = n / ((n - 1) * (n - 2)) * np.sum((residuals / deviation) ** 3)
    quantile = stats.t.ppf((1 + LEVEL) / 2, n - 1)
    shift = skewness * (1 + 2 * quantile**2) / (6 * np.sqrt(n))
    error = deviation / np.sqrt(n)
    low = centre - (quantile - min(shift, 0)) * error
    high = centre + (quantile + max(shift, 0)) * error
    return Estimate(centre, float(low), float(high))


def median(values: ArrayLike) -> Estimate:
    """The median, between two order statistics. That holds for any distribution, and needs six seeds."""
    sample = np.asarray(values, float)
    low, high = stats.quantile_test(sample).confidence_interval(LEVEL)
    return Estimate(float(np.median(sample)), float(low), float(high))


def interquartile_mean(values: ArrayLike) -> float:
    """The mean of the middle half."""
    return float(stats.trim_mean(values, 0.25))


def chance_of_improvement(gains: ArrayLike) -> Estimate:
    """The share of seeds with a gain above zero, a tie counting half, in Clopper and Pearson's interval."""
    signs = np.sign(np.asarray(gains, float))
    n = len(signs)
    if n == 0:
        return Estimate(np.nan)
    wins = float(np.sum(signs + 1) / 2)
    low = stats.binomtest(int(np.floor(wins)), n).proportion_ci(LEVEL).low
    high = stats.binomtest(int(np.ceil(wins)), n).proportion_ci(LEVEL).high
    return Estimate(wins / n, float(low), float(high))


def slope(points: Sequence[float], values: ArrayLike) -> Estimate:
    """The slope of log(mean) on log(point) for (seeds, points) values; NaN unless every mean is positive."""
    x = np.log(points) - np.log(points).mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        found = mean(values, lambda means: np.log(means) @ x / (x @ x))
    return found if np.isfinite(found.value) else Estimate(np.nan)

"""How alike the levels of one factor are: not at all, by their spacing, or by descriptors."""

import math

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

ORDER_ODDS = 4.0
"""The prior odds of a trend, and of a curve, against a level's own effect, along a quantity such as heat.

Descriptors may be noise, so they have the inverse odds.
"""
LENGTH = 2.0
"""The typical length of the curve, in deviations of the descriptors: about one bend over an even range."""
NARROW = 1.2
"""The prior deviation of a log variance, weight or length: some matter ten times as much as others."""
WIDE = 2.0
"""That of log odds, which a few dozen results overturn."""
MANY = 40
"""More descriptors, such as the bits of a fingerprint, weigh the same. More whole numbers are likely ids."""


class LevelCovariance:
    """The covariance C of the effects of a factor's levels.

    With no descriptors C is the identity. With descriptors x, C = w₀·I + w₁·⟨x, x′⟩ + w₂·Matérn(|x − x′|/ℓ):
    a level's own effect, a trend and a curve. Numeric levels are descriptors too. The
    hyperparameters are the log odds of w₁ and w₂ against w₀, log ℓ, and the log weight of each descriptor.

    Args:
        size: the number of levels.
        numbers: the value of each level, if they are numbers.
        descriptors: (size, descriptors), with NaN where one is not known.

    Attributes:
        informed: whether there are descriptors, or numbers that look like settings and not like ids.
        prior: the mean and the deviation of each hyperparameter.
    """

    def __init__(self, size: int, numbers: Floats | None = None, descriptors: Floats | None = None) -> None:
        self.size = size
        columns = np.empty((size, 0)) if descriptors is None else descriptors
        ordered = False
        if numbers is not None and size > 2:
            columns = np.column_stack([columns, *_spacings(numbers)])
            ordered = descriptors is None and not _may_be_ids(numbers)
        self.informed = ordered or descriptors is not None
        self._known = np.isfinite(columns).sum(axis=1) > 0
        self._points = _standardised(columns)
        width = self._points.shape[1]
        odds = math.log(ORDER_ODDS if ordered else 1 / ORDER_ODDS)
        self.prior = [(odds, WIDE), (odds, WIDE), (math.log(LENGTH), NARROW)] if width else []
        self.prior += [(0.0, NARROW)] * (width if 1 < width <= MANY else 0)

    def covariance(self, hyper: Floats, first: Ints, second: Ints) -> Floats:
        """C between each of the ``first`` levels and each of the ``second``."""
        same = 1.0 * (first[:, None] == second)
        if not self.prior:
            return same
        own, trend, curve = _shares(hyper)
        left = self._weighted(hyper, first)
        right = self._weighted(hyper, second)
        products = left @ right.T
        squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * products
        reach = np.sqrt(5 * np.maximum(squares, 0.0)) / math.exp(hyper[2])
        covariance = own * same + trend * products + curve * (1 + reach + reach**2 / 3) * np.exp(-reach)
        return np.where(self._known[first, None] & self._known[second], covariance, same)

    def variance(self, hyper: Floats, levels: Ints) -> Floats:
        """The diagonal of C at those levels."""
        if not self.prior:
            return np.ones(len(levels))
        own, trend, curve = _shares(hyper)
        variance = own + curve + trend * (self._weighted(hyper, levels) ** 2).sum(axis=1)
        return np.where(self._known[levels], variance, 1.0)

    def own_share(self, hyper: Floats) -> float:
        """w₀: the part of a level's variance that it shares with no other."""
        return _shares(hyper)[0] if self.prior else 1.0

    def _weighted(self, hyper: Floats, levels: Ints) -> Floats:
        weights = np.exp(hyper[3:]) if len(hyper) > 3 else np.ones(self._points.shape[1])
        return self._points[levels] * np.sqrt(weights / weights.sum())


def _shares(hyper: Floats) -> Floats:
    odds = np.exp([0.0, hyper[0], hyper[1]])
    return odds / odds.sum()


def _spacings(numbers: Floats) -> list[Floats]:
    """The numbers as they are and, unless they are evenly spaced, in logarithms. The data weigh the two.

    A zero among positive numbers, as in a series of doses, lies one typical step below the least of them.
    """
    steps = np.diff(np.sort(numbers))
    if numbers.min() < 0 or np.allclose(steps, steps[0], atol=0):
        return [numbers]
    logs = np.log(np.sort(numbers[numbers > 0]))
    return [numbers, np.log(np.maximum(numbers, np.exp(logs[0] - np.diff(logs).mean())))]


def _may_be_ids(numbers: Floats) -> bool:
    """Whether the numbers merely count the levels, or are many and whole."""
    counting = numbers.min() in (0, 1) and np.ptp(numbers) == len(numbers) - 1
    return bool((numbers == np.floor(numbers)).all()) and (counting or len(numbers) > MANY)


def _standardised(columns: Floats) -> Floats:
    """The columns that vary, with mean 0 and variance 1. What is not known is at the mean."""
    kept = columns[:, np.fmax.reduce(columns) > np.fmin.reduce(columns)]
    return np.nan_to_num((kept - np.nanmean(kept, axis=0)) / np.nanstd(kept, axis=0))

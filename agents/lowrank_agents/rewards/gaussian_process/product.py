"""The product covariance over the factors, and the prior on its hyperparameters."""

import math
from collections.abc import Sequence

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from ..priors import JITTER
from ..residual import Variances
from .levels import NARROW, WIDE, LevelCovariance

ROUGHNESS = 0.03
"""The typical variance of noise and residual beyond the product's, as a share of the signal's."""


class ProductCovariance:
    """k(x, x′) = Π_f (1 + v_f·C_f(x_f, x′_f)) − 1, up to a scale.

    Multiplied out, that is a main effect for each factor, an interaction for each pair with variance v_f·v_g,
    and so on. The vector of hyperparameters has, for each factor, log v and then those of its C; the
    last two are the log of the roughness, and log(τ²/σ²).

    Args:
        factors: the levels of each factor.

    Attributes:
        spans: where each factor's hyperparameters lie in the vector.
        prior_mean: the mean of the vector's normal prior.
        prior_precision: the inverse of each variance.
    """

    def __init__(self, factors: Sequence[LevelCovariance]) -> None:
        self.factors = factors
        # With variances v that sum to 1, main effects carry about two thirds of the signal.
        typical = -math.log(max(sum(factor.size > 1 for factor in factors), 1))
        priors: list[tuple[float, float]] = []
        self.spans = []
        for factor in factors:
            self.spans.append(slice(len(priors), len(priors) + 1 + len(factor.prior)))
            priors += [(typical, NARROW), *factor.prior]
        self.prior_mean, deviations = np.transpose([*priors, (math.log(ROUGHNESS), WIDE), (0.0, WIDE)])
        self.prior_precision = deviations**-2

    def table(self, hyper: Floats, factor: int, first: Ints, second: Ints) -> Floats:
        """1 + v·C of one factor, between each of the ``first`` levels and each of the ``second``."""
        own = hyper[self.spans[factor]]
        return 1 + self._size(hyper, factor) * self.factors[factor].covariance(own[1:], first, second)

    def between(self, hyper: Floats, first: Ints, second: Ints) -> Floats:
        """k between two lists of entries, each (entries, factors). Give the longer list first."""
        product = np.ones((len(first), len(second)))
        for place, factor in enumerate(self.factors):
            if factor.size < len(first):
                table = self.table(hyper, place, np.arange(factor.size), second[:, place])
                product *= table.take(first[:, place], axis=0)
            else:
                product *= self.table(hyper, place, first[:, place], second[:, place])
        product -= 1
        return product

    def diagonal(self, hyper: Floats, entries: Ints) -> Floats:
        """k(x, x) at each entry."""
        product = np.ones(len(entries))
        for place, factor in enumerate(self.factors):
            own = hyper[self.spans[place]]
            product *= 1 + self._size(hyper, place) * factor.variance(own[1:], entries[:, place])
        return product - 1

    def variances(self, hyper: Floats) -> Variances:
        """σ², and what the residual adds to k at an entry.

        The interaction of all factors is as particular to an entry as noise is, and only repeats can tell the
        two apart. So it is split with the roughness, and what the residual adds may be negative.
        """
        signal = 1.0
        particular = 1.0
        for place, factor in enumerate(self.factors):
            if factor.size > 1:
                signal *= 1 + self._size(hyper, place)
                particular *= self._size(hyper, place) * factor.own_share(hyper[self.spans[place]][1:])
        signal -= 1
        unshared = particular + signal * math.exp(hyper[-2])
        noise = unshared / (1 + math.exp(hyper[-1]))
        least = JITTER * signal
        return Variances(noise + least, unshared - noise - particular + least)

    def _size(self, hyper: Floats, factor: int) -> float:
        """v. A factor with one level has no effect."""
        return math.exp(hyper[self.spans[factor].start]) if self.factors[factor].size > 1 else 0.0

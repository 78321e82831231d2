"""The scale on which the process models the results: their normal scores, Φ⁻¹ of their ranks.

It is a warped Gaussian process (Snelson, Rasmussen and Ghahramani, 2003) whose warp is read from the ranks.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtri

from lowrank_envs.support.checks import Floats

KNOT_SPACING = 0.4
"""In normal scores. Wider than the gaps between single results, so that those are not taken for shape."""
TAIL_REACH = 1.5
"""Past the extreme results the link goes on at its mean slope over this many normal scores."""
_FAR = 100.0  # in scores: where the last knots lie
_NODES, _WEIGHTS = hermegauss(15)


class Warp(NamedTuple):
    """An increasing, piecewise linear map between results and scores, given by its knots."""

    results: Floats
    scores: Floats

    @classmethod
    def linear(cls, values: Floats) -> Self:
        """Standard units of values that differ."""
        return cls._with_tails(values.mean() + np.array([0.0, values.std()]), np.array([0.0, 1.0]))

    @classmethod
    def normal_scores(cls, values: Floats) -> Self:
        """The map that makes values that differ about standard normal.

        It opens up a crowd at a floor or a ceiling and draws in a long tail, whatever the units.
        """
        distinct, counts = np.unique(values, return_counts=True)
        scores = ndtri((np.cumsum(counts) - counts / 2) / len(values))
        wanted = np.linspace(scores[0], scores[-1], 2 + int(np.ptp(scores) / KNOT_SPACING))
        knots = np.unique(np.abs(scores[:, None] - wanted).argmin(axis=0))
        return cls._with_tails(distinct[knots], scores[knots])

    @classmethod
    def _with_tails(cls, results: Floats, scores: Floats) -> Self:
        reach = min(TAIL_REACH, np.ptp(scores))
        ends = results[[0, -1]]
        inner = np.interp([scores[0] + reach, scores[-1] - reach], scores, results)
        low, high = ends + (ends - inner) * _FAR / reach
        return cls(np.r_[low, results, high], np.r_[scores[0] - _FAR, scores, scores[-1] + _FAR])

    def score(self, results: Floats) -> Floats:
        return np.interp(results, self.results, self.scores)

    def expected(self, mean: Floats, variance: Floats | float) -> Floats:
        """The mean result, where the score is normal with this mean and variance."""
        scores = mean[:, None] + np.sqrt(variance)[..., None] * _NODES
        return np.interp(scores, self.scores, self.results) @ (_WEIGHTS / _WEIGHTS.sum())

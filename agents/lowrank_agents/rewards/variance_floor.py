"""The least variance that an estimate may claim, by its leave-one-out errors. The rule is our own.

An untried entry gets at least their mean square. Where most rewards are background, errors grow with an
estimate's height h over it, and the floor is max(a·h, b·h²): the variances of quasi-Poisson and gamma
regression (Wedderburn, 1974, doi:10.1093/biomet/61.3.439), with a and b fitted to those errors.
"""

import math
from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from . import links
from .likelihood import POISSON, Likelihood, quantile
from .low_rank import LowRankModel, matches
from .observations import Observations

FEW_ERRORS = 8.0
"""Over a background, a variance that k errors decide is raised by this over k, as in Student's t."""
TRIED = 0.1
"""The share of the floor that an entry keeps once it has been tried: that much may well be noise."""


class VarianceFloor(NamedTuple):
    """Three coefficients of h, the shares of errors that may not be noise, and the cells' arms and means."""

    background: float
    constant: float
    linear: float
    quadratic: float
    untried_share: float
    tried_share: float
    arms: Ints
    means: Floats

    def at(self, arms: Ints, estimates: Floats) -> Floats:
        """The floor at these arms. That of a tried one leaves room for its own mean to be right."""
        heights = estimates - self.background
        variances = np.maximum(self.linear * heights, self.quadratic * heights**2) + self.constant
        at, cells = matches(arms, self.arms)
        tried = TRIED * variances[at] + (self.means[cells] - estimates[at]) ** 2 / 2
        variances *= self.untried_share
        variances[at] = self.tried_share * tried
        return variances

    def reaches(self, arms: Ints, estimates: Floats, z: float) -> tuple[Floats, Floats]:
        """How far intervals reach below and above: z deviations, and further on the side of the hits."""
        deviations = np.sqrt(self.at(arms, estimates))
        heights = np.abs(estimates - self.background)
        further = quantile(Likelihood(POISSON, 0.0), heights, deviations, z) - heights
        return further if self.linear < 0 else z * deviations, further if self.linear > 0 else z * deviations


def variance_floor(seen: Observations, fit: LowRankModel, left_out: Floats) -> VarianceFloor:
    """The floor, from the cells' leave-one-out predictions."""
    # Only repeats show that errors are noise, and r of them give its share to about 1/√r.
    unknown = 1 / (1 + seen.repeats)
    shares = max(fit.has_residual * fit.variances.residual / sum(fit.variances), math.sqrt(unknown)), unknown
    squares = (seen.means - left_out) ** 2
    floor = VarianceFloor(0.0, squares.mean(), 0.0, 0.0, *shares, seen.arms, seen.means)
    background = links.background(seen)
    if background is None or not squares.any():
        return floor
    height = float(seen.means.mean()) - background
    heights = np.abs((left_out - background) / height)
    squares /= height**2
    squares *= 1 + FEW_ERRORS * (squares @ squares) / squares.sum() ** 2
    quadratic = min(float(squares @ heights / (np.sum(heights**3) or 1.0)), 1.0)
    return floor._replace(
        background=background, constant=0.0, linear=height * squares.mean(), quadratic=quadratic
    )

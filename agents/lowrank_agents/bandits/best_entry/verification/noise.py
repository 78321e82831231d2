"""How much rewards vary at the top of the matrix, which is all that a verification needs of the noise."""

import math
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats

from ....rewards import kinds
from ....rewards.gibbs import Stated
from ....rewards.likelihood import BERNOULLI
from ....rewards.observations import Observations

LEAST_REPEATS = 50
"""The rewards that a leader needs before a variance read from them is relied on."""
ERRORS = 2.0
"""The deviations past which a reward, or a variance read from repeats, is clearly off."""
ROUNDING = 1e-12
"""The least deviation, relative to the size of the rewards: smaller differences are rounding."""
FLAT_SCALE = 0.02
"""What stands for the noise while 0/1 rewards are all equal: a default ε is then a thousandth."""


class Expected(NamedTuple):
    """What the model makes of the first cells: the mean, the leave-one-out error, and the noise."""

    means: Floats = np.empty(0)
    errors: Floats = np.empty(0)
    noise_stds: Floats = np.empty(0)


class Noise:
    """A bound on the deviation of an entry's rewards, if its mean were near the leader's.

    A ``noise_std`` is taken at its word, and for rewards of two values the bound is exact. Otherwise it comes
    from the repeats of the leader and of the entries near it, so noise may vary with the mean. An entry with
    rewards that this cannot explain has a bound of its own, which is infinite until it has repeats.

    Args:
        seen: at least one observation.
        leader: the leader's cell.
        stated: the user's settings.
        expected: what explains a cell's rewards. With none, a lone reward has to be like the leader's.

    Attributes:
        typical: the deviation at the leader's own mean.
        own: that of each cell's rewards as they are, and no less than the leader's.
        errors: the standard error of each cell's own mean.
        scale: the deviation that a default ε goes by.
        least: the deviation that stands for none.
        estimated: whether the bound is read from repeats.
        two_valued: whether the rewards have two values.
        ends: those two, or else the least and the most reward.
    """

    def __init__(
        self, seen: Observations, leader: int, stated: Stated, expected: Expected | None = None
    ) -> None:
        likelihood = kinds.from_values(seen, stated.noise, stated.bounds)
        self.two_valued = likelihood.kind == BERNOULLI and stated.noise_std != 0
        self.estimated = not self.two_valued and stated.noise_std is None
        self.least = ROUNDING * (max(abs(seen.lowest), abs(seen.highest)) or 1.0)
        self._seen = seen
        self._stated = stated
        self._expected = expected
        self._centre = float(seen.means[leader])
        self.ends = (likelihood.low, likelihood.high) if self.two_valued else (seen.lowest, seen.highest)
        self._excess = np.ones(seen.size)
        self.own: Any = 0.0
        if self.two_valued:
            # One imagined reward between the two values, so that no short run passes for noiseless.
            self.own = self.at((seen.counts * seen.means + sum(self.ends) / 2) / (seen.counts + 1))
            self.typical = float(self.own[leader])
        elif stated.noise_std is not None:
            self.typical = max(stated.noise_std, self.least)
        else:
            self.typical = max(math.sqrt(_variance_near(seen, leader)), self.least)
            least = np.sqrt(seen.scatters / _chi_square(seen.counts - 1, ERRORS))
            self._excess = np.maximum(least / self.typical, 1.0)
        self.own = np.maximum(self.own, self.typical * self._excess)
        self.errors: Floats = self.own / np.sqrt(seen.counts)
        self.scale = FLAT_SCALE * float(np.ptp(self.ends)) if self.two_valued and seen.flat else self.typical

    @property
    def description(self) -> str:
        """The bound in words, and whether it was given or estimated."""
        if self.two_valued:
            source = "given" if self._stated.noise and self._stated.bounds else "estimated"
            return f"the noise is that of rewards from {self.ends[0]:.4g} to {self.ends[1]:.4g} ({source})"
        source = "estimated" if self.estimated else "given"
        return f"the noise has a deviation of at most {self._stated.noise_std or self.typical:.4g} ({source})"

    def at(self, level: Any) -> Any:
        """The deviation of a typical entry whose mean is ``level``, a number or an array.

        An estimated one grows away from the leader's mean as skewed noise can: in proportion to the distance
        from the end of the rewards left behind, but no faster than rare rewards at the other end would add.
        """
        low, high = self.ends
        if self.two_valued:
            return np.sqrt(np.maximum((level - low) * (high - level), self.least**2))
        if not self.estimated:
            return np.full(np.shape(level), self.typical)
        rise = (level - self._centre) / max(self._centre - low, self.least)
        fall = (self._centre - level) / max(high - self._centre, self.least)
        widest = np.sqrt(self.typical**2 + (high - low) * np.abs(level - self._centre))
        return np.minimum(self.typical * (1 + np.maximum(rise, fall)), widest)

    def of_cells(self, level: Any) -> Floats:
        """``at``, for each cell: more where its own rewards clearly vary more."""
        return self.at(level) * self._excess

    def bounds(self, level: Any) -> Floats:
        """``of_cells``, but the most that a cell's repeats allow where its rewards are unexplained."""
        if not self.estimated:
            return self.of_cells(level)
        seen = self._seen
        errors = seen.means - self._centre
        assumed: Floats | float = self.typical
        if self._expected is not None and len(self._expected.means) == seen.size:
            errors = self._expected.errors
            assumed = np.maximum(self._expected.noise_stds, self.typical)
        squares = np.where(seen.counts > 1, seen.scatters, errors**2)
        odd = np.flatnonzero(squares > assumed**2 * _chi_square(seen.counts - 1, ERRORS))
        bounds = self.of_cells(level)
        with np.errstate(divide="ignore"):
            most = np.sqrt(squares[odd] / _chi_square(seen.counts[odd] - 1, -ERRORS))
        bounds[odd] = np.maximum(bounds[odd], most)
        return bounds


def _variance_near(seen: Observations, leader: int) -> float:
    """The leader's variance, or that pooled over the entries near it if that is larger."""
    own = seen.scatters[leader] / max(seen.counts[leader] - 1, 1)
    reach = ERRORS * math.sqrt(own) if seen.counts[leader] >= LEAST_REPEATS else math.inf
    near = seen.highs >= seen.means[leader] - reach
    near[leader] = False
    repeats = float(np.sum(seen.counts[near] - 1))
    pooled = seen.scatters[near].sum() / max(repeats, 1)
    repeats += seen.counts[leader] - 1
    if not repeats:
        return float(seen.means.var())
    return float(max(own, pooled) * (1 + ERRORS * math.sqrt(2 / repeats)))


def _chi_square(freedoms: Floats, errors: float) -> Floats:
    """The χ² quantile so many errors from its median, by Wilson and Hilferty (1931); at least one freedom."""
    freedoms = np.maximum(freedoms, 1)
    variances = 2 / (9 * freedoms)
    roots = np.maximum(1 - variances + errors * np.sqrt(variances), 0)
    return freedoms * roots * roots * roots

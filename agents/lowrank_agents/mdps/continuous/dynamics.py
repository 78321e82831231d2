"""The learned step: where an action leads on average, what it pays, and whether the episode goes on.

    x′ = clip(x + f(x, a)),    r = g(x, a) + ended(x′, a)·h(x, a)

f and g are regressions, and the termination model is a classifier. h is a payment for each of its units, and
a regression on what those leave.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Bools, Floats
from lowrank_envs.support.jit import compiled

from .constants import NEGLIGIBLE
from .neighbours import Singles, singles
from .regression import Regression, predict, regress, with_one
from .termination import UNLIKELY, fit_termination

# Observations often lie on a surface, as a sine and a cosine do. A fit is free to be steep across it, and a
# path that strays from it then diverges. Inputs shaken by this many deviations make steepness cost.
_JITTER = 0.015
_WALL_HITS = 3  # so many steps that end at exactly a coordinate's largest value show that it is a wall
_LEAST_FREE = 0.25  # a coordinate with fewer of its steps off the walls is a switch
_MARGIN = 0.25  # of each coordinate's range: how far past the data the step may lead, but for a wall
_CERTAIN = 30.0  # log odds


class Sample(NamedTuple):
    """n steps in random order: from (n, r) ``points``, by actions with (n, c) ``codes``, to ``reached``."""

    points: Singles
    codes: Singles
    rewards: Floats
    reached: Singles
    ended: Bools

    def stayed(self) -> Bools:
        """The endings that only repeat the last observation, as many environments' do."""
        return self.ended & (self.points == self.reached).all(axis=1)


class MeanStep:
    """The functions of the module's equation, fitted to a sample.

    If the step is ``noisy``, its inputs are not shaken, and endings are told from the points that were
    reached, not from those that f predicts.

    Attributes:
        limits: (2, r + 1), the least and the largest of each coordinate, and of g.
    """

    def __init__(self, sample: Sample, rng: np.random.Generator, noisy: bool = False) -> None:
        points, codes, rewards, reached, ended = sample
        size = points.shape[1]
        usual = ~ended | (ended.mean() >= 0.9)  # an ending often pays a jump, which is kept out of g
        self._units = np.array([rewards[usual].mean(), np.ptp(rewards) or 1.0])
        scaled = (rewards - self._units[0]) / self._units[1]
        inputs = with_one(points + (0 if noisy else _JITTER) * rng.standard_normal(points.shape), codes)
        seen = np.vstack([points, reached])
        extremes = np.array([seen.min(axis=0), seen.max(axis=0)])
        hits = reached == extremes[:, None]
        walls = hits.sum(axis=1) >= _WALL_HITS
        changes = reached - points
        _uncensor(changes, inputs, *(hits & walls[:, None]))
        self._change = regress(inputs[usual], np.column_stack([changes, scaled])[usual], size, rng)
        bounds = extremes + _MARGIN * (extremes - extremes[::-1]) * ~walls
        self.limits = singles(np.column_stack([bounds, [scaled[usual].min(), scaled[usual].max()]]))
        self._ends = np.zeros((0, 2), np.int64), np.zeros((0, 0), np.float32), np.zeros(0)
        self._payment: Regression | None = None
        if not ended.any():
            return
        path, usual_rewards, _ = self.repeat(points, codes[:, None], 1)
        arrivals = path[1, :, :size]
        if noisy:  # an ending that shows no next point borrows the noise of another step
            others = rng.choice(np.flatnonzero(usual), len(ended))
            arrivals = np.where(sample.stayed()[:, None], arrivals + (reached - arrivals)[others], reached)
        pairs, weights, shares = fit_termination(with_one(arrivals, codes), size, ended)
        paid = (rewards - usual_rewards[0])[ended]
        payments = (paid @ shares + 1e-6 * paid.sum()) / (shares + 1e-6).sum(axis=0)
        self._ends = pairs, singles(weights), payments
        self._rest = (paid - shares @ payments) / self._units[1]
        if np.ptp(self._rest) > NEGLIGIBLE:
            self._payment = regress(inputs[ended], self._rest[:, None], size, rng)

    def mean(self, points: Singles, codes: Singles) -> Singles:
        """(n, r), where the action with each code leads from its point."""
        return self.repeat(points, codes[:, None], 1)[0][1, :, : points.shape[1]]

    def repeat(
        self, points: Singles, codes: Singles, length: int, shifts: Singles | None = None
    ) -> tuple[Singles, Floats, Floats]:
        """Repeat each of m actions from each of n points, for h = ``length`` steps.

        Args:
            points: (n, r).
            codes: (n, m, c), or (m, c) for all points alike.
            length: h.
            shifts: (n, m, r), added to each change.

        Returns:
            The (h + 1, n·m, r + c + 1) inputs along the paths, each a point, a code and a one. The (h, n·m)
            rewards, times the chance that the episode has lasted until then. That chance, (h + 1, n·m).
        """
        count, size = points.shape
        path: Any = np.zeros((length + 1, count, codes.shape[-2], len(self._change.frequencies)), np.float32)
        path[0, ..., :size] = points[:, None]
        path[..., size:-1] = codes
        path[..., -1] = 1
        if shifts is not None:
            path[1:, ..., :size] = shifts
        path = path.reshape(length + 1, -1, path.shape[-1])
        rewards = np.empty((length, path.shape[1]))
        running = np.empty(path.shape[:2])
        running[0] = 1
        outputs = np.empty((path.shape[1], size + 1), np.float32)
        room = np.empty(sum(self._change.weights.shape) + len(self._ends[0]), np.float32)
        _repeat(*self._change, *self._ends, self.limits, self._units, path, rewards, running, outputs, room)
        if self._payment is not None:
            rest = self._payment(path[:-1].reshape(rewards.size, -1)).clip(self._rest.min(), self._rest.max())
            rewards += (running[:-1] - running[1:]) * self._units[1] * rest.reshape(rewards.shape)
        return path, rewards, running


def _uncensor(changes: Singles, inputs: Floats, at_floor: Bools, at_ceiling: Bools) -> None:
    """Make the changes what they would have been with no walls, by a linear guess. Clipping restores them."""
    for column, floor, ceiling in zip(changes.T, at_floor.T, at_ceiling.T, strict=True):
        free = ~(floor | ceiling)
        if _LEAST_FREE < free.mean() < 1:
            guess = inputs @ np.linalg.lstsq(inputs[free], column[free], rcond=1e-6)[0]
            np.copyto(column, guess, where=np.where(guess > column, ceiling, floor))


@compiled
def _repeat(
    frequencies: Singles,
    centres: Singles,
    weights: Singles,
    pairs: Any,
    slopes: Singles,
    payments: Floats,
    limits: Singles,
    units: Floats,
    path: Singles,
    rewards: Floats,
    running: Floats,
    outputs: Singles,
    terms: Singles,
) -> None:
    size = len(centres)
    for time in range(len(rewards)):
        predict(frequencies, centres, weights, path[time], outputs, terms)
        for row in range(len(outputs)):
            for axis in range(size):
                moved = path[time, row, axis] + outputs[row, axis] + path[time + 1, row, axis]
                path[time + 1, row, axis] = min(max(moved, limits[0, axis]), limits[1, axis])
            reward = units[0] + units[1] * min(max(outputs[row, size], limits[0, size]), limits[1, size])
            for k in range(len(pairs)):
                terms[k] = path[time + 1, row, pairs[k, 0]] * path[time + 1, row, pairs[k, 1]]
            odds = paid = 0.0
            for unit in range(len(slopes)):
                logit = np.float32(0.0)
                for k in range(len(pairs)):
                    logit += slopes[unit, k] * terms[k]
                if logit > UNLIKELY:
                    own = math.exp(logit if logit < _CERTAIN else _CERTAIN)
                    odds += own
                    paid += own * payments[unit]
            rewards[time, row] = running[time, row] * (reward + paid / (1 + odds))
            running[time + 1, row] = running[time, row] / (1 + odds)

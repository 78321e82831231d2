"""The model of smooth, deterministic dynamics: a learned step, whose end is spread over nearby landmarks.

This is fitted value iteration with an averager (Gordon 1995, "Stable Function Approximation in Dynamic
Programming"). Each interpolation blurs a little, so an action is repeated until the move outweighs it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lowrank_envs.support.checks import Floats
from lowrank_envs.support.spaces import Spaces

from .choices import Choices
from .constants import MOST_LANDMARKS
from .dynamics import MeanStep
from .history import LoggedSteps
from .landmarks import LandmarkModel
from .model import Forecast, Reward
from .neighbours import Index, Place, Singles
from .noisy_model import NoiseTree

_REPEAT_SCALE = 1.2  # over the root of a step's length: longer moves blur less, and shorter ones steer better
_LONGEST_REPEAT = 32
_FEW_MISFITS = 5  # so few large errors, as at a wall that was seldom hit, are no sign of noise
_NOISY_SHARE = 0.1  # of the mean square of a step


@dataclass
class Moves:
    """n repeated actions: the points where they end, their discounted rewards, and the chance of lasting."""

    points: Singles
    rewards: Floats
    continuing: Floats
    landmarks: Index

    @cached_property
    def place(self) -> Place:
        """The ends among the landmarks, found only if they are wanted."""
        return self.landmarks.locate(self.points)


class DeterministicModel(LandmarkModel):
    """Takes the mean step for the only outcome."""

    description = "a smooth, deterministic step between landmarks"

    def __init__(self, steps: LoggedSteps, spaces: Spaces, most: int | None, rng: Any) -> None:
        super().__init__(steps, Choices(spaces), most or MOST_LANDMARKS, rng)
        self._step = MeanStep(self._sample, rng)
        spacings = self.index.nearest(self.points, 2)[1][-1] + 1e-12
        self._usual_spacing = np.median(spacings)
        self._spacings = np.maximum(spacings, self._usual_spacing)

    def leaves_noise(self) -> bool:
        """Whether, in a tenth of the steps, the noise is a large part of a step or outweighs the blur.

        Neighbouring steps share the regression's error but not the noise, so their difference measures that.
        """
        points, codes, _, reached, ended = self._sample
        inputs = np.hstack([points, codes])
        errors = (reached - self._step.mean(points, codes)) * ~ended[:, None]
        errors = (errors - errors[Index(inputs).nearest(inputs, 2)[0][-1]]) / np.sqrt(2)
        errors[(errors**2).sum(axis=1).argsort()[-_FEW_MISFITS:]] = 0
        noise = np.quantile(NoiseTree(inputs, errors).variances, 0.9)
        return noise > min(_NOISY_SHARE * ((reached - points) ** 2).sum(axis=1).mean(), self._usual_spacing)

    def jumps(self) -> bool:
        """Whether a step is longer than the observations' deviation, on average."""
        return ((self._sample.reached - self._sample.points) ** 2).mean() > 1

    def action_repeat(self, foresight: float) -> int:
        """The steps of a move that suit the speed of these dynamics, within a small part of ``foresight``."""
        starts = self.points[:500]
        path = self._step.repeat(starts, self.choices.codes, 1)[0][..., : starts.shape[1]]
        squares = ((path[1] - path[0]) ** 2).mean(axis=1).reshape(len(starts), -1)
        length = np.sqrt(np.median(squares.max(axis=1))) + 1e-12
        return max(1, int(min(1 + round(_REPEAT_SCALE / np.sqrt(length)), _LONGEST_REPEAT, foresight / 4)))

    def forecast(self, observations: Floats, actions: Any) -> Forecast:
        codes = self.choices.encode(actions)[:, None]
        moves = self.move(self.coordinates.points(observations), codes, np.ones(1))
        return Forecast(moves.place.matrix(len(self.points)), moves.rewards, moves.continuing)

    def move(self, points: Singles, codes: Singles, discounts: Floats, reward: Reward | None = None) -> Moves:
        """As ``MeanStep.repeat``, with a step for each discount. ``reward`` replaces the learned one."""
        path, rewards, running = self._step.repeat(points, codes, len(discounts))
        size = points.shape[1]
        if reward is not None:
            passed, taken = np.split(path[:-1, :, :-1].reshape(rewards.size, -1), [size], axis=1)
            paid = reward(self.coordinates.observations(passed), self.choices.decode(taken))
            rewards = paid.reshape(rewards.shape) * running[:-1]
        return Moves(path[-1, :, :size].copy(), discounts.dot(rewards), running[-1], self.index)

    def follow(self, policy: Callable[[Floats], Any], discounts: Floats) -> Forecast:
        """Follow a policy, from observations to actions, from each landmark: a step for each discount."""
        count = len(self.points)
        total = Moves(self.points, np.zeros(count), np.ones(count), self.index)
        for discount in discounts[:, None]:
            codes = self.choices.encode(policy(self.coordinates.observations(total.points)))
            step = self.move(total.points, codes[:, None], discount)
            total.points = step.points
            total.rewards += total.continuing * step.rewards
            total.continuing *= step.continuing
        return Forecast(total.place.matrix(count), total.rewards, total.continuing)

    def support(self, place: Place) -> Floats:
        """(n, A), the steps of each choice taken within the local spacing of landmarks around each point."""
        closeness = np.exp(place.squared_distances / (-2 * self._spacings[place.indices]))
        return place._replace(weights=closeness).mix(self.visits)

    def remoteness(self, place: Place) -> Floats:
        """(n,), how far each point is from the data: about the spacing that the steps have there."""
        return np.sqrt(place.squared_distances.sum(axis=0) / self.visits[place.indices].sum(axis=(0, 2)))

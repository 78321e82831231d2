"""The model of smooth, noisy dynamics: a learned step, and a few outcomes eⱼ of its noise, with chances wⱼ.

    P(k | x, a) = Σⱼ wⱼ·(the weight of landmark k at x + f(x, a) + eⱼ)

A regression tree on the sizes of the residuals finds the regions and actions that share their noise. Each
leaf's residuals are quantised by k-means, whose seeds lie far apart, so a rare jump keeps its own outcome.
The reward is a regression on the point reached as well, so that the outcomes show its risks too.

The method is our own; its nearest relative is kernel-based stochastic factorisation (Barreto, Precup and
Pineau 2016, "Practical Kernel-Based Reinforcement Learning", https://arxiv.org/abs/1407.5358).
"""

from typing import Any

import numpy as np

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.spaces import Spaces

from .choices import Choices
from .constants import MOST_LANDMARKS, NEGLIGIBLE, ROUNDS, SIGNIFICANT
from .coordinates import residuals
from .dynamics import MeanStep
from .history import LoggedSteps
from .landmarks import LandmarkModel
from .model import Forecast
from .neighbours import Singles, k_means, singles, spread
from .regression import regress, with_one

_OUTCOMES = 16
_LEAST_LEAF = 30  # steps that are enough to learn from apart: in a leaf, or with one action at a wall
_LEAST_DIFFERENCE = 0.02  # deviations of a coordinate: residuals that differ less are not worth a split
_ORDERED_SHARE = 0.9  # of the actions' effect on the next point
_MOST_CHOICES = 27  # on a Box
_MOST_PAIRS = 8000  # of landmarks and actions; each has a row of up to 200 entries


class NoiseTree:
    """A binary tree on (n, p) inputs, whose leaves hold the outcomes of their (n, r) residuals.

    Attributes:
        variances: (n,), the mean squared residual in each step's leaf.
    """

    def __init__(self, inputs: Singles, residuals: Singles) -> None:
        self._splits: list[tuple[int, int, float]] = []  # the leaf, the input, and its threshold
        quantised: list[tuple[Floats, Floats]] = []
        leaves = np.zeros(len(inputs), np.int64)
        while (leaf := len(quantised)) <= len(self._splits):
            members = leaves == leaf
            if split := _best_split(inputs[members], np.abs(residuals[members])):
                self._splits.append((leaf, *split))
                leaves[members & (inputs[:, split[0]] > split[1])] = len(self._splits)
            else:
                quantised.append(_quantised(residuals[members]))
        self._shifts, self._chances = map(np.array, zip(*quantised, strict=True))
        self.variances = (np.bincount(leaves, (residuals**2).sum(axis=1)) / np.bincount(leaves))[leaves]

    def outcomes(self, inputs: Singles) -> tuple[Singles, Floats]:
        """The (n, M, r) shifts of each of n steps, and their (n, M) chances."""
        leaves = np.zeros(len(inputs), np.int64)
        for new, (leaf, axis, threshold) in enumerate(self._splits, start=1):
            leaves[(leaves == leaf) & (inputs[:, axis] > threshold)] = new
        return singles(self._shifts)[leaves], self._chances[leaves]


def _best_split(inputs: Singles, sizes: Singles) -> tuple[int, float] | None:
    """The input and the threshold across which the mean of some column of ``sizes`` differs most clearly."""
    count = len(inputs)
    below = np.arange(_LEAST_LEAF, count - _LEAST_LEAF + 1)
    standard = (sizes - sizes.mean(axis=0)) / np.hypot(sizes.std(axis=0), _LEAST_DIFFERENCE)
    best = None
    largest = SIGNIFICANT**2
    for axis, column in enumerate(inputs.T):
        order = column.argsort()
        lower = column[order[below - 1]]
        upper = column[order[below]]
        sums = standard[order].cumsum(axis=0)[below - 1]
        scores = (sums**2).max(axis=1) * count / (below * (count - below)) * (upper - lower > NEGLIGIBLE)
        if scores.max(initial=0) > largest:
            largest = scores.max()
            best = axis, float((lower + upper)[scores.argmax()] / 2)
    return best


def _quantised(residuals: Singles) -> tuple[Floats, Floats]:
    """(M, r) points and (M,) weights, with a mean of zero and the residuals' total variance."""
    centred = residuals - residuals.mean(axis=0)
    centres, sizes, _ = k_means(centred, centred[spread(centred, _OUTCOMES)])
    centres *= np.sqrt((centred**2).sum() / (sizes @ (centres**2).sum(axis=1) + 1e-30))
    spare = _OUTCOMES - len(sizes)
    return np.pad(centres, ((0, spare), (0, 0))), np.pad(sizes / sizes.sum(), (0, spare))


def censored(shifts: Singles, chances: Floats, low: Singles, high: Singles) -> Singles:
    """The shifts cut off at (n, 1, r) bounds, and moved so that their mean stays zero: a Tobit model."""
    weights = singles(chances[:, None])
    for _ in range(ROUNDS):  # Newton's method
        clipped = shifts.clip(low, high)
        shifts = shifts - weights @ clipped / np.maximum(weights @ (clipped == shifts), 1 / 4)
    return shifts.clip(low, high)


def _in_order(actions: Ints, points: Singles, reached: Singles) -> bool:
    """Whether the actions act as levels of one quantity: their effect is nearly linear in their numbers."""
    none, line, each = (
        (residuals(with_one(points, *codes), reached) ** 2).sum()
        for codes in ([], [actions], [actions[:, None] == np.unique(actions)])
    )
    return actions.max() > 2 and none - line > _ORDERED_SHARE * (none - each)


class NoisyModel(LandmarkModel):
    """A move is one step."""

    description = "a smooth step with its noise, between landmarks"

    def __init__(self, steps: LoggedSteps, spaces: Spaces, most: int | None, rng: Any) -> None:
        choices = Choices(spaces, _MOST_CHOICES)
        super().__init__(steps, choices, most or min(MOST_LANDMARKS // 2, _MOST_PAIRS // len(choices)), rng)
        points, _, rewards, reached, ended = self._sample
        if not choices.continuous and _in_order(self._actions, points, reached):
            choices.codes = singles(
                (choices.actions[:, None] - choices.actions.mean()) / choices.actions.std()
            )
        extremes = np.array([points.min(axis=0), points.max(axis=0)])
        hits = (points[:, None] == extremes).sum(axis=0)
        self._walls = np.where(hits > _LEAST_LEAF * len(Choices(spaces)), extremes, np.nan)
        codes = self._codes(points, self._actions)
        usual = ~ended | ended.all()
        inputs = with_one(reached, codes)
        self._reward = regress(inputs[usual], rewards[usual, None], points.shape[1], rng)
        rest = rewards - self._usual_rewards(inputs)
        self._step = MeanStep(self._sample._replace(codes=codes, rewards=rest), rng, noisy=True)
        means = self._step.mean(points, codes)
        moved = ~self._sample.stayed() | ended.all()
        self._noise = NoiseTree(np.hstack([codes, means])[moved], (reached - means)[moved])
        self._blur = np.zeros(points.shape[1])  # the variance that interpolation adds
        landmarks = self.points.astype(float)
        for _ in range(ROUNDS):
            _, chances, place = self._outcomes(points[:500], codes[:500])
            self._blur = (
                chances.ravel() @ (place.mix(landmarks**2) - place.mix(landmarks) ** 2) / len(chances)
            )

    def _usual_rewards(self, inputs: Any) -> Floats:
        return self._reward(inputs)[:, 0].clip(*self.reward_range)

    def _codes(self, points: Singles, actions: Any) -> Singles:
        """Each action's code, its point (an ending may depend on it), and its code again for each wall."""
        codes = self.choices.encode(actions)
        at_wall = (np.abs(points[:, None] - self._walls) < NEGLIGIBLE)[:, ~np.isnan(self._walls)]
        return singles(np.hstack([codes, points, at_wall, *(codes * flags[:, None] for flags in at_wall.T)]))

    def _outcomes(self, points: Singles, codes: Singles) -> tuple[Singles, Floats, Any]:
        """The (n, M, r) shifts of n steps, their (n, M) chances, and where those lead among the landmarks.

        The ends are drawn in toward their mean, so that with the blur they have the variance of the shifts.
        """
        means = self._step.mean(points, codes)
        shifts, chances = self._noise.outcomes(np.hstack([codes, means]))
        shifts = censored(shifts, chances, *(self._step.limits[:, None, None, :-1] - means[:, None]))
        narrowing = np.sqrt((1 - self._blur / (chances[:, None] @ shifts**2 + 1e-12)).clip(0, 1))
        ends = singles(means[:, None] + narrowing * shifts).reshape(-1, points.shape[1])
        return shifts, chances, self.index.locate(ends)

    def forecast(self, observations: Floats, actions: Any) -> Forecast:
        points = self.coordinates.points(observations)
        codes = self._codes(points, actions)
        shifts, chances, place = self._outcomes(points, codes)
        path, rewards, running = self._step.repeat(
            points, codes[:, None].repeat(_OUTCOMES, axis=1), 1, shifts
        )
        rewards = (rewards[0] + self._usual_rewards(path[1])).reshape(chances.shape)
        lasting = chances * (running[1].reshape(chances.shape) + 1e-12)
        place.weights[:] *= (lasting / lasting.sum(axis=1, keepdims=True)).ravel()
        kernel = place.matrix(len(self.points), together=_OUTCOMES)
        return Forecast(kernel, (chances * rewards).sum(axis=1), lasting.sum(axis=1))

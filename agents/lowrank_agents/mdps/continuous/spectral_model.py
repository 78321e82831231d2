"""The finite model from the spectral estimator on features, for next states that jump.

Landmark k stands for the cell of the observations nearest to it. With μⱼ(k) the mean of ψⱼ·1{x′ in cell k},

    P(k | x, a) ∝ [μ₀(k) + Σⱼ φⱼ(x, a)·μⱼ(k)]₊

which is the positive part and the normalisation of the paper's Model II. See ``spectral/features.py``.
"""

from typing import Any

import numpy as np
from scipy import sparse

from lowrank_envs.support.checks import Floats
from lowrank_envs.support.spaces import Spaces

from ...spectral.features import Nystrom, estimate_embedding, predict, ridge_by_action
from .choices import Choices
from .history import LoggedSteps
from .landmarks import LandmarkModel
from .model import Forecast
from .neighbours import Index, group_means
from .regression import regress, with_one

_CELLS = 300  # the kernel between them is dense


class SpectralModel(LandmarkModel):
    """Predicts the next cell through a kernel of this ``rank``, by default chosen from the data.

    The reward and the ending are regressions.
    """

    description = "the spectral estimator on features"

    def __init__(
        self, steps: LoggedSteps, spaces: Spaces, most: int | None, rng: Any, rank: int | None = None
    ) -> None:
        super().__init__(steps, Choices(spaces), min(most or _CELLS, _CELLS), rng)
        self.index = Index(self.points)  # exact, so that each cell holds its landmark and none is empty
        points, _, rewards, reached, ended = self._sample
        actions = self.choices.indices(self._actions)
        n_choices = len(self.choices)
        self._basis = Nystrom(points)
        features = self._basis(points)
        self._reward = regress(with_one(points), rewards[:, None], points.shape[1], rng)  # for all actions
        state_rewards = self._reward(with_one(points))[:, 0]
        rest = np.column_stack([rewards - state_rewards, ended])
        effects = ridge_by_action(features, actions, rest, n_choices)

        going = ~ended | ended.all()
        moves = features[going], actions[going], self._basis(reached[going])
        weights, functions = estimate_embedding(*moves, n_choices, rank)
        self._weights = np.concatenate([effects, weights], axis=2)
        self._measures = np.zeros((len(self.points), 1 + functions.shape[1]))
        np.add.at(self._measures, self.index.labels(reached[going]), with_one(functions))

        # A landmark's row is the mean over its cell.
        means = group_means(np.column_stack([features, state_rewards]), self.index.labels(points))[0]
        predicted = (means[:, :-1] @ self._weights).swapaxes(0, 1).reshape(self.visits.size, -1)
        forecast = self._forecast(predicted, means[:, -1].repeat(n_choices))
        self.mdp = forecast._replace(kernel=sparse.csr_array(forecast.kernel))

    @property
    def rank(self) -> int:
        return self._measures.shape[1]

    def forecast(self, observations: Floats, actions: Any) -> Forecast:
        points = self.coordinates.points(observations)
        predicted = predict(self._basis(points), self.choices.indices(actions), self._weights)
        return self._forecast(predicted, self._reward(with_one(points))[:, 0])

    def _forecast(self, predicted: Floats, state_rewards: Floats) -> Forecast:
        """From rows that hold the action's effect on the reward, the chance of ending, and φ."""
        masses = np.maximum(with_one(predicted[:, 2:]) @ self._measures.T, 0)
        kernel = masses / masses.sum(axis=1, keepdims=True)
        return Forecast(kernel, state_rewards + predicted[:, 0], (1 - predicted[:, 1]).clip(0, 1))

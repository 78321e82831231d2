"""The learner behind ``OptimisticExplorer`` on tables."""

import numpy as np

from lowrank_envs.support.checks import Ints

from ...collect import Queries, Request
from ..base import CHUNK
from .steering import Steering

_GAMMA = 0.99  # it looks about 100 steps ahead


class ExploringTables(Steering):
    """Follows the plan that is best for the reward 1/(N(s, a) + 1), N being the samples so far."""

    trust = 0.1  # a fit smooths away the rare moves that lead somewhere new

    def request(self, generative: bool) -> Request:
        if not generative:
            return super().request(generative)
        pairs = (self.n_samples + np.arange(min(max(self.n_samples, 1024), CHUNK))) % self.behaviour.size
        return Queries(*np.divmod(pairs, self.shape[1]))

    def _steer(self) -> None:
        self._follow(0.0, 1 / (self.experience.visits + 1), _GAMMA, restart=True)

    def act(self, states: Ints, rng: np.random.Generator | None) -> Ints:
        """The behaviour's action for each state: drawn with ``rng``, or else the likeliest."""
        chances = self.behaviour[states]
        if rng is not None:
            chances = chances / rng.standard_exponential(chances.shape)
        return chances.argmax(axis=-1)


class GreedyCountTables(ExploringTables):
    """The same with no softmax, for ``RFExpress``."""

    softness_range = 0.0, 0.0

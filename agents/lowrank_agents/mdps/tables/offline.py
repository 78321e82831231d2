"""The learner behind ``OfflineRL`` on tables."""

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.support.checks import Floats

from ...collect import Rollout
from ...planning import Plan, evaluate
from ...transitions import backups
from ..base import CHUNK
from .model import TablePlanner


class OfflineTables(TablePlanner):
    """Takes off each reward a penalty for what the log leaves uncertain."""

    def __init__(
        self, shape: tuple[int, int], rank: int | None, method: str, gamma: float, pessimism: float
    ) -> None:
        super().__init__(shape, rank, method)
        self.gamma = gamma
        self.pessimism = pessimism
        self._plan: Plan | None = None

    def evaluate(self, policy: Plan | ArrayLike, *, horizon: int | None = None) -> Floats:
        """The estimated values, with no penalty, of a plan, of (S,) actions or of (S, A) probabilities."""
        return evaluate(
            self.estimates, self.rewards, policy, self.gamma, horizon=horizon, continuing=self.continuing
        )

    def _careful_plan(self, horizon: int | None) -> Plan:
        plain = super()._careful_plan(horizon).q_values
        penalty = self._penalty(plain if horizon is None else plain[0]) * ~self.experience.terminal[:, None]
        return self._tried_plan(self.rewards - penalty, horizon)

    def _penalty(self, q_values: Floats) -> Floats:
        visits, estimates, values = self.experience.visits, self.estimates, q_values.max(axis=1)
        # A thin row may belong to another component, or have outcomes of its own that the log missed.
        components = np.array([backups.component_span(estimate, values) for estimate in estimates])
        strengths = np.minimum([estimate.strength for estimate in estimates], visits.sum(axis=0))
        worth = np.where(visits > 0, visits + strengths, 0)
        surprise = np.maximum(components / (visits + 1) ** 2, self._span(q_values) / (worth + 1) ** 2)
        return self.pessimism * (self._errors(estimates, values, self.gamma) / 2 + 2 * surprise)

    def request(self, generative: bool) -> Rollout:
        return Rollout(np.full(self.shape, 1 / self.shape[1]), min(max(self.n_samples, 1024), CHUNK))

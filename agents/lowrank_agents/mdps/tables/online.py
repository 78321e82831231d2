"""The learner behind ``LowRankRL`` on tables."""

import math

import numpy as np

from ...planning import Plan
from .model import Estimates, TablePlanner
from .steering import Steering


class OnlineTables(Steering, TablePlanner):
    """A pair's bonus is its backup's standard error, plus one for outcomes not yet seen."""

    trust = 2.0

    def __init__(self, shape: tuple[int, int], rank: int | None, method: str, gamma: float) -> None:
        super().__init__(shape, rank, method)
        self.gamma = gamma
        self._plan: Plan | None = None
        self._deviations, self._surprise = np.zeros(self.shape), 1.0  # as of the last fit

    def _refitted(self, estimates: Estimates) -> None:
        plan = self.solve_for(self.rewards, self.gamma, None)
        self._deviations = self._errors(estimates, plan.values, self.gamma) * np.sqrt(
            self.experience.visits + 1
        )
        # While all values are equal, any scale serves that rounding does not swallow.
        level, span = np.abs(plan.values).max(), self._span(plan.q_values)
        self._surprise = span if span > 1e-9 * level else float(level) or 1.0

    def _steer(self) -> None:
        samples = self.experience.visits + 1
        unseen = self._surprise * math.log(self.n_samples) / (20 * samples)
        self._follow(self.rewards, self._deviations / np.sqrt(samples) + unseen, self.gamma, restart=False)

"""Online reinforcement learning with a low-rank model of the transitions."""

import math
from typing import Any

import numpy as np

from ..planning import Plan
from .base import discount
from .model import Estimates, Planner
from .steering import SteeringAgent


class LowRankRL(SteeringAgent, Planner):
    """Learns rewards, transitions and termination, and acts optimistically while it does.

    The bonus of a pair sampled N times is its backup's standard error, plus span·log(t)/(20·(N + 1)) for
    outcomes not yet seen. ``predict`` and ``plan`` use no bonus: they give the best policy found.

    Args:
        gamma: the discount.
        rank: of each action's kernel; by default, chosen from the data.
        method: ``"refined"``, ``"spectral"`` (the paper's estimator) or ``"counts"`` (the baseline).
    """

    trust = 2.0

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        gamma: float = 0.99,
        rank: int | None = None,
        method: str = "refined",
        seed: int | None = None,
    ) -> None:
        super().__init__(env, n_states, n_actions, rank, method, seed)
        self.gamma = discount(gamma)
        self._plan: Plan | None = None
        self._deviations, self._surprise = np.zeros(self.shape), 1.0  # as of the last fit

    def _refitted(self, estimates: Estimates) -> None:
        plan = self._solve(self.rewards, self.gamma, None)
        self._deviations = self._errors(estimates, plan.values, self.gamma) * np.sqrt(
            self._experience.visits + 1
        )
        # While all values are equal, any scale serves that rounding does not swallow.
        level, span = np.abs(plan.values).max(), self._span(plan.q_values)
        self._surprise = span if span > 1e-9 * level else float(level) or 1.0

    def _steer(self) -> None:
        samples = self._experience.visits + 1
        unseen = self._surprise * math.log(self.num_timesteps) / (20 * samples)
        self._follow(self.rewards, self._deviations / np.sqrt(samples) + unseen, self.gamma, restart=False)

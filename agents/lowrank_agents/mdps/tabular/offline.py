"""The learner behind ``OfflineRL`` on tables: pessimistic value iteration in the posterior.

After Jin, Yang and Wang (2021, "Is Pessimism Provably Efficient for Offline RL?", arXiv:2012.15085). The
posterior means already allow for normal noise, so the penalty is only for the rare outcomes that a few
samples miss: c·w·σ/N², where σ is the deviation of one backup, and w the weight of the pair's N samples.
"""

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.support.checks import Floats, Ints

from ...agent.collect import Rollout
from ...planning import Plan
from .model import TablePlanner

_PENALTY = 6.0  # c
_BIN = 4.0  # pairs are of one kind if their counts are within this factor


class OfflineTables(TablePlanner):
    """Prefers the actions whose values the log leaves least uncertain."""

    def __init__(
        self, shape: tuple[int, int], rank: int | None, method: str, gamma: float, pessimism: float
    ) -> None:
        super().__init__(shape, rank, method)
        self.gamma = gamma
        self.pessimism = pessimism

    def request(self, generative: bool) -> Rollout:
        """Random actions."""
        return Rollout(self.behaviour.copy(), self._doubling_batch())

    def evaluate(self, policy: Plan | ArrayLike, *, horizon: int | None = None) -> Floats:
        """The posterior mean values of a plan, of (S,) actions or of (S, A) probabilities."""
        return self.posterior.problem(self.gamma, horizon).evaluate(policy)

    def _kinds(self) -> Ints:
        """Whoever chose the actions knew something of them, so a pair's spread may go with its count."""
        return (np.log(np.maximum(self.experience.visits, 1)) / np.log(_BIN)).astype(np.int64)

    def _best_plan(self, horizon: int | None) -> Plan:
        """The penalty chooses the policy, and is not taken off the values that the plan states."""
        visits = self.experience.visits
        rewards = self.posterior.of_rewards
        moves = self.posterior.of_moves
        # A state's safe action can hide the noise of its others, so that of the usual state is the least.
        noise = rewards.own * np.sqrt(np.maximum(rewards.noises, np.average(rewards.noises, weights=visits)))
        noise += self.gamma * self.posterior.continuing * moves.own * np.sqrt(moves.noises)
        penalty = self.pessimism * _PENALTY * noise / np.maximum(visits, 1) ** 2
        cautious = self._solve(self.posterior, self.gamma, horizon, penalty)
        values = self.evaluate(cautious, horizon=horizon)
        return Plan(cautious.policy, values, cautious.q_values + (values - cautious.values)[..., None])

"""The learner behind ``LowRankRL`` on tables: value iteration with an upper confidence bonus.

It is UCBVI (Azar, Osband and Munos 2017, arXiv:1703.05449) in the posterior of ``posterior``, with the bonus

    b(s, a) = (posterior deviation of the backup) + prize · (α / (α + N(s, a)) + a little for new states).

The second term is our own, and stands in for a bound on the rewards; its nearest relative is the 1/(1 + N) of
Kolter and Ng (2009, "Near-Bayesian Exploration in Polynomial Time"). α / (α + N) is the chance of an outcome
that the pair has not had. After n distinct outcomes, a new one is the best so far with the chance 1/(n + 1).
So the prize is c·log(1 + T/(n + 1))/(n + 1) times the range of the rewards seen: it has their units, and it
grows with the T samples for as long as nothing new is found.
"""

from functools import cached_property
from typing import ClassVar

import numpy as np

from lowrank_envs.support.checks import Floats

from ...planning import Plan
from ...planning.problem import DEFAULT_GAMMA, EndlessError, Problem
from .adaptive import AdaptiveTables, hedged_policy
from .model import ROUGH_GAMMA, TablePlanner
from .novelty import novelty
from .posterior import BackupPosterior

_PRIZE = 2000.0  # c


class OnlineTables(AdaptiveTables, TablePlanner):
    """Follows the policy that is best if each pair is as good as it plausibly may be."""

    cached: ClassVar = {"optimistic_values": "_optimistic_values"}
    caution: ClassVar = 0.0

    def __init__(self, shape: tuple[int, int], rank: int | None, method: str, gamma: float) -> None:
        super().__init__(shape, rank, method)
        self.gamma = gamma
        self._optimistic_values = np.zeros(shape[0])

    @cached_property
    def _plan_to_act(self) -> Plan:
        """With no discount, the samples may not show yet how episodes end. It must act all the same."""
        try:
            return self.plan()
        except EndlessError:
            return self._solve(self.posterior, ROUGH_GAMMA, None)

    def _behave(self) -> Floats:
        gamma = min(self.gamma, ROUGH_GAMMA)
        left = self.experience.left
        posterior = BackupPosterior(self.experience, self._prior, self._values, gamma)
        earning = posterior.problem(gamma, None, posterior.choices(self.caution))
        self._values, _ = earning.solve_roughly(self._values, left)

        # A plan can only guess the action in a state never seen, which loses most where values are high.
        stakes = self._optimistic_values - self._optimistic_values.min()
        new = novelty(self.experience, posterior.prior, stakes / stakes.mean() if stakes.any() else 1.0)
        record = 1 / (new.n_outcomes + 1)
        prize = _PRIZE * np.log1p(self.n_samples * record) * record * self._reward_range(posterior)
        ahead = (gamma * posterior.continuing) ** 2 * posterior.of_moves.variances
        errors = np.sqrt(posterior.of_rewards.variances + ahead)
        bonus = errors + prize * (new.chances + new.states)
        # A bonus that all of a state's actions share would only reward putting off the end of an episode.
        rewards = posterior.rewards + bonus - errors.min(axis=1, keepdims=True)
        untried = new.chances == 1  # such a pair may lead anywhere, so it keeps its prize for ever
        rewards[untried] = self._values.max() + prize / (1 - DEFAULT_GAMMA)

        continuing = posterior.continuing * ~untried
        problem = Problem(posterior.kernel, rewards, gamma, None, continuing, self.allowed)
        self._optimistic_values, q_values = problem.solve_roughly(self._optimistic_values, left)
        return hedged_policy(q_values, bonus)

    def _reward_range(self, posterior: BackupPosterior) -> float:
        """Of the mean rewards, and of nothing after an end. While all are equal, any unit serves."""
        ends = [0.0] if self.experience.ended_in.any() else []
        paid = np.append(posterior.rewards[self.experience.visits > 0], ends)
        level = float(np.abs(paid).max())
        return float(np.ptp(paid)) if np.ptp(paid) > 1e-9 * level else level or 1.0

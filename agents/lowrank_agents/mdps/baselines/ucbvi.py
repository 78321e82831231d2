"""UCBVI with its Bernstein bonus, for discounted problems.

Azar, Osband and Munos (2017), "Minimax Regret Bounds for Reinforcement Learning", arXiv:1703.05449.
"""

from typing import Any

import numpy as np

from lowrank_envs.support import checks

from ..tabular.posterior import BackupPosterior
from .counting import MDP, CountingAgent


class UCBVI(CountingAgent):
    """Plans on counts with the bonus c·(√(variance/N) + range/N). It ignores any low rank.

    The variance is that of r + γ·V(s'), and the range is that of the rewards. An untried pair has the highest
    value. The constants of the proof are far too large to use, so one factor c stands in for them.

    Args:
        env: a Gymnasium environment, or None.
        n_states: the number of states, in place of an environment.
        n_actions: the number of actions, likewise.
        gamma: the discount.
        bonus_scale: the factor c.
        max_reward: a bound on the mean rewards. By default 1, or twice the best seen if that is more.
        seed: of the environment's first reset.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        gamma: float = 0.99,
        bonus_scale: float = 0.3,
        max_reward: float | None = None,
        seed: int | None = None,
    ) -> None:
        self.bonus_scale = checks.number(bonus_scale, "bonus_scale")
        super().__init__(env, n_states, n_actions, gamma, max_reward, seed)

    def _explored_mdp(self, model: BackupPosterior) -> MDP:
        lowest, highest = self._reward_bounds(model)
        tries = model.experience.tries()
        samples = np.maximum(tries, 1)
        going = model.continuing
        values = model.values
        of_values = going * model.kernel.expect(values**2).T - (going * model.kernel.expect(values).T) ** 2
        variance = model.experience.reward_moments().noise + self.gamma**2 * np.maximum(of_values, 0)
        span = highest - lowest
        bonus = self.bonus_scale * (np.sqrt(variance / samples) + span / samples)
        optimistic = np.minimum(model.rewards + bonus, highest + span)
        untried = self._for_ever(highest) + self._for_ever(span)
        return model.kernel, np.where(tries > 0, optimistic, untried), going * (tries > 0)

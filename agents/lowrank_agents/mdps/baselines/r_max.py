"""R-max: Q(s, a) = r_max / (1 − γ) until the pair has m samples, and the backup of the counts from then on.

Brafman and Tennenholtz (2002), "R-max: A General Polynomial Time Algorithm for Near-Optimal Reinforcement
Learning".
"""

from typing import Any

import numpy as np

from lowrank_envs.support import checks

from ..tabular.experience import Experience
from ..tabular.posterior import BackupPosterior
from .counting import MDP, CountingAgent

_KNOWN_AFTER = 20  # samples of a pair; and the pairs that must repeat themselves to seem deterministic


class RMax(CountingAgent):
    """Plans as if each pair with few samples paid the largest reward for ever. It ignores any low rank.

    Args:
        env: a Gymnasium environment, or None.
        n_states: the number of states, in place of an environment.
        n_actions: the number of actions, likewise.
        gamma: the discount.
        known_after: the samples that make a pair known. By default 20, or 1 once 20 pairs have been tried
            again and no pair has ever had two outcomes.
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
        known_after: int | None = None,
        max_reward: float | None = None,
        seed: int | None = None,
    ) -> None:
        self.known_after = None if known_after is None else checks.whole(known_after, "known_after", 1)
        super().__init__(env, n_states, n_actions, gamma, max_reward, seed)

    def _explored_mdp(self, model: BackupPosterior) -> MDP:
        needed = self.known_after or (1 if _seems_deterministic(model.experience) else _KNOWN_AFTER)
        known = model.experience.tries() >= needed
        highest = self._for_ever(self._reward_bounds(model)[1])
        return model.kernel, np.where(known, model.rewards, highest), model.continuing * known


def _seems_deterministic(experience: Experience) -> bool:
    outcomes = experience.outcomes()
    is_random = (
        len(outcomes.counts) > np.count_nonzero(experience.visits) or experience.reward_moments().noise
    )
    return not is_random and np.count_nonzero(outcomes.counts > 1) >= _KNOWN_AFTER

"""What the model-based baselines share: plain counts, and a policy that is replanned in batches.

They differ only in how they explore. Each recommends the best policy in its empirical MDP, with no bonus.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats

from ...planning.operator import Operator
from ...planning.problem import Problem
from ..base import discount
from ..model import Planner
from ..tabular.adaptive import AdaptiveTables
from ..tabular.model import TablePlanner
from ..tabular.policies import soft_greedy
from ..tabular.posterior import BackupPosterior

MDP = tuple[Operator, Floats, Floats]
"""A kernel, with the (S, A) rewards and chances of continuing."""


class CountingAgent(Planner):
    """A baseline that follows the best policy of the MDP that its subclass gives."""

    def __init__(
        self,
        env: Any,
        n_states: int | None,
        n_actions: int | None,
        gamma: float,
        max_reward: float | None,
        seed: int | None,
    ) -> None:
        self.gamma = discount(gamma)
        self.max_reward = None if max_reward is None else checks.number(max_reward, "max_reward", -np.inf)
        super().__init__(env, n_states, n_actions, None, "counts", seed)

    def _new_learner(self) -> Any:
        return _CountingTables(self.shape, self.gamma, self._explored_mdp)

    @abstractmethod
    def _explored_mdp(self, model: BackupPosterior) -> MDP:
        """The MDP to plan in, given the empirical one, whose ``values`` are those of the last plan."""

    def _reward_bounds(self, model: BackupPosterior) -> tuple[float, float]:
        seen = model.rewards[model.known]
        return min(0.0, seen.min()), max(1.0, 2 * seen.max()) if self.max_reward is None else self.max_reward

    def _for_ever(self, reward: float) -> float:
        """The highest value of an episode that pays at most this much a step."""
        return max(reward, reward / (1 - self.gamma))


class _CountingTables(AdaptiveTables, TablePlanner):
    transient: ClassVar = ("_explored_mdp",)

    def __init__(self, shape: tuple[int, int], gamma: float, explored_mdp: Callable[..., MDP]) -> None:
        super().__init__(shape, None, "counts")
        self.gamma = gamma
        self._explored_mdp = explored_mdp

    def _behave(self) -> Floats:
        model = BackupPosterior(self.experience, None, self._values, self.gamma, shrink_moves=False)
        kernel, rewards, continuing = self._explored_mdp(model)
        problem = Problem(kernel, rewards, self.gamma, None, continuing, self.allowed)
        self._values, q_values = problem.solve_roughly(self._values, self.experience.left)
        return soft_greedy(q_values)

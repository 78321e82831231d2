"""RF-Express: tabular reward-free exploration.

Ménard et al. (2021), "Fast Active Learning for Pure Exploration in Reinforcement Learning", arXiv:2007.13442.
"""

from typing import Any

import numpy as np

from lowrank_envs.support.checks import Floats

from ...planning.problem import DEFAULT_GAMMA
from ..optimistic_explorer import OptimisticExplorer
from ..tabular.adaptive import GREEDY_BATCH_SHARE, soft_greedy
from ..tabular.exploring import ExploringTables


class RFExpress(OptimisticExplorer):
    """Greedy on W = β/N + P̂·max W, with P̂ from plain counts; it plans in P̂ too.

    As in its authors' experiment, W is not clipped, so β cancels. W is discounted, not cut at a horizon.

    Args:
        env: a Gymnasium environment, or None.
        n_states: the number of states, in place of an environment.
        n_actions: the number of actions, likewise.
        seed: of the environment's first reset.
    """

    takes_vectors = False
    takes_box_actions = False

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, n_states=n_states, n_actions=n_actions, method="counts", seed=seed)

    def _new_learner(self) -> Any:
        return _GreedyTables(self.shape, self.rank, self.method)


class _GreedyTables(ExploringTables):
    batch_share = GREEDY_BATCH_SHARE

    def _behave(self) -> Floats:
        """An untried pair may lead anywhere, so it is taken to keep its bonus for ever."""
        tries = self.experience.tries()
        bonus = np.where(tries > 0, 1 / (tries + 1), 1 / (1 - DEFAULT_GAMMA))
        return soft_greedy(self._endless_q_values(bonus, tries > 0))

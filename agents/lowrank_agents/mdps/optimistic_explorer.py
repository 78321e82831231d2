"""Reward-free exploration that steers toward the pairs sampled least."""

from typing import Any

from .model import Explorer
from .tables.exploring import ExploringTables


class OptimisticExplorer(Explorer):
    """Follows the plan that is best for the reward 1/(N(s, a) + 1), N being the samples so far.

    It works on one continuing trajectory and on episodes. Under ``GenerativeAccess`` nothing is hard to
    reach, so it samples every pair in turn. ``plan`` serves any reward, discounted or with a horizon.

    Args:
        rank: of each action's kernel; by default, chosen from the data.
        method: ``"refined"``, ``"spectral"`` (the paper's estimator) or ``"counts"``.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        rank: int | None = None,
        method: str = "refined",
        seed: int | None = None,
    ) -> None:
        super().__init__(env, n_states, n_actions, rank, method, seed)

    def _new_learner(self) -> Any:
        return ExploringTables(self.shape, self.rank, self.method)

"""Online reinforcement learning with a low-rank model of the transitions."""

from typing import Any

from .base import discount
from .model import Planner
from .tables.online import OnlineTables


class LowRankRL(Planner):
    """Learns rewards, transitions and termination, and acts optimistically while it does.

    The bonus of a pair sampled N times is its backup's standard error, plus span·log(t)/(20·(N + 1)) for
    outcomes not yet seen. ``predict`` and ``plan`` use no bonus: they give the best policy found.

    Args:
        gamma: the discount.
        rank: of each action's kernel; by default, chosen from the data.
        method: ``"refined"``, ``"spectral"`` (the paper's estimator) or ``"counts"`` (the baseline).
    """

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
        self.gamma = discount(gamma)
        super().__init__(env, n_states, n_actions, rank, method, seed)

    def _new_learner(self) -> Any:
        return OnlineTables(self.shape, self.rank, self.method, self.gamma)

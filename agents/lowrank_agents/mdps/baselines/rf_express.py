"""RF-Express (Ménard et al. 2021): tabular reward-free exploration."""

from typing import Any

from ..optimistic_explorer import OptimisticExplorer
from ..tables.exploring import GreedyCountTables


class RFExpress(OptimisticExplorer):
    """Greedy on W = β/N + P̂·max W, with P̂ from plain counts; it plans in P̂ too.

    As in its authors' experiment, W is not clipped, so β cancels. W is discounted, not cut at a horizon.
    """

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
        return GreedyCountTables(self.shape, self.rank, self.method)

"""The result of planning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.spaces import Spaces


@dataclass(frozen=True, eq=False)
class Plan:
    """An optimal ``policy`` (S,), its ``values`` (S,) and ``q_values`` (S, A), all read-only.

    With a horizon, each has a leading axis for the step. They count states and actions from zero;
    ``predict`` speaks the environment's own numbers if the plan has its ``spaces``.
    """

    policy: Ints
    values: Floats
    q_values: Floats
    spaces: Spaces | None = None

    def __post_init__(self) -> None:
        for array in (self.policy, self.values, self.q_values):
            array.flags.writeable = False

    @property
    def horizon(self) -> int | None:
        return len(self.policy) if self.policy.ndim == 2 else None

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        *,
        step: int = 0,
    ) -> tuple[Any, Any]:
        """One action for each observation, and ``state`` unchanged, as in Stable-Baselines3.

        A plan with a horizon acts as at that ``step`` of the episode.
        """
        policy = (
            self.policy if self.horizon is None else self.policy[checks.index(step, self.horizon, "step")]
        )
        spaces = self.spaces
        if spaces is None:
            array = np.asarray(observation)
            one_hot = array.dtype.kind == "f" and array.shape[-1:] == policy.shape
            spaces = Spaces(policy.size, self.q_values.shape[-1], one_hot)
        return np.asarray(spaces.to_env(policy[spaces.states(observation)]))[()], state

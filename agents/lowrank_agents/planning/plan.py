"""The result of planning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.spaces import Spaces


@dataclass(frozen=True, eq=False)
class Plan:
    """An optimal policy with its values. The arrays are read-only, and count states and actions from zero.

    With a horizon, each array has a leading axis for the step.

    Attributes:
        policy: (S,), the best action in each state.
        values: (S,), the value of each state.
        q_values: (S, A), the value of each state and action.
        spaces: the environment's, if known; ``predict`` then speaks its own numbers.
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
        """The number of steps planned for, or None for a discounted plan."""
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
        """Choose actions, as an algorithm of Stable-Baselines3 does.

        Args:
            observation: one, or a batch with one for each environment.
            state: handed back unchanged.
            episode_start: not used.
            deterministic: not used, since a plan always is.
            step: with a horizon, the step of the episode.

        Returns:
            An action for each observation, and ``state``.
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

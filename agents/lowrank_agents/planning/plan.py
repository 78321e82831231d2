"""The result of planning."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints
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
        action_masks: ArrayLike | None = None,
        *,
        step: int = 0,
    ) -> tuple[Any, Any]:
        """Choose actions, as an algorithm of Stable-Baselines3 does.

        Args:
            observation: one, or a batch with one for each environment.
            state: handed back unchanged.
            episode_start: not used.
            deterministic: not used, since a plan always is.
            action_masks: flags of the actions on offer, for all observations or for each.
            step: with a horizon, the step of the episode.

        Returns:
            An action for each observation, and ``state``.
        """
        at: Any = slice(None) if self.horizon is None else checks.index(step, self.horizon, "step")
        policy = self.policy[at]
        spaces = self.spaces
        if spaces is None:
            array = np.asarray(observation)
            one_hot = array.dtype.kind == "f" and array.shape[-1:] == policy.shape
            spaces = Spaces(policy.size, self.q_values.shape[-1], one_hot)
        states = spaces.states(observation)
        actions = policy[states]
        if (mask := spaces.mask(observation, action_masks)) is not None:
            actions = best_among(actions, self.q_values[at][states], mask)
        return np.asarray(spaces.to_env(actions))[()], state


def best_among(actions: Ints, q_values: Floats, allowed: Bools) -> Ints:
    """Each action if it is allowed, or else the allowed one of the highest Q, along the last axis."""
    ranks = np.where(np.arange(q_values.shape[-1]) == np.expand_dims(actions, -1), np.inf, q_values)
    return np.where(allowed, np.nan_to_num(ranks), -np.inf).argmax(axis=-1)

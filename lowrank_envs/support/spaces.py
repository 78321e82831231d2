"""An environment's spaces as an agent sees them: states and actions that count from zero."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from . import checks
from .checks import Ints


@dataclass
class Spaces:
    """Sizes and offsets. ``n_states`` is 0 where observations name no state, as on a bandit."""

    n_states: int
    n_actions: int
    state_start: int = 0
    action_start: int = 0
    observation_ndim: int = 0

    @classmethod
    def of(cls, env: Any) -> "Spaces":
        """The spaces of an environment, or of one lane of a vector environment."""
        prefix = "single_" if hasattr(env, "single_action_space") else ""
        if not hasattr(env, prefix + "action_space"):
            raise ValueError(f"env must be a Gymnasium environment, as gym.make returns, but got {env!r}")
        seen, acts = getattr(env, prefix + "observation_space"), getattr(env, prefix + "action_space")
        if not isinstance(acts, spaces.Discrete):
            raise ValueError(
                f"a Discrete action space is needed, but got {acts}; "
                "gymnasium.wrappers.DiscretizeAction turns a Box into one"
            )
        if isinstance(seen, spaces.Discrete):
            return cls(int(seen.n), int(acts.n), int(seen.start), int(acts.start))
        shape: Any = seen.shape or ()
        one_hot = isinstance(seen, spaces.Box) and len(shape) == 1 and shape[0] > 1
        one_hot = one_hot and (seen.low == 0).all() and (seen.high == 1).all()
        return cls(shape[0] if one_hot else 0, int(acts.n), 0, int(acts.start), len(shape))

    def states(self, observations: Any) -> Ints:
        """The state of one observation, or of each in a batch."""
        array = np.asarray(observations)
        if not self.observation_ndim:
            shifted = array.astype(np.int64) - self.state_start if self.state_start else array
            return checks.indices(shifted, self.n_states, "observations")
        if (
            array.shape[-1:] != (self.n_states,)
            or not ((array.max(axis=-1) == 1) & (np.count_nonzero(array, axis=-1) == 1)).all()
        ):
            raise ValueError(
                f"observations must be Discrete, or one-hot vectors of length {self.n_states}; "
                "gymnasium.wrappers.DiscretizeObservation turns a Box into a Discrete space"
            )
        return np.asarray(array.argmax(axis=-1))

    def batch_shape(self, observations: Any) -> tuple[int, ...]:
        """``()`` for one observation, and ``(k,)`` for those of k environments."""
        shape = np.shape(observations)
        return shape[: max(0, len(shape) - self.observation_ndim)]

    def state(self, observation: Any) -> int:
        """The state of one observation."""
        if type(observation) is int and not self.observation_ndim:
            return checks.index(observation - self.state_start, self.n_states, "observations")
        return self.states(observation).item()

    def require_states(self, user: str) -> None:
        if not self.n_states:
            raise ValueError(
                f"{user} needs Discrete or one-hot observations; "
                "gymnasium.wrappers.DiscretizeObservation turns a Box into a Discrete space"
            )


def one_hot_vectors(states: Any, n_states: int) -> Any:
    """The float32 vector of one state, or a row for each of a flat array of them."""
    if isinstance(states, int):
        vectors = np.zeros(n_states, np.float32)
        vectors[states] = 1
    else:
        vectors = np.zeros((len(states), n_states), np.float32)
        vectors[np.arange(len(states)), states] = 1
    return vectors

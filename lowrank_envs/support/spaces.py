"""An environment's spaces as an agent sees them: states and actions that count from zero, or vectors."""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from . import checks, layout
from .checks import Bools, Floats, Ints

_TAKE_VECTORS = "LowRankRL, OptimisticExplorer and OfflineRL"
_LARGEST_COORDINATE = 1e30  # vector observations are kept as float32, which ends at 3e38


class NotOneHotError(ValueError):
    """A ``Box(0, 1)`` that was taken for one-hot gave another vector."""


class Spaces:
    """Translates between an environment's observations and actions, and an agent's.

    The values of a space made of discrete ones (``Tuple``, ``Dict``, ``MultiDiscrete``, ``MultiBinary``) are
    numbered as by ``np.ravel_multi_index``.

    Args:
        observations: the observation space, or the number of states; 0 where observations say nothing.
        actions: the action space, or the number of actions.
        one_hot: whether a flat ``Box(0, 1)`` holds one-hot vectors, which its bounds alone cannot tell.
            With a number of states, it makes the observations such vectors.

    Attributes:
        n_states: the number of states, or 0 where observations are vectors.
        n_actions: the number of actions, or 0 where they are a ``Box``.
        one_hot: whether the states come as one-hot vectors.
    """

    saved: ClassVar = {"description": "description"}
    transient = ("observation_space", "action_space", "n_states", "n_actions")

    def __init__(self, observations: Any, actions: Any, one_hot: bool | None = None) -> None:
        if not isinstance(observations, spaces.Space):
            if one_hot or not observations:
                observations = spaces.Box(0, 1, (observations or 1,), np.float32)
            else:
                observations = spaces.Discrete(observations)
        if not isinstance(actions, spaces.Space):
            actions = spaces.Discrete(actions)
        self._set(observations, actions, one_hot is not False)

    def _set(self, observations: Any, actions: Any, one_hot: bool) -> None:
        if not (layout.is_numeric(actions) and actions.shape is not None):
            raise ValueError(f"actions must be Discrete, MultiDiscrete, MultiBinary or a Box, not {actions}")
        self.observation_space = observations
        self.action_space = actions
        self.one_hot = one_hot and _could_be_one_hot(observations)
        self.n_states = observations.shape[0] if self.one_hot else math.prod(_sizes(observations))
        self.n_actions = math.prod(_sizes(actions))

    @classmethod
    def of(cls, env: Any) -> "Spaces":
        """The spaces of an environment, of one lane of a vector environment, or of a Minari dataset."""
        prefix = "single_" if hasattr(env, "single_action_space") else ""
        if not hasattr(env, prefix + "action_space"):
            raise ValueError(f"env must be a Gymnasium environment, as gym.make returns, but got {env!r}")
        return cls(getattr(env, prefix + "observation_space"), getattr(env, prefix + "action_space"))

    @property
    def description(self) -> list[Any]:
        """The spaces as plain data."""
        return [layout.describe(self.observation_space), layout.describe(self.action_space), self.one_hot]

    @description.setter
    def description(self, description: list[Any]) -> None:
        observations, actions, one_hot = description
        self._set(layout.build(observations), layout.build(actions), one_hot)

    @property
    def tabular(self) -> bool:
        """Whether both states and actions are numbered."""
        return bool(self.n_states and self.n_actions)

    @property
    def observation_bounds(self) -> tuple[Floats, Floats]:
        """The least and the largest value of each coordinate of ``vectors``; they may be infinite."""
        return layout.bounds(self.observation_space)

    @property
    def action_bounds(self) -> tuple[Floats, Floats]:
        """The same for a flat ``Box`` action."""
        return layout.bounds(self.action_space)

    def settle(self, observations: Any) -> None:
        """Take a ``Box(0, 1)`` for continuous, unless these observations of it are one-hot."""
        if self.one_hot and not _are_one_hot(layout.rows(self.observation_space, observations)):
            self.take_as_vectors()

    def take_as_vectors(self) -> None:
        """Take a ``Box(0, 1)`` for continuous."""
        self._set(self.observation_space, self.action_space, one_hot=False)

    def states(self, observations: Any) -> Ints:
        """The state of one observation, or of each in a batch."""
        if not self.one_hot:
            return _numbers(self.observation_space, observations, "observations")
        array = np.asarray(observations)
        if array.shape[-1:] != (self.n_states,) or not _are_one_hot(array):
            raise NotOneHotError(
                f"observations must be Discrete, or one-hot vectors of length {self.n_states}; "
                f"{_TAKE_VECTORS} take other vectors"
            )
        return np.asarray(array.argmax(axis=-1))

    def state(self, observation: Any) -> int:
        """The state of one observation."""
        if type(observation) is int and type(self.observation_space) is spaces.Discrete:
            return checks.index(
                observation - int(self.observation_space.start), self.n_states, "observations"
            )
        return self.states(observation).item()

    def vectors(self, observations: Any) -> Floats:
        """One observation as a new flat vector (d,), or a batch as (k, d)."""
        vectors = checks.floats(layout.rows(self.observation_space, observations), "observations")
        if not (largest := np.abs(vectors).max(initial=0)) <= _LARGEST_COORDINATE:
            checks.finite(vectors, "observations")
            raise ValueError(
                f"observations must lie within ±{_LARGEST_COORDINATE:g}, but one is {largest:g} in size"
            )
        return vectors.copy()

    def batch_shape(self, observations: Any) -> tuple[int, ...]:
        """``()`` for one observation, and ``(k,)`` for those of k environments."""
        if self.observation_space.shape is None:
            known = layout.is_numeric(self.observation_space)
            return layout.rows(self.observation_space, observations).shape[:-1] if known else ()
        shape = np.shape(observations)
        return shape[: max(0, len(shape) - len(self.observation_space.shape))]

    def to_env(self, actions: Any) -> Any:
        """The environment's own form of one action or of a batch: from numbers, or from flat vectors."""
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return actions + int(space.start)
        if isinstance(space, spaces.Box):
            shaped = np.reshape(actions, (*np.shape(actions)[:-1], *space.shape))
            return np.minimum(np.maximum(shaped, space.low), space.high).astype(space.dtype)
        digits = np.stack(np.unravel_index(actions, _sizes(space)), axis=-1) + layout.bounds(space)[0]
        return digits.reshape(*np.shape(actions), *space.shape).astype(space.dtype)

    def from_env(self, actions: Any) -> Any:
        """The reverse of ``to_env``."""
        if self.n_actions:
            return _numbers(self.action_space, actions, "actions")
        return checks.finite(layout.rows(self.action_space, actions), "actions")

    def allowed(self, mask: Any) -> Bools | None:
        """Which actions an ``info["action_mask"]`` allows, (A,) or (k, A). None if there is no mask.

        For ``MultiDiscrete`` actions it may be a mask for each of their numbers: in a tuple, or joined.
        """
        if mask is None or not self.n_actions:
            return None
        flags = np.concatenate(mask, axis=-1) != 0 if isinstance(mask, tuple) else np.asarray(mask) != 0
        sizes = _sizes(self.action_space)
        if flags.shape[-1:] == (sum(sizes),) and len(sizes) > 1:
            digits = np.indices(sizes).reshape(len(sizes), -1)
            flags = flags[..., digits + np.cumsum([0, *sizes[:-1]])[:, None]].all(axis=-2)
        if flags.shape[-1:] != (self.n_actions,):
            raise ValueError(f"action_mask must have {self.n_actions} items, but has shape {flags.shape}")
        return flags | ~flags.any(axis=-1, keepdims=True)  # where nothing is allowed, something must be done

    def mask(self, observations: Any, action_masks: Any) -> Bools | None:
        """The ``action_masks`` of ``predict``, checked: (A,) for all observations, or a row for each."""
        if action_masks is None:
            return None
        mask = self.allowed(action_masks)
        if mask is None:
            raise ValueError("action_masks needs discrete actions, but they are a Box")
        if mask.size == mask.shape[-1]:
            return mask.ravel()
        if mask.shape[:-1] != self.batch_shape(observations):
            raise ValueError(f"action_masks has shape {mask.shape}: give one, or one for each observation")
        return mask

    def require_actions(self, user: str) -> None:
        """Refuse a ``Box`` of actions, in the name of ``user``."""
        if not self.n_actions:
            raise ValueError(
                f"{user} needs Discrete actions, but got {self.action_space}; {_TAKE_VECTORS} take a Box, "
                "and gymnasium.wrappers.DiscretizeAction turns it into a Discrete space"
            )

    def require_states(self, user: str) -> None:
        """Refuse spaces that are not ``tabular``, in the name of ``user``."""
        self.require_actions(user)
        if not self.n_states:
            raise ValueError(
                f"{user} needs Discrete or one-hot observations; {_TAKE_VECTORS} take a Box, "
                "and gymnasium.wrappers.DiscretizeObservation turns it into a Discrete space"
            )

    def require_like(self, other: "Spaces") -> None:
        """Refuse an environment's spaces, ``other``, unless they have the sizes of these."""
        if other._size_names() != self._size_names():
            raise ValueError(
                f"the environment has {other._size_names()}, but the agent has {self._size_names()}"
            )

    def _size_names(self) -> str:
        observed = f"{self.n_states} states"
        if not self.n_states:
            observed = f"observations of {len(self.observation_bounds[0])} numbers"
        acted = (
            f"{self.n_actions} actions" if self.n_actions else f"actions of shape {self.action_space.shape}"
        )
        return f"{observed} and {acted}"


def _could_be_one_hot(space: Any) -> bool:
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and space.shape[0] > 1):
        return False
    return bool((space.low == 0).all() and (space.high == 1).all())


def _are_one_hot(vectors: np.ndarray) -> bool:
    return bool(((vectors.max(axis=-1) == 1) & (np.count_nonzero(vectors, axis=-1) == 1)).all())


def _sizes(space: Any) -> tuple[int, ...]:
    """How many values each number of a finite space takes; ``(0,)`` for any other space."""
    if isinstance(space, spaces.Discrete):
        return (int(space.n),)
    if not layout.is_finite(space):
        return (0,)
    low, high = layout.bounds(space)
    return tuple(int(size) for size in high - low + 1)


def _numbers(space: Any, values: Any, name: str) -> Ints:
    """Values of a finite space, counted from zero."""
    if isinstance(space, spaces.Discrete):
        array = np.asarray(values)
        return checks.indices(
            array.astype(np.int64) - space.start if space.start else array, int(space.n), name
        )
    sizes = _sizes(space)
    digits = checks.floats(layout.rows(space, values), name) - layout.bounds(space)[0]
    if not ((digits >= 0) & (digits < sizes) & (digits == np.floor(digits))).all():
        raise ValueError(f"{name} must lie in {space}")
    return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(digits.astype(np.int64), -1, 0)), sizes))


def one_hot_vectors(states: Any, n_states: int) -> Any:
    """The float32 vector of one state, or a row for each of a flat array of them."""
    if isinstance(states, int):
        vectors = np.zeros(n_states, np.float32)
        vectors[states] = 1
    else:
        vectors = np.zeros((len(states), n_states), np.float32)
        vectors[np.arange(len(states)), states] = 1
    return vectors

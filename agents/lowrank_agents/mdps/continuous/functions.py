"""Users' rewards and policies, which speak the environment's forms, as functions of flat batches."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats
from lowrank_envs.support.spaces import Spaces

from .model import FiniteModel, Reward

_WRONG_SHAPE = (IndexError, TypeError, ValueError)


def batched_reward(function: Any, spaces: Spaces, model: FiniteModel) -> Reward:
    """Adapt a function of an observation and an action, or of a batch of each, tried on the landmarks."""
    if not callable(function):
        raise ValueError(
            "with vector observations, rewards must be a function of an observation and an action, "
            f"but got {type(function).__name__}"
        )
    observations = _trial(model.landmarks)
    actions = model.choices.actions[np.arange(len(observations)) % len(model.choices)]
    trial = _shaped(spaces, observations), spaces.to_env(actions)
    apply = _batched(function, trial, 1, "the reward")
    return lambda rows, actions: checks.rewards(apply(_shaped(spaces, rows), spaces.to_env(actions))[:, 0])


def batched_policy(policy: Any, spaces: Spaces, examples: Floats) -> Callable[[Floats], Any]:
    """Adapt anything with ``predict``, or a function of an observation or a batch, tried on the examples.

    The result gives actions as an agent numbers them.
    """
    shape = spaces.action_space.shape
    if hasattr(policy, "predict"):

        def apply(observations: Any) -> Any:
            return policy.predict(observations, deterministic=True)[0]

    elif callable(policy):
        apply = _batched(policy, (_shaped(spaces, _trial(examples)),), int(np.prod(shape)), "the policy")
    else:
        raise ValueError(
            "with vector observations, a policy must be a plan, an agent or a function of the observation, "
            f"but got {type(policy).__name__}"
        )
    return lambda rows: spaces.from_env(np.reshape(apply(_shaped(spaces, rows)), (-1, *shape)))


def _trial(examples: Floats) -> Floats:
    """A batch longer than an observation or an action, so that a mix-up of axes changes the shape."""
    return examples[np.arange(examples.shape[1] + 4) % len(examples)]


def _shaped(spaces: Spaces, observations: Floats) -> Floats:
    space = spaces.observation_space
    return observations.reshape(-1, *space.shape) if isinstance(space, Box) else observations


def _batched(function: Any, trial: tuple[Any, ...], width: int, name: str) -> Callable[..., Floats]:
    """The function on batches, with ``width`` numbers a row. It gets whole batches if it is right on them."""

    def at_once(*batches: Any) -> Floats:
        return checks.floats(function(*batches), name).reshape(len(batches[0]), width)

    def one_by_one(*batches: Any) -> Floats:
        results = [np.ravel(function(*single)) for single in zip(*batches, strict=True)]
        return checks.floats(results, name).reshape(len(results), width)

    try:
        together = at_once(*trial)
    except _WRONG_SHAPE:
        return one_by_one
    try:
        return at_once if np.allclose(together, one_by_one(*trial)) else one_by_one
    except _WRONG_SHAPE:
        return at_once

"""Looking through an environment's wrappers."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from .sb3 import SB3Lanes


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment."""
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper | gym.vector.VectorWrapper):
        layers.append(layers[-1].env)
    return layers


def attributes(env: Any, name: str) -> list[Any]:
    """An attribute of the outermost layer that has it; or else that of each lane; or nothing."""
    for layer in layers_of(env):
        if hasattr(layer, name):
            return [getattr(layer, name)]
    if not _lanes_have(layer, name):
        return []
    return list((layer.vec_env if isinstance(layer, SB3Lanes) else layer).get_attr(name))


def attribute(env: Any, name: str) -> Any:
    """The first of ``attributes``, or None."""
    return next(iter(attributes(env, name)), None)


def _lanes_have(env: Any, name: str) -> bool:
    """To get a missing attribute of a lane would end its worker process."""
    if isinstance(env, SB3Lanes):
        return env.vec_env.has_attr(name)
    has_lanes = isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    return has_lanes and all(env.call("has_wrapper_attr", name))


def mask_method(env: Any) -> Callable[[], Any] | None:
    """What gives the current action masks of an environment written for MaskablePPO; or None."""
    name = "action_masks"
    for layer in layers_of(env):
        if callable(getattr(layer, name, None)):
            return getattr(layer, name)
    if not _lanes_have(layer, name):
        return None
    call = layer.vec_env.env_method if isinstance(layer, SB3Lanes) else layer.call
    return lambda: np.stack(call(name))


def is_ours(env: Any) -> bool:
    """Whether ``step`` and ``reset`` are this package's: a batched path would bypass those of a subclass."""
    return all(method.__module__.startswith("lowrank_envs.") for method in (type(env).step, type(env).reset))

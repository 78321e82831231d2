"""A ``VecEnv`` of Stable-Baselines3 as a Gymnasium vector environment. Nothing here imports that library."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from .infos import masks


def is_vec_env(env: Any) -> bool:
    """Whether this is a ``VecEnv`` of Stable-Baselines3."""
    return hasattr(type(env), "env_method") and hasattr(type(env), "step_wait")


class SB3Lanes(VectorEnv[Any, Any, Any]):
    """A ``VecEnv`` resets a lane in the step that ends its episode, and keeps the last observation aside.

    ``info["lanes"]`` is its own list of infos.
    """

    def __init__(self, vec_env: Any) -> None:
        self.vec_env = vec_env
        self.num_envs = vec_env.num_envs
        self.single_observation_space = vec_env.observation_space
        self.single_action_space = vec_env.action_space
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}

    def first_lane(self, name: str) -> Any:
        """An attribute of the first lane, or None. To get a missing one would end its worker process."""
        return self.vec_env.get_attr(name, 0)[0] if self.vec_env.has_attr(name) else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.vec_env.seed(seed)
        observations = self.vec_env.reset()
        return observations, masks(self.vec_env.unwrapped.reset_infos)

    def step(self, actions: Any) -> Any:
        observations, rewards, dones, infos = self.vec_env.step(actions)
        truncated = dones & np.array([info.get("TimeLimit.truncated", False) for info in infos])
        after_resets = zip(dones, self.vec_env.unwrapped.reset_infos, infos, strict=True)
        info = masks([first if done else last for done, first, last in after_resets])
        info["lanes"] = infos
        if dones.any():
            info["final_obs"] = [lane.get("terminal_observation") for lane in infos]
            info["final_info"] = masks(infos)
        return observations, rewards, dones & ~truncated, truncated, info

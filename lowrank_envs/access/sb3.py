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

    ``info["lanes"]`` is its own list of infos. Under ``VecNormalize``, whose statistics move, observations
    and rewards are the raw ones, which that library's off-policy agents store too; ``info["normalised"]``
    has the others.

    Attributes:
        wrappers: the names of the ``VecEnv``'s wrappers, from the outside in.
        vec_normalize: the ``VecNormalize`` among them, or None.
    """

    def __init__(self, vec_env: Any) -> None:
        self.vec_env = vec_env
        self.num_envs = vec_env.num_envs
        self.single_observation_space = vec_env.observation_space
        self.single_action_space = vec_env.action_space
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.wrappers: list[str] = []
        self.vec_normalize: Any = None
        layer = vec_env
        while "venv" in vars(layer):
            self.wrappers.append(type(layer).__name__)
            if hasattr(type(layer), "get_original_obs"):
                self.vec_normalize = layer
            layer = layer.venv
        if self.hides_observations and self.vec_normalize.observation_space != vec_env.observation_space:
            raise ValueError(
                f"agents learn from raw observations, which {self.wrappers[0]} changes after VecNormalize "
                "has normalised them: put VecNormalize outermost, or leave it out"
            )

    @property
    def hides_observations(self) -> bool:
        """Whether ``VecNormalize`` normalises the observations."""
        return self.vec_normalize is not None and self.vec_normalize.norm_obs

    def statistics(self) -> dict[str, tuple[Any, Any]]:
        """Its mean and deviation, by the key of a ``Dict`` observation, or under "" for a ``Box``."""
        if not self.hides_observations:
            return {}
        moments = self.vec_normalize.obs_rms
        if not isinstance(moments, dict):
            moments = {"": moments}
        return {
            key: (one.mean, np.sqrt(one.var + self.vec_normalize.epsilon)) for key, one in moments.items()
        }

    def first_lane(self, name: str) -> Any:
        """An attribute of the first lane, or None. To get a missing one would end its worker process."""
        return self.vec_env.get_attr(name, 0)[0] if self.vec_env.has_attr(name) else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self.vec_env.seed(seed)
        observations = self.vec_env.reset()
        if self.hides_observations:
            observations = self.vec_normalize.get_original_obs()
        return observations, masks(self.vec_env.unwrapped.reset_infos)

    def step(self, actions: Any) -> Any:
        observations, rewards, dones, infos = self.vec_env.step(actions)
        truncated = dones & np.array([info.get("TimeLimit.truncated", False) for info in infos])
        after_resets = zip(dones, self.vec_env.unwrapped.reset_infos, infos, strict=True)
        info = masks([first if done else last for done, first, last in after_resets])
        info["lanes"] = infos
        last = [lane.get("terminal_observation") for lane in infos]
        if self.vec_normalize is not None:
            info["normalised"] = observations, rewards
            rewards = self.vec_normalize.get_original_reward()
        if self.hides_observations:
            observations = self.vec_normalize.get_original_obs()
            last = [None if one is None else self.vec_normalize.unnormalize_obs(one) for one in last]
        if dones.any():
            info["final_obs"] = last
            info["final_info"] = masks(infos)
        return observations, rewards, dones & ~truncated, truncated, info

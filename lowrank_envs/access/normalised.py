"""Undoing Gymnasium's ``NormalizeObservation`` and ``NormalizeReward``, around all lanes or around each.

Their statistics move, so an agent that keeps its steps would hold them in different units. Each wrapper
updates its statistics before it uses them, so those that it shows after a step are the ones to divide out.
"""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from ..support.spaces import Spaces
from .infos import by_key
from .layers import attribute, attributes

Statistics = dict[str, tuple[Any, Any]]
"""The mean and the deviation, by the key of a ``Dict`` observation, or under "" for a ``Box``."""


def raw_observation(observation: Any, statistics: Statistics, spaces: Spaces) -> Any:
    """The observation, or the batch, as it was before a wrapper normalised it."""
    if not statistics:
        return observation
    if isinstance(observation, dict):
        return observation | {key: observation[key] * std + mean for key, (mean, std) in statistics.items()}
    mean, std = statistics[""]
    if mean.shape not in (spaces.observation_space.shape, np.shape(observation)):
        # Each lane has statistics of its own, and these observations are not one for each lane.
        mean = mean.mean(axis=0)
        std = std.mean(axis=0)
    raw = np.asarray(observation) * std + mean
    if spaces.one_hot:  # the 1 of a rare state was clipped, and comes back smaller
        return (raw == raw.max(axis=-1, keepdims=True)).astype(np.float32)
    return raw


def is_normalised(env: Any) -> bool:
    """Whether either wrapper is in use."""
    return any(isinstance(attribute(env, name), RunningMeanStd) for name in ("obs_rms", "return_rms"))


class Unnormalised:
    """Has the environment's ``reset`` and ``step``, with the raw observations and rewards."""

    def __init__(self, env: Any, spaces: Spaces) -> None:
        self._env = env
        self._epsilon = attribute(env, "epsilon") or 0.0
        observations = attribute(env, "obs_rms")
        self._observations = observations is not None
        self._rewards = attribute(env, "return_rms") is not None
        if self._observations and observations.mean.shape != spaces.observation_space.shape:
            raise ValueError(
                "agents learn from raw observations, which a wrapper changes after NormalizeObservation has "
                "normalised them: put NormalizeObservation outermost, or leave it out"
            )
        if self._observations and attribute(env, "hides_observations"):
            raise ValueError(
                "observations are normalised twice: leave out NormalizeObservation or VecNormalize"
            )

    def statistics(self) -> Statistics:
        """The mean and the deviation of the observations, under "", if those are normalised."""
        return {"": self._moments("obs_rms")} if self._observations else {}

    def reset(self, **settings: Any) -> Any:
        observation, info = self._env.reset(**settings)
        return self._raw(observation), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self._env.step(action)
        raw = self._raw(observation)
        if isinstance(self._env, gym.vector.VectorEnv):
            info = {"normalised": (observation, reward)} | by_key(info)
            if self._observations and "final_obs" in info:
                info["final_obs"] = self._raw_ends(info["final_obs"], raw)
        if self._rewards:  # to the digits that single precision keeps, so that equal rewards come back equal
            reward = np.char.mod("%.6g", reward * self._moments("return_rms")[1]).astype(float)[()]
        return raw, reward, terminated, truncated, info

    def _raw_ends(self, ends: Any, starts: Any) -> list[Any]:
        """The last observations of lanes that were reset in the same step, which moved their statistics."""
        raw = list(ends)
        moving = attribute(self._env, "update_running_mean")
        for lane, moments in enumerate(map(copy.copy, attributes(self._env, "obs_rms"))):
            if ends[lane] is not None:
                if moving:  # a count of −1 takes an observation out again
                    moments.update_from_moments(starts[lane], 0, -1)
                raw[lane] = np.float32(ends[lane] * np.sqrt(moments.var + self._epsilon) + moments.mean)
        return raw

    def _raw(self, observation: Any) -> Any:
        if not self._observations:
            return observation
        mean, deviation = self._moments("obs_rms")
        return np.float32(observation * deviation + mean)

    def _moments(self, name: str) -> tuple[Any, Any]:
        """The mean and the deviation, with a row for each lane if each has a wrapper of its own."""
        lanes = attributes(self._env, name)
        moments = np.stack([(lane.mean, np.sqrt(lane.var + self._epsilon)) for lane in lanes], axis=1)
        return tuple(moments if len(lanes) > 1 else moments[:, 0])

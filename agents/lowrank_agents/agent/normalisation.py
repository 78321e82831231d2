"""Undoing the normalisation of observations in ``predict``: agents learn from the raw ones."""

from typing import Any

import numpy as np

from lowrank_envs.support.spaces import Spaces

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

"""What the environments share: the count of samples, ``reset`` and the frames."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np

from .support import checks
from .support.checks import Floats, Ints

NOISE_BOUND = 8.0
"""In deviations. Noisy observations are clipped there, so that their space is bounded."""


class LowRankEnv(gym.Env[Any, Any], ABC):
    """A subclass draws its instance and, if it has a ``render_mode``, sets ``_map`` to a ``CountMap``.

    Attributes:
        n_samples: the samples served so far, on every path.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, render_mode: str | None) -> None:
        self.render_mode = render_mode and checks.one_of(render_mode, "render_mode", ["rgb_array"])
        self.n_samples = 0
        self.has_reset = False
        self._map: Any = None

    @abstractmethod
    def _start(self) -> tuple[Any, dict[str, Any]]:
        """The first observation of a new episode, and its ``info``."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode.

        Args:
            seed: of the moves and the noise. The instance stays as it is.
            options: not used.

        Returns:
            The first observation, and an ``info``.
        """
        super().reset(seed=seed)
        self.has_reset = True
        return self._start()

    def render(self) -> Any:
        """Draw the ground truth beside the counts of samples.

        Returns:
            An RGB frame, or None with no ``render_mode``.
        """
        return None if self._map is None else self._map.frame()


class BatchEnv(LowRankEnv):
    """An environment whose dynamics are written for a batch of states. Alone, it moves a batch of one."""

    n_actions: int
    _states: Any = None  # while no episode runs

    @abstractmethod
    def _draw_starts(self, count: int) -> Any:
        """The first states of that many episodes."""

    @abstractmethod
    def _serve(self, states: Any, actions: Ints) -> tuple[Any, Floats]:
        """The next states and the rewards."""

    def _emit(self, states: Any) -> Any:
        """The observations of the states."""
        return states.copy()

    def _ends(self, state: Any) -> bool:
        """Whether an episode terminates on reaching this state."""
        return False

    def _start(self) -> tuple[Any, dict[str, Any]]:
        self._states = self._draw_starts(1)
        return self._emit(self._states)[0], {}

    def step(self, action: Any) -> Any:
        """Take one step.

        Args:
            action: a whole number below ``n_actions``.

        Returns:
            The observation, the reward, whether the episode terminated, False, and an empty ``info``.
        """
        action = checks.index(action, self.n_actions, "the action")
        if self._states is None:
            raise gym.error.ResetNeeded("call reset() before step(), and after an episode has ended")
        states, rewards = self._serve(self._states, np.array([action]))
        terminated = self._ends(states[0])
        self._states = None if terminated else states
        return self._emit(states)[0], float(rewards[0]), terminated, False, {}

"""``LowRankLock-v0``: a combination lock whose hidden states are seen only through noise and a rotation."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..support import checks
from ..support.checks import Floats, Ints
from ..support.seeding import Purpose, stream
from .frames import LockMap

DEAD = 2
"""The hidden state from which there is no way back; 0 and 1 are live."""

_DEEPEST = 1020  # its observations have 1,024 numbers
_CONSOLATION = 0.1  # paid half the time for a wrong action, to lure a short-sighted learner
_NOISE_BOUND = 8.0  # in deviations; observations are clipped there, so that their space is bounded


class LowRankLock(gym.Env[Any, Any]):
    """Each level has two live states and a dead one. An episode terminates after ``depth`` steps.

    In a live state, one action leads to a random live state of the next level, and pays 1 at the last level.
    Any other leads to the dead state, and pays 0.1 half the time. The observation is the one-hot state and
    level, padded to a power of two, plus Gaussian noise, times a Hadamard matrix.

    Args:
        depth: the number of levels.
        n_actions: the number of actions.
        noise_std: the standard deviation of the noise, before the Hadamard matrix.
        instance_seed: chooses the combination; ``reset(seed=...)`` seeds the moves and the noise only.
        render_mode: None or ``"rgb_array"``.

    Attributes:
        combination: the ground truth, (depth, 2): the right action in each live state. Read-only.
        n_samples: the steps taken so far.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        depth: int = 10,
        n_actions: int = 10,
        noise_std: float = 0.1,
        instance_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        self.depth = checks.whole(depth, "depth", 1, _DEEPEST)
        self.n_actions = checks.whole(n_actions, "n_actions", 2)
        self.noise_std = checks.number(noise_std, "noise_std", 0, 1e6)
        self.render_mode = render_mode and checks.one_of(render_mode, "render_mode", ["rgb_array"])
        rng = stream(checks.whole(instance_seed, "instance_seed"), Purpose.INSTANCE)
        self.combination = rng.integers(self.n_actions, size=(self.depth, 2))
        self.combination.flags.writeable = False
        self._hadamard: Any = np.ones((1, 1))
        while len(self._hadamard) < 3 + self.depth + 1:
            self._hadamard = np.kron([[1, 1], [1, -1]], self._hadamard)
        size = len(self._hadamard)
        self._bound = float(np.ceil(2 + _NOISE_BOUND * self.noise_std * np.sqrt(size)))
        self.observation_space = spaces.Box(-self._bound, self._bound, (size,), np.float32)
        self.action_space = spaces.Discrete(self.n_actions)
        self.n_samples = 0
        self.has_reset = False
        self._levels = np.zeros(1, np.int64)
        self._states = np.zeros(1, np.int64)
        self._map = LockMap(self.combination, self.n_actions) if render_mode else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode in a random live state.

        Args:
            seed: of the moves and the noise.
            options: not used.

        Returns:
            The observation, and an empty ``info``.
        """
        super().reset(seed=seed)
        self.has_reset = True
        self._levels = np.zeros(1, np.int64)
        self._states = self._draw_live(1)
        return self._emit(self._levels, self._states)[0], {}

    def step(self, action: Any) -> Any:
        """Go down one level.

        Args:
            action: a whole number below ``n_actions``.

        Returns:
            The observation, the reward, whether that was the last level, False, and an empty ``info``.
        """
        action = checks.index(action, self.n_actions, "the action")
        if not self.has_reset or self._levels[0] == self.depth:
            raise gym.error.ResetNeeded("call reset() before step(), and after an episode has ended")
        self._states, rewards = self._serve(self._levels, self._states, np.array([action]))
        self._levels = self._levels + 1
        terminated = bool(self._levels[0] == self.depth)
        return self._emit(self._levels, self._states)[0], float(rewards[0]), terminated, False, {}

    def render(self) -> Any:
        """Draw the combination beside the actions tried.

        Returns:
            An RGB frame, or None with no ``render_mode``.
        """
        return None if self._map is None else self._map.frame()

    def _draw_live(self, count: int) -> Ints:
        return (self.np_random.random(count) < 0.5).astype(np.int64)

    def _serve(self, levels: Ints, states: Ints, actions: Ints) -> tuple[Ints, Floats]:
        """The next hidden states and the rewards. One coin serves whichever of the two is random."""
        coins = self._draw_live(len(states))
        live = states != DEAD
        right = live & (self.combination[levels, states % 2] == actions)
        self.n_samples += len(states)
        if self._map is not None:
            self._map.add(levels[live], states[live], actions[live])
        rewards = np.where(right, levels == self.depth - 1, _CONSOLATION * coins * live)
        return np.where(right, coins, DEAD), rewards

    def _emit(self, levels: Ints, states: Ints) -> Any:
        """The observations. A Hadamard matrix is √d times a rotation, so the noise can be added after it."""
        size = len(self._hadamard)
        noise = self.np_random.normal(0, self.noise_std * size**0.5, (len(states), size))
        observations = self._hadamard[states] + self._hadamard[3 + levels] + noise
        return np.minimum(np.maximum(observations, -self._bound), self._bound).astype(np.float32)

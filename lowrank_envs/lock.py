"""``LowRankLock-v0``: a combination lock whose hidden states are seen only through noise and a rotation."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from .base import NOISE_BOUND, BatchEnv
from .render import LockMap
from .support import checks
from .support.checks import Floats, Ints
from .support.seeding import Purpose, stream
from .vector import BatchLanes

DEAD = 2
"""The hidden state from which there is no way back; 0 and 1 are live. A state is 3·level + hidden state."""

_DEEPEST = 1020  # its observations have 1,024 numbers
_CONSOLATION = 0.1  # paid half the time for a wrong action, to lure a short-sighted learner


class LowRankLock(BatchEnv):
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
    """

    def __init__(
        self,
        depth: int = 10,
        n_actions: int = 10,
        noise_std: float = 0.1,
        instance_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        self.depth = checks.whole(depth, "depth", 1, _DEEPEST)
        self.n_actions = checks.whole(n_actions, "n_actions", 2)
        self.noise_std = checks.number(noise_std, "noise_std", 0, 1e6)
        rng = stream(checks.whole(instance_seed, "instance_seed"), Purpose.INSTANCE)
        self.combination = rng.integers(self.n_actions, size=(self.depth, 2))
        self.combination.flags.writeable = False
        self._hadamard: Any = np.ones((1, 1))
        while len(self._hadamard) < 3 + self.depth + 1:
            self._hadamard = np.kron([[1, 1], [1, -1]], self._hadamard)
        size = len(self._hadamard)
        self._bound = float(np.ceil(2 + NOISE_BOUND * self.noise_std * np.sqrt(size)))
        self.observation_space = spaces.Box(-self._bound, self._bound, (size,), np.float32)
        self.action_space = spaces.Discrete(self.n_actions)
        self._map = LockMap(self.combination, self.n_actions) if render_mode else None

    def _draw_starts(self, count: int) -> Ints:
        return (self.np_random.random(count) < 0.5).astype(np.int64)

    def _serve(self, states: Ints, actions: Ints) -> tuple[Ints, Floats]:
        levels, hidden = np.divmod(states, 3)
        coins = self._draw_starts(len(states))  # one coin serves the move or the reward, whichever is random
        live = hidden != DEAD
        right = live & (self.combination[levels, hidden % 2] == actions)
        self.n_samples += len(states)
        if self._map is not None:
            self._map.add(actions[live], (2 * levels + hidden)[live])
        rewards = np.where(right, levels == self.depth - 1, _CONSOLATION * coins * live)
        return 3 * (levels + 1) + np.where(right, coins, DEAD), rewards

    def _ends(self, state: int) -> bool:
        return bool(state // 3 == self.depth)

    def _emit(self, states: Ints) -> Any:
        """A Hadamard matrix is √d times a rotation, so the noise can be added after it."""
        levels, hidden = np.divmod(states, 3)
        size = len(self._hadamard)
        noise = self.np_random.normal(0, self.noise_std * size**0.5, (len(states), size))
        observations = self._hadamard[hidden] + self._hadamard[3 + levels] + noise
        return np.minimum(np.maximum(observations, -self._bound), self._bound).astype(np.float32)


class LockLanes(BatchLanes):
    """``LowRankLock-v0`` in lanes. By default, episodes run to the last level."""

    single = LowRankLock

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        super().__init__(num_envs, max_episode_steps, autoreset_mode, **settings)
        # All episodes have one length, so the lanes' clock ends them, and ``step`` says in which way.
        self._terminates = self.depth <= self._limit
        self._truncates = self.depth >= self._limit
        self._limit = min(self._limit, self.depth)

    def step(self, actions: Any) -> Any:
        observations, rewards, _, ended, info = super().step(actions)
        return observations, rewards, ended & self._terminates, ended & self._truncates, info

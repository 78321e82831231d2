"""Native vector environments: many lanes of one instance, moved at once by that instance's batched path."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from .bandit.envs import LowRankBandit, LowRankContextualBandit
from .mdp.env import LowRankMDP
from .record import Transitions
from .support import checks
from .support.checks import Bools, Floats, Ints
from .support.sampling import Table
from .support.spaces import one_hot_vectors

Selection = slice | Bools
_ALL = slice(None)
_NEVER = 2**62
_SHORTEST_TURN = 256  # steps that a lane takes in ``follow`` before the next one's turn
_SHOWN = ("n_samples", "regret", "means", "shape", "best_mean", "row_labels", "col_labels")
_SHOWN_OF_MDP = ("kernel", "rewards", "initial", "n_states", "n_actions")
_SHOWN_OF_VECTORS = ("centres", "features", "reward", "value", "normalised_gap", "depth", "combination")


class Lanes(VectorEnv[Any, Any, Any], ABC):
    """What ``gym.make_vec`` returns. The ground truth and the counters read as on the single environment.

    Args:
        num_envs: the number of lanes. They share one instance and one random stream.
        max_episode_steps: where each lane's episodes are truncated; None or -1 for never.
        autoreset_mode: a ``gymnasium.vector.AutoresetMode``, or its value. A step that resets is no sample.
        settings: those of the single environment.
    """

    single: ClassVar[type[Any]]

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = 1000,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        self.num_envs = checks.whole(num_envs, "num_envs", 1)
        endless = max_episode_steps in (None, -1)
        self._limit = _NEVER if endless else checks.whole(max_episode_steps, "max_episode_steps", 1)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.model = model = self.single(**settings)
        width = math.prod(model.observation_space.shape)
        checks.require_memory(self.num_envs * (100 + 16 * width), f"{self.num_envs:,} lanes")
        self.metadata = model.metadata | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = model.render_mode
        self.single_observation_space = model.observation_space
        self.single_action_space = model.action_space
        self.observation_space = batch_space(model.observation_space, self.num_envs)
        self.action_space = batch_space(model.action_space, self.num_envs)
        self.has_reset = False
        self._n_actions = int(model.action_space.n)
        self._states = np.zeros(self.num_envs, np.int64)
        self._regrets = np.zeros(self.num_envs)
        # A lane is truncated when the clock reaches its deadline, so most steps need only one comparison.
        self._clock = 0
        self._soonest = 0
        self._turn = 0
        self._deadlines = np.zeros(self.num_envs, np.int64)

    def __getattr__(self, name: str) -> Any:
        if name not in _SHOWN + _SHOWN_OF_MDP + _SHOWN_OF_VECTORS:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.model, name)

    @abstractmethod
    def _begin(self, lanes: Selection) -> None:
        """Start new episodes."""

    @abstractmethod
    def _advance(self, lanes: Selection, actions: Ints) -> Floats:
        """Move the lanes, and return their rewards."""

    def _observe(self) -> Any:
        if self.model.one_hot:
            return one_hot_vectors(self._states, self.model.observation_space.shape[0])
        return self._states.copy()

    def _info(self) -> dict[str, Any]:
        return {}

    def _info_of(self, lanes: Bools) -> dict[str, Any]:
        return {key: values * lanes for key, values in self._info().items()}

    def _restart(self, lanes: Bools) -> None:
        self._begin(lanes)
        self._deadlines[lanes] = self._clock + self._limit
        self._soonest = int(self._deadlines.min())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Restart every lane, or those of the boolean ``options["reset_mask"]``."""
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise ValueError(
                f"reset_mask must be {self.num_envs} booleans, but got {mask.shape} of {mask.dtype}"
            )
        if not (self.has_reset or mask.all()):
            raise gym.error.ResetNeeded("the first reset() must restart every lane")
        super().reset(seed=seed)
        self.model.np_random = self.np_random
        self.has_reset = True
        self._turn = 0
        self._restart(mask)
        return self._observe(), self._info_of(mask)

    def step(self, actions: Any) -> Any:
        actions = checks.indices(actions, self._n_actions, "actions")
        if actions.shape != (self.num_envs,):
            raise ValueError(f"actions must have shape ({self.num_envs},), but have {actions.shape}")
        if self._clock < self._soonest:
            self._clock += 1
            rewards = self._advance(_ALL, actions)
        elif not self.has_reset or self.autoreset_mode is AutoresetMode.DISABLED:
            raise gym.error.ResetNeeded(
                "call reset() before step(), and for each lane whose episode has ended"
            )
        else:
            live = self._deadlines > self._clock
            rewards = np.zeros(self.num_envs)
            self._clock += 1
            rewards[live] = self._advance(live, actions[live])
            self._restart(~live)
        terminated = np.zeros(self.num_envs, bool)
        if self._clock < self._soonest:
            return self._observe(), rewards, terminated, terminated.copy(), self._info()
        truncated = self._deadlines <= self._clock
        final = self._close_episodes(truncated) if self.autoreset_mode is AutoresetMode.SAME_STEP else {}
        return self._observe(), rewards, terminated, truncated, self._info() | final

    def _close_episodes(self, ended: Bools) -> dict[str, Any]:
        """Restart these lanes now, and return their last observation and info as ``SyncVectorEnv`` does."""
        observations = np.fromiter(self._observe(), object, self.num_envs)
        observations[~ended] = None
        info = self._info_of(ended)
        self._restart(ended)
        return {
            "final_obs": observations,
            "_final_obs": ended.copy(),
            "final_info": info,
            "_final_info": ended.copy(),
        }

    def render(self) -> Any:
        """Every lane shows the same frame, which pools their samples."""
        return (self.model.render(),) * self.num_envs if self.render_mode else None


class BatchLanes(Lanes):
    """The lanes of a ``BatchEnv``."""

    def _begin(self, lanes: Selection) -> None:
        starts = self.model._draw_starts(len(self._states[lanes]))
        if len(starts) == self.num_envs:  # as at the first reset, which shows what form the states have
            self._states = starts
            self._observations = self.model._emit(starts)
        else:
            self._states[lanes] = starts
            self._observations[lanes] = self.model._emit(starts)

    def _advance(self, lanes: Selection, actions: Ints) -> Floats:
        self._states[lanes], rewards = self.model._serve(self._states[lanes], actions)
        self._observations[lanes] = self.model._emit(self._states[lanes])
        return rewards

    def _observe(self) -> Any:
        return self._observations.copy()


class _BanditLanes(Lanes):
    def _begin(self, lanes: Selection) -> None:
        self._regrets[lanes] = 0

    def _pull(self, lanes: Selection, arms: Ints, best: Floats | float) -> Floats:
        rewards, regrets = self.model.serve(arms, best)
        self._regrets[lanes] += regrets
        return rewards

    def _info(self) -> dict[str, Any]:
        return {"regret": self._regrets.copy(), "_regret": ~np.zeros(self.num_envs, bool)}


class BanditLanes(_BanditLanes):
    """``LowRankBandit-v0`` in lanes."""

    single = LowRankBandit

    def _advance(self, lanes: Selection, actions: Ints) -> Floats:
        return self._pull(lanes, actions, self.model.best_mean)

    def _observe(self) -> Any:
        observations = np.empty((self.num_envs, 1), np.float32)
        observations.fill(1)
        return observations


class ContextualLanes(_BanditLanes):
    """``LowRankContextualBandit-v0`` in lanes."""

    single = LowRankContextualBandit

    def _begin(self, lanes: Selection) -> None:
        super()._begin(lanes)
        self._states[lanes] = self.model.draw_rows(len(self._states[lanes]))

    def _advance(self, lanes: Selection, actions: Ints) -> Floats:
        rows = self._states[lanes]
        model = self.model
        rewards = self._pull(lanes, rows * model.shape[1] + actions, model.matrix.row_best.take(rows))
        self._states[lanes] = model.draw_rows(len(rows))
        return rewards


class MDPLanes(Lanes):
    """``LowRankMDP-v0`` in lanes."""

    single = LowRankMDP

    def _begin(self, lanes: Selection) -> None:
        self._states[lanes] = self.model.draw_starts(len(self._states[lanes]))

    def _advance(self, lanes: Selection, actions: Ints) -> Floats:
        self._states[lanes], rewards = self.model.serve(self._states[lanes], actions, self.model.np_random)
        return rewards

    def follow(self, policy: Table, n: int) -> Transitions:
        """Exactly ``n`` steps of a policy, for which the lanes take turns. Episodes restart on time."""
        self._restart(self._deadlines <= self._clock)
        model = self.model
        length = max(math.ceil(n / self.num_envs), _SHORTEST_TURN)
        pieces = []
        for start in range(0, n, length):
            lane = self._turn
            steps = min(length, n - start)
            left = int(self._deadlines[lane]) - self._clock
            model.state = int(self._states[lane])
            pieces.append(model.follow(policy, steps, range(left, steps + 1, self._limit)))
            self._states[lane] = model.state
            self._deadlines[lane] = self._clock + (left - steps - 1) % self._limit + 1
            self._turn = (lane + 1) % self.num_envs
        self._soonest = int(self._deadlines.min())
        return Transitions(*map(np.concatenate, zip(*pieces, strict=True)))

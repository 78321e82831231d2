"""What scripts and callbacks written for Stable-Baselines3 expect of a model, besides learning."""

import importlib.util
from collections import deque
from functools import cached_property
from typing import Any, ClassVar

import gymnasium as gym

from lowrank_envs.support.spaces import Spaces

from .collect import Collector
from .keywords import SHARED, AgentType
from .logs import open_logger
from .session import Session


class _Overridable(cached_property):  # type: ignore[type-arg]
    """A property that is read anew each time, and whose name a user's subclass may take for an attribute."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else self.func(instance)


class Model(metaclass=AgentType):
    """The side of an agent that Stable-Baselines3 sees.

    Attributes:
        env: the environment as it was given, or None.
        verbose: from 1 up, ``learn`` prints its log.
        tensorboard_log: the folder in which ``learn`` writes its log for TensorBoard, or None.
    """

    transient: ClassVar[tuple[str, ...]] = ("env", "logger", "observation_space", "action_space", *SHARED)
    transient += ("_collector", "_session", "_own_logger", "_vec_env")
    verbose = 0
    tensorboard_log = None
    env: Any = None
    spaces: Spaces
    _collector: Collector | None = None
    _session: Session | None = None
    _own_logger: Any = None
    _vec_env: Any = None

    @cached_property
    def logger(self) -> Any:
        """Where callbacks ``record`` values, and ``dump`` them."""
        self._own_logger = open_logger(self.verbose, None, "", new_run=False)
        return self._own_logger

    def set_logger(self, logger: Any) -> None:
        """Log to this in place of what ``verbose`` and ``tensorboard_log`` ask for.

        Args:
            logger: one that ``stable_baselines3.common.logger.configure`` returns.
        """
        self.logger = logger

    def dump_logs(self) -> None:
        """Write an entry of the log now, from within a callback."""
        if self._session is not None:
            self._session.write_log()

    def _open_log(self, name: str, restart: bool | None) -> bool:
        """Choose the logger for a call of ``learn``, and return whether anyone reads it."""
        current = vars(self).get("logger")
        if current is not self._own_logger:
            return hasattr(current, "dump")
        wanted = self.verbose > 0 or self.tensorboard_log is not None
        if wanted:
            first = current is None or current.get_dir() is None
            if current is not None:
                current.close()
            self._own_logger = open_logger(
                self.verbose, self.tensorboard_log, name, first if restart is None else restart
            )
            self.logger = self._own_logger
        return wanted

    def get_env(self) -> Any:
        """The environment, as a script for Stable-Baselines3 expects it.

        Returns:
            A single environment inside a ``DummyVecEnv``, if that library is installed; otherwise ``env``.
        """
        if not isinstance(self.env, gym.Env) or importlib.util.find_spec("stable_baselines3") is None:
            return self.env
        if self._vec_env is None or self._vec_env.envs[0].env is not self.env:
            from stable_baselines3.common.monitor import Monitor
            from stable_baselines3.common.vec_env import DummyVecEnv

            self._vec_env = DummyVecEnv([lambda: Monitor(self.env)])
        return self._vec_env

    def get_vec_normalize_env(self) -> Any:
        """The wrapper whose statistics ``EvalCallback`` copies.

        Returns:
            The ``VecNormalize`` around the environment, or None.
        """
        return None if self._collector is None else self._collector.vec_normalize

    @_Overridable
    def observation_space(self) -> Any:
        """The observation space of one environment."""
        return self.spaces.observation_space

    @_Overridable
    def action_space(self) -> Any:
        """The action space of one environment."""
        return self.spaces.action_space

    @_Overridable
    def n_envs(self) -> int:
        """The number of the environment's lanes."""
        return 1 if self._collector is None else self._collector.n_envs

    @property
    def ep_info_buffer(self) -> deque[dict[str, float]]:
        """The return ``"r"`` and length ``"l"`` of the latest episodes that went through ``step()``."""
        return deque() if self._collector is None else self._collector.stepper.episodes

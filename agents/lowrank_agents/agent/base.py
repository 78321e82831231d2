"""What every agent shares: learn, predict, save and load."""

import os
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.access.normalised import Statistics, raw_observation
from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools
from lowrank_envs.support.interrupts import Deferred
from lowrank_envs.support.seeding import Purpose, stream

from . import storage
from .callbacks import Callbacks
from .collect import Collector, Request
from .model import Model
from .session import Session

if TYPE_CHECKING:
    OnClassOnly = classmethod
else:
    from .keywords import OnClassOnly


class Agent(Model):
    """An agent says which samples it wants (``_request``) and absorbs those that it gets (``_absorb``).

    A subclass takes ``env`` and then keywords only. Its own attributes are saved with no further code, but
    for those that it names in ``transient``. Every agent also takes ``verbose`` and ``tensorboard_log``.

    Args:
        env: a Gymnasium environment or its id, a vector environment, a ``VecEnv``, or None.
        seed: of the agent's choices, and of the environment's first reset.

    Attributes:
        samples_seen: all the samples that the agent has learned from.
        num_timesteps: the same, counted from the last ``reset_num_timesteps=True``.
    """

    saved: ClassVar[dict[str, str]] = {
        "generator": "rng",
        "num_timesteps": "num_timesteps",
        "samples_seen": "samples_seen",
        "spaces": "spaces",
        "observation statistics": "_statistics",
    }
    transient: ClassVar[tuple[str, ...]] = ("_settings", "_stored_statistics")
    takes_box_actions: ClassVar[bool] = False
    _settings: dict[str, Any]

    def __init__(self, env: Any, seed: int | None) -> None:
        self.rng = stream(seed, Purpose.AGENT)
        self.seed = None if seed is None else int(seed)
        self.num_timesteps = 0
        self.samples_seen = 0
        self._stored_statistics: Statistics = {}
        if env is not None:
            self._collector = self._collector_of(env, self.seed)
            self.env = self._collector.env

    @property
    def _statistics(self) -> Statistics:
        """By which observations are normalised: the environment's, or else those that were saved."""
        return self._stored_statistics if self._collector is None else self._collector.stepper.statistics()

    @_statistics.setter
    def _statistics(self, statistics: Statistics) -> None:
        self._stored_statistics = statistics

    @abstractmethod
    def _request(self) -> Request:
        """The samples wanted next: never none. Fewer may arrive."""

    @abstractmethod
    def _absorb(self, samples: Transitions) -> None:
        """Learn from checked samples, which ``samples_seen`` already counts."""

    @abstractmethod
    def _act(self, observation: Any, deterministic: bool) -> Any:
        """An action, counted from zero or as a flat vector, for one observation or for each in a batch."""

    def _act_among(self, observation: Any, deterministic: bool, mask: Bools) -> Any:
        """The same among the actions that ``mask`` allows. By default, the first replaces a masked one."""
        actions = np.asarray(self._act(observation, deterministic))
        flags = np.broadcast_to(mask, (*actions.shape, mask.shape[-1]))
        allowed = np.take_along_axis(flags, actions[..., None], axis=-1)[..., 0]
        return np.where(allowed, actions, flags.argmax(axis=-1))

    @abstractmethod
    def _sizes(self) -> dict[str, Any]:
        """The constructor settings that stand in for the environment."""

    def _expect(self, budget: int) -> None:
        """Told how many samples a call of ``learn`` is about to take."""

    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: int | None = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool | None = None,
        progress_bar: bool = False,
    ) -> Self:
        """Take samples from the environment.

        Args:
            total_timesteps: exactly how many more, unless a callback stops it.
            callback: called after each step of the environment's lanes: a callback of Stable-Baselines3, a
                function of ``(locals, globals)`` or of the agent, or a list of those. False stops learning.
            log_interval: the episodes between two entries of the log.
            tb_log_name: the run's name in ``tensorboard_log``; by default, the class's.
            reset_num_timesteps: True restarts ``num_timesteps`` and the log, and forgets nothing.
            progress_bar: whether to show one.

        Returns:
            The agent.
        """
        budget = checks.whole(total_timesteps, "total_timesteps")
        callbacks = Callbacks(callback)
        interval = None if log_interval is None else checks.whole(log_interval, "log_interval", 1)
        self._require_collector()
        logged = self._open_log(tb_log_name or type(self).__name__, reset_num_timesteps)
        if reset_num_timesteps:
            self.num_timesteps = 0
            self.ep_info_buffer.clear()
        self._expect(budget)
        interval = interval if logged else None
        return self._run(Session(self, budget, progress_bar, callbacks=callbacks, log_interval=interval))

    def _run(self, session: Session) -> Self:
        self._session = session
        try:
            session.run()
        finally:
            self._session = None
        return self

    def _require_collector(self) -> Collector:
        if self._collector is None:
            raise ValueError("this agent has no environment: give it one with set_env, or use ask and tell")
        return self._collector

    def _record(self, samples: Transitions) -> None:
        with Deferred():
            self.num_timesteps += len(samples.actions)
            self.samples_seen += len(samples.actions)
            self._absorb(samples)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """Choose actions, as an algorithm of Stable-Baselines3 does.

        Args:
            observation: one, or a batch with one for each environment. If a wrapper of the agent's
                environment normalises observations, it is a normalised one.
            state: handed back unchanged.
            episode_start: not used.
            deterministic: whether to give the best action found, and not one that explores.
            action_masks: flags of the actions allowed, for all observations or for each, as in MaskablePPO.

        Returns:
            An action for each observation, in the environment's own form, and ``state``.
        """
        observation = raw_observation(observation, self._statistics, self.spaces)
        mask = self.spaces.mask(observation, action_masks)
        if mask is None:
            actions = self._act(observation, deterministic)
        else:
            actions = self._act_among(observation, deterministic, mask)
        return np.asarray(self.spaces.to_env(actions))[()], state

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Go on learning from another environment.

        Args:
            env: one with spaces of the same sizes.
            force_reset: not used: an environment is reset whenever the agent does not know where it stands.
        """
        # The seed moves on with the samples taken, or a new environment would replay the first one's noise.
        seed = None if self.seed is None else self.seed + (self.samples_seen << 32)
        collector = self._collector_of(env, seed)
        self._attach(collector)
        self.env = collector.env

    def _collector_of(self, env: Any, seed: int | None) -> Collector:
        collector = Collector(env, seed)
        if not self.takes_box_actions:
            collector.spaces.require_actions(type(self).__name__)
        return collector

    def _attach(self, collector: Collector) -> None:
        self.spaces.require_like(collector.spaces)
        self._collector = collector
        self.spaces = collector.spaces

    def save(self, path: storage.FilePath) -> None:
        """Write the whole agent, but not its environment.

        Args:
            path: exactly this file. Only a callback of Stable-Baselines3 gets that library's ``.zip`` added
                to a name with no suffix.
        """
        if self._session is not None and self._session.callbacks.foreign and not Path(path).suffix:
            path = f"{os.fspath(path)}.zip"
        storage.save(path, self, self._settings | self._sizes())

    @OnClassOnly
    def load(
        cls: Any,
        path: storage.FilePath,
        env: Any = None,
        device: Any = "auto",
        *,
        verbose: int = 0,
        tensorboard_log: Any = None,
    ) -> Any:
        """Read an agent that ``save`` wrote, in this release or an earlier one.

        Args:
            path: the file, with or without its ``.zip``.
            env: where it goes on learning.
            device: not used.
            verbose: as in the constructor.
            tensorboard_log: as in the constructor.

        Returns:
            A new agent, which goes on as the saved one would have.
        """
        spellings = [os.fspath(path), f"{os.fspath(path)}.zip", os.fspath(path).removesuffix(".zip")]
        agent = storage.load(next((name for name in spellings if Path(name).is_file()), path), cls)
        if verbose or tensorboard_log is not None:
            agent.verbose = verbose
            agent.tensorboard_log = tensorboard_log
        if env is not None:
            agent.set_env(env)
        return agent

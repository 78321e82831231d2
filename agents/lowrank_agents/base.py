"""What every agent shares: learn, predict, save and load."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Ints
from lowrank_envs.support.seeding import Purpose, stream
from lowrank_envs.support.spaces import Spaces

from . import storage
from .collect import Collector, Request


class Agent(ABC):
    """An agent says which samples it wants (``_request``) and absorbs those that it gets (``_absorb``).

    A subclass takes ``env`` and then keywords only, and sets every attribute in its constructor: that is
    all that ``save`` and ``load`` need. Attributes named in ``transient`` are not saved.
    """

    transient: ClassVar[tuple[str, ...]] = ("_collector", "_settings")
    spaces: Spaces
    _settings: dict[str, Any]

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        agent = super().__new__(cls)
        agent._settings = {name: value for name, value in settings.items() if name != "env"}
        return agent

    def __init__(self, env: Any, seed: int | None) -> None:
        self.rng = stream(seed, Purpose.AGENT)
        self.seed = None if seed is None else int(seed)
        self.num_timesteps = 0
        self._collector = None if env is None else Collector(env, self.seed)

    @abstractmethod
    def _request(self) -> Request:
        """The samples wanted next: never none. Fewer may arrive."""

    @abstractmethod
    def _absorb(self, samples: Transitions) -> None:
        """Learn from checked samples, which ``num_timesteps`` already counts."""

    @abstractmethod
    def _act(self, observation: Any, deterministic: bool) -> Ints:
        """An action, counted from zero, for one observation or for each in a batch."""

    @abstractmethod
    def _sizes(self) -> dict[str, Any]:
        """The constructor settings that stand in for the environment."""

    def learn(self, total_timesteps: int, progress_bar: bool = False) -> Self:
        """Take exactly ``total_timesteps`` more samples from the environment."""
        return self._run(checks.whole(total_timesteps, "total_timesteps"), progress_bar, lambda: False)

    def _run(self, budget: int, progress_bar: bool, finished: Callable[[], bool]) -> Self:
        if self._collector is None:
            raise ValueError("this agent has no environment: give it one with set_env, or use ask and tell")
        collect, end = self._collector.collect, self.num_timesteps + budget
        with _progress(type(self).__name__, budget, progress_bar) as advance:
            while self.num_timesteps < end and not finished():
                samples = collect(self._request(), end - self.num_timesteps)
                self._record(samples)
                if advance:
                    advance(len(samples.actions))
        return self

    def _record(self, samples: Transitions) -> None:
        self.num_timesteps += len(samples.actions)
        self._absorb(samples)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Ints, Any]:
        """One action for each observation, and ``state`` unchanged, as in Stable-Baselines3."""
        return np.asarray(self._act(observation, deterministic) + self.spaces.action_start), state

    def set_env(self, env: Any) -> None:
        """Go on learning from another environment with the same spaces."""
        # The seed moves on with the samples taken, or a new environment would replay the first one's noise.
        collector = Collector(env, None if self.seed is None else self.seed + (self.num_timesteps << 32))
        self._attach(collector)

    def _attach(self, collector: Collector) -> None:
        theirs, ours = collector.spaces, self.spaces
        if (theirs.n_states, theirs.n_actions) != (ours.n_states, ours.n_actions):
            raise ValueError(
                f"the environment has {theirs.n_states} states and {theirs.n_actions} actions, "
                f"but the agent has {ours.n_states} and {ours.n_actions}"
            )
        self._collector, self.spaces = collector, theirs

    def save(self, path: storage.FilePath) -> None:
        """Write the whole agent, but not its environment, to exactly this path."""
        storage.write(path, self, self._settings | self._sizes())

    @classmethod
    def load(cls, path: storage.FilePath, env: Any = None) -> Self:
        """The agent that ``save`` wrote, ready to go on as it would have."""
        saved = storage.read(path)
        if saved.kind != cls.__name__:
            raise ValueError(f"{path} holds a saved {saved.kind}, not a {cls.__name__}")
        try:
            agent = cls(None, **saved.settings)
        except TypeError as error:
            raise ValueError(f"the settings in {path} are damaged: {error}") from None
        storage.restore(agent, saved)
        if env is not None:
            agent.set_env(env)
        return agent


@contextmanager
def _progress(title: str, total: int, shown: bool) -> Iterator[Callable[[int], None] | None]:
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task(title, total=total)
        yield lambda count: progress.advance(task, count)

"""One run: one agent on one instance, scored at each checkpoint. Its description decides its result."""

import hashlib
import json
import platform
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numba.core import event
from threadpoolctl import threadpool_limits

from ..base import Agent
from ..mdps.model import Explorer
from .roster import Contender
from .tasks import MDP, Task, task_of

Record = dict[str, Any]
_PACKAGES = ("lowrank-rl", "numpy", "scipy", "numba", "gymnasium")
_ONE_AT_A_TIME = threading.Lock()  # global generators and thread limits are shared by a process's threads


def plain(value: Any) -> Any:
    """A setting as JSON holds it. An array or another object stands for its content by a digest."""
    if isinstance(value, dict):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    import joblib

    return f"{type(value).__name__}{getattr(value, 'shape', '')} {joblib.hash(value)[:16]}"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Problem:
    """An environment at one point of the sweep."""

    spec: EnvSpec
    settings: dict[str, Any]
    swept: dict[str, str]
    fresh_instances: bool
    access: str
    gamma: float | None

    @cached_property
    def described(self) -> Record:
        return {
            "env": self.spec.id,
            "settings": plain(self.settings),
            "access": self.access,
            "gamma": self.gamma,
        }

    def task(self, seed: int) -> Task:
        settings: dict[str, Any] = self.settings | ({"instance_seed": seed} if self.fresh_instances else {})
        env = gym.make(self.spec, **settings)
        env.reset(seed=seed)
        return task_of(env, seed, self.gamma)


@dataclass(frozen=True)
class Run:
    problem: Problem
    agent: Contender
    seed: int
    checkpoints: tuple[int, ...]

    @cached_property
    def described(self) -> Record:
        agent = {"agent": self.agent.label, "given": plain(self.agent.settings), "source": self.agent.source}
        return self.problem.described | agent | {"seed": self.seed, "checkpoints": list(self.checkpoints)}

    @cached_property
    def key(self) -> str:
        return digest(self.described)

    def __str__(self) -> str:
        swept = (f"{name}={value}" for name, value in self.problem.swept.items())
        return ", ".join([self.agent.label, f"seed {self.seed}", *swept])


def failure(error: BaseException) -> Record:
    return {
        "error": f"{type(error).__name__}: {error}",
        "traceback": "".join(traceback.format_exception(error)),
    }


def execute(run: Run) -> Record:
    """The run's scores, or its error."""
    try:
        with _ONE_AT_A_TIME, _seeded_globals(run.seed), threadpool_limits(1):
            return _execute(run)
    except (Exception, SystemExit) as error:
        return failure(error)


def _execute(run: Run) -> Record:
    task, contender = run.problem.task(run.seed), run.agent
    ours = isinstance(contender.target, type) and issubclass(contender.target, Agent)
    env, score = task.env, task.score
    if isinstance(task, MDP) and ours and issubclass(contender.target, Explorer):
        env, score = task.explored(run.problem.access), task.score_explorer
    told = contender.settings_for(task.facts, run.checkpoints[-1], int(env.action_space.n))
    board = _Scoreboard(run.checkpoints, task.truth, lambda: score(agent))
    meter = _Meter(env, board)
    agent = contender.build(env if ours else meter, run.seed, told)
    with board.timing():
        if ours:
            for samples in run.checkpoints:
                agent.learn(samples - agent.num_timesteps)
                board.note(agent.num_timesteps)
        else:
            with suppress(_Spent):
                agent.learn(run.checkpoints[-1])
                board.note(meter.count)
    if len(board.rows) < len(run.checkpoints):
        raise ValueError(f"learn({run.checkpoints[-1]}) returned after {meter.count} calls of step()")
    env.close()
    return {"told": plain(told), "scores": board.rows, "versions": versions(contender.is_sb3)}


class _Scoreboard:
    """Scores at the checkpoints, with the seconds spent learning: not those spent scoring or compiling."""

    def __init__(
        self, checkpoints: tuple[int, ...], truth: Any, score: Callable[[], dict[str, float]]
    ) -> None:
        self.checkpoints, self._truth, self._score = checkpoints, truth, score
        self.rows: list[Record] = []
        self._compiling = event.TimingListener()
        self._start = 0.0

    def _clock(self) -> float:
        return time.perf_counter() - (self._compiling.duration if self._compiling.done else 0.0)

    @contextmanager
    def timing(self) -> Iterator[None]:
        with event.install_listener("numba:compiler_lock", self._compiling):
            self._start = self._clock()
            yield

    def note(self, samples: int) -> None:
        if len(self.rows) == len(self.checkpoints) or samples != self.checkpoints[len(self.rows)]:
            return
        if (served := getattr(self._truth, "n_samples", samples)) != samples:
            raise ValueError(f"the environment served {served} samples, of which only {samples} were counted")
        paused = self._clock()
        self.rows.append({"samples": samples, **self._score(), "seconds": paused - self._start})
        self._start += self._clock() - paused


class _Spent(BaseException):
    """Ends another party's ``learn`` at the budget, whatever it catches."""


class _Meter(gym.Wrapper[Any, Any, Any, Any]):
    """Counts another party's steps. A checkpoint is scored when the next step is due, after any training."""

    def __init__(self, env: Any, board: _Scoreboard) -> None:
        super().__init__(env)
        self._board, self.count = board, 0

    def step(self, action: Any) -> Any:
        self._board.note(self.count)
        if self.count == self._board.checkpoints[-1]:
            raise _Spent
        self.count += 1
        return self.env.step(action)


@contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """Other parties' agents draw from the global generators: seed them, and put them back afterwards."""
    python, legacy, torch = random.getstate(), np.random.get_state(), sys.modules.get("torch")  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch:
        tensors, threads = torch.get_rng_state(), torch.get_num_threads()
        torch.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(legacy)  # noqa: NPY002
        if torch:
            torch.set_rng_state(tensors)
            torch.set_num_threads(threads)


@cache
def versions(sb3: bool = False) -> dict[str, str]:
    names = (*_PACKAGES, *(("stable-baselines3", "torch") if sb3 else ()))
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}

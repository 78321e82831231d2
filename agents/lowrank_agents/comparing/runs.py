"""One run: an agent learns on one instance, its samples are counted, and it is scored at each checkpoint.

An agent that derives from ``Agent`` takes exactly the samples that it is asked for, so it learns in stages.
Any other's ``learn`` is called once, on an environment that counts its samples and stops it at the budget.
A checkpoint is then scored when the next sample is due, and so after any training on the last.
"""

import platform
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import metadata
from typing import Any

import gymnasium as gym
import numba
import numpy as np
from numba.core import event
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from lowrank_envs import GenerativeAccess, RewardFree
from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats

from ..agent.build import library_code
from .exact import MDP, Bandit
from .fingerprints import digest, plain
from .problems import EnvProblem, seeded_globals
from .registry import Contender
from .sb3 import SB3Agent
from .tasks import Scores, Task

Record = dict[str, Any]
"""A ``run``'s description and ``code``, what its agent was ``told``, its ``scores`` and the ``versions``."""

_ONE_AT_A_TIME = threading.Lock()  # global generators and thread limits are shared by a process's threads


@dataclass(frozen=True)
class Run:
    """What a worker is sent. ``library`` is a digest of the lowrank-rl that it must have."""

    seed: int
    problem: EnvProblem
    agent: Contender
    checkpoints: tuple[int, ...]
    library: str = field(default_factory=library_code)

    @cached_property
    def described(self) -> Record:
        """All that was asked for, as JSON holds it."""
        agent = {"agent": self.agent.label, "given": plain(self.agent.settings), "source": self.agent.source}
        return self.problem.described | agent | {"seed": self.seed, "checkpoints": list(self.checkpoints)}

    @cached_property
    def key(self) -> str:
        """The name of the run's file."""
        return digest(self.described)

    @property
    def code(self) -> dict[str, str]:
        """Digests of the code that makes the run."""
        agent = "" if self.agent.code.is_empty else self.agent.code.digest
        return {"library": self.library, "agent": agent, "environment": self.problem.fingerprint}

    def __str__(self) -> str:
        swept = (f"{name}={value}" for name, value in self.problem.swept.items())
        return ", ".join([self.agent.label, f"seed {self.seed}", *swept])


def failure(error: BaseException) -> Record:
    """What stands in place of the record of a run that failed."""
    trace = "".join(traceback.format_exception(error))
    return {"error": f"{type(error).__name__}: {error}", "traceback": trace}


@cache
def versions(sb3: bool = False) -> dict[str, str]:
    """The versions of Python and of the packages that a run uses."""
    names = ["lowrank-rl", "numpy", "scipy", "numba", "gymnasium"]
    if sb3:
        names += ["stable-baselines3", "torch"]
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


def execute(run: Run) -> Record:
    """The run's scores, what its agent was told and the versions used; or its error."""
    try:
        if run.library != library_code():
            raise ValueError("this worker has another version of lowrank-rl than the run's sender")
        with _ONE_AT_A_TIME, _one_thread():
            training = _trained(run)
            # A checkpoint that one large batch passed over gets the scores of a new agent with that budget.
            for row in training.unscored:
                with suppress(Exception):  # the whole run went well, so these are too few: they stay blank
                    (alone,) = _trained(replace(run, checkpoints=(row["samples"],))).rows
                    row |= {name: score for name, score in alone.items() if name != "regret"}
        return {"told": plain(training.told), "scores": training.rows, "versions": versions(run.agent.is_sb3)}
    except (Exception, SystemExit) as error:
        return failure(error)


def _trained(run: Run) -> "_Training":
    with seeded_globals(run.seed), closing(run.problem.task(run.seed)) as task:
        training = _Training(run, task)
        training.learn()
    return training


@contextmanager
def _one_thread() -> Iterator[None]:
    """Hold BLAS, OpenMP, numba and torch to one thread. This library's own fits follow them."""
    with ExitStack() as undo:
        for library in filter(None, [numba, sys.modules.get("torch")]):
            undo.callback(library.set_num_threads, library.get_num_threads())
            library.set_num_threads(1)
        undo.enter_context(threadpool_limits(1))
        yield


class _Spent(BaseException):
    """Ends ``learn`` at the budget, whatever it catches."""


class _Training:
    """An agent while it learns and is scored.

    Attributes:
        told: its settings, and any access that only it has.
        rows: the scores of each checkpoint so far. Their seconds leave out scoring and compilation.
        unscored: the rows at which the agent had received no new sample, which hold its regret alone.
    """

    def __init__(self, run: Run, task: Task) -> None:
        self._run = run
        self._task = task
        self._budget = run.checkpoints[-1]
        self._access = run.agent.access or run.problem.access
        self._explores = isinstance(task, MDP) and run.agent.is_explorer
        self._settings = run.agent.settings_for(run.problem, task.facts, self._budget)
        self._due = run.checkpoints[0]
        self._spent = 0
        self._compiling = event.TimingListener()
        self.told = self._settings | ({"access": self._access} if run.agent.access else {})
        self.rows: list[Record] = []
        self.unscored: list[Record] = []

    def learn(self) -> None:
        """Build the agent, and fill the row of every checkpoint."""
        contender = self._run.agent
        if contender.is_sb3:
            self._agent: Any = SB3Agent(contender.target, self._open, self._run.seed, self._settings)
        else:
            self._agent = contender.build(self._open(), self._run.seed, self._settings)
        with event.install_listener("numba:compiler_lock", self._compiling):
            self._start = self._clock()
            if contender.is_ours:
                self._learn_in_stages()
            else:
                self._learn_at_once()

    def _open(self) -> Any:
        env = self._task.open(self._access)
        if self._explores and not getattr(self._run.agent.target, "needs_rewards", False):
            env = RewardFree(env)
        if self._run.agent.is_ours:
            return env
        meter = _BanditMeter if isinstance(self._task, Bandit) else _METERS[self._access]
        return meter(env, self._take)

    def _learn_in_stages(self) -> None:
        for samples in self._run.checkpoints:
            self._agent.learn(samples - self._agent.num_timesteps)
            self._spent = self._agent.num_timesteps
            if self._spent != samples:
                raise ValueError(f"learn stopped at {self._spent} samples, not at {samples}")
            self._add_row()

    def _learn_at_once(self) -> None:
        with suppress(_Spent):
            self._agent.learn(self._budget)
        # An agent may leave a remainder, as whole episodes or sweeps do, unless it is scored by regret.
        if self._spent < self._budget and (not self._spent or self._regret()):
            raise ValueError(f"learn({self._budget}) returned after {self._spent} calls of step() or samples")
        while len(self.rows) < len(self._run.checkpoints):
            self._add_row()

    def _take(self, size: int) -> Iterator[slice]:
        """Allow a batch of samples, in parts that end at the checkpoints within it."""
        before = self._spent
        if before == 0 and size > self._budget:
            raise ValueError(f"the agent asks for {size:,} samples at once, of a budget of {self._budget:,}")
        while True:
            if size and self._spent == self._budget:
                raise _Spent
            if size and self._spent == self._due:
                self._add_row(has_learned=before > (self.rows[-1]["samples"] if self.rows else 0))
            part = slice(self._spent - before, min(size, self._due - before))
            yield part
            self._spent = before + part.stop
            if part.stop == size:
                return

    def _add_row(self, has_learned: bool = True) -> None:
        paused = self._clock()
        row = {"samples": self._due, **self._regret()}
        if has_learned:
            row |= self._scores()
        else:
            self.unscored.append(row)
        row["seconds"] = paused - self._start
        self.rows.append(row)
        self._due = next((mark for mark in self._run.checkpoints if mark > self._due), self._budget)
        self._start += self._clock() - paused

    def _scores(self) -> Scores:
        task = self._task
        score = task.score_plans if isinstance(task, MDP) and self._explores else task.score
        try:
            with seeded_globals(self._run.seed):  # scoring moves none of the learner's generators
                return score(self._agent)
        except ValueError:
            if task.gamma == 1 and self._due < self._budget:
                return {}  # without a discount, an agent has no plan until it has seen an episode end
            raise

    def _regret(self) -> Scores:
        """An explorer has none, since it is not shown what it loses."""
        regret = self._task.regret(self._spent)
        return {} if regret is None or self._explores else {"regret": regret}

    def _clock(self) -> float:
        return time.perf_counter() - (self._compiling.duration if self._compiling.done else 0.0)


class _Meter(gym.Wrapper[Any, Any, Any, Any]):
    """An environment that serves a sample only once ``take`` allows it."""

    def __init__(self, env: Any, take: Callable[[int], Iterator[slice]]) -> None:
        super().__init__(env)
        self._take = take

    def step(self, action: Any) -> Any:
        (outcome,) = [self.env.step(action) for _ in self._take(1)]
        return outcome

    def _in_parts(self, serve: Callable[..., Any], *arrays: Any) -> list[Any]:
        """What ``serve`` gives for each part of arrays of one shape."""
        flat = [np.ravel(array) for array in arrays]
        return [serve(*(array[part] for array in flat)) for part in self._take(flat[0].size)]


class _BanditMeter(_Meter):
    """Adds ``pull``, as ``env.pull`` and as ``env.unwrapped.pull``."""

    def __init__(self, env: Any, take: Callable[[int], Iterator[slice]]) -> None:
        super().__init__(env, take)
        bandit = env.unwrapped
        self.shape = bandit.shape
        self._pull = bandit.pull
        bandit.pull = self.pull
        if hasattr(bandit, "draw_rows"):
            self.draw_rows = bandit.draw_rows

    def pull(self, actions: ArrayLike, rows: ArrayLike | None = None) -> Floats:
        """As the bandit's own."""
        if rows is not None and np.shape(rows) != np.shape(actions):
            return self._pull(actions, rows)  # which says what is wrong
        arrays = [actions] if rows is None else [actions, rows]
        return np.concatenate(self._in_parts(self._pull, *arrays)).reshape(np.shape(actions))


class _GenerativeMeter(_Meter):
    """Adds ``query``, and ``sample``, which calls that."""

    sample = GenerativeAccess.sample

    def query(self, states: ArrayLike, actions: ArrayLike) -> Transitions:
        """As in ``GenerativeAccess``."""
        serve = self.env.get_wrapper_attr("query")
        return _joined(self._in_parts(serve, *np.broadcast_arrays(states, actions)))


class _ForwardMeter(_Meter):
    def rollout(self, policy: ArrayLike, n: int) -> Transitions:
        """As in ``ForwardAccess``."""
        serve = self.env.get_wrapper_attr("rollout")
        parts = self._take(checks.whole(n, "the number of steps"))
        return _joined([serve(policy, part.stop - part.start) for part in parts])


_METERS = {"episodes": _Meter, "forward": _ForwardMeter, "generative": _GenerativeMeter}


def _joined(parts: list[Transitions]) -> Transitions:
    return Transitions(*map(np.concatenate, zip(*parts, strict=True)))

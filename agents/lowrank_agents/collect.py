"""Requests for samples, and the collector that serves them: the only code that touches an environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import wrappers

from lowrank_envs.bandit import MatrixBandit
from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.seeding import Purpose, stream

from .spaces import Spaces

_TRANSPARENT = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)


class Pulls(NamedTuple):
    """Pull these arms of a bandit."""

    actions: Ints


class Visits(NamedTuple):
    """Serve ``n`` visitors of a contextual bandit; ``choose`` maps their rows to columns."""

    choose: Callable[[Ints], Ints]
    n: int


class Queries(NamedTuple):
    """Sample one transition from each (state, action) pair, which needs generative access."""

    states: Ints
    actions: Ints


class Rollout(NamedTuple):
    """Take ``n`` steps of a policy: (S,) actions or (S, A) probabilities."""

    policy: Ints | Floats
    n: int


Request = Pulls | Visits | Queries | Rollout


class Collector:
    """Serves requests from one environment, by its batched path where no wrapper would be bypassed."""

    def __init__(self, env: Any, seed: int | None) -> None:
        self.env = env
        self.spaces = Spaces.of(env)
        self._seed = seed
        self._started = False
        self._observation: Any = None
        inner = env
        while type(inner) in _TRANSPARENT:
            inner = inner.env
        self._batched: Any = inner if isinstance(inner, MatrixBandit) else None

    @property
    def matrix_shape(self) -> tuple[int, int] | None:
        """The shape of the reward matrix, if the environment is one of our bandits."""
        inner = self.env.unwrapped
        return inner.shape if isinstance(inner, MatrixBandit) else None

    def collect(self, request: Request, limit: int) -> Transitions:
        """The first samples of the request: at least one and at most ``limit``."""
        if not self._started:
            self._start()
        if isinstance(request, Pulls):
            return self._pull(request.actions[:limit])
        if isinstance(request, Visits):
            return self._visit(request.choose, min(request.n, limit))
        raise ValueError(f"{self.env} cannot serve {type(request).__name__}")

    def _start(self) -> None:
        try:
            has_reset = self.env.get_wrapper_attr("has_reset")
        except AttributeError:
            has_reset = False
        if not has_reset:
            self._observation, _ = self.env.reset(seed=int(stream(self._seed, Purpose.RESET).integers(2**31)))
        self._started = True

    def _step(self, action: int) -> Any:
        self._observation, reward, terminated, truncated, _ = self.env.step(action + self.spaces.action_start)
        if terminated or truncated:
            self._observation, _ = self.env.reset()
        return reward

    def _pull(self, actions: Ints) -> Transitions:
        if self._batched is not None:
            return Transitions(actions, self._batched.pull(actions))
        rewards = [self._step(action) for action in actions.tolist()]
        return Transitions(actions, checks.finite(rewards, "the environment's rewards"))

    def _visit(self, choose: Callable[[Ints], Ints], n: int) -> Transitions:
        if self._batched is not None:
            rows = self._batched.draw_rows(n)
            cols = choose(rows)
            return Transitions(cols, self._batched.pull(cols, rows), rows)
        if self._observation is None:
            self._observation, _ = self.env.reset()
        rows, cols, rewards = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
        for t in range(n):
            rows[t] = self.spaces.states(self._observation)
            cols[t] = choose(rows[t : t + 1])[0]
            rewards[t] = self._step(int(cols[t]))
        return Transitions(cols, checks.finite(rewards, "the environment's rewards"), rows)

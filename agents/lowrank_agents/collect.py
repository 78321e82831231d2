"""Requests for samples, and the collector that serves them: the only code that touches an environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.access import Driver
from lowrank_envs.bandit import MatrixBandit
from lowrank_envs.record import Transitions
from lowrank_envs.stepping import has_reset
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.seeding import Purpose, stream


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
    """Serves requests from one environment, by its batched path where no wrapper would be bypassed.

    Attributes:
        generative: whether ``Queries`` can be served.
        rewards_hidden: whether ``RewardFree`` makes every reward read zero.
    """

    def __init__(self, env: Any, seed: int | None) -> None:
        self.env = env
        self._driver = Driver(env)
        self.spaces = self._driver.spaces
        self.generative = self._driver.generative is not None
        self.rewards_hidden = self._driver.rewards_hidden
        self._seed = seed
        self._started = False
        self._bandit: Any = self._driver.core if isinstance(self._driver.core, MatrixBandit) else None

    @property
    def matrix_shape(self) -> tuple[int, int] | None:
        """The shape of the reward matrix, if the environment is one of our bandits."""
        inner = self.env.unwrapped
        return inner.shape if isinstance(inner, MatrixBandit) else None

    def collect(self, request: Request, limit: int) -> Transitions:
        """The first samples of the request: at least one and at most ``limit``."""
        if not self._started:
            if not has_reset(self.env):
                self._driver.stepper.reset(int(stream(self._seed, Purpose.RESET).integers(2**31)))
            self._started = True
        if isinstance(request, Pulls):
            return self._pull(request.actions[:limit])
        if isinstance(request, Visits):
            return self._visit(request.choose, min(request.n, limit))
        if isinstance(request, Queries):
            return self._driver.query(request.states[:limit], request.actions[:limit])
        return self._driver.rollout(request.policy, min(request.n, limit))

    def _pull(self, actions: Ints) -> Transitions:
        if self._bandit is not None:
            return self._driver.served(Transitions(actions, self._bandit.pull(actions)))
        waiting = iter(actions.tolist())
        return Transitions(
            *self._driver.stepper.run(lambda _: next(waiting), len(actions), observed=False)[:2]
        )

    def _visit(self, choose: Callable[[Ints], Ints], n: int) -> Transitions:
        if self._bandit is not None:
            rows = self._bandit.draw_rows(n)
            cols = choose(rows)
            return self._driver.served(Transitions(cols, self._bandit.pull(cols, rows), rows))
        return Transitions(*self._driver.stepper.run(lambda row: choose(np.array([row])).item(), n)[:3])

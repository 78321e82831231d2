"""Requests for samples, and the collector that serves them: the only code that touches an environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lowrank_envs.access.stepping import attribute
from lowrank_envs.access.wrappers import Driver, is_ours
from lowrank_envs.bandit.envs import MatrixBandit
from lowrank_envs.record import Transitions
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.seeding import Purpose, stream
from lowrank_envs.vector import Lanes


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
        core = self._driver.core if is_ours(self._driver.core) else None
        core = core.model if isinstance(core, Lanes) else core
        self._bandit: Any = core if isinstance(core, MatrixBandit) else None

    @property
    def matrix_shape(self) -> tuple[int, int] | None:
        """The shape of the reward matrix, if the environment is one of our bandits."""
        return None if attribute(self.env, "best_mean") is None else attribute(self.env, "shape")

    def collect(self, request: Request, limit: int) -> Transitions:
        """The first samples of the request: at least one and at most ``limit``.

        Lanes that can only move together answer a request smaller than their number with a sample each.
        Those past ``limit`` are dropped.
        """
        driver, bandit = self._driver, self._bandit
        if not self._started:
            driver.stepper.start(int(stream(self._seed, Purpose.RESET).integers(2**31)))
            self._started = True
        if isinstance(request, Pulls):
            actions = request.actions[:limit]
            if bandit is not None:
                return driver.served(Transitions(actions, bandit.pull(actions)))
            samples = Transitions(*driver.stepper.pull(actions)[:2])
        elif isinstance(request, Visits):
            if bandit is not None:
                rows = bandit.draw_rows(min(request.n, limit))
                cols = request.choose(rows)
                return driver.served(Transitions(cols, bandit.pull(cols, rows), rows))
            samples = Transitions(*driver.stepper.visit(request.choose, min(request.n, limit))[:3])
        elif isinstance(request, Queries):
            samples = driver.query(request.states[:limit], request.actions[:limit])
        else:
            samples = driver.rollout(request.policy, min(request.n, limit))
        return (
            samples if len(samples.actions) <= limit else Transitions._make(part[:limit] for part in samples)
        )

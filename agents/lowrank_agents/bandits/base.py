"""What bandit agents share: ask and tell on plain arrays."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.spaces import Spaces

from ..base import Agent
from ..collect import Collector, Pulls, Request, Visits

CHUNK = 1 << 16
"""The most actions that ``ask()`` gives at once."""


class BanditAgent(Agent):
    """An agent for an m x n matrix of arms. An arm is ``row * n + column``.

    A subclass gives ``_choose``, ``_observe`` and ``_best_arm``. To serve contextual bandits, where the
    row is given, it sets ``serves_rows`` and also gives ``_row_policy`` and ``_best_columns``.
    """

    serves_rows: ClassVar[bool] = False

    def __init__(
        self,
        env: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        noise_std: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, seed)
        shape = shape if shape is not None or self._collector is None else self._collector.matrix_shape
        if shape is None:
            raise ValueError("shape=(rows, columns) is needed, unless env is a low-rank bandit environment")
        self.shape = checks.matrix_shape(shape)
        factors.require_scannable(self.shape)
        self.n_arms = self.shape[0] * self.shape[1]
        self.noise_std = None if noise_std is None else checks.number(noise_std, "noise_std")
        self.spaces = Spaces(0, self.n_arms, observation_ndim=1)
        self.contextual = False
        if self._collector is not None:
            self._attach(self._collector)

    def _attach(self, collector: Collector) -> None:
        theirs = collector.spaces
        contextual = self.shape[0] > 1 and (theirs.n_states, theirs.n_actions) == self.shape
        if collector.matrix_shape not in (None, self.shape):
            raise ValueError(f"the environment has shape {collector.matrix_shape}, not {self.shape}")
        if not contextual and theirs.n_actions != self.n_arms:
            raise ValueError(
                f"shape {self.shape} has {self.n_arms} arms, "
                f"but the environment has {theirs.n_actions} actions"
            )
        if contextual:
            self._require_rows_served()
        self._collector, self.spaces, self.contextual = collector, theirs, contextual

    @property
    def best_entry(self) -> tuple[int, int]:
        """The (row, column) that the agent now takes to be the best."""
        return divmod(int(self._best_arm()), self.shape[1])

    def ask(self, count: int | None = None, *, rows: ArrayLike | None = None) -> Ints:
        """The arms to pull next: the agent's own next batch, or exactly ``count``.

        With ``rows``, the column to play in each of those rows instead.
        """
        if rows is not None:
            self._require_rows_served()
            given = checks.indices(rows, self.shape[0], "rows")
            if count not in (None, given.size):
                raise ValueError(f"count is {count}, but {given.size} rows are given")
            if not self.contextual:
                self.contextual, self.spaces = True, Spaces(*self.shape)
            return self._row_policy()(given.flatten()).reshape(given.shape)
        if self.contextual:
            raise ValueError("this agent picks a column for a given row: call ask(rows=...)")
        return self._choose(None if count is None else self._checked_count(count))

    def tell(self, actions: ArrayLike, rewards: ArrayLike, *, rows: ArrayLike | None = None) -> None:
        """Report rewards: of any arms, in any order. With ``rows``, the actions are columns in those rows."""
        m, n = self.shape
        if rows is None and self.contextual:
            raise ValueError(
                "this agent picks a column for a given row: call tell(actions, rewards, rows=...)"
            )
        arms = checks.indices(actions, self.n_arms if rows is None else n, "actions").ravel()
        values = checks.rewards(rewards).ravel()
        if len(arms) != len(values):
            checks.same_length(actions=arms, rewards=values)
        if rows is not None:
            given = checks.indices(rows, m, "rows").ravel()
            checks.same_length(actions=arms, rows=given)
            arms = given * n + arms
        if len(arms):
            self._record(Transitions(arms, values))

    @abstractmethod
    def _choose(self, count: int | None) -> Ints: ...

    @abstractmethod
    def _observe(self, arms: Ints, rewards: Floats) -> None: ...

    @abstractmethod
    def _best_arm(self) -> int: ...

    def _row_policy(self) -> Callable[[Ints], Ints]:
        """A function from rows to the columns to play, good until the next feedback."""
        raise NotImplementedError

    def _best_columns(self, rows: Ints) -> Ints:
        raise NotImplementedError

    def _visits(self) -> int:
        """How many rows to serve before the next feedback."""
        return 1

    def _uniform(self, count: int | None, wanted: int) -> Ints:
        return self.rng.integers(self.n_arms, size=count or min(wanted, CHUNK))

    def _repeat(self, arm: int, count: int | None) -> Ints:
        return np.full(count or min(max(self.num_timesteps, 1), CHUNK), arm)

    def _checked_count(self, count: int) -> int:
        checks.require_memory(32 * checks.whole(count, "count", 1), f"a batch of {count:,} actions")
        return int(count)

    def _require_rows_served(self) -> None:
        if not self.serves_rows:
            raise ValueError(
                f"{type(self).__name__} picks whole entries, so it cannot be given rows; "
                "for a contextual bandit use LowRankThompson, UCB, MOSS or ThompsonSampling"
            )

    def _request(self) -> Request:
        return Visits(self._row_policy(), self._visits()) if self.contextual else Pulls(self._choose(None))

    def _absorb(self, samples: Transitions) -> None:
        arms = samples.states * self.shape[1] + samples.actions if len(samples.states) else samples.actions
        self._observe(arms, samples.rewards)

    def _act(self, observation: Any, deterministic: bool) -> Ints:
        if self.contextual:
            rows = self.spaces.states(observation)
            choose = self._best_columns if deterministic else self._row_policy()
            return choose(rows.flatten()).reshape(rows.shape)
        batch = self.spaces.batch_shape(observation)
        return (
            np.full(batch, self._best_arm()) if deterministic else self.ask(math.prod(batch)).reshape(batch)
        )

    def _sizes(self) -> dict[str, Any]:
        return {"shape": self.shape}

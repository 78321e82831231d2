"""What bandit agents share: ask and tell on plain arrays."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.interrupts import Deferred
from lowrank_envs.support.spaces import Spaces

from ..agent.base import Agent
from ..agent.collect import Collector, Pulls, Request, Visits

CHUNK = 1 << 16
"""The most actions that ``ask()`` gives at once."""

RowPolicy = Callable[[Ints, Bools | None], Ints]
"""Gives the column to play in each of k rows, among those that a mask (k, n) offers, if there is one."""


@dataclass(kw_only=True, eq=False, repr=False)
class BanditAgent(Agent):
    """An agent for a grid of arms. In an m x n matrix, an arm is ``row * n + column``.

    A subclass gives ``_choose``, ``_observe`` and ``_best_arm``. It may go further:

    - To recommend among some of the arms, as under a mask or in a given row, it gives ``_scores``.
    - To serve contextual bandits, where the row is given, it sets ``serves_rows`` and gives ``_row_policy``.
    - To take any number of factors it sets ``any_factors``. An arm is ``np.ravel_multi_index(entry, shape)``.
    - To gain rows and columns it gives ``_grow``.

    Args:
        env: the environment to learn from; None for an agent that is run by ``ask`` and ``tell``.
        shape: the number of levels of each factor. Our own bandit environments supply it.
        noise_std: the standard deviation of the noise; left out, it is learned.
        seed: fixes the agent's random numbers.

    Attributes:
        contextual: whether ``predict`` takes rows and gives columns. The environment decides; with none, it
            holds once rewards have been told with ``rows=``.
    """

    serves_rows: ClassVar[bool] = False
    any_factors: ClassVar[bool] = False
    saved: ClassVar = {"contextual": "contextual", "asked by row": "_asked_by_row"}
    transient: ClassVar[tuple[str, ...]] = ("n_arms",)

    env: Any = field(default=None, kw_only=False)
    shape: Any = None
    noise_std: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        super().__init__(self.env, self.seed)
        if self.shape is None and self._collector is not None:
            self.shape = self._collector.matrix_shape
        if self.shape is None:
            raise ValueError("shape=(rows, columns) is needed, unless env is a low-rank bandit environment")
        self.shape = self._checked_shape(self.shape)
        self.n_arms = math.prod(self.shape)
        self.noise_std = None if self.noise_std is None else checks.number(self.noise_std, "noise_std")
        self.spaces = Spaces(0, self.n_arms)
        self.contextual = False
        self._asked_by_row = False
        if self._collector is not None:
            self._attach(self._collector)

    @property
    def best_entry(self) -> tuple[int, ...]:
        """The entry that the agent now takes to be the best: (row, column), or a level of each factor."""
        return tuple(int(level) for level in np.unravel_index(self._best_arm(), self.shape))

    def ask(
        self,
        count: int | None = None,
        *,
        rows: ArrayLike | None = None,
        available: ArrayLike | None = None,
        fresh: bool = False,
    ) -> Ints:
        """Say what to pull next.

        Args:
            count: how many arms to give; left out, the agent's own next batch.
            rows: the row of each visitor, to be answered with a column.
            available: with ``rows``, the columns on offer now: n booleans, or n for each visitor.
            fresh: give ``count`` distinct entries that have not been tried. Only ``LowRankThompson`` does.

        Returns:
            The arms; with ``rows``, a column for each, in the shape of ``rows``.
        """
        if rows is None:
            if available is not None:
                raise ValueError("available= says which columns are on offer in a row, so it needs rows=")
            self._require_whole_entries("ask(rows=...)")
            count = None if count is None else self._checked_count(count)
            with Deferred():
                arms = self._choose_fresh(count or 1) if fresh else self._choose(count)
            self._asked_by_row = False
            return arms
        if fresh:
            raise ValueError("fresh=True picks whole entries, so it cannot be given rows")
        self._require_rows_served()
        given = checks.indices(rows, self.shape[0], "rows")
        if count not in (None, given.size):
            raise ValueError(f"count is {count}, but {given.size} rows are given")
        columns = self._columns(given, available)
        self._asked_by_row = True
        return columns

    def tell(self, actions: ArrayLike, rewards: ArrayLike, *, rows: ArrayLike | None = None) -> None:
        """Report rewards: of any arms, in any order, asked for or not.

        Args:
            actions: the arms that were pulled; with ``rows``, the columns.
            rewards: the reward of each.
            rows: the row in which each column was played.
        """
        if rows is None:
            self._require_whole_entries("tell(actions, rewards, rows=...)")
            if self.contextual and self._asked_by_row:
                raise ValueError("the last ask gave columns, not arms: call tell(actions, rewards, rows=...)")
            arms = checks.indices(actions, self.n_arms, "actions").ravel()
        else:
            self._require_matrix()
            columns = checks.indices(actions, self.shape[1], "actions").ravel()
            given = checks.indices(rows, self.shape[0], "rows").ravel()
            checks.same_length(actions=columns, rows=given)
            arms = given * self.shape[1] + columns
        values = checks.rewards(rewards).ravel()
        if len(arms) != len(values):
            checks.same_length(actions=arms, rewards=values)
        if not len(arms):
            return
        if rows is None or self.contextual or self._collector is not None or not self.serves_rows:
            self._record(Transitions(arms, values))
            return
        with Deferred():
            self._record(Transitions(arms, values))
            self.contextual = True
            self.spaces = Spaces(*self.shape)

    def grow(self, shape: Sequence[int]) -> Self:
        """Gain rows, columns or levels, numbered after the old ones, and keep all that is known.

        Entries keep their row and column, but arms are numbered by the new shape. The agent leaves its
        environment, which has the old shape: ``set_env`` gives it another.

        Args:
            shape: the new shape, at least as large as the old one in each factor.

        Returns:
            The agent.
        """
        larger = self._checked_shape(shape)
        if len(larger) != len(self.shape) or any(np.less(larger, self.shape)):
            raise ValueError(f"the new shape must hold the old one, {self.shape}, but got {larger}")
        if larger == self.shape:
            return self
        with Deferred():
            self._grow(larger)
            self.shape = larger
            self.n_arms = math.prod(larger)
            self._collector = None
            self.env = None
            self.spaces = Spaces(larger[0], larger[1]) if self.contextual else Spaces(0, self.n_arms)
        return self

    @abstractmethod
    def _choose(self, count: int | None) -> Ints:
        """Exactly ``count`` arms or, for None, the agent's own next batch: from 1 to ``CHUNK`` arms."""

    @abstractmethod
    def _observe(self, arms: Ints, rewards: Floats) -> None:
        """Learn from checked rewards, which ``samples_seen`` already counts."""

    @abstractmethod
    def _best_arm(self) -> int:
        """The arm to recommend. Looking at it changes no later decision."""

    def _choose_fresh(self, count: int) -> Ints:
        raise ValueError(f"{type(self).__name__} does not take fresh=True; LowRankThompson does")

    def _row_policy(self) -> RowPolicy:
        """The columns to play, good until the next feedback."""
        raise NotImplementedError

    def _scores(self, arms: Ints) -> Floats:
        """Finite numbers that rank some arms, given flat, for a recommendation among them."""
        return np.zeros(len(arms))

    def _best_columns(self, rows: Ints, available: Bools | None) -> Ints:
        """The column to recommend in each row."""
        n = self.shape[1]
        distinct, places = np.unique(rows, return_inverse=True)
        scores = self._scores((distinct[:, None] * n + np.arange(n)).ravel()).reshape(-1, n)
        if available is None:
            return scores.argmax(axis=1)[places]
        return np.where(available, scores[places], -np.inf).argmax(axis=1)

    def _batch_size(self) -> int:
        """How many rows to serve before the next feedback."""
        return 1

    def _grow(self, shape: tuple[int, ...]) -> None:
        """Make room for a checked, larger shape. ``self.shape`` is still the old one."""
        raise ValueError(
            f"{type(self).__name__} plans for a fixed shape; LowRankThompson, UCB, MOSS and "
            "ThompsonSampling can grow"
        )

    def _columns(self, rows: Ints, available: ArrayLike | None, deterministic: bool = False) -> Ints:
        """The column to play or to recommend for each of some checked rows, in their shape."""
        offers = None if available is None else self._checked_offers(available, rows.shape)
        if not rows.size:
            return rows.copy()
        with Deferred():
            policy = self._best_columns if deterministic else self._row_policy()
            return self._in_blocks(policy, rows.flatten(), offers).reshape(rows.shape)

    def _in_blocks(self, policy: RowPolicy, rows: Ints, offers: Bools | None = None) -> Ints:
        """Give a policy few enough rows at a time for it to score each of their columns."""
        blocks = factors.row_blocks((len(rows), self.shape[1]))
        return np.concatenate([policy(rows[at], None if offers is None else offers[at]) for at in blocks])

    def _checked_shape(self, shape: Any) -> tuple[int, ...]:
        sizes = factors.checked_shape(shape)
        if len(sizes) == 2:
            factors.require_scannable(factors.folded_shape(sizes))
        elif not self.any_factors:
            raise ValueError(
                f"{type(self).__name__} needs a shape that is a pair (rows, columns), but got {shape!r}; "
                "LowRankThompson and LowRankLUCB take any number of factors"
            )
        return sizes

    def _checked_count(self, count: int) -> int:
        if type(count) is not int or not 0 < count <= CHUNK:
            checks.require_memory(32 * checks.whole(count, "count", 1), f"a batch of {count:,} actions")
        return int(count)

    def _checked_offers(self, available: ArrayLike, batch: tuple[int, ...]) -> Bools:
        """A line of n booleans for each visitor, with at least one column on offer."""
        offers = np.asarray(available)
        n = self.shape[1]
        if offers.shape not in ((n,), (*batch, n)) or not ((offers == 0) | (offers == 1)).all():
            raise ValueError(
                f"available must be {n} booleans, one for each column, or {n} for each of the rows; "
                f"got an array of shape {offers.shape} and type {offers.dtype}"
            )
        if not offers.any(axis=-1).all():
            raise ValueError("available offers no column at all to one of the rows")
        return np.broadcast_to(offers.astype(bool).reshape(-1, n), (math.prod(batch), n))

    def _require_whole_entries(self, call: str) -> None:
        if self.contextual and self._collector is not None:
            raise ValueError(f"this agent's environment gives the row, so it picks a column: call {call}")

    def _require_matrix(self) -> None:
        if len(self.shape) != 2:
            raise ValueError(f"rows= needs a matrix, but shape {self.shape} has {len(self.shape)} factors")

    def _require_rows_served(self) -> None:
        self._require_matrix()
        if not self.serves_rows:
            raise ValueError(
                f"{type(self).__name__} picks whole entries, so it cannot be given rows; "
                "for a contextual bandit use LowRankThompson, UCB, MOSS or ThompsonSampling"
            )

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
        self._collector = collector
        self.spaces = theirs
        self.contextual = contextual

    def _request(self) -> Request:
        if self.contextual:
            return Visits(partial(self._in_blocks, self._row_policy()), self._batch_size())
        return Pulls(self._choose(None))

    def _absorb(self, samples: Transitions) -> None:
        by_row = len(samples.states) and self.contextual
        arms = samples.states * self.shape[1] + samples.actions if by_row else samples.actions
        self._observe(arms, samples.rewards)

    def _act(self, observation: Any, deterministic: bool) -> Ints:
        if self.contextual:
            return self._columns(self.spaces.states(observation), None, deterministic)
        batch = self.spaces.batch_shape(observation)
        if deterministic:
            return np.full(batch, self._best_arm())
        with Deferred():
            return self._choose(self._checked_count(math.prod(batch))).reshape(batch)

    def _act_among(self, observation: Any, deterministic: bool, mask: Bools) -> Ints:
        """In a row, the rule chooses among the columns allowed. Else the best allowed arm steps in."""
        if self.contextual:
            return self._columns(self.spaces.states(observation), mask, deterministic)
        arms = self._act(observation, deterministic)
        allowed = np.take_along_axis(np.broadcast_to(mask, (*arms.shape, self.n_arms)), arms[..., None], -1)
        if allowed.all():
            return arms
        best = np.where(mask, self._scores(np.arange(self.n_arms)), -np.inf).argmax(axis=-1)
        return np.where(allowed[..., 0], arms, best)

    def _sizes(self) -> dict[str, Any]:
        return {"shape": self.shape}

"""Bandit rules that ignore the matrix and play the arm with the largest index: mean + σ·bonus."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...collect import Collector
from ..base import CHUNK, BanditAgent
from .arms import ArmTable, best_supported


class IndexAgent(BanditAgent):
    """Pulls each arm once, then the one with the largest index. On a contextual bandit it runs in each row.

    ``subset=K`` restricts it to K random arms (contextual: columns); feedback on others is ignored.
    What all indices share, the time and an estimated σ, is renewed every 1% of steps.
    """

    serves_rows = True

    def __init__(
        self,
        env: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        noise_std: float | None = None,
        subset: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, shape=shape, noise_std=noise_std, seed=seed)
        self.subset = subset
        self._table = ArmTable(self.rng, self.shape, subset, self.contextual)
        self._per_row = self.contextual
        self._index = np.full(len(self._table.arms), np.inf)
        self._sigma, self._rounds, self._renew_at = 0.0, 1.0, 0

    @abstractmethod
    def _bonus(self, counts: Any) -> Any:
        """The bonus, in units of σ, of arms pulled so often: one count, or an array."""

    def _scores(self, run: slice) -> Floats:
        return self._index[run]

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        table = self._table
        if len(arms) > 1:
            self._update(table.add(arms, rewards))
        elif (slot := table.add_one(arms.item(), rewards.item())) >= 0:
            self._index[slot] = table.means.item(slot) + self._sigma * self._bonus(table.counts.item(slot))
        if self.num_timesteps >= self._renew_at:
            self._sigma = table.noise_std() if self.noise_std is None else self.noise_std
            self._rounds = self.num_timesteps * table.width / len(table.arms)
            self._renew_at = int(1.01 * self.num_timesteps)
            self._update(np.flatnonzero(table.counts))

    def _update(self, slots: Ints) -> None:
        self._index[slots] = self._table.means[slots] + self._sigma * self._bonus(self._table.counts[slots])

    def _choose(self, count: int | None) -> Ints:
        table, everything = self._table, slice(None)
        if count is None or count == 1:
            slot = self._scores(everything).argmax()
            if count or table.counts.item(slot):
                return table.arms[slot : slot + 1].copy()
            return table.arms[table.counts == 0][:CHUNK]
        # A batch: each pull is counted as if it had paid the arm's mean, which moves the next one elsewhere.
        slots = np.empty(count, np.int64)
        index, counts = self._index.copy(), table.counts.copy()
        for t in range(count):
            slot = slots[t] = self._scores(everything).argmax()
            counts[slot] += 1
            mean = table.means[slot] if table.counts[slot] else -1e300 * counts[slot] ** 0.5
            self._index[slot] = mean + self._sigma * self._bonus(counts[slot])
        self._index = index
        return table.arms[slots]

    def _best_arm(self) -> int:
        return self._table.arms[self._recommended(slice(None))]

    def _recommended(self, run: slice) -> int:
        return best_supported(self._table.counts[run], self._table.means[run])

    def _row_policy(self) -> Callable[[Ints], Ints]:
        self._arrange()
        return lambda rows: self._columns(rows, lambda run: int(self._scores(run).argmax()))

    def _best_columns(self, rows: Ints) -> Ints:
        return self._columns(rows, self._recommended)

    def _columns(self, rows: Ints, pick: Callable[[slice], int]) -> Ints:
        width = self._table.width
        return self._table.arms[[pick(slice(row * width, (row + 1) * width)) for row in rows.tolist()]]

    def _attach(self, collector: Collector) -> None:
        super()._attach(collector)
        if hasattr(self, "_table"):
            self._arrange()

    def _arrange(self) -> None:
        """Lay the table out by row, or no longer so, and keep what it knows."""
        if self._per_row != self.contextual:
            old, self._table = self._table, ArmTable(self.rng, self.shape, self.subset, self.contextual)
            _, ours, theirs = np.intersect1d(self._table.arms, old.arms, return_indices=True)
            self._table.counts[ours], self._table.means[ours] = old.counts[theirs], old.means[theirs]
            self._table.scatter, self._table.repeats = old.scatter, old.repeats
            self._per_row, self._index = self.contextual, np.full(len(self._table.arms), np.inf)
            self._update(np.flatnonzero(self._table.counts))


class Greedy(IndexAgent):
    """Pulls each arm once, then always the best mean."""

    def _bonus(self, counts: Any) -> Any:
        return 0.0


class UCB(IndexAgent):
    """UCB1 for Gaussian noise: the bonus after t rounds is σ·√(2·log(t)/N)."""

    def _bonus(self, counts: Any) -> Any:
        return (2 * math.log(1 + self._rounds) / counts) ** 0.5


class MOSS(IndexAgent):
    """The bonus is σ·√(2·max(0, log(T/(K·N)))/N) for K arms. T is ``horizon``, or the time so far."""

    def __init__(self, env: Any = None, *, horizon: int | None = None, **settings: Any) -> None:
        self.horizon = None if horizon is None else checks.whole(horizon, "horizon", 1)
        super().__init__(env, **settings)

    def _bonus(self, counts: Any) -> Any:
        share = self.horizon / len(self._index) if self.horizon else self._rounds / self._table.width
        if isinstance(counts, float):
            return math.sqrt(2 * math.log(share / counts) / counts) if counts < share else 0.0
        return np.sqrt(2 * np.log(np.maximum(share / counts, 1)) / counts)


class ThompsonSampling(IndexAgent):
    """Gaussian Thompson sampling: plays the largest draw from N(mean, σ²/N), each arm on its own."""

    def _bonus(self, counts: Any) -> Any:
        return 0.0

    def _scores(self, run: slice) -> Floats:
        means = self._index[run]
        spread = self._sigma / np.sqrt(np.maximum(self._table.counts[run], 1))
        return means + spread * self.rng.standard_normal(len(means))


class RandomPlay(Greedy):
    """Pulls uniformly at random, and recommends the best mean."""

    def _choose(self, count: int | None) -> Ints:
        return self.rng.choice(self._table.arms, count or 1024)

    def _row_policy(self) -> Callable[[Ints], Ints]:
        self._arrange()
        return lambda rows: self.rng.choice(self._table.arms[: self._table.width], len(rows))

    def _visits(self) -> int:
        return 1024

    def _recommended(self, run: slice) -> int:
        return int(np.where(self._table.counts[run] > 0, self._table.means[run], -np.inf).argmax())

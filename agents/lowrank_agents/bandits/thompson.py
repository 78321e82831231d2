"""Thompson sampling on a low-rank model with a residual."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ..rewards.posterior import NO_ARMS, Chain, Summary
from .base import BanditAgent

_WARM_UP = 10  # uniform pulls, which give the priors a centre and a scale
_MEMORY = 500  # picks over which the share of new entries is averaged


class LowRankThompson(BanditAgent):
    """Plays the best entry of a sample from the posterior of M = μ + UVᵀ + E (see ``posterior``).

    Rank, noise, offset and scale are learned as it goes. It departs from the textbook rule twice:

    - While it is still trying many new entries, one side's factors are taken at their conditional mean, so
      a doubtful row is tried against a column that is known to be good, which teaches most and costs
      least. Under heavy noise, where a whole factor can hide, the other side is drawn up to 40% wider.
      As new entries get rare it moves to the full posterior, which checks the rest.
    - An entry with N pulls is pulled up to N/2 times for one sample, but only once new entries are rare,
      and at most √t/8 times. That saves samples of the posterior and never ends exploration.
    """

    serves_rows = True
    transient = ("_recommended",)

    def __init__(
        self,
        env: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        rank: int | None = None,
        noise_std: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, shape=shape, noise_std=noise_std, seed=seed)
        self.rank = None if rank is None else checks.matrix_rank(rank, self.shape)
        self._chain = Chain(self.shape, self.rank, self.noise_std)
        self._novelty = 1.0  # the share of recent picks that had been pulled once or never
        self._warmth = 0.0  # from 0, for one side at its mean, to 1, for the full posterior

    def ask(self, count: int | None = None, *, rows: ArrayLike | None = None, fresh: bool = False) -> Ints:
        """As ``BanditAgent.ask``. With ``fresh``, ``count`` distinct entries that have not been tried."""
        if not fresh:
            return super().ask(count, rows=rows)
        if rows is not None or self.contextual:
            raise ValueError("fresh=True picks whole entries, so it cannot be given rows")
        tried, count = self._chain.cells.arms, self._checked_count(1 if count is None else count)
        if count > self.n_arms - len(tried):
            raise ValueError(f"count is {count}, but only {self.n_arms - len(tried)} entries are untried")
        if self.num_timesteps >= _WARM_UP:
            return self._batch(count, np.sort(tried), lambda arms: np.ones(len(arms)))
        arms = self.rng.choice(self.n_arms, count + len(tried), replace=False)
        return arms[~np.isin(arms, tried)][:count]

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        self._chain.cells.add(arms, rewards)
        vars(self).pop("_recommended", None)

    def _choose(self, count: int | None) -> Ints:
        t, cells = self.num_timesteps, self._chain.cells
        if t < _WARM_UP:
            return self._uniform(count, _WARM_UP - t)
        if count is not None:  # a batch at most doubles what is known of an entry, unless it is a large one
            least = math.ceil(count / min(128, self.n_arms))
            return self._batch(count, NO_ARMS, lambda arms: np.maximum(1 + cells.counts_of(arms), least))
        arms, counts = self._draw(1 + min(sum(self.shape) // 50, 100) + min(t // 500, 8), NO_ARMS)
        most: Any = min(math.sqrt(t) / 8, (0.03 + 0.15 * self._chain.noisiness**2) / (self._novelty + 1e-9))
        if cells.binary:  # little can be gained over an entry that nearly always pays
            misses = counts * (1 - cells.means[cells.find(arms)])
            most *= np.maximum(1, 0.4 * (counts + 2) / (misses + 1))
        return arms.repeat(1 + np.minimum(counts / 2, most).astype(np.int64))

    def _draw(self, draws: int, banned: Ints) -> tuple[Ints, Floats]:
        """The winners of so many samples, and how often each has been pulled."""
        misses, doubt = self._chain.advance(self.rng), self._chain.noisiness**2
        # Warmth never falls again: that would throttle the search just when a doubt remains.
        self._warmth = max(self._warmth, 1 - self._novelty / (0.03 + doubt))
        heats = 1 + doubt * (0.4 - 0.3 * self._warmth), self._warmth
        arms = self._chain.pick(self.rng, misses, np.full(draws, -1), banned, heats)
        counts = self._chain.cells.counts_of(arms)
        self._novelty += (np.count_nonzero(counts < 2) - draws * self._novelty) / _MEMORY
        return arms, counts

    def _batch(self, count: int, banned: Ints, allowance: Callable[[Ints], Floats]) -> Ints:
        """Winners of separate samples. An entry that has had its allowance gives way to the runner-up."""
        taken: Counter[int] = Counter()
        left, each = count, math.ceil(count / 256)
        while left:
            arms, _ = self._draw(min(left, 8), banned)
            for arm, most in zip(arms.tolist(), allowance(arms).astype(int).tolist(), strict=True):
                pulls = min(each, most - taken[arm], left)
                taken[arm] += pulls
                left -= pulls
                if pulls and taken[arm] == most:
                    banned = np.insert(banned, banned.searchsorted(arm), arm)
        return np.fromiter(taken.elements(), np.int64, count)

    def _row_policy(self) -> Callable[[Ints], Ints]:
        if self.num_timesteps < _WARM_UP:
            return lambda rows: self.rng.integers(self.shape[1], size=len(rows))
        misses = self._chain.advance(self.rng, by_row=True)
        return lambda rows: self._chain.pick(self.rng, misses, rows) % self.shape[1]

    def _visits(self) -> int:
        return 1 + self.shape[0] // 20 + self.num_timesteps // 300

    @cached_property
    def _recommended(self) -> tuple[int, Ints]:
        """By posterior mean, the best arm and the best column of each row."""
        if not self.num_timesteps:
            return 0, np.zeros(self.shape[0], np.int64)
        return Summary(*self._chain.fork(), 24).best()

    def _best_arm(self) -> int:
        return self._recommended[0]

    def _best_columns(self, rows: Ints) -> Ints:
        return self._recommended[1][rows]

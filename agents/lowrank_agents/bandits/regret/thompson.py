"""The default agent for reward: an index on a posterior sample of the low-rank model.

The rule is our own. Its nearest relatives are Thompson sampling for matrix factorisation (Kawale et al. 2015,
"Efficient Thompson Sampling for Online Matrix-Factorization Recommendation") and the Gittins index.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Bools, Floats, Ints

from ...rewards.gibbs import Posterior, Sampler, Stated
from ...rewards.gibbs.link import holds
from ...rewards.kinds import checked_settings
from ..base import CHUNK, RowPolicy
from ..counting import BATCH_SHARE, WARM_UP, CountingAgent, untried
from .batches import BatchPlanner
from .contextual import ColumnChooser

LEVELS_PER_PULL = 50
"""A batch has one more pull for each so many levels: a large grid can use many first pulls at once."""
LOOKAHEAD = (2, 8000)
"""With no horizon, the agent plans for this multiple of the steps so far, and this many more."""
SWEEPS = 2
"""Of the sampler, for each batch."""
FEW_VISITS = 100
"""With fewer visits than this left for each row, a search for interactions would not be repaid."""
DISTINCT_IN_A_BATCH = 128
"""A batch of a given size is spread over up to this many entries, where too little is known for fewer."""
SAMPLES_IN_A_BATCH = 4
"""Those entries come from about this many samples of the posterior, which makes them more diverse."""
_NO_ARMS = np.empty(0, np.int64)


@dataclass(kw_only=True, eq=False, repr=False)
class LowRankThompson(CountingAgent):
    """Learns effects, low-rank interactions and a residual, and explores as far as the steps left can repay.

    Each batch comes from a new Gibbs sample of the posterior. In place of a draw for every entry, which
    would chase the luckiest of thousands, it plays the entries with the largest index: the mean given that
    sample, plus a bonus for its variance. Under heavy noise, a uniform first stage comes before that.
    See ``BanditAgent`` for the other arguments.

    Args:
        rank: the number of components; left out, it is learned.
        horizon: the number of rewards that it will have been told in all, when it stops. Left out or once
            passed, the agent plans for several times the steps so far.
        noise: ``"gaussian"``, ``"bernoulli"``, ``"poisson"``, ``"skewed"`` or ``"heavy"``; left out, learned.
        bounds: ``(low, high)``, the least and the most that a mean can be; left out, learned.
    """

    serves_rows = True
    any_factors = True
    cached: ClassVar = {"sampler": "_sampler", "planned": "_planned", "sample expires": "_sample_expires"}
    transient: ClassVar = ("_posterior",)

    rank: int | None = None
    horizon: int | None = None
    noise: str | None = None
    bounds: tuple[float | None, float | None] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rank = None if self.rank is None else factors.checked_rank(self.rank, self.shape)
        self.horizon = None if self.horizon is None else checks.whole(self.horizon, "horizon", 1)
        stated = Stated(self.noise_std, *checked_settings(self.noise, self.bounds))
        self._sampler = Sampler(self._seen, self.rank, stated)
        self._planned = _NO_ARMS  # the rest of a batch that ``ask(count)`` is handing out
        self._sample_expires = 0  # the number of rewards at which the sampler has to move on

    @property
    def _warming_up(self) -> bool:
        return self._seen.total < WARM_UP or self._seen.flat

    @property
    def _steps_left(self) -> float:
        steps = self._seen.total
        if self.horizon is not None and steps < self.horizon:
            return self.horizon - steps
        return LOOKAHEAD[0] * steps + LOOKAHEAD[1]

    def _batch_size(self) -> int:
        return min(1 + sum(self.shape) // LEVELS_PER_PULL + int(BATCH_SHARE * self._seen.total), CHUNK)

    def _record(self, samples: Transitions) -> None:
        self._sampler.stated.require_possible(self._seen, samples.rewards)
        super()._record(samples)

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        self._seen.add(arms, rewards)
        vars(self).pop("_posterior", None)

    def _choose(self, count: int | None) -> Ints:
        steps = self._seen.total
        if self._warming_up:
            return self._uniform(count, max(WARM_UP - steps, self._batch_size()))
        if count is None or count > len(self._planned) or steps >= self._sample_expires:
            self._planned = self._plan(count or 1, max(count or 1, self._batch_size()))
        arms = self._planned[:count]
        self._planned = self._planned[len(arms) :]
        return arms

    def _choose_fresh(self, count: int) -> Ints:
        if count > (left := self.n_arms - self._seen.size):
            raise ValueError(f"count is {count}, but only {left} entries are untried")
        if self._warming_up:
            return untried(self.rng, self._seen, count)
        return self._plan(count, count, fresh=True)

    def _plan(self, least: int, most: int, fresh: bool = False) -> Ints:
        """From ``least`` to ``most`` pulls. To reach ``least``, an entry may double its pulls, plus one."""
        repeats = 1 if fresh else math.ceil(least / min(DISTINCT_IN_A_BATCH, self.n_arms))
        listed = max(self._batch_size(), math.ceil(least / repeats / SAMPLES_IN_A_BATCH))
        arms = _NO_ARMS
        while len(arms) < least:
            self._advance()
            planner = BatchPlanner(self._sampler, self.rng, self._steps_left)
            if not (fresh or len(arms)):
                arms = planner.forced(most)
            if len(arms) < most:
                closed = np.append(arms, self._seen.arms) if fresh else arms
                best, pulls, contenders = planner.shortlist(listed, closed)
                pulls = np.maximum(pulls, np.clip(1 + self._seen.counts_of(best), repeats, least)).astype(int)
                size = min(max(pulls[:contenders].sum(), least - len(arms)), most - len(arms), pulls.sum())
                arms = np.append(arms, best[pulls.cumsum().searchsorted(np.arange(size), "right")])
        return arms

    def _row_policy(self) -> RowPolicy:
        if self._warming_up:
            return self._random_columns
        steps_left = self._steps_left
        if self._seen.total >= self._sample_expires or not holds(self._sampler.link, self._seen):
            self._advance(effects_lead=steps_left < FEW_VISITS * self.shape[0])
        return ColumnChooser(self._sampler, self.rng, steps_left, self._batch_size())

    def _advance(self, effects_lead: bool = False) -> None:
        self._sampler.advance(self.rng, SWEEPS, effects_lead)
        self._sample_expires = self._seen.total + self._batch_size()

    def _random_columns(self, rows: Ints, available: Bools | None) -> Ints:
        if available is None:
            return self.rng.integers(self.shape[1], size=len(rows))
        return (available + self.rng.random(available.shape)).argmax(axis=1)

    def _grow(self, shape: tuple[int, ...]) -> None:
        self._sampler.grow(shape)
        self._planned = _NO_ARMS
        self._sample_expires = 0
        vars(self).pop("_posterior", None)

    @cached_property
    def _posterior(self) -> Posterior:
        return Posterior(*self._sampler.fork())

    def _best_arm(self) -> int:
        return self._posterior.safest if self._seen.total else 0

    def _scores(self, arms: Ints) -> Floats:
        return self._posterior.typical(arms) if self._seen.total else super()._scores(arms)

"""Explore, then commit (section 4 of the paper)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.estimators import METHODS, estimate_observations
from ...rewards.interface import RewardModel
from ..counting import CountingAgent


@dataclass(kw_only=True, eq=False, repr=False)
class ExploreThenCommit(CountingAgent):
    """Samples uniformly for ``constant``·T^⅔·(m+n)^⅓ rounds, then plays the best entry of the estimate.

    See ``BanditAgent`` for the other arguments.

    Args:
        rank: the rank of the estimate; left out, it is chosen from the data.
        horizon: T, the number of rounds; left out, the length of the first ``learn``.
        constant: the factor on the length of the exploration.
        method: ``"refined"``, or ``"spectral"`` to commit by the paper's estimator.
    """

    saved: ClassVar = {"committed": "_committed"}

    rank: int | None = None
    horizon: int | None = None
    constant: float = 1.0
    method: str = "refined"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rank = None if self.rank is None else checks.matrix_rank(self.rank, self.shape)
        self.horizon = None if self.horizon is None else checks.whole(self.horizon, "horizon", 1)
        self.constant = checks.number(self.constant, "constant", strict=True)
        checks.one_of(self.method, "method", METHODS)
        self._committed: int | None = None

    @property
    def exploration_length(self) -> int:
        """The number of uniform rounds."""
        if self.horizon is None:
            raise ValueError("ExploreThenCommit needs horizon=, the number of rounds, unless learn() sets it")
        return math.ceil(self.constant * (self.horizon**2 * sum(self.shape)) ** (1 / 3))

    def _expect(self, budget: int) -> None:
        if self.horizon is None and budget:
            self.horizon = self.samples_seen + budget

    def _choose(self, count: int | None) -> Ints:
        if self._seen.total < self.exploration_length:
            return self._uniform(count, self.exploration_length - self._seen.total)
        self._committed = self._best_arm()
        return np.full(count or self._as_many_again(), self._committed)

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        if self._committed is None:
            self._seen.add(arms, rewards)

    def _best_arm(self) -> int:
        if self._committed is not None or not self._seen.total:
            return self._committed or 0
        return int(self._estimate().top()[0])

    def _scores(self, arms: Ints) -> Floats:
        return self._estimate().means(arms) if self._seen.total else super()._scores(arms)

    def _estimate(self) -> RewardModel:
        return estimate_observations(self._seen, self.rank, self.method, self.noise_std, quick=True)

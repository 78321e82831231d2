"""Explore, then commit (section 4 of the paper)."""

import math
from typing import Any

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ..rewards.cells import Cells
from ..rewards.estimators import METHODS, estimate_cells
from .base import BanditAgent


class ExploreThenCommit(BanditAgent):
    """Samples uniformly for ``constant``·T^⅔·(m+n)^⅓ rounds, then plays the best entry of the estimate.

    T is ``horizon``; left out, it is the length of the first ``learn``. ``method="spectral"`` commits by the
    paper's estimator.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        rank: int | None = None,
        noise_std: float | None = None,
        horizon: int | None = None,
        constant: float = 1.0,
        method: str = "refined",
        seed: int | None = None,
    ) -> None:
        super().__init__(env, shape=shape, noise_std=noise_std, seed=seed)
        self.rank = None if rank is None else checks.matrix_rank(rank, self.shape)
        self.horizon = None if horizon is None else checks.whole(horizon, "horizon", 1)
        self.constant = checks.number(constant, "constant", strict=True)
        self.method = checks.one_of(method, "method", METHODS)
        self._cells = Cells(self.shape)
        self._committed: int | None = None

    @property
    def exploration_length(self) -> int:
        if self.horizon is None:
            raise ValueError("ExploreThenCommit needs horizon=, the number of rounds, unless learn() sets it")
        return math.ceil(self.constant * (self.horizon**2 * sum(self.shape)) ** (1 / 3))

    def _expect(self, budget: int) -> None:
        if self.horizon is None and budget:
            self.horizon = self.samples_seen + budget

    def _choose(self, count: int | None) -> Ints:
        if self._cells.total < self.exploration_length:
            return self._uniform(count, self.exploration_length - self._cells.total)
        self._committed = self._best_arm()
        return self._repeat(self._committed, count)

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        if self._committed is None:
            self._cells.add(arms, rewards)

    def _best_arm(self) -> int:
        if self._committed is not None or not self._cells.total:
            return self._committed or 0
        return estimate_cells(self._cells, self.rank, self.method, self.noise_std).best_arm

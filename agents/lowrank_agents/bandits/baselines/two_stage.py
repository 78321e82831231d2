"""What the published low-rank rivals share: a uniform first stage, then one decision at a time."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.cells import Cells
from ...rewards.estimate import RewardEstimate
from ...rewards.estimators import estimate_cells
from ..base import CHUNK, BanditAgent
from .arms import best_supported


class TwoStageAgent(BanditAgent):
    """Pulls ``exploration``·r·(m+n) entries uniformly, with r = 3 if no rank is given, then adapts.

    A rank or noise that is not given is estimated from that first stage.
    """

    def __init__(
        self,
        env: Any,
        shape: tuple[int, int] | None,
        rank: int | None,
        noise_std: float | None,
        exploration: float,
        seed: int | None,
    ) -> None:
        super().__init__(env, shape=shape, noise_std=noise_std, seed=seed)
        checks.require_memory(40 * self.n_arms, f"the dense estimates of {type(self).__name__}")
        self.rank = None if rank is None else checks.matrix_rank(rank, self.shape)
        exploration = checks.number(exploration, "exploration", strict=True)
        self._first_stage = 4 + math.ceil(exploration * (self.rank or 3) * sum(self.shape))
        self._cells = Cells(self.shape)
        self._adapting = False
        self._sigma = 0.0

    @abstractmethod
    def _begin(self, estimate: RewardEstimate) -> None:
        """Set up the second stage from the first."""

    @abstractmethod
    def _adapt(self, arms: Ints, rewards: Floats) -> None:
        """Take in rewards of the second stage, which the cells already count."""

    @abstractmethod
    def _decide(self) -> tuple[int, float]:
        """An arm, and how often to pull it before deciding again."""

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        self._cells.add(arms, rewards)
        if self._adapting:
            self._adapt(arms, rewards)
        elif self.num_timesteps >= self._first_stage:
            estimate = estimate_cells(self._cells, self.rank, "refined", self.noise_std)
            self._sigma = max(estimate.noise_std, 1e-3 * float(self._cells.means.std()))
            self._begin(estimate)
            self._adapting = True

    def _choose(self, count: int | None) -> Ints:
        if not self._adapting:
            return self._uniform(count, self._first_stage - self.num_timesteps)
        arm, pulls = self._decide()
        return np.full(count or min(1 + int(pulls), CHUNK), arm)

    def _best_arm(self) -> int:
        cells = self._cells
        return int(cells.arms[best_supported(cells.counts, cells.means)]) if cells.size else 0

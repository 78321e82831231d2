"""What the published low-rank rivals share: a uniform first stage, then one decision at a time."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.estimate import RewardEstimate
from ...rewards.estimators import estimate_observations
from ...rewards.gibbs.sampler import USUAL_RANK
from ..base import CHUNK
from ..counting import WARM_UP, CountingAgent

LEAST_NOISE = 1e-3
"""The least σ, relative to the spread of the means, which keeps the rivals' linear systems well posed."""


@dataclass(kw_only=True, eq=False, repr=False)
class TwoStageAgent(CountingAgent):
    """Pulls ``exploration``·r·(m+n) entries uniformly, then adapts."""

    cached: ClassVar = {"adapting": "_adapting", "sigma": "_sigma"}

    rank: int | None = None
    exploration: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.require_memory(40 * self.n_arms, f"the dense estimates of {type(self).__name__}")
        self.rank = None if self.rank is None else checks.matrix_rank(self.rank, self.shape)
        self.exploration = checks.number(self.exploration, "exploration", strict=True)
        self._adapting = False
        self._sigma = 0.0

    @property
    def _first_stage(self) -> int:
        return WARM_UP + math.ceil(self.exploration * (self.rank or USUAL_RANK) * sum(self.shape))

    @abstractmethod
    def _begin(self, estimate: RewardEstimate) -> None:
        """Set up the second stage from the first."""

    def _adapt(self, cells: Ints, rewards: Floats) -> None:
        """Take in rewards of the second stage, which the observations already count."""

    @abstractmethod
    def _decide(self) -> tuple[int, float]:
        """An arm, and how many more times to pull it before deciding again."""

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        cells = self._seen.add(arms, rewards)
        if self._adapting:
            self._adapt(cells, rewards)
        else:
            self._rebuild()

    def _rebuild(self) -> None:
        """Begin the second stage, if the rewards so far are enough."""
        if self.samples_seen >= self._first_stage and not self._seen.flat:
            estimate = estimate_observations(self._seen, self.rank, noise_std=self.noise_std, quick=True)
            self._sigma = max(estimate.noise_std, LEAST_NOISE * float(self._seen.means.std()))
            self._begin(estimate)
            self._adapting = True

    def _choose(self, count: int | None) -> Ints:
        if not self._adapting:
            left = self._first_stage - self.samples_seen
            return self._uniform(count, left if left > 0 else self._first_stage)
        arm, repeats = self._decide()
        return np.full(count or min(1 + int(repeats), CHUNK), arm)

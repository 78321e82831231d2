"""Thompson sampling on a low-rank model with a residual."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ..spectral.cells import Cells
from .base import BanditAgent
from .posterior import Chain

Q = dict(warm=0.25, rep=8.0, per=50, uni=0.0, own=0.1)
_NONE = np.empty(0, np.int64)


class LowRankThompson(BanditAgent):
    serves_rows = True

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

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        self._chain.cells.add(arms, rewards)

    def _choose(self, count: int | None) -> Ints:
        chain, t = self._chain, self.num_timesteps
        warm = int(4 + Q["warm"] * sum(self.shape))
        if t < warm:
            return self._uniform(count, warm - t)
        misses = chain.advance(self.rng)
        arms = chain.pick(self.rng, misses, np.full(1 + int(sum(self.shape) / Q["per"]), -1), _NONE)
        repeats = np.minimum(Q["own"] * chain.cells.counts_of(arms), math.sqrt(t) / Q["rep"])
        return arms.repeat(1 + repeats.astype(np.int64))

    def _best_arm(self) -> int:
        cells = self._chain.cells
        return cells.arms[cells.counts.argmax()] if cells.size else 0

"""LRB, the low-rank bandit of Bayati, Cao and Chen (2022)."""

import math
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.cells import Cells
from ...rewards.estimate import RewardEstimate
from .two_stage import TwoStageAgent


def nuclear_norm_fit(cells: Cells, penalty: float, steps: int = 150) -> Floats:
    """Minimise ½·Σ (reward − offset − M)² + penalty·‖M‖_* by accelerated proximal gradient descent."""
    at, targets, step = (cells.rows, cells.cols), cells.means - cells.means.mean(), 1 / cells.counts.max()
    fit = before = np.zeros(cells.shape)
    for k in range(steps):
        point = fit + k / (k + 3) * (fit - before)
        point[at] += step * cells.counts * (targets - point[at])
        u, s, vt = np.linalg.svd(point, full_matrices=False)
        kept = s > step * penalty
        before, fit = fit, (u[:, kept] * (s[kept] - step * penalty)) @ vt[kept]
        if np.linalg.norm(fit - before) <= 1e-3 * np.linalg.norm(fit):
            break
    return fit


class LRB(TwoStageAgent):
    """Fits the first stage with a nuclear-norm penalty, keeps the entries near the top, and runs UCB on them.

    An entry is kept if it is within ``width`` of the largest, as a share of that one's lead over the mean.
    ``penalty`` is in units of the noise's spectral norm, and the bonus is ``optimism``·σ·√(2·log(t)/N).
    """

    def __init__(
        self,
        env: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        rank: int | None = None,
        noise_std: float | None = None,
        exploration: float = 4.0,
        width: float = 0.6,
        penalty: float = 0.6,
        optimism: float = 0.7,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, shape, rank, noise_std, exploration, seed)
        self.width = checks.number(width, "width")
        self.penalty = checks.number(penalty, "penalty")
        self.optimism = checks.number(optimism, "optimism")
        self._kept = np.empty(0, np.int64)

    def _begin(self, estimate: RewardEstimate) -> None:
        m, n = self.shape
        noise_norm = self._sigma * math.sqrt(self.num_timesteps) * (m**-0.5 + n**-0.5)
        fit = nuclear_norm_fit(self._cells, self.penalty * noise_norm).ravel()
        self._kept = self.rng.permutation(np.flatnonzero(fit >= (1 - self.width) * fit.max()))

    def _adapt(self, arms: Ints, rewards: Floats) -> None:
        """The cells hold all that UCB needs."""

    def _decide(self) -> tuple[int, float]:
        found = self._cells.find(self._kept)
        if found.min() < 0:
            return self._kept[found.argmin()], 0
        counts = self._cells.counts[found]
        bonus = self.optimism * self._sigma * np.sqrt(2 * math.log(self.num_timesteps) / counts)
        best = (self._cells.means[found] + bonus).argmax()
        return self._kept[best], 0.05 * counts[best]

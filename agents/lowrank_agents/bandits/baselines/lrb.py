"""LRB, the low-rank bandit of Bayati, Cao and Chen (2022).

"Speed Up the Cold-Start Learning in Two-Sided Bandits with Many Arms", arXiv:2210.00340.
"""

import itertools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.estimate import RewardEstimate
from ...rewards.observations import Observations
from ..base import CHUNK
from ..counting import BATCH_SHARE
from .two_stage import TwoStageAgent

TOLERANCE = 1e-3
"""The descent stops once a step changes the fit by less than this share of its size."""


def nuclear_norm_fit(seen: Observations, penalty: float) -> Floats:
    """Minimise ½·Σ (reward − offset − M)² + penalty·‖M‖_* by accelerated proximal gradient descent."""
    at = tuple(seen.levels)
    targets = seen.means - seen.means.mean()
    step = 1 / seen.counts.max()
    fit = np.zeros(seen.shape)
    before = fit
    for k in itertools.count():
        point = fit + k / (k + 3) * (fit - before)
        point[at] += step * seen.counts * (targets - point[at])
        u, s, vt = np.linalg.svd(point, full_matrices=False)
        kept = s > step * penalty
        before = fit
        fit = (u[:, kept] * (s[kept] - step * penalty)) @ vt[kept]
        if np.linalg.norm(fit - before) <= TOLERANCE * np.linalg.norm(fit):
            break
    return fit


@dataclass(kw_only=True, eq=False, repr=False)
class LRB(TwoStageAgent):
    """Fits the first stage with a nuclear-norm penalty, keeps the entries near the top, and runs UCB on them.

    See ``BanditAgent`` for the other arguments.

    Args:
        rank: sets the length of the first stage; left out, 3.
        exploration: the length of the uniform first stage, in pulls for each parameter of the matrix.
        width: an entry is kept if it is this near the largest, as a share of that one's lead over the mean.
        penalty: on the nuclear norm, in units of the noise's spectral norm.
        optimism: the factor on the bonus σ·√(2·log(t)/N).
    """

    saved: ClassVar = {"kept": "_kept"}

    width: float = 0.6
    penalty: float = 0.6
    optimism: float = 0.7

    def __post_init__(self) -> None:
        super().__post_init__()
        self.width = checks.number(self.width, "width")
        self.penalty = checks.number(self.penalty, "penalty")
        self.optimism = checks.number(self.optimism, "optimism")
        self._kept = np.empty(0, np.int64)

    def _begin(self, estimate: RewardEstimate) -> None:
        if len(self._kept):  # read from a file
            return
        m, n = self.shape
        noise_norm = self._sigma * math.sqrt(self.samples_seen) * (m**-0.5 + n**-0.5)
        fit = nuclear_norm_fit(self._seen, self.penalty * noise_norm).ravel()
        self._kept = self.rng.permutation(np.flatnonzero(fit >= (1 - self.width) * fit.max()))

    def _choose(self, count: int | None) -> Ints:
        untried = self._kept[self._seen.find(self._kept) < 0][:CHUNK]
        return np.resize(untried, count or len(untried)) if len(untried) else super()._choose(count)

    def _decide(self) -> tuple[int, float]:
        cells = self._seen.find(self._kept)
        counts = self._seen.counts[cells]
        bonus = self.optimism * self._sigma * np.sqrt(2 * math.log(self.samples_seen) / counts)
        best = (self._seen.means[cells] + bonus).argmax()
        return self._kept[best], BATCH_SHARE * counts[best]

"""Ensemble sampling for low-rank bandits.

Lu, Wen and Kveton (2018), "Efficient Online Recommendation via Low-Rank Ensemble Sampling".
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.estimate import RewardEstimate
from ...rewards.gibbs import sweeps
from ...rewards.gibbs.sampler import USUAL_RANK
from .two_stage import TwoStageAgent

LEAST_SIGNAL = (0.2, 0.1)
"""The means' variance is taken to be at least these shares of their observed variance, and of σ²."""
REPEATS = (0.5, 1 / 8)
"""For speed, one decision is repeated for at most these multiples of the entry's pulls, and of √t."""


@dataclass(kw_only=True, eq=False, repr=False)
class EnsembleSampling(TwoStageAgent):
    """Keeps several factorisations, each with its own draw of the prior and its own perturbed rewards.

    Each decision picks one, refits it by a round of alternating least squares and plays its largest entry.
    See ``BanditAgent`` for the other arguments.

    Args:
        rank: of each factorisation; left out, 3.
        models: the number of factorisations.
        prior_scale: the prior's deviation of the entries, as a multiple of what the first stage suggests.
        perturbation: the deviation of what is added to each reward, in units of σ.
        exploration: the length of the uniform first stage, in pulls for each parameter of the matrix.
    """

    cached: ClassVar = {name: f"_{name}" for name in ("priors", "factors", "shifts", "offset", "variance")}

    models: int = 30
    prior_scale: float = 1.0
    perturbation: float = 1.0
    exploration: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.models = checks.whole(self.models, "models", 1)
        self.prior_scale = checks.number(self.prior_scale, "prior_scale", strict=True)
        self.perturbation = checks.number(self.perturbation, "perturbation")
        size = self.models, sum(self.shape), 1 + (self.rank or min(USUAL_RANK, *self.shape))
        checks.require_memory(16 * math.prod(size), "the ensemble")
        self._priors = self.rng.standard_normal(size)  # laid out as in ``sweeps``, but the effects stay at 0
        self._factors = np.zeros(size)
        self._shifts = np.zeros((0, self.models))  # for each cell, the sum of each model's perturbations
        self._offset = 0.0
        self._variance = 0.0  # of one coordinate of a factor, under the prior

    def _begin(self, estimate: RewardEstimate) -> None:
        means = self._seen.means
        noise = self._sigma**2
        signal = max(means.var() - noise, LEAST_SIGNAL[0] * means.var(), LEAST_SIGNAL[1] * noise)
        self._offset = float(means.mean())
        self._variance = self.prior_scale * math.sqrt(signal / (self._priors.shape[2] - 1))
        self._priors *= math.sqrt(self._variance)
        self._factors[..., 1:] = self._priors[..., 1:]
        self._perturb(np.arange(self._seen.size), self._seen.counts)

    def _adapt(self, cells: Ints, rewards: Floats) -> None:
        self._perturb(*np.unique(cells, return_counts=True))

    def _perturb(self, cells: Ints, counts: Any) -> None:
        if self._seen.size > len(self._shifts):
            self._shifts = np.pad(self._shifts, ((0, self._seen.size), (0, 0)))
        draws = self.rng.standard_normal((len(cells), self.models))
        self._shifts[cells] += self.perturbation * self._sigma * np.sqrt(counts)[:, None] * draws

    def _decide(self) -> tuple[int, float]:
        seen = self._seen
        m = self.shape[0]
        model = self.rng.integers(self.models)
        factors = self._factors[model]
        values = seen.means - self._offset + self._shifts[: seen.size, model] / seen.counts
        weights = seen.counts * (self._variance / self._sigma**2)
        levels = np.array([seen.levels[0], m + seen.levels[1]])
        # Ridge regressions toward the prior, of the rows' factors and then of the columns'.
        sums = self._priors[model].copy()
        squares = np.eye(sums.shape[1])[None].repeat(len(sums), axis=0)
        squares[:, 0, 0] = np.inf
        for side, part in enumerate((slice(m), slice(m, None))):
            sweeps.condition(sums, squares, factors, levels, side, values, weights)
            sweeps.solve(sums[part], squares[part], factors[part], np.zeros(sums.shape))
        arm = (factors[:m] @ factors[m:].T).argmax(keepdims=True).ravel()
        repeats = min(REPEATS[0] * seen.counts_of(arm).item(), REPEATS[1] * math.sqrt(self.samples_seen))
        return arm.item(), repeats

"""Ensemble sampling for low-rank bandits (Lu, Wen and Kveton 2018)."""

import math
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.estimate import RewardEstimate
from ...rewards.posterior.gibbs import condition, redraw
from .two_stage import TwoStageAgent


class EnsembleSampling(TwoStageAgent):
    """Keeps several factorisations, each with its own draw of the prior and its own perturbed rewards.

    Each decision picks one, refits it by a round of alternating least squares and plays its largest entry.
    ``perturbation`` is in units of σ. The prior gives the entries ``prior_scale`` times the deviation that
    a short uniform start suggests. With no rank given, the factors have rank 3.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        rank: int | None = None,
        noise_std: float | None = None,
        models: int = 30,
        prior_scale: float = 1.0,
        perturbation: float = 1.0,
        exploration: float = 0.3,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, shape, rank, noise_std, exploration, seed)
        self.prior_scale = checks.number(prior_scale, "prior_scale", strict=True)
        self.perturbation = checks.number(perturbation, "perturbation")
        size = checks.whole(models, "models", 1), sum(self.shape), self.rank or min(3, *self.shape)
        checks.require_memory(16 * math.prod(size), "the ensemble")
        self._priors, self._factors = self.rng.standard_normal(size), np.zeros(size)
        self._shifts = np.zeros((0, models))  # for each cell, the sum of each model's perturbations
        self._offset = self._variance = 0.0

    def _begin(self, estimate: RewardEstimate) -> None:
        means = self._cells.means
        spread = math.sqrt(max(means.var() - self._sigma**2, 0.2 * means.var(), 0.1 * self._sigma**2))
        self._offset, self._variance = (
            float(means.mean()),
            self.prior_scale * spread / self._priors.shape[2] ** 0.5,
        )
        self._priors *= math.sqrt(self._variance)
        self._factors[:] = self._priors
        self._perturb(np.arange(self._cells.size), self._cells.counts)

    def _adapt(self, arms: Ints, rewards: Floats) -> None:
        self._perturb(*np.unique(self._cells.find(arms), return_counts=True))

    def _perturb(self, cells: Ints, counts: Any) -> None:
        if self._cells.size > len(self._shifts):
            self._shifts = np.pad(self._shifts, ((0, self._cells.size), (0, 0)))
        draws = self.rng.standard_normal((len(cells), len(self._factors)))
        self._shifts[cells] += self.perturbation * self._sigma * np.sqrt(counts)[:, None] * draws

    def _decide(self) -> tuple[int, float]:
        (m, n), cells, model = self.shape, self._cells, self.rng.integers(len(self._factors))
        factors, weights = self._factors[model], cells.counts / self._sigma**2
        values = cells.means - self._offset + self._shifts[: cells.size, model] / cells.counts
        centres = self._priors[model] / self._variance
        roots = np.tile(np.eye(factors.shape[1]) / self._variance, (m + n, 1, 1))
        for start, stop, own, other in ((0, m, cells.rows, cells.cols), (m, m + n, cells.cols, cells.rows)):
            condition(factors, centres, roots, start, stop, own, other, weights, values)
            redraw(self.rng, factors, centres, roots, start, stop, 0.0)
        arm = (factors[:m] @ factors[m:].T).argmax(keepdims=True).ravel()
        return arm.item(), min(0.5 * cells.counts_of(arm).item(), math.sqrt(self.num_timesteps) / 8)

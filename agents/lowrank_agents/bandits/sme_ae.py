"""SME-AE: successive matrix estimation and arm elimination (Algorithm 1 of the paper)."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ..rewards.estimate import RewardEstimate
from ..rewards.estimators import estimate_observations
from ..rewards.observations import Observations
from .best_entry import HEAVY_TAILS, BestEntryAgent


class SMEAE(BestEntryAgent):
    """Samples the whole matrix uniformly in epochs, and eliminates entries that trail the estimated best.

    By default the epochs are pooled, the estimate is the refined one, and an entry is out when its gap plus
    ``epsilon`` exceeds √(2·log(r(m+n)/δ)) standard errors.

    With ``constant=C`` it is the algorithm as published. Epoch ℓ draws
    ⌈C·4^(ℓ+2)·(m+n)·log³(2^(2ℓ+4)·(m+n)·ℓ²/δ)⌉ fresh entries, estimates M by the paper's estimator and
    keeps the candidates within 2^−(ℓ+2) of the best. It stops when one is left or, if ``epsilon`` is
    given, when 2^−(ℓ+1) ≤ ε.

    ``horizon=T`` sets δ = 1/T², the paper's choice for regret; ``learn`` commits once the search is done.
    ``n_candidates`` counts the entries that are not out.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        rank: int | None = None,
        noise_std: float | None = None,
        delta: float = 0.05,
        epsilon: float | None = None,
        constant: float | None = None,
        horizon: int | None = None,
        seed: int | None = None,
    ) -> None:
        delta = delta if horizon is None else max(checks.whole(horizon, "horizon", 1), 2) ** -2.0
        super().__init__(env, shape, noise_std, delta, epsilon, seed)
        self.rank = None if rank is None else checks.matrix_rank(rank, self.shape)
        self.constant = None if constant is None else checks.number(constant, "constant", strict=True)
        if constant is not None:
            checks.require_memory(16 * self.n_arms, "the candidates of the published SME-AE")
        self.epoch = 1
        self.n_candidates = self.n_arms
        self._candidates = np.empty(0, np.int64)  # as published, from the second epoch on
        self._cells = Observations(self.shape)
        self._wanted = 8 * (sum(self.shape) + 4) if constant is None else self._published_length()

    def _search(self, count: int | None) -> Ints:
        return self._uniform(count, self._wanted - self._cells.total)

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        if self.done:
            return
        self._cells.add(arms, rewards)
        if self._cells.total >= self._wanted:
            if self.constant is None:
                self._eliminate_by_radii()
            else:
                self._eliminate_as_published()
            self.epoch += 1

    def _best_arm(self) -> int:
        if self.epoch == 1 and self._cells.total:
            return self._estimate().best_arm
        return self._leader

    def _estimate(self) -> RewardEstimate:
        method = "refined" if self.constant is None else "spectral"
        return estimate_observations(self._cells, self.rank, method, self.noise_std, quick=True)

    def _published_length(self, epoch: int = 1) -> int:
        size = 4 ** (epoch + 2) * sum(self.shape)
        return math.ceil((self.constant or 0) * size * math.log(size * epoch**2 / self.delta) ** 3)

    def _eliminate_as_published(self) -> None:
        arms = np.arange(self.n_arms) if self.epoch == 1 else self._candidates
        values = self._estimate().predict(*np.divmod(arms, self.shape[1]))
        radius = 2.0 ** -(self.epoch + 2)
        self._leader = int(arms[values.argmax()])
        self._candidates = arms[values.max() - values <= radius]
        self.n_candidates = len(self._candidates)
        self._cells, self._wanted = Observations(self.shape), self._published_length(self.epoch + 1)
        if self.n_candidates == 1 or 2 * radius <= (self.epsilon or 0):
            self._stop()

    def _eliminate_by_radii(self) -> None:
        """Judge every entry afresh, so that one poor early fit cannot lose the best for good."""
        estimate = self._estimate()
        residual = HEAVY_TAILS * estimate.residual_std
        estimate = replace(estimate, residual=residual**2, unexplained=max(residual**2, estimate.unexcluded))
        self._leader = estimate.best_arm
        top, top_error = estimate.predict(*estimate.best_entry), estimate.stderr(*estimate.best_entry)
        lowest = min(block.min() for _, block in estimate.blocks())
        bar = top + self._tolerance(top - lowest, estimate.noise_std)
        threshold = 2 * math.log(estimate.rank * sum(self.shape) / self.delta)
        self.n_candidates, shortfall = 1, 0.0
        for (start, values), (_, variances) in zip(estimate.blocks(), estimate.blocks(True), strict=True):
            with np.errstate(divide="ignore"):
                needed = threshold * (variances + top_error**2) / (bar - values) ** 2
            needed[np.arange(start, start + len(values)) == self._leader] = 0
            self.n_candidates += int(np.count_nonzero(needed > 1))
            shortfall = max(shortfall, needed.max())
        if self.n_candidates == 1:
            self._stop(self._cells.flat)
        # Variances fall as 1/T, so the shortfall says how many more samples the closest rival needs.
        self._wanted = math.ceil(self._cells.total * np.clip(0.9 * shortfall, 1.15, 2.5))

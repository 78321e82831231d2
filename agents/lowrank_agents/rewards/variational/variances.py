"""Telling the noise σ² from the residual τ², which only repeats or a known σ can do."""

from typing import Any

import numpy as np

from lowrank_envs.support.checks import Floats

from ..likelihood import BERNOULLI, Likelihood
from ..observations import Observations
from ..priors import RESIDUAL_ODDS, share_concentration, units_of
from ..residual import Variances, cell_variance

SMALLEST_VARIANCE = 1e-12
"""The share of a variance that solves in 64 bits still resolve. Rewards with no noise are fitted to it."""
_STEP = 0.05  # in the logarithms of the counts, which keeps their groups few, and of the ratios τ²/σ²
_RATIOS = np.append(0.0, np.exp(np.arange(-18.0, -np.log(SMALLEST_VARIANCE), _STEP)))


class VarianceModel:
    """The posterior of σ² and τ² on a grid of their ratios, with cells grouped by their count.

    Its methods take each cell's expected squared error, and its scatter, both over V.

    Attributes:
        unit: σ² + τ² before anything is explained. It is 1 for two-valued rewards, whose V holds it all.
    """

    def __init__(self, seen: Observations, likelihood: Likelihood, noise_std: float | None) -> None:
        units = units_of(seen, noise_std)
        self._two_valued = likelihood.kind == BERNOULLI
        self.unit = 1.0 if self._two_valued else units.variance
        self._noise_std = noise_std
        self._repeats = seen.repeats if noise_std is None else 0
        steps = np.round(np.log(seen.counts) / _STEP)
        steps, self._groups, self._sizes = np.unique(steps, return_inverse=True, return_counts=True)
        self._repeated = steps > 0
        self._weights = 1 / cell_variance(np.exp(steps * _STEP), 1.0, _RATIOS[:, None])
        self._log_weights = np.log(self._weights)
        b = share_concentration(likelihood, units)
        self._log_prior = np.log(np.append(1.0, RESIDUAL_ODDS * _STEP * b * _RATIOS[1:]))
        self._log_prior -= (1 + b) * np.log1p(_RATIOS)

    def likeliest(self, squares: Floats, scatters: Floats) -> Variances:
        """The mode, given that there is a residual."""
        scores, noises = self._profile(squares, scatters)
        at = 1 + scores[1:].argmax()
        return Variances(float(noises[at]), float(noises[at] * _RATIOS[at]))

    def posterior(self, squares: Floats, scatters: Floats) -> tuple[Variances, float]:
        """The means, and the chance that τ² is above zero."""
        scores, noises = self._profile(squares, scatters)
        if self._repeats:  # an outlier among the cells seen once would pass for a residual
            scores = self._profile(squares, scatters, self._repeated)[0]
        chances = np.exp(scores - scores.max())
        chances /= chances.sum()
        return Variances(float(chances @ noises), float(chances @ (noises * _RATIOS))), float(1 - chances[0])

    def _profile(self, squares: Floats, scatters: Floats, groups: Any = slice(None)) -> tuple[Floats, Floats]:
        """For each ratio, the log posterior from these groups, and the σ² that goes with it."""
        sums = np.bincount(self._groups, squares)
        totals = self._weights[:, groups] @ sums[groups] + (scatters.sum() if self._repeats else 0.0)
        freedom = self._sizes[groups].sum() + self._repeats
        noises = totals / freedom if self._noise_std is None else np.full(len(totals), self._noise_std**2)
        noises = np.maximum(noises, SMALLEST_VARIANCE * self.unit)
        fit = self._log_weights[:, groups] @ self._sizes[groups] - freedom * np.log(noises) - totals / noises
        return fit / 2 + self._log_prior, 1 / (1 + _RATIOS) if self._two_valued else noises

"""Telling noise from residual.

An entry seen N times misses the low-rank fit with variance σ²/N + τ². Only repeats, or a known σ, tell
the noise σ² from the residual τ². Everything here is in units in which the rewards have variance 1.
"""

from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats

SMALLEST_VARIANCE = 1e-13
_COARSE = np.arange(-18.0, 31.0, 0.5)  # values of log(τ²/σ²)
_FINE = np.linspace(-0.5, 0.5, 41)
_PRIOR_ODDS = 3.0  # that there is a residual; its share of σ² + τ² is then uniform


class Variances(NamedTuple):
    noise: float
    residual: float
    log_likelihood: float


class Doubt(NamedTuple):
    probability: float  # that there is a residual
    upper: float  # a high value of τ², if there is one


class VarianceModel:
    """The likelihood of σ² and τ², with entries grouped by their count."""

    def __init__(self, counts: Floats, scatter: float, repeats: int, noise: float | None) -> None:
        self._counts, self._group, self._sizes = np.unique(counts, return_inverse=True, return_counts=True)
        self._scatter, self._repeats = scatter, repeats
        self._noise = None if noise is None else max(noise, SMALLEST_VARIANCE)
        if noise is not None:
            self._scatter, self._repeats = 0.0, 0

    def best(self, misses: Floats, residual: bool) -> Variances:
        """The likeliest variances, given each entry's expected squared miss; τ = 0 unless ``residual``."""
        sums = self._sums(misses)
        ratios = np.zeros(1)
        if residual:
            peak = _COARSE[self._profile(sums, np.exp(_COARSE))[0].argmax()]
            ratios = np.exp(peak + _FINE)
        likelihood, noise = self._profile(sums, ratios)
        at = likelihood.argmax()
        return Variances(float(noise[at]), float(noise[at] * ratios[at]), float(likelihood[at]))

    def doubt(self, misses: Floats) -> Doubt:
        """Weigh an exactly low-rank matrix against one with a residual."""
        ratios = np.exp(np.arange(_COARSE[0], _COARSE[-1], 0.05))
        likelihood, noise = self._profile(self._sums(misses), np.append(ratios, 0.0))
        odds = np.exp((likelihood - likelihood.max()) / self.dispersion(misses, self.best(misses, True)))
        weights = odds[:-1] * _PRIOR_ODDS * 0.05 * ratios / (1 + ratios) ** 2
        if not weights.any():
            return Doubt(0.0, 0.0)
        residuals = noise[:-1] * ratios
        mean = np.average(residuals, weights=weights)
        deviation = np.sqrt(np.average((residuals - mean) ** 2, weights=weights))
        return Doubt(float(weights.sum() / (weights.sum() + odds[-1])), float(mean + 1.5 * deviation))

    def dispersion(self, misses: Floats, variances: Variances) -> float:
        """The factor by which heavy-tailed noise, such as rare clicks, inflates a gain in likelihood.

        It is half the excess kurtosis of the misses, plus one; repeats average heavy tails away.
        """
        squares = misses / (variances.noise / self._counts + variances.residual)[self._group]
        kurtosis = np.mean(squares**2) / np.mean(squares) ** 2 if squares.any() else 3.0
        return float(1 + max(0.0, kurtosis - 3) / 2 / np.average(self._counts, weights=self._sizes))

    def _sums(self, misses: Floats) -> Floats:
        return np.asarray(np.bincount(self._group, misses), np.float64)

    def _profile(self, sums: Floats, ratios: Floats) -> tuple[Floats, Floats]:
        """For each τ²/σ², the log-likelihood and the σ² that attains it."""
        shapes = 1 / self._counts + ratios[:, None]
        squares = (1 / shapes) @ sums + self._scatter
        freedom = self._sizes.sum() + self._repeats
        noise = np.full(len(ratios), self._noise or 0.0)
        if self._noise is None:
            noise = np.maximum(squares / freedom, SMALLEST_VARIANCE)
        return -0.5 * (np.log(shapes) @ self._sizes + freedom * np.log(noise) + squares / noise), noise

"""Noise around a bandit's mean rewards. Every kind leaves the mean as it is."""

import math
from typing import Any

import numpy as np

NOISES = ("gaussian", "uniform", "bernoulli", "poisson", "student", "lognormal")
STUDENT_FREEDOM = 3
"""The fewest whole degrees of freedom, and so the heaviest tails, that have a variance."""
LARGEST_RATE = 1e15
"""Up to here a float holds every count exactly."""


def draw(rng: np.random.Generator, noise: str, deviation: float, means: Any, size: Any) -> Any:
    """Rewards of shape ``size``, or one for None. One by one or at once, they use the same random numbers."""
    if noise == "gaussian":
        return means + deviation * rng.standard_normal(size)
    if noise == "uniform":
        return means + deviation * math.sqrt(12) * (rng.random(size) - 0.5)
    if noise == "bernoulli":
        return 1.0 * (rng.random(size) < means)
    if noise == "poisson":
        return 1.0 * rng.poisson(means, size)
    if noise == "student":
        return means + deviation * math.sqrt(1 - 2 / STUDENT_FREEDOM) * rng.standard_t(STUDENT_FREEDOM, size)
    return means * rng.lognormal(-(deviation**2) / 2, deviation, size)


def require_support(noise: str, lowest: float, highest: float) -> None:
    """Refuse means, from ``lowest`` to ``highest``, that Bernoulli or Poisson rewards cannot have."""
    ceiling = 1 if noise == "bernoulli" else LARGEST_RATE
    if not 0 <= lowest <= highest <= ceiling + 1e-12:
        raise ValueError(
            f"{noise.capitalize()} noise needs means in [0, {ceiling:g}], but they span "
            f"[{lowest:g}, {highest:g}]; family='mixture' gives such means"
        )

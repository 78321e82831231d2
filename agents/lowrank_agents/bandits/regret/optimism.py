"""The index of an entry: its mean, and a bonus for as much of its variance as the steps left can repay.

The bonus follows the approximation to the finite-horizon Gittins index in Lattimore (2016), "Regret Analysis
of the Finite-Horizon Gittins Index Strategy for Multi-Armed Bandits", https://arxiv.org/abs/1511.06014.
"""

import math
from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from ...rewards.gibbs import Sampler
from ...rewards.gibbs.sampler import WeightedCells
from ...rewards.likelihood import clip
from ...rewards.residual import cell_variance, own_share

REPAYMENT = 20.0
"""A variance that N more pulls would halve earns a bonus only while this many times N steps are left."""
COUNTED = (0.5, 0.8)
"""The share of the low-rank part's variance that earns a bonus, with no noise and with nothing else."""


class Beliefs(NamedTuple):
    """For some entries: the mean and the variance of their mean, and the variance of one reward."""

    means: Floats
    variances: Floats
    noises: Floats | float


def counted_share(sampler: Sampler) -> float:
    """The sampler's own moves explore the rest, but less well where noise hides a component."""
    return COUNTED[0] + (COUNTED[1] - COUNTED[0]) * sampler.noise_share


def untried_beliefs(sampler: Sampler, means: Floats, variances: Floats) -> Beliefs:
    """Of entries with no rewards, from the moments of their low-rank part, in any shape."""
    spreads = sampler.spreads(means, 0.0)
    if sampler.likelihood.high < math.inf:
        means = clip(sampler.likelihood, means)
    variances = counted_share(sampler) * variances + sampler.residual * spreads
    return Beliefs(means, variances, sampler.noise * spreads)


def tried_beliefs(
    sampler: Sampler, weighed: WeightedCells, cells: Ints | slice, means: Floats, variances: Floats
) -> Beliefs:
    """Of some cells, from the moments of their low-rank part and their own rewards.

    One sweep's moments can be looser than a cell's own rewards allow. They are then drawn in toward those.
    """
    counts = weighed.counts[cells]
    spreads = weighed.spreads[cells]
    own_means = weighed.means[cells]
    variances = counted_share(sampler) * variances
    own_variances = cell_variance(counts, sampler.noise, sampler.residual) * spreads
    kept = 1 - own_share(counts, sampler.noise, sampler.residual)
    weights = kept * own_variances / np.maximum(variances, own_variances)
    return Beliefs(
        clip(sampler.likelihood, own_means + weights * (means - own_means)),
        kept * (weights * variances + sampler.residual * spreads),
        sampler.noise * spreads,
    )


def bonus(variances: Floats, noises: Floats | float, steps_left: float) -> Floats:
    """√(2·v·log⁺(H/(c·(1 + σ²/v)))), for the variance v of a mean, σ² of a reward, and H steps left."""
    values = variances / (variances + noises)
    values *= steps_left / REPAYMENT
    np.log(np.maximum(values, 1.0, out=values), out=values)
    values *= 2 * variances
    return np.sqrt(values, out=values)


def crowding(means: Floats) -> float:
    """How many of these means would stand above the largest, if they were Gaussian.

    The model's tails are Gaussian or heavier, so it always believes in better entries. This is about 1 or
    less where that holds. Under a ceiling, or among many near ties, it grows with the number of means.
    """
    deviations = means - means.sum() / len(means)
    spread = math.sqrt(2 * (deviations @ deviations) / len(means)) or math.inf
    return len(means) * math.erfc(deviations.max() / spread) / 2

"""How much each factor matters, and each pair: a functional analysis of the variance of the estimates.

The shares are Sobol' indices (Sobol' 2001, "Global sensitivity indices for nonlinear mathematical models and
their Monte Carlo estimates"), from means by level over a sample of the combinations.
"""

from itertools import combinations
from typing import Any

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from .region import Region, Score, levels_of

SAMPLE = 1 << 15  # the most estimates that are analysed or drawn; a share then errs by about 0.01
_SWEEPS = 3  # of the main effects, which are orthogonal on a full grid and nearly so on a sample


def shares(estimate: Score, region: Region, names: list[Any]) -> list[tuple[Any, Any, float]]:
    """Each factor, and each pair, with its share of the variance over the region. The largest comes first."""
    arms = region.sample(SAMPLE, np.random.default_rng(0))
    levels = levels_of(arms, region.shape).T
    residuals = estimate(arms)
    residuals -= residuals.mean()
    total = residuals.var() or 1.0
    # The fewest levels first, so that a column that codes others gets only what they leave.
    varying = [int(factor) for factor in np.argsort(region.shape, kind="stable") if region.shape[factor] > 1]
    effects = np.zeros(levels.shape)
    for factor in _SWEEPS * varying:
        change = _group_means(levels[factor], residuals)
        effects[factor] += change
        residuals -= change
    sampled = len(arms) < region.size
    alone = effects.var(axis=1)
    left = residuals.var()
    if sampled:  # the mean of a level then takes up some of what is left, by chance
        freedom = max(len(arms) - sum(region.shape), 1)
        chance = np.minimum(left * (np.array(region.shape) - 1) / freedom, alone)
        alone -= chance
        left += chance.sum()
    found = [(name, None, variance / total) for name, variance in zip(names, alone, strict=True)]
    for first, second in combinations(sorted(varying), 2):
        groups = np.unique(levels[first] * region.shape[second] + levels[second], return_inverse=True)[1]
        within = residuals - _group_means(groups, residuals)
        freedom = max(len(arms) - groups.max() - 1, 1) if sampled else len(arms)  # as for the levels
        unexplained = within @ within / freedom / (residuals.var() or 1.0)
        found.append((names[first], names[second], max(1 - unexplained, 0.0) * left / total))
    return sorted(found, key=lambda line: -line[2])


def _group_means(groups: Ints, values: Floats) -> Floats:
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]

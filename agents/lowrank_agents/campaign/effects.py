"""How much each factor matters, and each pair: an analysis of the variance of the estimates."""

from itertools import combinations

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from .region import Region
from .surface import Surface

SAMPLE = 1 << 15
"""Combinations whose estimates are analysed. With more to choose from, a share errs by about 0.01."""
BACKGROUNDS = 64
"""Settings of the other factors over which an estimate is averaged."""
_SWEEPS = 3  # of the main effects, which are orthogonal on a full grid and nearly so on a sample

Term = tuple[int, ...]


def shares(surface: Surface, region: Region) -> dict[Term, float]:
    """The share of the estimates' variance over the region that is due to each factor, and to each pair.

    What is left of 1 is due to interactions of three factors or more.
    """
    entries = region.sample(SAMPLE, np.random.default_rng(0))
    residuals = surface.typical(entries)
    residuals -= residuals.mean()
    total = residuals.var() or 1.0
    varying = [factor for factor, size in enumerate(region.shape) if size > 1]
    effects = np.zeros((len(region.shape), len(entries)))
    for factor in _SWEEPS * varying:
        change = _group_means(entries[:, factor], residuals)
        effects[factor] += change
        residuals -= change
    sampled = len(entries) < region.size
    alone = effects.var(axis=1)
    left = residuals.var()
    if sampled:  # the mean of a level then takes up some of what is left, by chance
        chance = left * (np.array(region.shape) - 1) / max(len(entries) - sum(region.shape), 1)
        chance = np.minimum(chance, alone)
        alone -= chance
        left += chance.sum()
    found: dict[Term, float] = {(factor,): float(variance / total) for factor, variance in enumerate(alone)}
    if len(varying) == 2:
        return found | {tuple(varying): float(left / total)}
    for first, second in combinations(varying, 2):
        groups = np.unique(
            entries[:, first] * region.shape[second] + entries[:, second], return_inverse=True
        )[1]
        within = residuals - _group_means(groups, residuals)
        spare = len(entries) - groups.max() - 1
        # In a sample, the means of small groups also take up some of what varies within them.
        unexplained = within @ within / (max(spare, 1) if sampled else len(entries))
        found[first, second] = float(max(residuals.var() - unexplained, 0.0) / total)
    return found


def _group_means(groups: Ints, values: Floats) -> Floats:
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]


def averaged(surface: Surface, levels: dict[int, Ints]) -> Floats:
    """The estimates at some levels of some factors, averaged over the others: an axis for each one given."""
    shape = surface.seen.shape
    others = [np.arange(1 if factor in levels else size) for factor, size in enumerate(shape)]
    region = Region(shape, others, None, np.empty((0, len(shape)), np.int64))
    backgrounds = region.sample(BACKGROUNDS, np.random.default_rng(0))
    entries = np.tile(backgrounds, (*map(len, levels.values()), 1, 1))
    for factor, grid in zip(levels, np.ix_(*levels.values()), strict=True):
        entries[..., factor] = grid[..., None]
    return surface.typical(entries.reshape(-1, len(shape))).reshape(entries.shape[:-1]).mean(axis=-1)

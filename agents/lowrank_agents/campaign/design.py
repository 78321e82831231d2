"""The starting design: combinations that cover the levels evenly, and share as few as they can."""

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from .region import Region

TRIES = 64
"""Evenly balanced combinations that are compared for each pick."""
POOL = 4096
"""Open combinations, beyond the batch, to fall back on where no balanced one is open."""
MEMORY = 256
"""A pick is kept apart from this many of the latest runs. Older ones count only through their levels."""


def cover(region: Region, used: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Distinct open entries, each with the levels that have been used least so far.

    Args:
        region: where to pick.
        used: the entries that have been tried or are pending.
        count: how many, at most ``region.size``.
        rng: breaks ties.

    Returns:
        The entries, (count, factors).
    """
    used = used[region.spans(used)]
    uses = [np.bincount(column, minlength=size) for column, size in zip(used.T, region.shape, strict=True)]
    pool = region.sample(count + POOL, rng)
    pool_arms = region.arms(pool)
    free = np.ones(len(pool), bool)
    taken: set[int] = set()
    runs = np.concatenate([used[-MEMORY:], np.empty((count, len(region.shape)), np.int64)])
    for place in range(len(runs) - count, len(runs)):
        options = pool[:0] if region.listed else _balanced(region, uses, rng)
        options = options[np.array([arm not in taken for arm in region.arms(options).tolist()], bool)]
        if not len(options):
            options = _least_used(pool[free], uses)
        shared = sum(
            new[:, None] == old for new, old in zip(options.T, runs[:place][-MEMORY:].T, strict=True)
        )
        runs[place] = options[np.square(shared).sum(axis=1).argmin()]
        arm = region.arms(runs[place : place + 1]).item()
        taken.add(arm)
        free &= pool_arms != arm
        for counts, level in zip(uses, runs[place], strict=True):
            counts[level] += 1
    return runs[len(runs) - count :]


def _balanced(region: Region, uses: list[Ints], rng: np.random.Generator) -> Ints:
    """Open combinations of each factor's least used levels."""
    columns = []
    for levels, counts in zip(region.choices, uses, strict=True):
        rarest = levels[counts[levels] == counts[levels].min()]
        columns.append(rarest[rng.integers(len(rarest), size=TRIES)])
    options = np.column_stack(columns)
    return options[region.is_open(options)]


def _least_used(pool: Ints, uses: list[Ints]) -> Ints:
    """The entries whose levels have had the smallest share of their due."""
    loads: Floats = np.sum(
        [len(counts) * counts[column] for counts, column in zip(uses, pool.T, strict=True)], 0
    )
    return pool[loads == loads.min()][:TRIES]

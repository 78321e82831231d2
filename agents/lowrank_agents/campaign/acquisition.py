"""Choosing a batch: to cover the levels, by expected improvement, or by Thompson sampling.

EI(x) = p(x)·E max(0, f(x) − bar), with f the Gaussian process and p the chance of success (Jones, Schonlau
and Welch 1998, "Efficient global optimization of expensive black-box functions"). Each pick is then taken as
run, with its mean for a result: the kriging believer (Ginsbourger, Le Riche and Carraro 2010, "Kriging is
well-suited to parallelize optimization"). Thompson sampling needs no Gaussian process: it draws each value
from its own posterior, and takes the largest.
"""

import math

import numpy as np
from scipy.special import ndtr

from lowrank_envs.support.checks import Ints

from ..rewards.gaussian_process.kriging import Kriging
from .objective import CANDIDATES, Objective
from .region import Region, levels_of

REACH = 4.0  # the bar is lowered until a candidate is within so many deviations, so the next best is picked
SPREAD = 0.5  # of a Thompson draw, in standard errors: among thousands of full draws, the least known win
MOST_STEPS = 256  # picks, and unknown results, that are conditioned on; further picks are Thompson's


def cover(region: Region, used: Ints, count: int, rng: np.random.Generator) -> Ints:
    """``count`` distinct open arms of the least used levels, at random, as in a Latin hypercube."""
    pool = region.sample(count + CANDIDATES, rng)
    levels = levels_of(pool, region.shape).T
    earlier = levels_of(region.spanned(used), region.shape).T
    loads = np.zeros(len(pool))
    for size, column, seen in zip(region.shape, levels, earlier, strict=True):
        loads += size * np.bincount(seen, minlength=size)[column]
    picks = []
    for _ in range(count):
        picks.append(loads.argmin())
        loads += np.array(region.shape) @ (levels == levels[:, picks[-1], None])
        loads[picks[-1]] = np.inf
    return pool[picks]


def pick(objective: Objective, region: Region, count: int, unknown: Ints, rng: np.random.Generator) -> Ints:
    """``count`` distinct open arms to run next. The ``unknown`` arms are pending, or have failed."""
    promising = objective.shortlist(region, count, rng)
    others = region.sample(1 + len(promising) // 3, rng)  # for when the promising arms are all alike
    arms = rng.permutation(np.union1d(promising, others))
    # No pick is riskier than a random one. Where runs fail the results stay unknown, which would attract EI.
    chances = objective.chance(arms)
    arms = arms[chances >= min(objective.chance(others).mean(), np.sort(chances)[-count])]
    picks = arms[:0]
    if objective.model.process is not None:
        rivals = region.spanned(objective.ranked)
        picks = _by_improvement(objective, arms, min(count, MOST_STEPS), rivals, unknown[-MOST_STEPS:], rng)
    if len(picks) == count:
        return picks
    arms = arms[~np.isin(arms, picks)]
    errors = objective.model.stderrs(arms + rng.choice(objective.blocks))
    drawn = rng.normal(objective.value(arms), SPREAD * errors)
    return np.append(picks, arms[np.argsort(-drawn, kind="stable")[: count - len(picks)]])


class KrigingBeliever:
    """The posterior ``variance`` of some entries, over the scale, as up to ``room`` are taken as run."""

    def __init__(self, kriging: Kriging, entries: Ints, room: int) -> None:
        self._kriging = kriging
        self._entries = entries
        _, self.variance, self._explained, self._offset = kriging.moments(entries)
        self._updates = np.empty((room, len(entries)))
        self._assumed = 0

    def assume(self, place: int) -> None:
        """Take the entry at this place as run once."""
        earlier = self._updates[: self._assumed]
        covariance = self._kriging.covariance(self._entries, self._entries[[place]])[:, 0]
        covariance += self._offset * self._offset[place] - self._explained @ self._explained[place]
        covariance -= earlier[:, place] @ earlier
        update = covariance / math.sqrt(max(self.variance[place], 0.0) + self._kriging.variances.noise)
        self._updates[self._assumed] = update
        self._assumed += 1
        self.variance = self.variance - update**2


def _by_improvement(
    objective: Objective, candidates: Ints, count: int, rivals: Ints, unknown: Ints, rng: np.random.Generator
) -> Ints:
    """The bar is the best mean of the ``rivals``. Deviations are those in one block, and means over all."""
    assert objective.model.process is not None
    kriging = objective.model.process.mode
    arms = np.concatenate([candidates, unknown])
    entries = levels_of(arms + rng.choice(objective.blocks), objective.seen.shape)
    believer = KrigingBeliever(kriging, entries, len(unknown) + count)
    for place in range(len(candidates), len(arms)):
        believer.assume(place)
    compared = np.append(candidates, rivals)
    scores = objective.over_blocks(lambda at: kriging.means(levels_of(at, objective.seen.shape)), compared)
    means, measured = np.split(objective.sign * scores, [len(candidates)])
    best = (measured if len(measured) else means).max()
    chances = objective.chance(candidates)
    free = np.ones(len(candidates), bool)
    for _ in range(count):
        deviations = np.sqrt(kriging.scale * np.maximum(believer.variance[: len(free)], 1e-12))
        leads = (means - min(best, (means + REACH * deviations)[free].max())) / deviations
        gains = deviations * (leads * ndtr(leads) + np.exp(-(leads**2) / 2) / math.sqrt(2 * math.pi))
        place = int(np.where(free, chances * gains, -np.inf).argmax())
        believer.assume(place)
        free[place] = False
        best = max(best, means[place])
    return candidates[~free]

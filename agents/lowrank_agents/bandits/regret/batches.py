"""A batch of entries from one sweep of the sampler: forced exploration first, then pulls by index."""

import math

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.gibbs import Sampler
from ...rewards.search import search
from ..counting import LEARNED_IN_A_BATCH
from .optimism import REPAYMENT, bonus, crowding, tried_beliefs, untried_beliefs

REPEATED = 0.1
"""The least share of pulls that are repeats. Without them, noise passes for structure."""
FIRST_STAGE = 2.0
"""The uniform pulls for each level, in units of σ²/signal times the noise's share of the variance."""
STAGE_REPAYMENT = 100.0
"""The first stage takes at most one in so many of the steps left."""
COVER_PACE = 1.5
"""The steps for each level by which all are tried. The index goes first, and may show a ceiling."""
CROWDED_LEVELS = 2.0
"""No more levels are forced once the ``crowding`` of their best entries passes this."""
CROWDED = 6.0
"""The top counts as crowded once ``crowding`` passes this: a Gaussian tail does so once in 400 times."""
CROWDED_TRIES = 1.6
"""Under a crowded top, new entries may cost as much as this multiple of √(steps left) random pulls."""


class BatchPlanner:
    """Reads the sampler's latest sweep, for an agent with ``steps_left`` to profit from what it learns."""

    def __init__(self, sampler: Sampler, rng: np.random.Generator, steps_left: float) -> None:
        self._sampler = sampler
        self._rng = rng
        self._steps_left = steps_left
        moments = sampler.moments.at(sampler.seen.levels)
        self._tried = tried_beliefs(sampler, sampler.cells, slice(None), *moments)

    def forced(self, size: int) -> Ints:
        """Up to ``size`` pulls whose value no index on one entry can see; often none.

        A component shows only after about (m + n)·σ²/signal uniform pulls: the threshold of a spectral
        estimate. And real levels' effects have heavier tails than their prior, so each level is tried.
        """
        sampler = self._sampler
        seen = sampler.seen
        repeats = min(int(REPEATED * (seen.total + size)) - seen.repeats, size // 2)
        arms = seen.arms[factors.largest(self._tried.means, repeats)] if repeats > 0 else seen.arms[:0]
        needed = FIRST_STAGE * sum(seen.shape) * sampler.noise_share * sampler.noise / sampler.signal
        if seen.total < min(needed, self._steps_left / STAGE_REPAYMENT):
            return np.append(arms, self._rng.integers(math.prod(seen.shape), size=size - len(arms)))
        return np.append(arms, self._untried_levels(size - len(arms)))

    def _untried_levels(self, size: int) -> Ints:
        """Entries of untried levels, each with the other levels of one of the best cells."""
        seen = self._sampler.seen
        due = min((seen.total + size) / COVER_PACE, self._steps_left / REPAYMENT)
        for factor, levels in enumerate(seen.levels):
            bests = np.full(seen.shape[factor], -np.inf)
            np.maximum.at(bests, levels, self._tried.means)
            untried = np.flatnonzero(bests == -np.inf)
            wanted = min(int(due) - len(bests) + len(untried), len(untried), size)
            if wanted > 0 and crowding(bests[bests > -np.inf]) < CROWDED_LEVELS:
                entries = seen.levels[:, self._rng.choice(factors.largest(self._tried.means, size), wanted)]
                entries[factor] = self._rng.choice(untried, wanted, replace=False)
                return np.ravel_multi_index(tuple(entries), seen.shape)
        return seen.arms[:0]

    def shortlist(self, size: int, closed: Ints) -> tuple[Ints, Floats, int]:
        """Up to ``size`` entries with the largest indices, the ``closed`` arms left out.

        Returns:
            The arms by falling index; the pulls that each is worth before the next feedback; and how many
            of the first have an index that no tried entry surely beats.
        """
        sampler = self._sampler
        seen = sampler.seen
        tried = self._tried
        crowd = crowding(tried.means)
        searching = crowd < CROWDED or self._may_try_more()
        steps_left = self._steps_left / (1 + crowd)  # near ties share the steps, as the arms do in MOSS
        indices = tried.means + bonus(tried.variances, tried.noises, steps_left)
        shut = seen.find(closed)
        indices[shut[shut >= 0]] = -np.inf

        def score(entries: Ints, factor: int) -> Floats:
            means, variances, noises = untried_beliefs(sampler, *sampler.moments.along(entries, factor))
            return means + bonus(variances, noises, steps_left) if searching else means

        cells = factors.largest(indices, sum(seen.shape))
        cells = cells[np.argsort(-indices[cells])]
        new, scores = search(self._rng, seen.shape, score, seen.arms[cells], np.append(seen.arms, closed))
        cells = cells[indices[cells] > -np.inf]
        untried = untried_beliefs(sampler, *sampler.moments.at(np.array(np.unravel_index(new, seen.shape))))
        indices = np.append(indices[cells], scores)
        order = np.argsort(-indices, kind="stable")[:size]
        arms = np.append(seen.arms[cells], new)[order]
        # σ²/v pulls would tell as much as is known of an entry, if the model can be trusted that far.
        known = np.append((tried.noises / tried.variances)[cells], untried.noises / untried.variances)[order]
        pulls = LEARNED_IN_A_BATCH * np.minimum(known, 1 + 2 * seen.counts_of(arms))
        return arms, pulls, int(np.sum(indices[order] >= np.max(tried.means - 2 * np.sqrt(tried.variances))))

    def _may_try_more(self) -> bool:
        """Under a ceiling the best of n entries falls short by about 1/n, so H steps repay √H random tries.

        Berry, Chen, Zame, Heath and Shepp (1997), "Bandit Problems with Infinitely Many Arms".
        """
        seen = self._sampler.seen
        tries = CROWDED_TRIES * math.sqrt(self._steps_left)
        widest = max(seen.shape)
        if np.count_nonzero(np.bincount(seen.levels[seen.shape.index(widest)])) == widest:
            tries = max(tries, 2 * widest)  # the first pull of each level was forced, and gave no choice
        best = self._tried.means.max()
        return bool(np.sum(best - self._tried.means) < tries * (best - self._sampler.moments.overall()))

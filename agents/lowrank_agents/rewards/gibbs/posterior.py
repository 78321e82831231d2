"""The posterior of any entries, summed up from a run of the sampler."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.threads import BLOCK

from ..interface import RewardModel
from ..likelihood import clip, moments_of_mean, slope_at
from ..residual import cell_weight, own_share
from ..search import search
from .link import direction, from_link, to_link
from .moments import terms_of
from .sampler import Sampler
from .sweeps import predict

WHOLE_GRID = 1 << 21
"""A grid of up to so many entries is read whole. A larger one is searched, so an entry may be missed."""
DRAWS = 32
"""Enough to choose what to pull or to recommend."""
PINNED_DOWN = 0.6
"""A residual is pinned down if all but a twentieth of the draws of τ² exceed this share of their mean."""
NOTICEABLE = 0.02
"""It is noticeable if they exceed this share of σ², well above the sampler's floor."""


class Posterior(RewardModel):
    """Draws of the low-rank part. Given each, an entry is Gaussian on the link's scale.

    It is good until the observations change, or the sampler moves on.

    Args:
        sampler: needs one observation, and is advanced; ``Posterior(*sampler.fork())`` leaves it alone.
        rng: the source of randomness.
        count: the number of draws.

    Attributes:
        rejected: whether the data pin down a residual, and so reject exact low rank.
    """

    method = "Gibbs sampling"

    def __init__(self, sampler: Sampler, rng: np.random.Generator, count: int = DRAWS) -> None:
        sampler.advance(rng)
        vectors = []
        scalars = []
        for _ in range(count):
            sampler.advance(rng)
            vectors.append(sampler.vectors.copy())
            scalars.append((sampler.offset, sampler.noise, sampler.residual))
        offsets, noises, residuals = np.transpose(scalars)
        self.shape = sampler.seen.shape
        self.likelihood = sampler.link
        self._noise = float(noises.mean())
        self._residual = float(residuals.mean())
        least_residual = float(np.quantile(residuals, 0.05))
        self.rejected = least_residual > max(PINNED_DOWN * self._residual, NOTICEABLE * self._noise)
        self._sampler = sampler
        self._rng = np.random.default_rng(rng.integers(1 << 62))
        self._centre = float(offsets.mean())
        self._vectors = np.array(vectors)
        self._vectors[:, : self.shape[0], 0] += offsets[:, None] - self._centre
        self._terms = np.hstack(list(terms_of(self._vectors, sampler.starts)))

    def moments(self, arms: Ints) -> tuple[Floats, Floats]:
        """The posterior mean and variance of each arm's mean reward."""
        means, variances = self._on_link(arms)
        return moments_of_mean(self.likelihood, direction(self.likelihood) * means, variances)

    def typical(self, arms: Ints) -> Floats:
        """The mean reward at each arm's mean on the link's scale. It is not clipped to the bounds."""
        smooth = predict(self._terms, self._levels(arms), 0) / len(self._vectors)
        return from_link(self.likelihood, self._with_own(smooth, arms))

    def held_out_errors(self) -> Floats:
        """How far each cell's own mean is from what the others predict: its residual over 1 − leverage."""
        seen = self._sampler.seen
        cells = self._sampler.cells
        means, variances = self._sampler.moments.at(seen.levels)
        leverages = variances * cell_weight(cells.counts, self._noise, self._residual) / cells.spreads
        errors = np.abs(seen.means - from_link(self.likelihood, means))
        return np.divide(errors, 1 - leverages, out=np.full(seen.size, np.inf), where=leverages < 1)

    def noise_stds(self, means: Floats) -> Floats:
        """The deviation of the rewards of entries with these means."""
        spreads = self._sampler.spreads(means, 0.0)
        return np.sqrt(self._noise * spreads) * np.abs(slope_at(self.likelihood, means))

    def rivals(self, leader: int, epsilon: float, sampled: int) -> tuple[Ints, Floats, Floats]:
        """Other arms, the standard errors by which each falls short of beating the leader by ε, and weights.

        A grid that is too large to read whole gives its closest rivals, and ``sampled`` random arms whose
        weights make them stand for all the others.
        """
        only = np.array([leader])
        bar = to_link(self.likelihood, from_link(self.likelihood, self._on_link(only)[0]) + epsilon)
        size = math.prod(self.shape)

        def shortfalls(arms: Ints) -> Floats:
            means, variances = self._on_link(arms, only)
            return np.where(arms == leader, np.inf, (bar - means) / np.sqrt(variances))

        if size <= WHOLE_GRID:
            return np.arange(size), shortfalls(np.arange(size)), np.ones(size)
        closest = self._search(lambda arms: -shortfalls(arms), only)
        arms = np.append(closest, self._rng.integers(size, size=sampled))
        return arms, shortfalls(arms), np.repeat([1, size / sampled], [len(closest), sampled])

    def top(self, count: int = 1) -> Ints:
        """The arms with the largest ``typical`` means, the best first; from a search, maybe fewer."""
        if math.prod(self.shape) > WHOLE_GRID:
            tried = self._sampler.seen.arms
            return self._search(self.typical, tried[np.argsort(-self.typical(tried))])[:count]
        scores = np.concatenate([self.typical(arms) for arms in self.arm_blocks()])
        best = factors.largest(scores, count)
        return best[np.argsort(-scores[best], kind="stable")]

    @cached_property
    def safest(self) -> int:
        """Of the arms tried and the likeliest, the one whose mean is highest less one standard error."""
        arms = np.append(self.top(), self._sampler.seen.arms)
        means, variances = self.moments(arms)
        return arms.item((means - np.sqrt(variances)).argmax())

    def _search(self, score: Callable[[Ints], Floats], starts: Ints) -> Ints:
        def along(entries: Ints, factor: int) -> Floats:
            stride = math.prod(self.shape[factor + 1 :])
            firsts = np.ravel_multi_index(tuple(entries), self.shape) - stride * entries[factor]
            arms = firsts[:, None] + stride * np.arange(self.shape[factor])
            return score(arms.ravel()).reshape(arms.shape)

        return search(self._rng, self.shape, along, starts)[0]

    def _levels(self, arms: Ints) -> Ints:
        return np.array(np.unravel_index(arms, self.shape)) + self._sampler.starts[:-1, None]

    def _draws(self, arms: Ints) -> Floats:
        """The mean of each arm on the link's scale, given each draw: (draws, arms)."""
        levels = self._levels(arms)
        return self._with_own(np.array([predict(vectors, levels) for vectors in self._vectors]), arms)

    def _with_own(self, smooth: Floats, arms: Ints) -> Floats:
        """Move the low-rank part of these arms toward their own rewards."""
        cells = self._sampler.seen.find(arms)
        _, counts, means, _ = self._sampler.cells
        shares = own_share(counts[cells] * (cells >= 0), self._noise, self._residual)
        return smooth * (1 - shares) + (self._centre + shares * (means[cells] - self._centre))

    def _on_link(self, arms: Ints, reference: Ints | None = None) -> tuple[Floats, Floats]:
        """Means and variances on the link's scale; given a ``reference`` arm, those of the difference."""
        anchor = np.zeros(1) if reference is None else self._draws(reference)
        parts = []
        for part in np.array_split(arms, 1 + len(arms) * DRAWS // BLOCK):
            draws = self._draws(part)
            parts.append([draws.mean(axis=0), (draws - anchor).var(axis=0)])
        means, variances = np.hstack(parts)
        variances += self._residual_variances(means, arms)
        if reference is not None:
            variances += self._residual_variances(anchor.mean(axis=0), reference)
        return clip(self._sampler.likelihood, means), variances

    def _residual_variances(self, means: Floats, arms: Ints) -> Floats:
        counts = self._sampler.seen.counts_of(arms)
        kept = 1 - own_share(counts, self._noise, self._residual)
        return kept * self._residual * self._sampler.spreads(means, counts)

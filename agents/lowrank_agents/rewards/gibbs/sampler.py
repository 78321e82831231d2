"""A Markov chain over the reward model that follows the observations as they grow.

It is Bayesian probabilistic matrix factorisation (Salakhutdinov and Mnih 2008, "Bayesian Probabilistic Matrix
Factorization using Markov Chain Monte Carlo", doi:10.1145/1390156.1390267), with effects, any number of
factors, and a residual for each entry. ``priors`` has the equation.
"""

import copy
import math
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from .. import kinds
from ..likelihood import BERNOULLI, GAUSSIAN, IDENTITY, Likelihood, outlier_weight, variance_function
from ..observations import Observations
from ..priors import Units, share_concentration, units_of
from ..residual import cell_weight, own_share
from . import sweeps
from .link import Stated, best_link, holds, to_link, transformed
from .moments import Moments

USUAL_RANK = 3
"""The components to start with, or to plan for, when no rank is given."""
LARGEST_RANK = 12
"""The most components that are added; the residual takes what further ones would."""
BURN_IN = 50
"""Sweeps when all the data are new; fewer in proportion when only some are."""
GROWTH = 0.25
"""Once the data have grown by this share, the priors and the likelihood are learned again."""
FEW_LEVELS = 3.0
"""Imagined levels of typical size, which make the priors of the effects and of the loadings proper."""
HIDDEN_LEVELS = 80.0
"""Further ones for the loadings, times σ²/signal: the noisier the rewards, the longer a component hides."""
SMALL_SHARE = 0.03
"""Of the variance of the means, the prior's share for effects; or, where they are to lead, for all else."""
SIGNAL_ERRORS = 3.0
"""The variance of the means is taken this many standard errors high: too small a prior never finds out."""
LEAST_NOISE = 1e-10
"""The least σ², relative to the variance of a reward, at which sums of squares keep their digits."""
_FIRST_SHARE = 0.1  # of their typical variances, where σ² and new loadings start: small, so that data lead
_STANDS_OUT = 2.0  # a component is in use if its strength is this multiple of the most that noise would give
_RESTART_CHANGE = 10.0  # a change of this factor in the rewards' variance makes the last sample useless


class WeightedCells(NamedTuple):
    """The cells as Gaussian observations, on the link's scale."""

    levels: Ints  # (factors, cells), with the levels of all factors numbered in one run
    counts: Floats  # discounted for outliers
    means: Floats
    spreads: Floats  # the factor on σ² and τ²


class Sampler:
    """Gibbs sampling of the reward model. With no rank given, it adds a component whenever none is spare.

    Args:
        seen: the observations. Add to them, then call ``advance``.
        rank: the number of components; None to learn it.
        stated: what the user says of the rewards.

    Attributes:
        link: the kind of reward with its link, as last learned. All that follows is on the link's scale.
        likelihood: the kind of reward on that scale.
        vectors: the latest sample of each level's effect and loadings, factor after factor.
        starts: where each factor's levels begin in ``vectors``, and then their number.
        centres: the mean of the Gaussian from which each vector was drawn.
        roots: the triangular W of each, whose covariance is Wᵀ·W.
        offset: the latest sample of the offset.
        noise: that of σ², at a typical mean.
        residual: that of τ².
        signal: a high estimate of the variance of the means.
        cells: the cells as the latest sweep weighed them.
    """

    cached: ClassVar = {
        name.strip("_"): name
        for name in (
            *("link", "likelihood", "vectors", "centres", "roots", "offset", "noise", "residual", "signal"),
            *("_units", "_scatter", "_swept_at", "_tuned_at"),
        )
    }
    transient: ClassVar = ("seen", "starts", "cells", "moments", "_rank", "stated")
    cells: WeightedCells

    def __init__(self, seen: Observations, rank: int | None, stated: Stated) -> None:
        self.seen = seen
        self._rank = rank
        self.stated = stated
        self._require_memory(seen.shape)
        self.link = Likelihood()
        self.likelihood = Likelihood()
        self.offset = 0.0
        self.noise = 0.0
        self.residual = 0.0
        self.signal = 0.0
        self._units = Units(0.0, 0.0)
        self._scatter = (0.0, 0.0)  # within cells, and its degrees of freedom; none where σ² is known
        self._swept_at = 0
        self._tuned_at = 0
        self._lay_out(np.zeros((sum(seen.shape), 1 + (rank or min(USUAL_RANK, self._largest_rank)))))

    def _lay_out(self, vectors: Floats) -> None:
        self.starts: Ints = np.cumsum((0, *self.seen.shape))
        self.vectors = vectors
        self.centres = np.zeros(vectors.shape)
        self.roots = np.zeros((*vectors.shape, vectors.shape[1]))

    @property
    def rank(self) -> int:
        """The number of components now in use."""
        return self.vectors.shape[1] - 1

    @property
    def noise_share(self) -> float:
        """The share of a reward's variance that is noise."""
        return self.noise / (self.noise + self.signal)

    @cached_property
    def moments(self) -> Moments:
        """Of any entries, by the latest sweep: cheap enough for every decision."""
        return Moments(self.offset, self.centres, self.roots, self.starts)

    def advance(self, rng: np.random.Generator, least: int = 1, effects_lead: bool = False) -> None:
        """Move to a new sample, by more sweeps the more of the data are new. Needs one observation.

        Args:
            rng: the source of randomness.
            least: the number of sweeps if no data are new.
            effects_lead: expect effects, and interactions or a residual only as far as the data show them.
        """
        total = self.seen.total
        retuned = total > (1 + GROWTH) * self._tuned_at or not holds(self.link, self.seen)
        if retuned:
            self._tune(rng)
        count = least + int(BURN_IN * (1 - self._swept_at / total))
        self._sweep(rng, count, effects_lead)
        while retuned and self.rank < self._largest_rank and self._saturated():
            self._lay_out(np.column_stack([self.vectors, self._small_loadings(rng, 1)]))
            self._sweep(rng, count, effects_lead)
        self._swept_at = total
        vars(self).pop("moments", None)

    def weigh(self) -> WeightedCells:
        """The cells as they are now, under the likelihood, about the latest sample."""
        seen = self.seen
        levels = np.ascontiguousarray(seen.levels + self.starts[:-1, None])
        counts = seen.counts
        means, scatters = transformed(self.link, seen)
        spreads = np.ones(seen.size)
        if self.likelihood.kind:
            errors = means - self.offset - sweeps.predict(self.vectors, levels)
            fitted = means - errors * (1 - own_share(counts, self.noise, self.residual))
            spreads *= self.spreads(fitted, counts)
            squares = scatters / self.noise + errors**2 * cell_weight(counts, self.noise, self.signal)
            counts = counts * outlier_weight(self.likelihood, squares / spreads, counts)
        return WeightedCells(levels, counts, means, spreads)

    def spreads(self, means: Floats, counts: Floats | float) -> Any:
        """The factor on σ² and τ² at entries with these estimated means and counts; 1 for Gaussian noise.

        Where few rewards back an estimate, the variance function is also read nearer to the typical mean,
        and the larger value taken. So no entry is written off for a short run of zeros.
        """
        likelihood = self.likelihood
        if likelihood.even:
            return 1.0
        centre = self._units.centre
        backed = centre + (means - centre) * own_share(counts, self.noise + self.signal, self.signal)
        larger = np.maximum(variance_function(likelihood, means), variance_function(likelihood, backed))
        return larger / variance_function(likelihood, centre)

    def fork(self) -> tuple[Self, np.random.Generator]:
        """A copy on the same data with a stream of its own, so that a look leaves later decisions alone."""
        return copy.deepcopy(self, {id(self.seen): self.seen}), np.random.default_rng(self.seen.total)

    def grow(self, shape: tuple[int, ...]) -> None:
        """Give factors further levels, after their last. A new level starts from its factor's prior."""
        self._require_memory(shape)
        ends = self.starts[1:].repeat(np.subtract(shape, self.seen.shape))
        self.seen.grow(shape)
        self._lay_out(np.insert(self.vectors, ends, 0.0, axis=0))

    @property
    def _largest_rank(self) -> int:
        shape = self.seen.shape
        return self._rank or min(LARGEST_RANK, math.prod(shape) // max(shape))

    @property
    def _loading_variance(self) -> float:
        return (self.signal / self.rank) ** (1 / len(self.seen.shape))

    def _require_memory(self, shape: tuple[int, ...]) -> None:
        size = len(shape) + self._largest_rank
        checks.require_memory(16 * sum(shape) * size**2, "the sampler's state")

    def _sweep(self, rng: np.random.Generator, count: int, effects_lead: bool) -> None:
        """Draw each factor's vectors, then the offset, σ² and τ²; ``count`` times."""
        levels, counts, means, spreads = self.cells = self.weigh()
        centre, variance = self._units
        scatter, freedoms, concentration = self._prior(effects_lead)
        bartletts = sweeps.bartlett_triangles(rng, count, np.add.outer(self.seen.shape, freedoms))
        normals = rng.standard_normal(bartletts.shape[:-1])
        moves = sweeps.proposals(rng, count, len(means), self._scatter[1])
        # Cells whose counts are within a fifth of each other share a term in the likelihood of σ² and τ².
        group = (4 * np.log2(np.maximum(counts, 1))).astype(np.int64)
        sizes = np.bincount(group)
        groups = np.array([sizes, np.bincount(group, 1 / counts) / np.maximum(sizes, 1), sizes])
        variances = np.array([self.noise, self.residual])
        whole = self.centres, self.roots, self.vectors
        parts = [[table[start:stop] for table in whole] for start, stop in pairwise(self.starts.tolist())]
        for sweep in range(count):
            weights = cell_weight(counts, *variances.tolist()) / spreads
            values = means - self.offset
            for factor, (centres, roots, vectors) in enumerate(parts):
                sweeps.draw_prior(
                    centres, roots, vectors, scatter, bartletts[sweep, factor], normals[sweep, factor]
                )
                sweeps.condition(*whole, levels, factor, values, weights)
                sweeps.solve(centres, roots, vectors, rng.standard_normal(vectors.shape))
            values -= sweeps.predict(self.vectors, levels)
            precision = 1 / variance + weights.sum()
            shift = ((centre - self.offset) / variance + weights @ values) / precision
            shift += rng.standard_normal() / math.sqrt(precision)
            self.offset += float(shift)
            groups[2] = np.bincount(group, (values - shift) ** 2 / spreads)
            sweeps.draw_variances(
                variances, groups, moves[sweep], *self._scatter, concentration, 2 * variance
            )
        self.noise, self.residual = variances.tolist()

    def _prior(self, effects_lead: bool) -> tuple[Floats, Floats, float]:
        """The inverse-Wishart's diagonal scatter and degrees of freedom, and the residual's Beta prior."""
        effect = SMALL_SHARE * self.signal
        loading = self._loading_variance
        imagined = FEW_LEVELS + HIDDEN_LEVELS * self.noise / self.signal
        concentration = share_concentration(self.likelihood, self._units)
        if effects_lead:
            effect = self.signal
            loading *= SMALL_SHARE ** (1 / len(self.seen.shape))
            imagined = FEW_LEVELS
            concentration /= SMALL_SHARE
        scatter = np.array([FEW_LEVELS * effect] + [imagined * loading] * self.rank)
        return scatter, np.array([FEW_LEVELS + 1] + [imagined + self.rank + 1] * self.rank), concentration

    def _tune(self, rng: np.random.Generator) -> None:
        """Learn the kind of reward, and the centre and scale of the priors, so that units do not matter."""
        seen = self.seen
        before = self.link
        last_variance = self._units.variance
        self._learn_likelihood()
        means, scatters = transformed(self.link, seen)
        noise_std = self.stated.noise_std
        self._units = units_of(seen, noise_std)
        if self.link.link != IDENTITY:
            self._units = Units(float(means.mean()), float(means.var() + scatters.sum() / seen.total))
        centre, variance = self._units
        restart = not 1 / _RESTART_CHANGE < last_variance / variance < _RESTART_CHANGE
        restart |= self.link != before and (self.link.link, before.link) != (IDENTITY, IDENTITY)
        imagined = _FIRST_SHARE * variance
        if restart:
            self.vectors[:] = 0.0
            self.offset = centre
            self.noise = float(scatters.sum() + imagined) / (seen.repeats + 1)
            self.residual = variance / 2
            self.signal = variance
            self._swept_at = 0
        cells = self.weigh()
        scatter = float(np.sum(scatters * cells.counts / seen.counts / cells.spreads))
        self._scatter = (scatter + imagined, seen.repeats + 1.0)
        if self.likelihood.kind == BERNOULLI:
            noise_std = math.sqrt(variance_function(self.likelihood, centre))
        if noise_std is not None:
            self.noise = max(noise_std**2, LEAST_NOISE * variance)
            self._scatter = (0.0, 0.0)
        from_noise = self.noise * float(np.mean(cells.spreads / seen.counts))
        error = min(from_noise, variance) * math.sqrt(2 / seen.size)
        self.signal = max(float(means.var()) - from_noise, 0.0) + SIGNAL_ERRORS * error
        if restart:
            self.vectors[:, 1:] = self._small_loadings(rng, self.rank)
        self._tuned_at = seen.total

    def _learn_likelihood(self) -> None:
        noise_std, noise, bounds = self.stated
        if noise_std is None:
            self.likelihood = kinds.from_repeats(self.seen, noise, bounds)
        else:
            kind = "gaussian" if noise is None and noise_std == 0 else noise
            self.likelihood = kinds.from_values(self.seen, kind, bounds)
        may_curve = noise_std is None and noise in (None, "skewed")
        self.link = best_link(self.likelihood, self.seen, self.link) if may_curve else self.likelihood
        if self.link.link != IDENTITY:
            ends = to_link(self.link, np.array([self.likelihood.low, self.likelihood.high]))
            self.likelihood = Likelihood(GAUSSIAN, *ends.tolist())

    def _small_loadings(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.normal(0, math.sqrt(_FIRST_SHARE * self._loading_variance), (len(self.vectors), count))

    def _saturated(self) -> bool:
        """Whether even the weakest component stands above what noise would give, so that none is spare.

        The strengths are the squared singular values of the weighted fit, unfolded along the widest factor.
        """
        cells = self.cells
        shape = self.seen.shape
        weights = cell_weight(cells.counts, self.noise, self.residual) / cells.spreads
        grams = []
        for levels in cells.levels:
            shares = np.bincount(levels, weights, len(self.vectors)) / weights.sum()
            grams.append(self.vectors[:, 1:].T * shares @ self.vectors[:, 1:])
        widest = grams.pop(int(np.argmax(shape)))
        strengths = weights.sum() * np.linalg.eigvals(widest @ np.prod(grams, axis=0)).real
        return bool(strengths.min() > _STANDS_OUT * np.sqrt(shape).sum() ** 2)

"""A Markov chain over the model that follows the data as they grow."""

import copy
import math

import numpy as np

from lowrank_envs.support.checks import Floats, Ints, require_memory

from ...spectral.svd import product_svd
from ..cells import Cells
from . import gibbs, picks
from .gibbs import NOISE

FIRST_RANK, LARGEST_RANK = 4, 12  # with no rank given; the residual takes what further factors would
_BURN_IN = 100  # sweeps, when all the data are new
NO_ARMS = np.empty(0, np.int64)


class Chain:
    """The data, and the latest sample of μ, U, V, σ and τ. With no rank given, factors are added on need.

    ``noisiness`` is the share of a reward's variance that is noise.
    """

    def __init__(self, shape: tuple[int, int], rank: int | None, noise_std: float | None) -> None:
        self.cells = Cells(shape)
        self._noise_std = noise_std
        self._largest_rank = min(*shape, rank or LARGEST_RANK)
        require_memory(8 * sum(shape) * (self._largest_rank + 2) ** 2, "the sampler's state")
        self._resize(np.zeros((sum(shape), min(rank or FIRST_RANK, self._largest_rank))))
        self.scalars = np.zeros(3)
        self.noisiness = 1.0
        self._prior = gibbs.Prior(0.0, 0.0, 0.0, 0.0, 0.0)
        self._swept_at = self._tuned_at = 0
        self._rows_last = False

    @property
    def rank(self) -> int:
        return self.factors.shape[1]

    @property
    def left(self) -> Floats:
        return self.factors[: self.cells.shape[0]]

    @property
    def right(self) -> Floats:
        return self.factors[self.cells.shape[0] :]

    @property
    def worth(self) -> Floats:
        """Each cell's count, in pulls of variance σ². Binary rewards that seldom differ are worth more."""
        counts = self.cells.counts
        if not self.cells.binary or self._noise_std is not None:
            return counts
        chance = (counts * self.cells.means + 2) / (counts + 4)
        return np.maximum(counts, np.floor(counts * self.scalars[NOISE] / (chance * (1 - chance))))

    def advance(self, rng: np.random.Generator, by_row: bool = False) -> Floats:
        """Move to a new sample, by more sweeps the more of the data are new. Gives each cell's miss."""
        total = self.cells.total
        sweeps, self._swept_at = 1 + int(_BURN_IN * (1 - self._swept_at / total)), total
        if total <= 1.05 * self._tuned_at:
            return self._sweep(rng, sweeps, by_row)
        self._tune(rng)
        misses = self._sweep(rng, sweeps, by_row)
        while self.rank < self._largest_rank and self._saturated():
            self._resize(np.column_stack([self.factors, self._small_factors(rng, 1)]))
            misses = self._sweep(rng, sweeps + 3, by_row)
        return misses

    def pick(
        self,
        rng: np.random.Generator,
        misses: Floats,
        rows: Ints,
        banned: Ints = NO_ARMS,
        heats: tuple[float, float] = (1.0, 1.0),
    ) -> Ints:
        """The best arm of the latest sample in each of the rows, or in the matrix for -1: see ``picks``."""
        reach = math.sqrt(2 * math.log(100 + self.cells.total))
        return picks.pick(rng, *self._state(), misses, self._rows_last, rows, banned, reach, *heats)

    def fork(self) -> tuple["Chain", np.random.Generator]:
        """A copy on the same data with a stream of its own, so that a look leaves later decisions alone."""
        return copy.deepcopy(self, {id(self.cells): self.cells}), np.random.default_rng(self.cells.total)

    def _resize(self, factors: Floats) -> None:
        self.factors = factors
        self._centres, self._roots = np.zeros(factors.shape), np.zeros((*factors.shape, self.rank))

    def _state(self) -> tuple[Floats, Floats, Floats, Floats, int, Ints, Ints, Floats, Floats]:
        cells = self.cells
        data = cells.shape[0], cells.rows, cells.cols, self.worth, cells.means
        return self.factors, self._centres, self._roots, self.scalars, *data

    def _sweep(self, rng: np.random.Generator, sweeps: int, by_row: bool) -> Floats:
        """Sweeps take the sides in turn; ``by_row`` ends on the rows."""
        sweeps += by_row and (sweeps + self._rows_last) % 2 == 0
        self._rows_last ^= sweeps % 2 == 1
        return gibbs.sweep(rng, *self._state(), self._rows_last, sweeps, *vars(self._prior).values())

    def _small_factors(self, rng: np.random.Generator, count: int) -> Floats:
        return 0.3 * math.sqrt(self._prior.typical) * rng.standard_normal((len(self.factors), count))

    def _tune(self, rng: np.random.Generator) -> None:
        """Take the centre and scale of the priors from the data, so that units do not matter."""
        cells = self.cells
        centre, between = float(cells.means.mean()), float(cells.means.var())
        scale = between + cells.scatter / cells.total + (self._noise_std or 0.0) ** 2
        scale = max(scale, (1e-8 * centre) ** 2) or 1.0
        scatter, repeats = cells.scatter + 0.1 * scale, cells.repeats + 1.0
        restart = not 0.1 * self._prior.scale < scale < 10 * self._prior.scale
        if restart:
            self.scalars[:] = centre, scatter / repeats, 0.5 * scale
        if self._noise_std is not None:
            self.scalars[NOISE], repeats = max(self._noise_std**2, 1e-10 * scale), 0.0
        elif cells.binary:  # the variance of a typical entry, not of the few that are pulled most
            self.scalars[NOISE], repeats = max(scatter / repeats, 0.75 * centre * (1 - centre)), 0.0
        # The variance of the means is taken five standard errors high. A prior that underrates it explores
        # too little to find out.
        noise = float(self.scalars[NOISE] * np.mean(1 / cells.counts))
        signal = max(between - noise, 0.0) + 5 * min(noise, scale) * math.sqrt(2 / cells.size)
        self.noisiness = float(self.scalars[NOISE] / (self.scalars[NOISE] + signal))
        self._prior = gibbs.Prior(
            centre, scale, math.sqrt(signal / self.rank), scatter * (repeats > 0), repeats
        )
        if restart:
            self.factors[:] = self._small_factors(rng, self.rank)
        self._tuned_at = cells.total

    def _saturated(self) -> bool:
        """Whether even the weakest factor stands above what noise would give, so that none is spare."""
        (m, n), cells = self.cells.shape, self.cells
        weights = 1 / (self.scalars[NOISE] / cells.counts + self.scalars[gibbs.RESIDUAL])
        row_weights, col_weights = np.bincount(cells.rows, weights, m), np.bincount(cells.cols, weights, n)
        left, right = self.left * np.sqrt(row_weights)[:, None], self.right * np.sqrt(col_weights)[:, None]
        weakest = product_svd(left, right, self.rank)[1][-1]
        return bool(weakest**2 / weights.sum() > 2 * (m**0.5 + n**0.5) ** 2)

"""A Markov chain over the model that follows the data as they grow."""

import copy
import math

import numpy as np

from lowrank_envs.support.checks import Floats, Ints, require_memory

from ...spectral.cells import Cells
from ...spectral.svd import product_svd
from . import gibbs, picks
from .gibbs import NOISE, OFFSET, RESIDUAL

P = dict(r0=4, firm=20.0, typ=1.0, cap=300, tilt=0.0, uh=1.0, sh=1.0, burn=100, oh=1.0, grow=2.0, spare=0, top=0.0, se=5, fh=1.0, ctr=1)
LARGEST_RANK = 12


class Chain:
    """The data, and the latest sample of μ, U, V, σ and τ. With no rank given, factors are added on need."""

    def __init__(self, shape: tuple[int, int], rank: int | None, noise_std: float | None) -> None:
        self.cells = Cells(shape)
        self._noise_std = noise_std
        self._largest_rank = min(*shape, LARGEST_RANK if rank is None else rank + P["spare"])
        require_memory(8 * sum(shape) * (self._largest_rank + 2) ** 2, "the sampler's state")
        self._resize(np.zeros((sum(shape), min(rank or P["r0"], self._largest_rank))))
        self.scalars = np.zeros(3)
        self._prior = np.zeros(8)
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

    def _resize(self, factors: Floats) -> None:
        self.factors = factors
        self._centres, self._roots = np.zeros(factors.shape), np.zeros((*factors.shape, self.rank))

    def advance(self, rng: np.random.Generator, by_row: bool = False) -> Floats:
        """Move to a new sample, by more sweeps the more of the data are new. Gives each cell's miss."""
        cells = self.cells
        news = 1 - self._swept_at / cells.total
        self._swept_at = cells.total
        if cells.total <= 1.05 * self._tuned_at:
            return self._sweep(rng, 1 + int(P["burn"] * news), by_row)
        self._tune(rng)
        misses = self._sweep(rng, 1 + int(P["burn"] * news), by_row)
        while self.rank < self._largest_rank and self._saturated():
            self._resize(np.column_stack([self.factors, self._small_factors(rng, 1)]))
            misses = self._sweep(rng, 4 + int(P["burn"] * news), by_row)
        return misses

    def pick(
        self, rng: np.random.Generator, misses: Floats, rows: Ints, banned: Ints, heat: float, other: float
    ) -> Ints:
        """The best arm of the latest sample in each of the rows, or in the matrix for -1, less the banned."""
        reach = math.sqrt(2 * math.log(100 + self.cells.total))
        heats = (P["uh"], P["sh"], heat, other)
        return picks.pick(rng, *self._state(), misses, self._rows_last, rows, banned, reach, *heats)

    def fork(self) -> tuple["Chain", np.random.Generator]:
        """A copy on the same data with a stream of its own, so that a look leaves later decisions alone."""
        return copy.deepcopy(self, {id(self.cells): self.cells}), np.random.default_rng(self.cells.total)

    def _state(self) -> tuple:
        cells = self.cells
        data = cells.shape[0], cells.rows, cells.cols, cells.counts, cells.means
        return self.factors, self._centres, self._roots, self.scalars, *data

    def _sweep(self, rng: np.random.Generator, sweeps: int, by_row: bool) -> Floats:
        sweeps += by_row and (sweeps + self._rows_last) % 2 == 0
        self._rows_last ^= sweeps % 2 == 1
        return gibbs.sweep(rng, *self._state(), self._prior, self._rows_last, sweeps)

    def _small_factors(self, rng: np.random.Generator, count: int) -> Floats:
        return 0.3 * math.sqrt(self._prior[2]) * rng.standard_normal((len(self.factors), count))

    def _tune(self, rng: np.random.Generator) -> None:
        """Take the centre and scale of the priors from the data, so that units do not matter."""
        cells, before = self.cells, self._prior[1]
        centre = float(cells.means.mean())
        between = float(cells.means.var())
        scale = between + cells.scatter / cells.total + (self._noise_std or 0.0) ** 2
        scale = max(scale, (1e-8 * centre) ** 2) or 1.0
        scatter, repeats = cells.scatter + 0.1 * scale, cells.repeats + 1.0
        restart = not 0.1 * before < scale < 10 * before
        if restart:
            self.scalars[:] = centre, scatter / repeats, 0.5 * scale
        if self._noise_std is not None:
            self.scalars[NOISE], scatter, repeats = max(self._noise_std**2, 1e-10 * scale), 0.0, 0.0
        elif cells.binary:  # the variance of a typical entry, not of the few that are pulled most
            self.scalars[NOISE], scatter, repeats = scatter / repeats, 0.0, 0.0
            self.scalars[NOISE] = max(self.scalars[NOISE], 0.75 * centre * (1 - centre))
        noise = self.scalars[NOISE] * float(np.mean(1 / cells.counts))
        signal = max(between - noise, 0.0) + P["se"] * min(noise, scale) * math.sqrt(2 / cells.size)
        typical = P["typ"] * math.sqrt(signal / self.rank)
        if not restart:
            strongest = product_svd(self.left - self.left.mean(0) * P["ctr"], self.right - self.right.mean(0) * P["ctr"], 1)[1][0] / math.sqrt(math.prod(cells.shape))
            typical = max(typical, P["top"] * min(strongest, math.sqrt(scale)))
        self._prior[:] = centre, scale, typical, P["firm"], scatter, repeats, 1 / P["cap"], P["tilt"]
        if restart:
            self.factors[:] = self._small_factors(rng, self.rank)
        self._tuned_at = cells.total

    def _saturated(self) -> bool:
        """Whether even the weakest factor stands above what noise would give, so that none is spare."""
        (m, n), cells = self.cells.shape, self.cells
        weights = 1 / (self.scalars[NOISE] / cells.counts + self.scalars[RESIDUAL])
        row_weights, col_weights = np.bincount(cells.rows, weights, m), np.bincount(cells.cols, weights, n)
        left, right = self.left * np.sqrt(row_weights)[:, None], self.right * np.sqrt(col_weights)[:, None]
        weakest = product_svd(left, right, self.rank)[1][-1]
        return bool(weakest**2 / weights.sum() > P["grow"] * (m**0.5 + n**0.5) ** 2)

"""A frozen estimate of a reward matrix, held as factors plus corrections at the entries seen."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints, require_memory
from lowrank_envs.support.labels import Labels, lookup

from ..spectral.svd import Decomposed, product_svd, truncated_svd


class Seen(NamedTuple):
    """The entries seen, as sorted arms, with the count and mean of each."""

    arms: Ints
    counts: Floats
    means: Floats


@dataclass(frozen=True, eq=False)
class RewardEstimate(Decomposed):
    """An estimate of an m x n matrix of mean rewards.

    Attributes:
        rank: the number of factors, besides any offset; at least 1.
        left, singular_values, right: that many leading singular triplets of the estimate, as (m, r), (r,)
            and (n, r).
        noise_std: σ, the deviation of one reward about its entry's mean.
        residual_std: τ, the deviation of the entries about the low-rank part; 0 unless the data show one.
        has_signal: whether the data show that the entries differ at all.
        row_labels, col_labels: the labels of rows and columns, if they were given as labels.
    """

    rank: int
    noise_std: float
    residual_std: float
    has_signal: bool
    mean_factors: tuple[Floats, Floats] = field(repr=False)
    variance_factors: tuple[Floats, Floats] = field(repr=False)
    unexplained: float = field(default=0.0, repr=False)  # the variance of the residual that errors allow for
    unexcluded: float = field(default=0.0, repr=False)  # the largest that the data do not rule out
    seen: Seen | None = field(default=None, repr=False)  # held only where there is a residual
    row_labels: Labels = field(default=None, repr=False)
    col_labels: Labels = field(default=None, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.mean_factors[0]), len(self.mean_factors[1])

    def _decompose(self) -> tuple[Floats, Floats, Floats]:
        left, right = self.mean_factors
        if self.seen is None:
            return product_svd(left, right, self.rank)
        rows, cols = np.divmod(self.seen.arms, self.shape[1])
        cells, smooth = np.arange(len(rows)), factors.entries(left, right, rows, cols)
        moves = self._corrected(smooth.copy(), cells, cells, variance=False) - smooth
        whole = aslinearoperator(left) @ aslinearoperator(right.T)
        whole += aslinearoperator(sparse.csr_array((moves, (rows, cols)), self.shape))
        return truncated_svd(whole, self.rank)

    @property
    def best_entry(self) -> tuple[int, int]:
        """The (row, column) of the largest estimate."""
        return divmod(self.best_arm, self.shape[1])

    @cached_property
    def best_arm(self) -> int:
        peaks = ((block.max(), -start - int(block.argmax())) for start, block in self.blocks())
        return -max(peaks)[1]

    def predict(self, rows: Any, cols: Any) -> Floats:
        """The estimate at each (row, column), given by position or by label."""
        return self._at(rows, cols, variance=False)

    def stderr(self, rows: Any, cols: Any) -> Floats:
        """The standard error of each estimate of a mean. A new reward varies by ``noise_std`` besides."""
        return np.sqrt(self._at(rows, cols, variance=True))

    def to_dense(self) -> Floats:
        m, n = self.shape
        require_memory(8 * m * n, f"a dense {m:,} x {n:,} estimate")
        dense = np.empty(m * n)
        for start, block in self.blocks():
            dense[start : start + len(block)] = block
        return dense.reshape(m, n)

    def blocks(self, variance: bool = False) -> Iterator[tuple[int, Floats]]:
        """Every estimate, or its variance, a few rows at a time: the first arm, and a flat array."""
        left, right = self.variance_factors if variance else self.mean_factors
        for rows in factors.row_blocks(self.shape):
            start, block = rows.start * self.shape[1], (left[rows] @ right.T).ravel()
            cells = places = np.empty(0, np.int64)
            if self.seen is not None:
                cells = np.arange(*np.searchsorted(self.seen.arms, [start, start + len(block)]))
                places = self.seen.arms[cells] - start
            yield start, self._corrected(block, places, cells, variance)

    def _at(self, rows: Any, cols: Any, variance: bool) -> Floats:
        m, n = self.shape
        rows, cols = lookup(rows, self.row_labels, m, "rows"), lookup(cols, self.col_labels, n, "cols")
        rows, cols = np.broadcast_arrays(rows, cols)
        left, right = self.variance_factors if variance else self.mean_factors
        values = factors.entries(left, right, rows.ravel(), cols.ravel())
        cells = places = np.empty(0, np.int64)
        if self.seen is not None:
            arms = (rows * n + cols).ravel()
            cells = np.searchsorted(self.seen.arms[:-1], arms)
            places = np.flatnonzero(self.seen.arms[cells] == arms)
            cells = cells[places]
        return self._corrected(values, places, cells, variance).reshape(rows.shape)[()]

    def _corrected(self, values: Floats, places: Ints, cells: Ints, variance: bool) -> Floats:
        """Move entries seen N times toward their own mean, by the share τ²/(τ² + σ²/N)."""
        if variance:
            values = np.maximum(values, 0.0) + self.unexplained
        if self.seen is not None:
            noise = self.noise_std**2 / self.seen.counts[cells]
            share = self.residual_std**2 / (self.residual_std**2 + noise)
            if variance:
                values[places] = (1 - share) ** 2 * values[places] + share**2 * noise
            else:
                values[places] += share * (self.seen.means[cells] - values[places])
        return values

"""The mean and variance of the low-rank part at any entry, from the Gaussians of one sweep.

An entry is Σₖ Π_f x_f[k], over the *terms* x_f of its level of each factor f: that level's effect in place f,
1 in the places of the other factors' effects, and then its loadings. The levels are taken as independent, so
the entry's first and second moments are sums of products of theirs.
"""

import math

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from .sweeps import predict


def terms_of(vectors: Floats, starts: Ints, others: float = 1.0) -> Floats:
    """The terms (..., levels, factors + rank) of vectors (..., levels, 1 + rank)."""
    own = np.eye(len(starts) - 1, dtype=bool).repeat(starts[1:] - starts[:-1], axis=0)
    return np.concatenate([np.where(own, vectors[..., :1], others), vectors[..., 1:]], axis=-1)


class Moments:
    """The low-rank part as one sweep saw it, on the link's scale.

    Each level is at the mean of its Gaussian, with that Gaussian's spread. That understates how far the
    factors can move together, which shows instead in how the moments differ from sweep to sweep.
    """

    def __init__(self, offset: float, centres: Floats, roots: Floats, starts: Ints) -> None:
        self._starts = starts
        self._offset = offset
        self._first = terms_of(centres, starts)
        # E[x·xᵀ] = x̄·x̄ᵀ + Wᵀ·W for each level's terms, where W is 0 in the places that hold a constant 1.
        spreads = terms_of(roots.swapaxes(0, 1), starts, others=0.0)
        both = np.concatenate([self._first[None], spreads]).swapaxes(0, 1)
        self._second = (both.swapaxes(1, 2) @ both).reshape(len(centres), -1)

    def at(self, entries: Ints) -> tuple[Floats, Floats]:
        """The means and variances at ``entries`` (factors, k)."""
        levels = np.ascontiguousarray(entries + self._starts[:-1, None])
        means = predict(self._first, levels, 0)
        return self._offset + means, np.maximum(predict(self._second, levels, 0) - means**2, 0.0)

    def along(self, entries: Ints, factor: int) -> tuple[Floats, Floats]:
        """The means and variances (k, levels) on the fibres of ``entries`` (factors, k) along a factor."""
        means = self._on_fibres(self._first, entries, factor)
        variances = self._on_fibres(self._second, entries, factor)
        variances -= means**2
        means += self._offset
        return means, np.maximum(variances, 0.0, out=variances)

    def overall(self) -> float:
        """The mean of all entries."""
        averages = np.add.reduceat(self._first, self._starts[:-1]) / np.diff(self._starts)[:, None]
        return self._offset + float(averages.prod(axis=0).sum())

    def from_columns(self, rows: Ints) -> Floats:
        """The part (rows, n) of the variances in these rows of a matrix that is due to the columns."""
        terms = self._first[rows]
        squares = (terms[:, :, None] * terms[:, None, :]).reshape(len(rows), -1)
        columns = slice(self._starts[1], None)
        return np.maximum(squares @ self._second[columns].T - (terms @ self._first[columns].T) ** 2, 0.0)

    def _on_fibres(self, table: Floats, entries: Ints, factor: int) -> Floats:
        others = [table[self._starts[f] + levels] for f, levels in enumerate(entries) if f != factor]
        product = math.prod(others, start=np.ones((entries.shape[1], table.shape[1])))
        return product @ table[self._starts[factor] : self._starts[factor + 1]].T

"""The posterior of every entry, summed up from a run of the chain and read a few rows at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints

from .chain import Chain
from .gibbs import NOISE, OFFSET, RESIDUAL


class Block(NamedTuple):
    start: int  # the first arm
    means: Floats
    variances: Floats  # of the entry, less the reference entry if there is one


class Summary:
    """``count`` samples of the factors. Given each, an entry is Gaussian: the residual is not sampled.

    ``winners`` holds the best entry of each sample.
    """

    def __init__(self, chain: Chain, rng: np.random.Generator, count: int) -> None:
        lefts, rights, scalars, winners = [], [], [], []
        chain.advance(rng)
        for _ in range(count):
            chain.advance(rng)
            winners.append(chain.pick(rng, chain.advance(rng), np.full(1, -1)))
            lefts.append(chain.left.copy())
            rights.append(chain.right.copy())
            scalars.append(chain.scalars.copy())
        offsets, noises, residuals = np.transpose(scalars)[[OFFSET, NOISE, RESIDUAL]]
        self.shape = m, n = chain.cells.shape
        self.winners: Ints = np.concatenate(winners)
        self.noise, self.residual = float(noises.mean()), float(residuals.mean())
        # A residual that the data pin down, well above its floor, rejects exact low rank.
        self.rejected = bool(np.quantile(residuals, 0.05) > max(0.6 * self.residual, 0.02 * self.noise))
        self._centre, self._cells = float(offsets.mean()), chain.cells
        self._worth = chain.worth
        shifts = np.broadcast_to((offsets - self._centre)[:, None], (m, count, 1))
        self._left = np.concatenate([np.stack(lefts, axis=1), shifts], axis=2)  # (m, count, r + 1)
        self._right = np.concatenate([np.stack(rights, axis=1), np.ones((n, count, 1))], axis=2)

    def samples(self, arms: Ints) -> Floats:
        """The mean of each arm given each sample: (arms, count)."""
        rows, cols = np.divmod(arms, self.shape[1])
        kept, own = self._shares(arms)
        smooth = np.einsum("tkr,tkr->tk", self._left[rows], self._right[cols])
        return self._centre + kept[:, None] * smooth + own[:, None]

    def means(self) -> Iterator[tuple[int, Floats]]:
        for rows, start, kept, own in self._walk():
            yield start, self._centre + kept * _average(self._left[rows], self._right) + own

    def blocks(self, reference: int | None = None) -> Iterator[Block]:
        anchor, anchor_variance = np.zeros(self._left.shape[1]), 0.0
        if reference is not None:
            anchor = self.samples(np.array([reference]))[0]
            anchor -= anchor.mean()
            anchor_variance = anchor.var() + self.residual * self._shares(np.array([reference]))[0].item()
        i, j = np.triu_indices(self._left.shape[2])
        right_squares = self._right[..., i] * self._right[..., j] * np.where(i == j, 1.0, 2.0)
        for rows, start, kept, own in self._walk():
            left = self._left[rows]
            mean = _average(left, self._right)
            variance = _average(left[..., i] * left[..., j], right_squares) - mean**2
            covariance = _average(left * anchor[:, None], self._right)
            variance = kept * (kept * variance - 2 * covariance + self.residual) + anchor_variance
            yield Block(start, self._centre + kept * mean + own, np.maximum(variance, 1e-12 * self.noise))

    def best(self) -> tuple[int, Ints]:
        """By posterior mean, the best arm and the best column of each row."""
        m, n = self.shape
        columns = np.concatenate([means.reshape(-1, n).argmax(axis=1) for _, means in self.means()])
        arms = np.arange(m) * n + columns
        return int(arms[self.samples(arms).mean(axis=1).argmax()]), columns

    def _walk(self) -> Iterator[tuple[slice, int, Floats, Floats]]:
        n = self.shape[1]
        for rows in factors.row_blocks(self.shape):
            yield rows, rows.start * n, *self._shares(np.arange(rows.start * n, rows.stop * n))

    def _shares(self, arms: Ints) -> tuple[Floats, Floats]:
        """The share of each arm's mean that the factors give, and the part that its own rewards give."""
        found = self._cells.find(arms)
        kept = self.noise / (self.noise + self.residual * np.where(found < 0, 0.0, self._worth[found]))
        return kept, (1 - kept) * (self._cells.means[found] - self._centre)


def _average(left: Floats, right: Floats) -> Floats:
    """The mean over samples of left·rightᵀ, flat."""
    return (left.reshape(len(left), -1) @ right.reshape(len(right), -1).T).ravel() / left.shape[1]

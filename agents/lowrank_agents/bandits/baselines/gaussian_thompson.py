"""Thompson sampling that ignores the matrix, at a cost for each draw that does not grow with the arms.

A standard normal is the highest point of a Poisson process that has −log Φ(z) points above z, on average. So
the arms whose draws pass a high threshold can be found without drawing for the others: draw how many points
lie above it, then whose they are and how high. The result has exactly the law of a draw for every arm.
"""

from typing import Any, ClassVar

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from lowrank_envs.support.checks import Floats, Ints

from .index import IndexAgent

DRAWN_WHOLE = 1000
"""Up to this many arms, a draw for each is the faster way."""
CONTENDERS = 12
"""About this many arms pass the threshold in a draw, so it is rare that none does."""
_DRAWS_AT_ONCE = 128  # of a batch, which bounds the memory


class ThompsonSampling(IndexAgent):
    """Plays the largest draw from N(mean, σ²/N), each arm on its own.

    Args:
        env: the environment to learn from, or None.
        **settings: ``shape``, ``noise_std``, ``subset`` and ``seed``, as for ``IndexAgent``.
    """

    saved: ClassVar = {"threshold": "_threshold", "direct": "_direct", "rates": "_rates"}
    transient: ClassVar = ("_is_direct",)

    def __init__(self, env: Any = None, **settings: Any) -> None:
        super().__init__(env, **settings)
        self._forget_threshold()

    def _forget_threshold(self) -> None:
        self._threshold: float | None = None
        self._direct = np.empty(0, np.int64)  # cells that get a draw of their own: likely, or changed since
        self._rates = np.empty(0)  # the mean number of points above the threshold, summed cell after cell
        self._is_direct = np.empty(0, bool)

    def _restored(self) -> None:
        super()._restored()
        self._is_direct = np.zeros(len(self._rates), bool)
        self._is_direct[self._direct] = True

    def _bonus(self, counts: Any, rows: int) -> Any:
        return 0.0

    def _row_bonus(self, cells: Ints) -> Any:
        return self.rng.standard_normal(len(cells)) / np.sqrt(self._seen.counts[cells])

    def _renew(self) -> None:
        super()._renew()
        self._forget_threshold()

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        super()._observe(arms, rewards)
        if self._seen.size > len(self._rates):
            self._forget_threshold()
            return
        cells = self._seen.find(arms)
        changed = cells[~self._is_direct[cells]]
        if len(changed):
            self._is_direct[changed] = True
            self._direct = np.append(self._direct, np.unique(changed) if len(changed) > 1 else changed)

    def _pick(self, count: int) -> Ints:
        if not self._sigma:
            return super()._pick(count)
        sizes = [min(_DRAWS_AT_ONCE, count - start) for start in range(0, count, _DRAWS_AT_ONCE)]
        return self._seen.arms[np.concatenate([self._winners(size) for size in sizes])]

    def _values(self, cells: Ints, deviates: Floats) -> Floats:
        return self._indices[cells] + self._sigma * deviates / np.sqrt(self._seen.counts[cells])

    def _rates_above(self, threshold: float, cells: Ints) -> Floats:
        return -log_ndtr((threshold - self._indices[cells]) * np.sqrt(self._seen.counts[cells]) / self._sigma)

    def _set_threshold(self) -> float:
        cells = np.arange(self._seen.size)
        self._is_direct = self._indices[cells] > -np.inf
        rates = np.zeros(len(cells))
        threshold = -np.inf
        if np.count_nonzero(self._is_direct) > DRAWN_WHOLE:
            values = self._values(cells, self.rng.standard_normal(len(cells)))
            threshold = float(np.partition(values, -CONTENDERS)[-CONTENDERS])
            rates = self._rates_above(threshold, cells)
            self._is_direct = rates > 0.5
            self._is_direct[values.argmax()] = True
        self._direct = np.flatnonzero(self._is_direct)
        self._rates = np.where(self._is_direct, 0.0, rates).cumsum()
        return threshold

    def _winners(self, count: int) -> Ints:
        """The cell with the largest value in each of ``count`` independent draws."""
        if self._threshold is None:
            self._threshold = self._set_threshold()
        threshold = self._threshold
        values = self._values(self._direct, self.rng.standard_normal((count, len(self._direct))))
        winners = self._direct[values.argmax(axis=1)]
        if threshold == -np.inf:
            return winners
        highest = values.max(axis=1)

        total = self._rates.item(-1)
        draws = np.arange(count).repeat(self.rng.poisson(total, count))
        places = total * self.rng.random(len(draws))
        cells = self._rates.searchsorted(places, "right")
        points = self._values(cells, ndtri_exp(places - self._rates[cells]))
        points[self._is_direct[cells]] = -np.inf
        np.maximum.at(highest, draws, points)
        won = points == highest[draws]
        winners[draws[won]] = cells[won]

        for draw in np.flatnonzero(highest < threshold):
            cell, value = self._highest_below(threshold)
            if value > highest[draw]:
                winners[draw] = cell
            self._threshold = None
        return winners

    def _highest_below(self, threshold: float) -> tuple[int, float]:
        """Of the cells with no draw of their own, the one with the largest value, given that none passed."""
        cells = np.arange(self._seen.size)
        rates = self._rates_above(threshold, cells) + self.rng.standard_exponential(len(cells))
        values = np.where(self._is_direct, -np.inf, self._values(cells, ndtri_exp(-rates)))
        return int(values.argmax()), float(values.max())

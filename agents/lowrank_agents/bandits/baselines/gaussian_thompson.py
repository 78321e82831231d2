"""Thompson sampling (Thompson 1933) on separate arms, at a cost a draw that does not grow with the arms.

A standard normal is the highest point of a Poisson process that has −log Φ(z) points above z, on average. So
the arms whose draws pass a high threshold can be found without drawing for the others: draw how many points
lie above it, then whose they are and how high. The result has the distribution of a draw for every arm.
"""

from typing import Any, ClassVar

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints

from .index import Greedy

CONTENDERS = 12
"""About this many arms pass the threshold in a draw, so it is rare that none does."""
DRAWS_AT_ONCE = 64
"""The points of this many draws are made in one go."""


class ThompsonSampling(Greedy):
    """Plays the largest draw from N(mean, σ²/N), each arm on its own. Its arguments are ``Greedy``'s."""

    cached: ClassVar = {name: f"_{name}" for name in ("threshold", "direct", "rates", "owners", "points")}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._threshold: float | None = None
        self._direct = np.empty(0, bool)  # cells that get a draw of their own: likely, or changed since
        self._rates = np.empty(0)  # the others' mean number of points above the threshold, summed in order
        self._owners = np.empty((0, 0), np.int64)  # the cell of each point, for each draw to come
        self._points = np.empty((0, 0))

    def _row_bonus(self, cells: Ints) -> Any:
        return self.rng.standard_normal(len(cells)) / np.sqrt(self._seen.counts[cells])

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        super()._observe(arms, rewards)
        if self._renewed_at == self._seen.total or self._seen.size > len(self._direct):
            self._threshold = None
        else:
            self._direct[self._seen.find(arms)] = True

    def _pick(self, count: int | None) -> Ints:
        if not self._sigma:
            return super()._pick(count)
        return self._seen.arms[[self._winner() for _ in range(count or 1)]]

    def _winner(self) -> int:
        """The cell with the largest value in one draw."""
        if self._threshold is None:
            self._threshold = self._set_threshold()
        if not len(self._points):
            self._draw_points()
        owners = self._owners[0]
        self._owners = self._owners[1:]
        points = self._points[0]
        self._points = self._points[1:]
        points[self._direct[owners]] = -np.inf
        (direct,) = self._direct.nonzero()
        values = np.concatenate([self._values(direct, self.rng.standard_normal(len(direct))), points])
        best = values.argmax()
        if values[best] >= self._threshold:
            return direct[best] if best < len(direct) else owners[best - len(direct)]
        # No point passed, so each other cell's value is the highest of its points below the threshold.
        rates = self._rates_above(self._threshold) + self.rng.standard_exponential(self._seen.size)
        below = self._values(np.arange(self._seen.size), ndtri_exp(-rates))
        below[direct] = values[: len(direct)]
        self._threshold = None
        return int(below.argmax())

    def _values(self, cells: Ints, deviates: Floats) -> Floats:
        return self._indices[cells] + self._sigma / np.sqrt(self._seen.counts[cells]) * deviates

    def _rates_above(self, threshold: float) -> Floats:
        gaps = threshold - self._indices[: self._seen.size]
        return -log_ndtr(gaps * np.sqrt(self._seen.counts) / self._sigma)

    def _set_threshold(self) -> float:
        values = self._values(np.arange(self._seen.size), self.rng.standard_normal(self._seen.size))
        highest = values[factors.largest(values, CONTENDERS)]
        threshold = float(highest[highest > -np.inf].min())
        rates = self._rates_above(threshold)
        self._direct = (rates > 1) | (values == highest.max())
        self._rates = np.where(self._direct, 0.0, rates).cumsum()
        self._points = np.empty((0, 0))
        return threshold

    def _draw_points(self) -> None:
        total = self._rates.item(-1)
        numbers = self.rng.poisson(total, (DRAWS_AT_ONCE, 1))
        places = total * self.rng.random((DRAWS_AT_ONCE, numbers.max()))
        self._owners = self._rates.searchsorted(places, "right")
        self._points = self._values(self._owners, ndtri_exp(places - self._rates[self._owners]))
        self._points[np.arange(numbers.max()) >= numbers] = -np.inf

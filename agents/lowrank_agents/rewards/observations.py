"""Rewards summed up for each distinct entry seen: all that the model needs of a log."""

import copy
import math
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.threads import blockwise

from .statistics import (
    COUNT,
    DISTINCT,
    FRACTIONS,
    HIGH,
    HIGHEST,
    LOW,
    LOWEST,
    MEAN,
    SCATTER,
    WITHIN,
    overall_of,
    pooled,
    sorted_order,
    sum_up,
)

_ONCE_EACH = np.empty(0)  # in place of weights of 1, which would take longer to make than to count


class Observations:
    """The rewards seen on a grid of any number of factors. A matrix is the case of two.

    An *arm* is ``np.ravel_multi_index(entry, shape)``, and a *cell* is an entry that has been seen. Arrays
    have one item for each cell, in order of first sight, and are good until the next ``add``.

    Args:
        shape: the number of levels of each factor.

    Attributes:
        size: the number of cells.
        total: the number of rewards.
    """

    saved: ClassVar = {
        "shape": "shape",
        "size": "size",
        "total": "total",
        "lines": "_lines",
        "arms": "_arms",
        "statistics": "_statistics",
        "overall": "_overall",
    }
    transient: ClassVar = ("_slots", "_levels")

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = factors.checked_shape(shape)
        self.size = 0
        self.total = 0
        self._lines = 0  # the samples given, whatever their weights
        self._arms = np.zeros(1, np.int64)  # this and the statistics have room for further cells
        self._statistics = np.zeros((5, 1))
        self._overall = np.array([0.0, np.inf, -np.inf, 0.0, 0.0])
        self._restored()

    @classmethod
    def of(cls, shape: tuple[int, ...], arms: Ints, rewards: Floats, weights: Floats | None = None) -> Self:
        """A whole log at once, as for ``add``, with cells in the order of their arms. It loads no numba."""
        seen = cls(shape)
        if len(arms):
            seen._arms, seen._statistics = sum_up(arms, rewards, weights)
            seen._overall = overall_of(seen._statistics, rewards)
            seen.size = len(seen._arms)
            seen.total = int(seen.counts.sum())
            seen._lines = len(arms)
        return seen

    def _restored(self) -> None:
        self.shape = tuple(self.shape)
        self._slots = np.empty(0, np.int64)  # a hash table from arms to cells, built on first use
        self._levels = np.empty((len(self.shape), 0), np.int64)

    @property
    def arms(self) -> Ints:
        return self._arms[: self.size]

    @property
    def levels(self) -> Ints:
        """Each cell's level of each factor: (factors, cells). For a matrix, its rows above its columns."""
        known = self._levels.shape[1]
        if known < self.size:
            arms = self.arms[known:]
            (new,) = blockwise(lambda at: (np.array(np.unravel_index(arms[at], self.shape)),), len(arms))
            self._levels = np.concatenate([self._levels, new], axis=1) if known else new
        return self._levels

    @property
    def counts(self) -> Floats:
        return self._statistics[COUNT, : self.size]

    @property
    def means(self) -> Floats:
        return self._statistics[MEAN, : self.size]

    @property
    def scatters(self) -> Floats:
        """Each cell's sum of squared differences between its rewards and their mean."""
        return self._statistics[SCATTER, : self.size]

    @property
    def lows(self) -> Floats:
        """Each cell's smallest reward."""
        return self._statistics[LOW, : self.size]

    @property
    def highs(self) -> Floats:
        """Each cell's largest reward."""
        return self._statistics[HIGH, : self.size]

    @property
    def scatter(self) -> float:
        """The sum of ``scatters``."""
        return self._overall.item(WITHIN)

    @property
    def repeats(self) -> int:
        """The rewards beyond the first of each cell: the degrees of freedom of ``scatter``.

        A weighted sample is a mean that hides its own scatter, unless the values show a table of frequencies.
        """
        frequencies = self.two_valued or (self.scatter > 0 and not self._overall.item(FRACTIONS))
        return (self.total if frequencies else self._lines) - self.size

    @property
    def lowest(self) -> float:
        return self._overall.item(LOWEST)

    @property
    def highest(self) -> float:
        return self._overall.item(HIGHEST)

    @property
    def flat(self) -> bool:
        """Whether all rewards are equal."""
        return self._overall.item(DISTINCT) <= 1

    @property
    def two_valued(self) -> bool:
        """Whether every reward is ``lowest`` or ``highest``."""
        return self._overall.item(DISTINCT) <= 2

    @property
    def binary(self) -> bool:
        """Whether every reward is 0 or 1."""
        return self.two_valued and {self.lowest, self.highest} <= {0, 1}

    def freedoms(self, cells: slice) -> Floats:
        """The share of ``repeats`` that each of these cells has."""
        return (self.counts[cells] - 1) * (self.repeats / max(self.total - self.size, 1))

    def add(self, arms: Ints, rewards: Floats, weights: Floats | None = None) -> Ints:
        """Count checked samples.

        Args:
            arms: the arm of each reward, flat.
            rewards: finite numbers, flat.
            weights: of how many results each reward is the mean, in positive whole numbers; left out, one.

        Returns:
            The cell of each sample.
        """
        self._reserve(len(arms))
        cells = self._locate(arms, insert=True)
        times = _ONCE_EACH if weights is None else np.array(weights, np.float64)
        _kernels().accumulate(self._statistics, self._overall, cells, rewards.astype(np.float64), times)
        self.total += len(cells) if weights is None else int(times.sum())
        self._lines += len(cells)
        return cells

    def find(self, arms: Ints) -> Ints:
        """The cell of each arm, or -1 where it has not been seen, in the shape given."""
        return self._locate(arms, insert=False).reshape(arms.shape)

    def counts_of(self, arms: Ints) -> Floats:
        """How often each arm has been seen, in the shape given."""
        cells = self.find(arms)
        return np.where(cells < 0, 0.0, self._statistics[COUNT, cells])

    def grow(self, shape: tuple[int, ...]) -> None:
        """Give factors further levels, after their last. Cells keep their levels, so their arms change."""
        shape = factors.checked_shape(shape)
        if len(shape) != len(self.shape) or np.less(shape, self.shape).any():
            raise ValueError(f"shape {self.shape} cannot grow to {shape}")
        self._arms[: self.size] = np.ravel_multi_index(tuple(self.levels), shape)
        self.shape = shape
        self._restored()

    def without(self, cells: Ints, rewards: Floats) -> "Observations":
        """A copy that lacks one extreme reward of each of these cells, and the cells left with none."""
        if not len(cells):
            return self
        statistics = self._statistics[:, : self.size].copy()
        several = statistics[COUNT, cells] > 1
        statistics[COUNT, cells[~several]] = 0
        cells = cells[several]
        counts, means, between = pooled(self.counts[cells], self.means[cells], -1.0, rewards[several])
        scatters = np.maximum(statistics[SCATTER, cells] + between, 0) * (counts > 1)
        # The extreme that is left is unknown. It is taken as far from the mean as the other one.
        other = np.where(means < rewards[several], statistics[LOW, cells], statistics[HIGH, cells])
        ends = np.sort([other, 2 * means - other], axis=0)
        statistics[:, cells] = counts, means, scatters, *ends
        return self._copy(self.arms, statistics).take(np.flatnonzero(statistics[COUNT]))

    def take(self, cells: Ints) -> "Observations":
        """A copy with these cells alone."""
        rest = self._copy(self.arms[cells], self._statistics.take(cells, axis=1))
        rest._overall = overall_of(rest._statistics, rest._statistics[[LOW, HIGH]].ravel())
        rest.total = int(rest.counts.sum())
        unweighted = (self._lines - self.size) / max(self.total - self.size, 1)
        rest._lines = rest.size + round(unweighted * (rest.total - rest.size))
        return rest

    def sorted(self) -> "Observations":
        """A copy with the cells in the order of their arms."""
        order, arms = sorted_order(self.arms)
        return self._copy(arms, self._statistics.take(order, axis=1))

    def _copy(self, arms: Ints, statistics: Floats) -> "Observations":
        other = copy.copy(self)
        other._arms = arms
        other._statistics = statistics
        other._overall = self._overall.copy()
        other.size = len(arms)
        other._restored()
        return other

    def _reserve(self, more: int) -> None:
        if self.size + more > len(self._arms):
            capacity = min(max(self.size + more, 2 * self.size), math.prod(self.shape))
            if capacity > len(self._arms):
                statistics = np.zeros((5, capacity))
                statistics[:, : self.size] = self._statistics[:, : self.size]
                self._statistics = statistics
                self._arms = np.pad(self.arms, (0, capacity - self.size))
                self._slots = np.empty(0, np.int64)

    def _locate(self, arms: Ints, insert: bool) -> Ints:
        if not len(self._slots):
            self._slots = np.full(1 << (3 * len(self._arms) // 2).bit_length(), -1, np.int64)
            _kernels().probe(self._slots, self._arms, 0, self.arms.copy(), True)
        cells = arms.astype(np.int64).ravel()  # contiguous and writeable: one compiled form serves all
        self.size = _kernels().probe(self._slots, self._arms, self.size, cells, insert)
        return cells


def state_from_sums(
    shape: tuple[int, ...], arms: Ints, counts: Floats, means: Floats, scatter: float, binary: bool
) -> dict[str, Any]:
    """A value for each name in ``Observations.saved``, from what format 1 kept: one scatter for all cells.

    Rewards that were all 0 or 1, ``binary``, come back exactly. Otherwise the scatter is shared out by
    degrees of freedom, and a cell's range is taken as one deviation either side of its mean.
    """
    if binary:
        successes = np.round(counts * means)
        scatters = successes * (1 - successes / counts)
        lows = 1.0 * (successes == counts)
        highs = 1.0 * (successes > 0)
    else:
        scatters = scatter * (counts - 1) / max(np.sum(counts - 1), 1)
        lows = means - np.sqrt(scatters / counts)
        highs = means + np.sqrt(scatters / counts)
    statistics = np.array([counts, means, scatters, lows, highs], np.float64)
    return {
        "shape": tuple(shape),
        "size": len(arms),
        "total": int(counts.sum()),
        "lines": int(counts.sum()),
        "arms": np.pad(np.asarray(arms, np.int64), (0, 1)),
        "statistics": np.pad(statistics, ((0, 0), (0, 1))),
        "overall": overall_of(statistics, np.concatenate([lows, highs])),
    }


@cache
def _kernels() -> Any:
    """Numba takes half a second to load, so only those who add or find pay for it."""
    from . import compiled

    return compiled

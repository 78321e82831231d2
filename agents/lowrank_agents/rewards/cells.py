"""Rewards summed up for each distinct entry seen: all that an estimator needs of a log."""

import numpy as np

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.jit import compiled


class Cells:
    """The count and mean of each entry seen, in order of first sight. An arm is ``row * n + column``.

    ``scatter`` is the sum of squared differences between the rewards and their own entry's mean.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.size = 0
        self.total = 0
        self.scatter = 0.0
        self.binary = True
        self._places = np.zeros((2, 16), np.int64)
        self._moments = np.zeros((2, 16))
        self._slots = np.full(32, -1)

    @property
    def rows(self) -> Ints:
        return self._places[0, : self.size]

    @property
    def cols(self) -> Ints:
        return self._places[1, : self.size]

    @property
    def arms(self) -> Ints:
        return self.rows * self.shape[1] + self.cols

    @property
    def counts(self) -> Floats:
        return self._moments[0, : self.size]

    @property
    def means(self) -> Floats:
        return self._moments[1, : self.size]

    @property
    def repeats(self) -> int:
        """The samples beyond the first of each entry: the degrees of freedom of ``scatter``."""
        return self.total - self.size

    @property
    def flat(self) -> bool:
        """Whether all rewards are equal."""
        return self.scatter == 0 and bool((self.means == self.means[:1]).all())

    def add(self, arms: Ints, rewards: Floats) -> None:
        """Count checked samples."""
        self._reserve(min(self.size + len(arms), self.shape[0] * self.shape[1]))
        arms, rewards = arms.copy(), rewards.copy()  # contiguous and writeable: one compiled form serves all
        self.size, scatter, binary = _add(
            self._slots, self._places, self._moments, self.size, self.shape[1], arms, rewards
        )
        self.total += len(arms)
        self.scatter += scatter
        self.binary = self.binary and binary

    def find(self, arms: Ints) -> Ints:
        """The position of each arm among the cells, or -1."""
        return _find(self._slots, self._places, self.shape[1], arms.flatten()).reshape(arms.shape)

    def counts_of(self, arms: Ints) -> Floats:
        found = self.find(arms)
        return np.where(found < 0, 0.0, self._moments[0, found])

    def _reserve(self, size: int) -> None:
        if size > self._places.shape[1]:
            room = ((0, 0), (0, max(size, 2 * self.size) - self._places.shape[1]))
            self._places, self._moments = np.pad(self._places, room), np.pad(self._moments, room)
            self._slots = np.full(1 << (3 * self._places.shape[1] // 2).bit_length(), -1)
            _index(self._slots, self._places, self.size, self.shape[1])


@compiled
def _slot(slots: Ints, places: Ints, n: int, arm: int) -> int:
    """Where the arm is, or belongs, in a hash table with linear probing."""
    mask = len(slots) - 1
    slot = int((np.uint64(arm) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(31)) & mask
    while slots[slot] >= 0 and places[0, slots[slot]] * n + places[1, slots[slot]] != arm:
        slot = (slot + 1) & mask
    return slot


@compiled
def _index(slots: Ints, places: Ints, size: int, n: int) -> None:
    for cell in range(size):
        slots[_slot(slots, places, n, places[0, cell] * n + places[1, cell])] = cell


@compiled
def _find(slots: Ints, places: Ints, n: int, arms: Ints) -> Ints:
    for t in range(len(arms)):
        arms[t] = slots[_slot(slots, places, n, arms[t])]
    return arms


@compiled
def _add(
    slots: Ints, places: Ints, moments: Floats, size: int, n: int, arms: Ints, rewards: Floats
) -> tuple[int, float, bool]:
    """Welford's update, which stays exact under a large offset."""
    scatter, binary = 0.0, True
    for t in range(len(arms)):
        slot = _slot(slots, places, n, arms[t])
        if slots[slot] < 0:
            slots[slot] = size
            places[0, size], places[1, size] = arms[t] // n, arms[t] % n
            size += 1
        cell = slots[slot]
        moments[0, cell] += 1
        change = rewards[t] - moments[1, cell]
        moments[1, cell] += change / moments[0, cell]
        if moments[0, cell] > 1:
            scatter += change * change * (1 - 1 / moments[0, cell])
        binary = binary and (rewards[t] == 0 or rewards[t] == 1)
    return size, scatter, binary

"""Rounds of an adaptive search: a planned set of pulls, handed out in chunks."""

import numpy as np

from lowrank_envs.support.checks import Ints

from .base import CHUNK


class Round:
    """The pulls planned for one round. It is over once as many rewards have come, of whichever arms."""

    def __init__(self) -> None:
        self._arms = np.empty(0, np.int64)
        self._told = self._asked = 0

    @property
    def over(self) -> bool:
        return self._told >= len(self._arms)

    def plan(self, rng: np.random.Generator, arms: Ints) -> None:
        self._arms, self._told, self._asked = rng.permutation(arms), 0, 0

    def take(self, count: int | None) -> Ints:
        """The next pulls. Asked for more than is planned, it starts over."""
        start = self._asked % len(self._arms)
        self._asked = start + (count or min(len(self._arms) - start, CHUNK))
        return self._arms[np.arange(start, self._asked) % len(self._arms)]

    def told(self, count: int) -> None:
        self._asked = self._told = self._told + count

"""What the searches for a best entry share."""

import math
from abc import abstractmethod
from typing import Any, Self

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Ints

from .base import BanditAgent

HEAVY_TAILS = 2.0
"""Real residuals are not Gaussian: where there is one, a search allows for this multiple of τ."""


class BestEntryAgent(BanditAgent):
    """Searches for an entry within ``epsilon`` of the best, with probability 1 − ``delta``; then plays it."""

    def __init__(
        self,
        env: Any,
        shape: tuple[int, int] | None,
        noise_std: float | None,
        delta: float,
        epsilon: float | None,
        seed: int | None,
    ) -> None:
        super().__init__(env, shape=shape, noise_std=noise_std, seed=seed)
        self.delta = checks.number(delta, "delta", 0, 1, strict=True)
        self.epsilon = None if epsilon is None else checks.number(epsilon, "epsilon")
        self.stopping_time: int | None = None
        self._leader = 0

    @property
    def done(self) -> bool:
        return self.stopping_time is not None

    def identify(self, max_samples: int = 10**8, progress_bar: bool = False) -> Self:
        """Sample until ``done``, or until ``max_samples`` more are spent."""
        return self._run(checks.whole(max_samples, "max_samples"), progress_bar, lambda: self.done)

    @abstractmethod
    def _search(self, count: int | None) -> Ints: ...

    def _choose(self, count: int | None) -> Ints:
        return self._repeat(self._leader, count) if self.done else self._search(count)

    def _best_arm(self) -> int:
        return self._leader

    def _tolerance(self, spread: float, noise_std: float) -> float:
        """``epsilon``, or else a fortieth of the range of the means, floored by the noise."""
        return max(spread / 40, noise_std / 20) if self.epsilon is None else self.epsilon

    def _stop(self, flat: bool = False) -> None:
        """Stop, unless all rewards so far are equal (``flat``) and an entry may be untried."""
        if not flat or self.samples_seen >= self.n_arms * math.log(self.n_arms / self.delta):
            self.stopping_time = self.samples_seen

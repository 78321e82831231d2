"""Best-arm search that ignores the matrix."""

import math
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.observations import Observations
from ..best_entry import BestEntryAgent
from ..rounds import Round

_ENOUGH_REPEATS = 30  # for an estimate of the noise to be relied on


def lucb_round(
    counts: Floats, means: Floats, noise_std: float, epsilon: float, delta: float
) -> tuple[int, Ints]:
    """The leader, and the arms to pull next: none once every rival is out.

    A rival is out once (gap + ε)²/(2σ²·(1/N + 1/N_leader)) ≥ log(K/δ). A round adds 15% to the pulls of the
    rivals left, and brings the leader's pulls up to the ℓ₂ norm of theirs. Untried arms come first.
    """
    leader = int(np.where(counts > 0, means, -np.inf).argmax())
    if not counts.all():
        return leader, np.flatnonzero(counts == 0)
    variances = noise_std**2 * (1 / counts + 1 / counts[leader])
    left = (means[leader] - means + epsilon) ** 2 < 2 * variances * math.log(len(counts) / delta)
    left[leader] = False
    pulls = np.ceil(0.15 * counts * left)
    pulls[leader] = max(0.0, np.ceil(np.linalg.norm((counts + pulls)[left])) - counts[leader])
    return leader, np.repeat(np.arange(len(counts)), pulls.astype(np.int64))


class LUCB(BestEntryAgent):
    """Pulls the leader and the rivals not yet ruled out, as ``lucb_round`` says; on a ``subset`` if given."""

    def __init__(
        self,
        env: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        noise_std: float | None = None,
        delta: float = 0.05,
        epsilon: float | None = None,
        subset: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, shape, noise_std, delta, epsilon, seed)
        size = self.n_arms if subset is None else min(checks.whole(subset, "subset", 1), self.n_arms)
        checks.require_memory(56 * size, f"statistics of {size:,} separate arms")
        self._arms = self.rng.choice(self.n_arms, size, replace=False)
        self._seen = Observations(self.shape)
        self._round = Round()
        self._round.plan(self.rng, self._arms)

    def _search(self, count: int | None) -> Ints:
        return self._round.take(count)

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        if self.done:
            return
        table = self._seen
        table.add(arms, rewards)
        self._round.told(len(arms))
        if self._round.over:
            pooled = math.sqrt((table.scatter + table.means.var()) / (table.repeats + 1))
            noise_std = pooled if self.noise_std is None else self.noise_std
            counts = table.counts_of(self._arms)
            means = table.means[table.find(self._arms)]
            epsilon = self._tolerance(float(np.ptp(table.means)), noise_std)
            leader, slots = lucb_round(counts, means, noise_std, epsilon, self.delta)
            if not len(slots) and self.noise_std is None and table.repeats < _ENOUGH_REPEATS:
                slots = self.rng.integers(len(self._arms), size=_ENOUGH_REPEATS)
            self._leader = int(self._arms[leader])
            self._round.plan(self.rng, self._arms[slots])
            if not len(slots):
                self._stop()

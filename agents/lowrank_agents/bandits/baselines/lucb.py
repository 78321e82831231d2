"""Best-arm search that ignores the matrix: LUCB in rounds.

Kalyanakrishnan, Tewari, Auer and Stone (2012), "PAC Subset Selection in Stochastic Multi-armed Bandits".
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...agent.session import Session
from ..base import CHUNK
from ..best_entry.base import BYTES_FOR_EACH_ENTRY, BestEntryAgent
from ..best_entry.verification.noise import LEAST_REPEATS, Noise
from ..counting import Pool

GROWTH = 0.15
"""The share that a round adds to the pulls of each rival left."""


@dataclass(kw_only=True, eq=False, repr=False)
class LUCB(BestEntryAgent):
    """Pulls each arm once, and then the leader and the rivals that are not yet ruled out.

    A rival is out once (gap + ε)²/(2σ²·(1/N + 1/N_leader)) ≥ log(K/δ). A round adds 15% to the pulls of the
    rivals left, and brings the leader's pulls up to the ℓ₂ norm of theirs. For rewards of two values, σ² is
    the largest variance between the rival's mean less ε and the leader's plus ε. An unstated σ is estimated
    near a leader, which gets at least 50 pulls. See ``BestEntryAgent`` for the other arguments.

    Args:
        subset: to search only so many random arms, and find the best of those.
        gradual: whether a round at most doubles the leader's pulls. That saves many where the lead changes
            often; left out, it is the rule as stated above.
    """

    any_factors = True
    saved: ClassVar = {"pool": "_pool"}

    subset: int | None = None
    gradual: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.subset is not None and checks.whole(self.subset, "subset", 1) >= self.n_arms:
            self.subset = None
        self._pool = Pool(self.rng, self.n_arms, self.subset)
        self._round.plan(self._pool.untried(self.rng, self._seen, CHUNK))

    @property
    def _ground(self) -> str:
        if self.done and self.subset:
            return f"the rewards of {self.subset:,} random entries, of which it is the best"
        return super()._ground

    def _run(self, session: Session) -> Self:
        arms = min(self.subset or self.n_arms, self._seen.size + session.budget)
        checks.require_memory(BYTES_FOR_EACH_ENTRY * arms, f"statistics of {arms:,} separate arms")
        return super()._run(session)

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        held = self._pool.holds(arms)
        super()._observe(arms[held], rewards[held])

    def _end_round(self) -> None:
        self._round.plan(self._pool.untried(self.rng, self._seen, CHUNK))
        if self._round.over:
            leader = int(self._seen.means.argmax())
            self._leader = int(self._seen.arms[leader])
            self._round.plan(self._seen.arms, self._pulls(leader))
        if self._round.over:
            self._stop()

    def _pulls(self, leader: int) -> Floats:
        """How often to pull each cell next: not at all, once every rival is out."""
        counts = self._seen.counts
        means = self._seen.means
        # A new leader has too few rewards to show the noise at the top, but an earlier one has enough.
        known = np.where(counts >= LEAST_REPEATS, means, -np.inf)
        noise = Noise(self._seen, int(known.argmax()) if known.max() > -np.inf else leader, self._stated)
        epsilon = self._tolerance(float(np.ptp(means)), noise.scale)
        bar = means[leader] + epsilon
        noisiest = np.clip(sum(noise.ends) / 2, means - epsilon, bar) if noise.two_valued else bar
        variances = np.maximum(noise.bounds(noisiest), noise.typical) ** 2 * (1 / counts + 1 / counts[leader])
        left = (bar - means) ** 2 < 2 * variances * math.log(len(counts) / self.delta)
        left &= variances > 2 * noise.least**2
        left |= noise.estimated and self._may_hide_rare_rewards(len(counts))
        left[leader] = False
        pulls = np.ceil(GROWTH * counts * left)
        wanted = np.ceil(np.linalg.norm((counts + pulls)[left]))
        if self.gradual:
            wanted = min(wanted, 2 * counts[leader])
        pulls[leader] = max(0.0, max(wanted, LEAST_REPEATS * noise.estimated) - counts[leader])
        return pulls

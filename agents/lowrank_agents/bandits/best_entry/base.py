"""What the searches for a best entry share: they run in rounds until they are done."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...agent.session import Session
from ...rewards import kinds
from ...rewards.gibbs import Stated
from ..base import CHUNK
from ..counting import CountingAgent
from .verification.noise import Noise

RANGE_SHARE = 1 / 40
"""With no ``epsilon``, it is this share of the range of the means: about what a plot of them resolves."""
NOISE_SHARE = 1 / 20
"""It is then at least this share of the noise, or a matrix of near ties would be searched without end."""
BYTES_FOR_EACH_ENTRY = 500
"""What a search that pulls every entry holds for each, at its peak."""

UNFINISHED = "nothing yet: the search has not finished"
VERIFIED = "the rewards of every entry, with no model"


class Round:
    """The pulls planned for one round. It is over once as many rewards have come, of whichever arms."""

    saved: ClassVar = {"arms": "_arms", "ends": "_ends", "size": "_size", "told": "_told", "asked": "_asked"}

    def __init__(self) -> None:
        self.plan_uniform(0)

    @property
    def over(self) -> bool:
        return self._told >= self._size

    def plan(self, arms: Ints, pulls: Floats | Ints | int = 1) -> None:
        """Begin a round with so many pulls of each arm."""
        pulls = np.broadcast_to(pulls, arms.shape).astype(np.int64)
        self.plan_uniform(int(pulls.sum()))
        self._arms = arms[pulls > 0]
        self._ends = pulls[pulls > 0].cumsum()

    def plan_uniform(self, size: int) -> None:
        """Begin a round of so many uniform pulls, which are drawn as they are asked for."""
        self._arms = np.empty(0, np.int64)
        self._ends = np.empty(0, np.int64)  # the pulls of all arms up to each
        self._size = size
        self._told = 0
        self._asked = 0

    def take(self, rng: np.random.Generator, n_arms: int, count: int | None) -> Ints:
        """The next pulls. Asked for more than is planned, it starts over."""
        size = self._size
        if not len(self._arms):
            return rng.integers(n_arms, size=count or min(size - self._told, CHUNK))
        start = self._asked % size
        count = count or min(size - start, CHUNK)
        self._asked = start + count
        return self._arms[self._ends.searchsorted(np.arange(start, self._asked) % size, "right")]

    def told(self, count: int) -> None:
        """Count rewards that have come. The next ``take`` goes on from there."""
        self._told += count
        self._asked = self._told


@dataclass(kw_only=True, eq=False, repr=False)
class BestEntryAgent(CountingAgent):
    """Searches for an entry within ``epsilon`` of the best, with probability 1 − ``delta``; then plays it.

    A search runs in rounds. A subclass plans the first in ``_round``, and each later one in ``_end_round``.
    See ``BanditAgent`` for the other arguments.

    Args:
        noise_std: the largest standard deviation of any entry's rewards; left out, it is learned.
        delta: the chance of a wrong answer that is allowed.
        epsilon: how far below the best the answer may be, in the rewards' units. Left out, it is a
            fortieth of the estimated range of the means, but at least a twentieth of the noise.
        noise: a kind of noise, as for ``estimate_rewards``; left out, it is learned.
        bounds: (low, high), the range of the means or the two values of the rewards; left out, it is learned.

    Attributes:
        stopping_time: the number of samples at which the search was done; None until then.
    """

    saved: ClassVar = {"stopping time": "stopping_time", "leader": "_leader", "round": "_round"}
    transient: ClassVar = ("_stated",)

    delta: float = 0.05
    epsilon: float | None = None
    noise: str | None = None
    bounds: tuple[float | None, float | None] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.delta = checks.number(self.delta, "delta", 0, 1, strict=True)
        self.epsilon = None if self.epsilon is None else checks.number(self.epsilon, "epsilon")
        self.stopping_time: int | None = None
        # A stated deviation is honoured even while the rewards look two-valued: a third may yet come.
        kind = "gaussian" if self.noise is None and self.noise_std is not None else self.noise
        self._stated = Stated(self.noise_std, *kinds.checked_settings(kind, self.bounds))
        self._leader: int | None = None
        self._round = Round()

    @property
    def done(self) -> bool:
        """Whether the search has finished. ``rests_on`` says on what ground."""
        return self.stopping_time is not None

    @property
    def rests_on(self) -> str:
        """What ``best_entry`` rests on, in words, with the bound on the noise and where it came from."""
        seen = self._seen
        if self._leader is None or not seen.total:
            return self._ground
        cell = int(seen.find(np.array(self._leader)))
        noise = Noise(seen, cell if cell >= 0 else int(seen.counts.argmax()), self._stated)
        return f"{self._ground}; {noise.description}"

    def identify(self, max_samples: int = 10**8, progress_bar: bool = False) -> Self:
        """Sample until ``done``.

        Args:
            max_samples: the most samples that this call may take.
            progress_bar: whether to show one.

        Returns:
            The agent.
        """
        budget = checks.whole(max_samples, "max_samples")
        return self._run(Session(self, budget, progress_bar, self._finished))

    @property
    def _ground(self) -> str:
        return VERIFIED if self.done else UNFINISHED

    @abstractmethod
    def _end_round(self) -> None:
        """Name a leader, and plan the next round or stop."""

    def _finished(self) -> bool:
        return self.done

    def _choose(self, count: int | None) -> Ints:
        if self.done:
            return np.full(count or self._as_many_again(), self._best_arm())
        return self._round.take(self.rng, self.n_arms, count)

    def _record(self, samples: Transitions) -> None:
        self._stated.require_possible(self._seen, samples.rewards)
        super()._record(samples)

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        self._seen.add(arms, rewards)
        self._round.told(len(arms))
        if self._round.over and not self.done:
            self._end_round()

    def _best_arm(self) -> int:
        return super()._best_arm() if self._leader is None else self._leader

    def _tolerance(self, spread: float, noise_std: float) -> float:
        """``epsilon``, or else its default for that range of the means and that noise."""
        return max(RANGE_SHARE * spread, NOISE_SHARE * noise_std) if self.epsilon is None else self.epsilon

    def _may_hide_rare_rewards(self, entries: int) -> bool:
        """Whether all rewards so far are equal, and too few to show that none of so many entries differs."""
        return self._seen.flat and self._seen.total < entries * math.log(entries / self.delta)

    def _stop(self) -> None:
        self.stopping_time = self.samples_seen

"""The pulls that show a leader to be within ε of the best entry, or find a better one.

The leader is verified once there is a *bar* such that bets show every other entry to be below it, and the
leader to be above it less ε. A wrong answer needs the bets on the true best entry to mislead, or those on
a leader. So there is no union bound over the rivals, and guesses at the means affect only the cost.
"""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from ....rewards.gibbs import Stated
from ....rewards.observations import Observations
from ...counting import untried
from .bets import Bets
from .noise import LEAST_REPEATS, Expected, Noise

LEADERS_SHARE = 0.1
"""The share of δ that goes to the leaders. The rivals get most, as they are many and cost most."""
LARGEST_STAKE = 3.0
"""A larger stake would gain little more where the guess is right, and lose more where it is wrong."""
CHALLENGE_PULLS = 3
"""The pulls that an entry needs to take the lead: by then, one outlier shows in its variance."""
BATCH_SCORE = 0.5
"""The score expected of a batch. Smaller batches waste less evidence, and take more rounds."""
GROWTHS = (0.03, 0.5)
"""The least and the most that a round adds to a rival's pulls: rounds stay few, and the means catch up."""
TIES = 100
"""Means that differ by fewer than so many of the least deviations are equal."""


class Verifier:
    """Keeps the bets on every entry of ``seen``, and plans each round of a verification at the level δ.

    Attributes:
        expected: the model's guesses at the cells, as far as it has been asked.
    """

    saved: ClassVar = {
        "bets on rivals": "_on_rivals",
        "bets on leaders": "_on_leaders",
        "leaders": "_leaders",
    }
    cached: ClassVar = {"expected": "expected"}
    transient: ClassVar = ("_seen",)

    def __init__(self, seen: Observations, delta: float, stated: Stated) -> None:
        self.delta = delta
        self.stated = stated
        self.expected = Expected()
        self._seen = seen
        self._on_rivals = Bets(side=1, first_stake=1.0)  # with nothing known, on a gap of one deviation
        self._on_leaders = Bets(side=-1, first_stake=0.0)
        self._leaders: list[int] = []  # the arms that have led, in order

    def settle(self) -> None:
        """Close the bets of the round that is over."""
        self._on_rivals.settle(self._seen)
        self._on_leaders.settle(self._seen)

    def bet(self, gaps: Floats, deviation: float) -> None:
        """Bet on a round that the model has planned, in which cells seem so far below the bar."""
        stakes = _stakes(gaps, deviation) if deviation else np.full(len(gaps), LARGEST_STAKE)
        self._on_rivals.place(self._seen, stakes, float(np.median(stakes)))

    def plan(
        self, rng: np.random.Generator, leader: int, tolerance: Callable[[float, float], float]
    ) -> tuple[int, int, Ints, Floats]:
        """Judge the settled bets, and place those of the next round.

        Args:
            rng: orders the untried entries.
            leader: the arm that has led so far.
            tolerance: gives ε, from the range of the means and the deviation of the noise.

        Returns:
            The leader, the number of rivals left, and some arms with the pulls of each: none once verified.
        """
        seen = self._seen
        unseen = math.prod(seen.shape) - seen.size
        cell = int(seen.find(np.array(leader)))
        if cell < 0 or math.prod(seen.shape) == 1:
            return leader, seen.size + unseen - 1, np.array([leader]), np.array([float(cell < 0)])
        noise = Noise(seen, cell, self.stated, self.expected)
        # A rival takes the lead once it is clearly better. Rarely pulled cells are many, and need more.
        lows = seen.means - noise.errors * np.sqrt(2 * np.log1p(seen.total / seen.counts))
        lows[seen.counts < CHALLENGE_PULLS] = -np.inf
        if lows.max() > seen.means[cell]:
            cell = int(lows.argmax())
            noise = Noise(seen, cell, self.stated, self.expected)
        top = float(seen.means[cell])
        leader = int(seen.arms[cell])
        if leader not in self._leaders:
            self._leaders.append(leader)
        place = 1 + self._leaders.index(leader)
        leader_needs = math.log(place * (place + 1) / (LEADERS_SHARE * self.delta))
        rival_needs = -math.log((1 - LEADERS_SHARE) * self.delta)

        spread = top - float(self.expected.means.min(initial=top))
        epsilon = max(tolerance(spread, noise.scale), TIES * noise.least)
        ceiling = math.inf if self.stated.bounds is None else self.stated.bounds[1]
        slack = top + epsilon - ceiling
        margin = _margin(seen, cell, epsilon + noise.errors, leader_needs / rival_needs, slack)
        floor = top - margin
        bar = floor + epsilon

        bounds = noise.bounds(bar)
        is_left = self._on_rivals.evidence(bar, bounds) < rival_needs
        self._on_rivals.fold(bar, bounds)
        is_left[cell] = False
        if margin <= slack:  # the bar is at or above the ceiling
            is_left[:] = False
            unseen = 0
        rivals = int(is_left.sum()) + unseen
        pulls = is_left * self._bet_on_rivals(cell, noise, bar)
        count = seen.counts[cell]
        deviation = max(float(noise.at(floor)), noise.typical)
        self._on_leaders.place(seen, _stakes(margin * (np.arange(seen.size) == cell), deviation), 0.0)
        batch = math.ceil(max((BATCH_SCORE * deviation / margin) ** 2, GROWTHS[0] * count))
        is_short = self._on_leaders.evidence(floor, noise.of_cells(floor))[cell] < leader_needs
        # The leader's mean sets the bar, so it must be no rougher than that of any rival left.
        behind = np.max((seen.counts + pulls) * is_left) - count
        pulls[cell] = min(max(batch * is_short, behind), count)
        if noise.estimated and count < LEAST_REPEATS:
            return leader, rivals, np.array([leader]), np.array([LEAST_REPEATS - count])
        fresh = untried(rng, seen, min(unseen, seen.total))
        return leader, rivals, np.append(seen.arms, fresh), np.append(pulls, np.ones(len(fresh)))

    def _bet_on_rivals(self, leader: int, noise: Noise, bar: float) -> Floats:
        """Place the stakes, and give the size of each cell's next batch."""
        seen = self._seen
        deviations = np.maximum(noise.of_cells(bar), noise.own)
        # Where a rival seems level with the bar, bet on the gap that a batch as long as its record can show.
        gaps = np.maximum(bar - np.minimum(seen.means, seen.means[leader]), BATCH_SCORE * noise.errors)
        stakes = _stakes(gaps, deviations)
        new_stake = float(np.median(stakes))
        stakes[leader] = 0.0
        self._on_rivals.place(seen, stakes, new_stake)
        sizes = np.round((BATCH_SCORE * deviations / gaps) ** 2)
        return np.maximum(np.minimum(sizes, GROWTHS[1] * seen.counts // 1), np.ceil(GROWTHS[0] * seen.counts))


def _margin(seen: Observations, leader: int, least_gaps: Floats, ratio: float, slack: float) -> float:
    """How far below its estimate to prove the leader's mean. This affects only the cost.

    A margin m takes pulls in proportion to ratio/m² + Σ 1/(gap − m)², where the leader needs ``ratio`` times
    a rival's evidence. The m below makes that least for equal gaps, and nearly so for any. A margin of at
    most ``slack`` leaves the bar above the ceiling, so that the rivals need no pulls.
    """
    if seen.size == 1:
        return float(least_gaps[0])
    gaps = np.delete(np.maximum(seen.means[leader] - seen.means, 0) + least_gaps, leader)
    weight = (math.prod(seen.shape) - 1) / len(gaps)
    nearest = float(gaps.min())
    gaps /= nearest
    margin = 1 / (1 + (weight * np.sum(gaps**-3) / ratio) ** (1 / 3))
    cost = ratio / margin**2 + weight * np.sum((gaps - margin) ** -2)
    return slack if slack > nearest * math.sqrt(ratio / cost) else float(nearest * margin)


def _stakes(gaps: Floats, deviations: Floats | float) -> Floats:
    return np.minimum(gaps / deviations, LARGEST_STAKE)

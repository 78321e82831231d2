"""The learner behind ``LowRankRL`` on tables.

No bonus can be large enough for a reward that has not been seen, so two plans take turns. One explores, blind
to rewards and their units. The other earns, with a bonus for what is uncertain about the known rewards.
"""

import math
from typing import ClassVar

import numpy as np

from lowrank_envs.support.checks import Floats

from .belief import Belief
from .model import TablePlanner
from .steering import Steering

_PROMISING = 0.5  # the explorer has every turn while it is likelier than not to meet something novel
_NOVEL = 0.01  # a pair that is this likely to surprise, on each of 100 steps, makes a plan promising
_PATIENCE = 1.5  # but not once the samples have grown by this factor since it last met such a pair
_FRUITFUL = 0.1  # the share of a batch that must be first tries
_FEW_TURNS = 0.2
_ERRORS = 2.0  # the bonus for earning, in standard errors of a backup


class OnlineTables(Steering, TablePlanner):
    """Explores while that is fruitful, and ever more rarely afterwards."""

    saved: ClassVar = {
        "values": "_values",
        "novel_at": "_novel_at",
        "turn": "_turn",
        "turns_owed": "_turns_owed",
        "fruitful": "_fruitful",
    }

    def __init__(self, shape: tuple[int, int], rank: int | None, method: str, gamma: float) -> None:
        super().__init__(shape, rank, method)
        self.gamma = gamma
        self._values = np.zeros(shape[0])  # with no bonus, as last planned
        self._novel_at = 0
        self._turn = "explore"
        self._turns_owed = 0.0  # to the explorer
        self._fruitful = {"explore": True, "earn": False}  # in each plan's last turn

    def _steer(self, belief: Belief, recent: Floats) -> Floats:
        first_tries = np.count_nonzero((recent > 0) & (recent == self.experience.visits))
        self._fruitful[self._turn] = bool(first_tries >= _FRUITFUL * recent.sum())
        if first_tries or belief.novelty[recent > 0].max(initial=0) > _NOVEL:
            self._novel_at = self.n_samples

        self._turn = "explore"
        self._turns_owed += self._explorers_share(belief)
        if self._turns_owed >= 1:
            self._turns_owed -= 1
            return self._explore(belief)[1]
        if self.n_samples <= _PATIENCE * self._novel_at + 1 / _NOVEL:
            chances, policy = self._explore(belief)
            places = recent.sum(axis=1)
            if places @ chances > _PROMISING * places.sum():
                return policy
        self._turn = "earn"
        return self._earn(belief)

    def _explorers_share(self, belief: Belief) -> float:
        """Of the turns. A plan that keeps meeting untried pairs has most; the one that earns, if both do."""
        if self._fruitful["earn"]:
            return _FEW_TURNS
        if self._fruitful["explore"]:
            return 1 - _FEW_TURNS
        return min(0.5, math.sqrt(np.count_nonzero(belief.known) / self.n_samples))

    def _earn(self, belief: Belief) -> Floats:
        """The policy that is best if each pair is as good as it plausibly may be."""
        dynamics = belief.dynamics
        known = belief.known
        rewards = belief.rewards
        lowest = rewards.values[known].min()
        values, q_values = dynamics.iterate(np.where(known, rewards.values, lowest), self.gamma, self._values)
        self._values = values

        # While all values are equal, any scale serves that rounding does not swallow.
        level = np.abs(values).max()
        span = self._span(q_values, known & dynamics.allowed)
        span = span if span > 1e-9 * level else float(level) or 1.0

        variance = dynamics.next_variance(values, belief.continuing)
        repeats = np.maximum(belief.samples - 1, 0)
        usual = (variance * np.minimum(repeats, 1)).sum() / max(np.minimum(repeats, 1).sum(), 1)
        variance = (belief.samples * variance + usual) / (belief.samples + 1)
        errors = np.sqrt(rewards.errors**2 + self.gamma**2 * variance / (belief.samples + 1))
        bonus = _ERRORS * errors + span * belief.novelty
        return self._behaviour_for(belief, dynamics.iterate(rewards.values + bonus, self.gamma, values)[1], bonus)

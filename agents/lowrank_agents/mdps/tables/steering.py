"""The loop of an adaptive agent: plan roughly, follow that plan for a batch of steps, and repeat.

The kernel is refitted more rarely, so the time of a run is a small multiple of that of its last fit.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from lowrank_envs.support.checks import Floats

from ...collect import Request, Rollout
from ..base import CHUNK
from .belief import Belief, no_prior, prior_of
from .model import TableModel
from .pacing import Pacing
from .policies import soft_greedy

EXPLORING_GAMMA = 0.99
"""An explorer looks some hundred steps ahead whatever the task's discount: a far reward may be any size."""

_FIRST_FIT = 50  # samples; fewer show no structure
_REFIT_GROWTH = 2.0  # all earlier fits together then cost as much as the last
_BLOCK_REFIT_GROWTH = 1.05  # while new states turn up, only a refit places them in their blocks


class Steering(TableModel, ABC):
    """A model that chooses its own samples.

    Attributes:
        behaviour: the (S, A) policy being followed.
    """

    saved: ClassVar = {
        "behaviour": "behaviour",
        "pacing": "_pacing",
        "prior": "_prior",
        "fitted_at": "_fitted_at",
    }

    def __init__(self, shape: tuple[int, int], rank: int | None, method: str) -> None:
        super().__init__(shape, rank, method)
        self.behaviour = np.full(shape, 1 / shape[1])
        self._pacing = Pacing(shape)
        self._prior = no_prior(*shape)
        self._fitted_at = 0

    @abstractmethod
    def _steer(self, belief: Belief, recent: Floats) -> Floats:
        """The (S, A) policy for the next batch, given the (S, A) visits of the last."""

    def request(self, generative: bool) -> Request:
        """The rest of the current batch."""
        if self.n_samples >= self._pacing.end:
            recent = self._pacing.begin_batch(self.experience.visits, self.n_samples)
            if self._refit_is_due():
                self._refit()
            self.behaviour = self._steer(Belief(self.experience, self._prior), recent)
        return Rollout(self.behaviour.copy(), min(self._pacing.end - self.n_samples, CHUNK))

    def _refit_is_due(self) -> bool:
        if self.method != "refined" or self.n_samples < _FIRST_FIT:
            return False
        blocks = self._prior.blocks
        has_strangers = (
            len(blocks) and (self.experience.visits.any(axis=1) & ~self._prior.worth.any(axis=1)).any()
        )
        return self.n_samples >= self._fitted_at * (_BLOCK_REFIT_GROWTH if has_strangers else _REFIT_GROWTH)

    def _refit(self) -> None:
        self._prior = prior_of(self.kernel)
        self._fitted_at = self.n_samples
        self._keep_warm_start()

    def _start_counts(self) -> Floats | None:
        return self.experience.starts()

    def _explore(self, belief: Belief) -> tuple[Floats, Floats]:
        """The plan that meets something novel soonest, in this episode or a later one.

        A pair counts as novel with the chance ``belief.novelty``, and nothing counts after that.

        Returns:
            The discounted chance of success from each state, (S,), and the policy, (S, A).
        """
        novelty = belief.novelty
        dynamics = belief.endless_dynamics.scaled(1 - novelty)
        chances, q_values = dynamics.iterate(novelty, EXPLORING_GAMMA, np.zeros(len(novelty)))
        return chances, self._softened(q_values, novelty)

    def _softened(self, q_values: Floats, bonus: Floats) -> Floats:
        """A policy that strays from the best action where that is best for its bonus alone."""
        best = q_values.argmax(axis=1, keepdims=True)
        return soft_greedy(q_values, self._pacing.softness * np.take_along_axis(bonus, best, axis=1))

"""The loop of an agent that chooses its samples: plan, follow the plan for a batch of steps, and repeat.

The kernel is refitted more rarely, so the time of a run is a small multiple of that of its last fit.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats

from ...agent.collect import Request, Rollout
from ...planning.operator import Operator
from ..base import CHUNK
from .model import TableModel
from .pooling import PRECISION
from .posterior import LowRankPrior, prior_of

PAIRS_A_STEP = 100  # a new policy takes time for each pair, so the shortest batch grows with them
GREEDY_BATCH_SHARE = 0.01  # the baselines' policies are greedy, and in a longer batch would circle
_BATCH_SHARE = 0.03  # of the samples so far, so that the number of plans grows as their logarithm
_SHORTEST_BATCH = 4
_FIRST_FIT = 25  # samples for each action; fewer show no structure
_FIT_GROWTH = 2.0  # the factor by which the samples grow between fits
_TEMPERATURE = 0.3  # of a policy that explores, in units of its best action's extra bonus


class AdaptiveTables(TableModel, ABC):
    """A model that chooses its own samples."""

    cached: ClassVar = {
        "behaviour": "behaviour",
        "values": "_values",
        "batch_end": "_batch_end",
        "fitted_at": "_fitted_at",
        "warm_start": "_warm_start",
        "prior": "_prior_arrays",
    }
    transient = ("_prior",)
    batch_share = _BATCH_SHARE

    def __init__(self, shape: tuple[int, int], rank: int | None, method: str) -> None:
        super().__init__(shape, rank, method)
        self._values = np.zeros(shape[0])  # of the last plan, from which the next starts
        self._batch_end = _SHORTEST_BATCH
        self._fitted_at = 0
        self._warm_start: Any = None
        self._prior: LowRankPrior | None = None  # of the last fit

    def request(self, generative: bool) -> Request:
        """The rest of the current batch, or else a new one."""
        if self.n_samples >= self._batch_end:
            if self._refit_is_due():
                fit = self._fit(self._warm_start)  # a plan for the user has a fit of its own
                self._prior = prior_of(fit)
                self._fitted_at = self.n_samples
                self._warm_start = fit.warm_start
            self.behaviour = self._behave()
            shortest = max(_SHORTEST_BATCH, self.behaviour.size // PAIRS_A_STEP)
            self._batch_end = self.n_samples + max(shortest, int(self.batch_share * self.n_samples))
        return Rollout(self.behaviour.copy(), min(self._batch_end - self.n_samples, CHUNK))

    @abstractmethod
    def _behave(self) -> Floats:
        """The (S, A) policy for the next batch."""

    @property
    def _prior_arrays(self) -> list[Any] | None:
        if self._prior is None:
            return None
        kernel, *rest = self._prior
        direct = kernel.direct
        entries = None if direct is None else (direct.data, direct.indices, direct.indptr)
        return [entries, kernel.left, kernel.right, *rest]

    @_prior_arrays.setter
    def _prior_arrays(self, arrays: list[Any] | None) -> None:
        if arrays is not None:
            entries, left, right, *rest = arrays
            direct = None if entries is None else csr_array(entries, (self.behaviour.size, self.shape[0]))
            self._prior = LowRankPrior(Operator(direct, left, right), *rest)

    def _refit_is_due(self) -> bool:
        if self.method != "refined" or self.n_samples < _FIRST_FIT * self.shape[1]:
            return False
        prior = self._prior
        has_moved = self.experience.visits > self.experience.endings
        if prior is not None and prior.blocks is not None and (has_moved & (prior.worth < 1)).any():
            return True  # only a refit, which is cheap with blocks, shares what was found
        return self.n_samples >= _FIT_GROWTH * self._fitted_at


def soft_greedy(q_values: Floats, temperature: Floats | float = 0.0) -> Floats:
    """The (S, A) policy ∝ exp(Q / temperature). At zero, the best actions share the probability equally."""
    best = q_values.max(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        chances = np.exp((q_values - best) / (temperature + PRECISION * np.abs(best) + np.finfo(float).tiny))
    return chances / chances.sum(axis=1, keepdims=True)


def hedged_policy(q_values: Floats, bonus: Floats) -> Floats:
    """A policy to hold for a batch. It spreads where the best action owes its lead to a bonus, (S, A).

    A greedy one would circle on a few pairs long after it has learned them.
    """
    best = q_values.argmax(axis=1, keepdims=True)
    lead = np.take_along_axis(bonus, best, axis=1) - bonus.min(axis=1, keepdims=True)
    return soft_greedy(q_values, _TEMPERATURE * lead)

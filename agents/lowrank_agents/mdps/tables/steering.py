"""The loop of an adaptive agent: plan with a bonus for what is little known, follow that plan, and repeat.

Batches grow with the samples taken, and the kernel is refitted more rarely still, so the time of a run is a
small multiple of that of its last fit. It steers by the current counts, with the last fit as their prior.

A plan that is held for a whole batch may circle on a few pairs long after their bonus is used up, as it does
where moves are deterministic. So the policy is a softmax, which grows softer while batches waste samples.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import digamma

from lowrank_envs.support.checks import Floats

from ...collect import Request, Rollout
from ...planning import solve
from ..base import CHUNK, soft_greedy
from .experience import Tally
from .model import Estimates, TableModel

_BATCH_GROWTH, _REFIT_GROWTH = 0.08, 1.6
_WASTE = 1.5  # the bonus that a batch may count on, over that which it earns


class _Rows(NamedTuple):
    """A kernel in the form that ``solve`` takes."""

    sparse: Any
    row_factors: Floats
    col_factors: Floats


class Steering(TableModel):
    """``behaviour`` is the (S, A) policy being followed."""

    transient = ("_stale",)
    softness_range = 0.1, 3.0
    """Of the softmax's temperature in a state, in units of the best action's bonus."""
    trust: float
    """The most that the last fit is worth in a row, as a multiple of the samples that it saw there."""

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.behaviour = np.full(self.shape, 1 / self.shape[1])
        self._batch_end, self._refit_at = self._batch(), 0
        self._fitted = Tally(self.shape[0])
        self._stale: Estimates | None = None  # the fit of _fitted
        self._values, self._softness = np.zeros(self.shape[0]), self.softness_range[0]
        self._visits_before = self.visits

    @abstractmethod
    def _steer(self) -> None:
        """Call ``_follow`` with what to aim for."""

    def _refitted(self, estimates: Estimates) -> None:
        """Called with each new fit."""

    def _batch(self) -> int:
        return int(max(16, self.behaviour.size / 50, _BATCH_GROWTH * self.n_samples))

    def request(self, generative: bool) -> Request:
        if self.n_samples >= self._batch_end:
            if self.n_samples >= self._refit_at:
                self._fitted.copy_from(self.experience.tally)
                self._stale, self._refit_at = self.estimates, int(_REFIT_GROWTH * self.n_samples)
                self._refitted(self._stale)
            before, now = self._visits_before + 1, self.experience.visits + 1
            waste = (now / before - 1).sum() / (digamma(now) - digamma(before)).sum()
            self._softness = float(np.clip(self._softness * waste / _WASTE, *self.softness_range))
            self._steer()
            self._batch_end, self._visits_before = self.n_samples + self._batch(), self.visits
        return Rollout(self.behaviour.copy(), min(self._batch_end - self.n_samples, CHUNK))

    def _follow(self, rewards: Any, bonus: Floats, gamma: float, restart: bool) -> None:
        """Behave as is best for ``rewards + bonus``. With ``restart``, the next episode counts too."""
        if self._stale is None:
            self._stale = self._fit(self._fitted)
        kernel, going = [self._updated(*fit) for fit in enumerate(self._stale)], self.continuing
        if restart and going.min() < 1:
            starts = self.experience.starts()
            kernel = [_restarting(rows, going[:, action], starts) for action, rows in enumerate(kernel)]
        continuing = None if restart else going
        plan = solve(kernel, rewards + bonus, gamma, continuing=continuing, warm_start=self._values)
        self._values = plan.values.copy()
        best_bonus = np.take_along_axis(bonus, plan.policy[:, None], axis=1)
        self.behaviour = soft_greedy(plan.q_values, self._softness * best_bonus)

    def _updated(self, action: int, old: Any) -> _Rows:
        own = self.experience.tally.matrix(action)
        worth = np.minimum(old.strength, self.trust * (old.visits + 1)) + 1e-9
        scale = 1 / (worth + own.sum(axis=1))
        if old.sparse is not None:
            own += diags_array(worth) @ csr_array(old.sparse)
        return _Rows(diags_array(scale) @ own, old.row_factors * (worth * scale)[:, None], old.col_factors)


def _restarting(rows: _Rows, going: Floats, starts: Floats) -> _Rows:
    left = np.column_stack([rows.row_factors * going[:, None], 1 - going])
    return _Rows(diags_array(going) @ rows.sparse, left, np.vstack([rows.col_factors, starts]))

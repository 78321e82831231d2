"""The loop of an adaptive agent: plan with a bonus for what is little known, follow that plan, and repeat.

Batches grow with the samples taken, and the kernel is refitted more rarely still, so the time of a run is a
small multiple of that of its last fit. Between fits, new samples are added to the rows that they came from.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from lowrank_envs.support.checks import Floats

from ..collect import Request, Rollout
from ..planning import solve
from .base import CHUNK, soft_greedy
from .experience import Tally
from .model import Estimates, ModelAgent

_BATCH_GROWTH, _REFIT_GROWTH = 0.05, 1.6
_STALE_PRIOR = 10.0  # the most samples that an old fit is worth in a row, besides those that it saw there


class _Rows(NamedTuple):
    """A kernel in the form that ``solve`` takes."""

    sparse: Any
    row_factors: Floats
    col_factors: Floats


class SteeringAgent(ModelAgent):
    """``behaviour`` is the (S, A) policy being followed."""

    transient = ("_stale",)
    softness = 0.1
    """Actions that trail the best by about this share of its bonus are taken too: the batch will use it up."""

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.behaviour = np.full(self.shape, 1 / self.shape[1])
        self._batch_end, self._refit_at = self._batch(), 0
        self._fitted = Tally(self.shape[0])
        self._stale: Estimates | None = None  # the fit of _fitted
        self._values = np.zeros(self.shape[0])

    @abstractmethod
    def _steer(self) -> None:
        """Call ``_follow`` with what to aim for."""

    def _refitted(self, estimates: Estimates) -> None:
        """Called with each new fit."""

    def _batch(self) -> int:
        return int(max(16, self.behaviour.size / 50, _BATCH_GROWTH * self.num_timesteps))

    def _request(self) -> Request:
        if self.num_timesteps >= self._batch_end:
            if self.num_timesteps >= self._refit_at:
                self._fitted.copy_from(self._experience.tally)
                self._stale, self._refit_at = self.estimates, int(_REFIT_GROWTH * self.num_timesteps)
                self._refitted(self._stale)
            self._steer()
            self._batch_end = self.num_timesteps + self._batch()
        return Rollout(self.behaviour.copy(), min(self._batch_end - self.num_timesteps, CHUNK))

    def _follow(self, rewards: Any, bonus: Floats, gamma: float, restart: bool) -> None:
        """Behave as is best for ``rewards + bonus``. With ``restart``, the next episode counts too."""
        if self._stale is None:
            self._stale = self._fit(self._fitted)
        kernel, going = (
            [self._updated(action, old) for action, old in enumerate(self._stale)],
            self.continuing,
        )
        if restart and going.min() < 1:
            starts = self._experience.starts()
            kernel = [_restarting(rows, going[:, action], starts) for action, rows in enumerate(kernel)]
        plan = solve(
            kernel, rewards + bonus, gamma, continuing=None if restart else going, warm_start=self._values
        )
        self._values = plan.values.copy()
        self.behaviour = soft_greedy(
            plan.q_values, self.softness * np.take_along_axis(bonus, plan.policy[:, None], 1)
        )

    def _updated(self, action: int, old: Any) -> _Rows:
        new = self._experience.tally.matrix(action) - old.counts
        worth = old.visits + min(old.strength, _STALE_PRIOR) + 1e-9
        scale = 1 / (worth + new.sum(axis=1))
        own = new if old.sparse is None else new + diags_array(worth) @ csr_array(old.sparse)
        return _Rows(diags_array(scale) @ own, old.row_factors * (worth * scale)[:, None], old.col_factors)


def _restarting(rows: _Rows, going: Floats, starts: Floats) -> _Rows:
    left = np.column_stack([rows.row_factors * going[:, None], 1 - going])
    return _Rows(diags_array(going) @ rows.sparse, left, np.vstack([rows.col_factors, starts]))

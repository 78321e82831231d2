"""A kernel for each action, estimated from counts, and plans in it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.mdp.kernel import checked_table
from lowrank_envs.record import Transitions
from lowrank_envs.support.checks import Floats, Ints

from ...planning import Plan, solve
from ...transitions import backups
from ...transitions.estimate import TransitionEstimate
from ...transitions.estimators import check_settings, from_counts
from .experience import Experience, Tally

Estimates = tuple[TransitionEstimate, ...]


class TableModel:
    """Keeps counts, and fits them when an estimate or a plan is next wanted."""

    transient: Any = ("_estimates", "shape")

    def __init__(self, shape: tuple[int, int], rank: int | None, method: str) -> None:
        check_settings(shape[0], rank, method, copies=shape[1])
        self.shape = shape
        self.rank = rank
        self.method = method
        self.n_samples = 0
        self.experience = Experience(*shape)
        self._estimates: Estimates | None = None

    @property
    def visits(self) -> Ints:
        """The number of samples of each state and action."""
        return self.experience.visits.copy()

    @property
    def continuing(self) -> Floats:
        """The estimated chance that the episode goes on after each state and action."""
        return self.experience.continuing()

    @property
    def estimates(self) -> Estimates:
        """For each action, the law of the next state given that the episode goes on, from all samples."""
        if not self.n_samples:
            raise ValueError("the agent has no samples to plan from: call learn or tell first")
        if self._estimates is None:
            self._estimates = self._fit(self.experience.tally)
        return self._estimates

    def _fit(self, tally: Tally) -> Estimates:
        return tuple(
            from_counts(tally.matrix(action), self.rank, self.method) for action in range(self.shape[1])
        )

    def absorb(self, samples: Transitions, weights: Floats | None = None) -> None:
        self.experience.add(samples)
        self.n_samples += len(samples.actions)
        self._estimates = None

    def solve_for(self, rewards: ArrayLike, gamma: float | None, horizon: int | None) -> Plan:
        estimates, going = self.estimates, self.continuing
        plan = solve(estimates, rewards, gamma, horizon=horizon, continuing=going)
        if self.method == "refined" and horizon is None:
            missed = np.transpose([backups.corrections(estimate, plan.values) for estimate in estimates])
            if missed.any():
                missed *= going * (0.99 if gamma is None else gamma)  # the default of solve
                table = checked_table(rewards, *self.shape, "rewards")
                plan = solve(estimates, table + missed, gamma, continuing=going, warm_start=plan)
        return plan

    def _errors(self, estimates: Estimates, values: Floats, gamma: float) -> Floats:
        """The standard error of each one-step backup r + γ·V(s')."""
        future = np.transpose([backups.standard_errors(estimate, values) for estimate in estimates])
        going, visits = self.continuing, self.experience.visits
        expected = np.transpose([estimate.operator @ values for estimate in estimates])
        ending = going * (1 - going) * expected**2 / (visits + 1)
        return np.sqrt(self.experience.rewards()[1] ** 2 + gamma**2 * (going * future**2 + ending))

    def _span(self, q_values: Floats) -> float:
        """How far apart the values of the pairs tried lie: what one surprise could gain or lose."""
        ending = [0.0] if self.experience.ended_in.any() else []
        return float(np.ptp(np.append(q_values[self.experience.visits > 0], ending)))


class TablePlanner(TableModel):
    """A model that learns the rewards too."""

    transient = ("_plan",)
    gamma: float
    _plan: Plan | None

    @property
    def rewards(self) -> Floats:
        """The estimated mean reward of each state and action."""
        return self.experience.rewards()[0]

    @property
    def policy(self) -> Ints:
        """The action for each state, counted from zero."""
        return self.plan().policy if self.n_samples else np.zeros(self.shape[0], np.int64)

    def plan(self, *, horizon: int | None = None) -> Plan:
        """The best plan in the estimated MDP. It takes no untried action in a state where any was tried."""
        if horizon is not None:
            return self._careful_plan(horizon)
        if self._plan is None:
            self._plan = self._careful_plan(None)
        return self._plan

    def _careful_plan(self, horizon: int | None) -> Plan:
        return self._tried_plan(self.rewards, horizon)

    def _tried_plan(self, rewards: Floats, horizon: int | None) -> Plan:
        # No two policies are further apart than this, so an action that costs it is never the best.
        ruin = np.ptp(np.append(rewards, 0.0)) * (horizon or 1 / (1 - self.gamma)) + 1e-6
        tried = self.experience.visits > 0
        return self.solve_for(
            rewards - ruin * (~tried & tried.any(axis=1, keepdims=True)), self.gamma, horizon
        )

    def absorb(self, samples: Transitions, weights: Floats | None = None) -> None:
        super().absorb(samples, weights)
        self._plan = None

    def act(self, states: Ints, rng: np.random.Generator | None) -> Ints:
        """The best action found for each state."""
        return self.policy[states]

"""The tabular learner: counts, a fit of their kernel, and exact plans in the posterior that the two give."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.mdp.kernel import checked_table
from lowrank_envs.record import Transitions
from lowrank_envs.support.checks import Bools, Floats, Ints

from ...planning import Plan
from ...planning.plan import best_among
from ...planning.problem import Problem, checked_gamma
from ...transitions.estimate import TransitionEstimate
from ...transitions.estimators import check_settings
from ...transitions.kernel import KernelEstimate, estimate_kernel
from ..base import CHUNK
from ..learner import Summary
from .experience import Experience
from .pooling import ratio
from .posterior import BackupPosterior, LowRankPrior, prior_of

ROUGH_GAMMA = 0.999
"""The largest discount of values that only weigh samples or steer: at one, they might not be finite."""

_FEWEST_TO_COMPLETE = 8  # states, and actions: a thinner table has no rank that is low beside its size
_RESULTS = ("kernel", "_fitted_prior", "posterior", "_plan", "_plan_to_act")  # cached until a new sample
_MODELS = {
    "nothing": "low-rank factors for each action",
    "laws": "low-rank factors, with next-state distributions that all actions share",
    "rows": "low-rank factors, with mixture weights that all actions share",
    "both": "a stochastic block model of the states",
}


class TableModel:
    """Keeps counts, and fits them by ``estimate_kernel`` when an estimate or a plan is next wanted."""

    saved: ClassVar = {"n_samples": "n_samples", "experience": "experience"}
    transient: ClassVar[tuple[str, ...]] = (*_RESULTS, "behaviour")
    caution: ClassVar[float] = 1.0
    """The deviations of its move by which an unknown pair's reward must win, for a plan to take it."""

    def __init__(self, shape: tuple[int, int], rank: int | None, method: str) -> None:
        check_settings(shape[0], rank, method, copies=shape[1])
        self.shape = shape
        self.rank = rank
        self.method = method
        self.n_samples = 0
        self.experience = Experience(*shape)
        self.behaviour = np.full(shape, 1 / shape[1])  # the policy being followed

    def absorb(self, samples: Transitions, weights: Floats | None = None) -> None:
        """Count checked samples; each ``weights`` times, or once."""
        self.experience.add(samples, weights)
        self.n_samples += len(samples.actions)
        for name in _RESULTS:
            vars(self).pop(name, None)

    def act(self, states: Ints, rng: np.random.Generator | None, allowed: Bools | None = None) -> Ints:
        """The behaviour's action for each state, among those allowed: drawn, or else the likeliest."""
        chances = (self.behaviour[states] + 1e-300) * (self.allowed[states] if allowed is None else allowed)
        return (chances if rng is None else chances / rng.standard_exponential(chances.shape)).argmax(axis=-1)

    @property
    def visits(self) -> Ints | Floats:
        """The number of samples of each state and action."""
        return self.experience.sample_counts

    @property
    def allowed(self) -> Bools:
        """(S, A), the actions that no mask has ruled out."""
        return self.experience.masks.allowed

    @cached_property
    def kernel(self) -> KernelEstimate:
        """The fit to all samples."""
        if not self.n_samples:
            raise ValueError("the agent has no samples to plan from: call learn or tell first")
        return self._fit()

    @property
    def estimates(self) -> tuple[TransitionEstimate, ...]:
        """For each action, the distribution of the next state given that the episode goes on."""
        return self.kernel.estimates

    @property
    def continuing(self) -> Floats:
        """The estimated chance that the episode goes on after each state and action."""
        if not self.experience.ended_in.any():
            return np.ones(self.shape)
        return self._posterior_at(np.ones(self.shape[0]), 1.0).continuing

    def summary(self) -> Summary:
        """The kind of model that held-out samples chose, and its rank."""
        rank = max(estimate.rank for estimate in self.estimates)
        if not rank:
            return Summary("counts, with no low rank", self.shape[0])
        return Summary(_MODELS[self.kernel.shared], rank, self.kernel.held_out_error)

    def solve_for(self, rewards: ArrayLike, gamma: float | None, horizon: int | None) -> Plan:
        """The best plan for given rewards, with the arguments of ``solve``."""
        table = checked_table(rewards, *self.shape, "rewards")
        gamma = checked_gamma(gamma, horizon)
        if self.method == "spectral":  # the paper plans in its estimate as it is
            problem = Problem(self.estimates, table, gamma, horizon, self.continuing, self.allowed)
            return _finite(problem.solve())
        return self._solve(self._posterior_for(table, gamma, horizon), gamma, horizon)

    def _fit(self, warm_start: Any = None) -> KernelEstimate:
        counts = self.experience.transitions
        return estimate_kernel(counts, self.rank, self.method, warm_start, endings=self.experience.endings)

    @cached_property
    def _fitted_prior(self) -> LowRankPrior | None:
        return prior_of(self.kernel)

    def _doubling_batch(self) -> int:
        """The length of a request that depends on no plan."""
        return min(max(self.n_samples, self.experience.visits.size), CHUNK)

    def _kinds(self) -> Ints | None:
        """Of the pairs, as ``BackupPosterior`` takes them."""
        return None

    def _posterior_at(self, values: Floats, gamma: float, rewards: Floats | None = None) -> BackupPosterior:
        shrink = self.method == "refined"
        posterior = BackupPosterior(self.experience, self._fitted_prior, values, gamma, shrink, self._kinds())
        if rewards is not None:
            posterior.rewards = rewards
        return posterior

    def _posterior_for(self, rewards: Floats | None, gamma: float, horizon: int | None) -> BackupPosterior:
        """The posterior at the values of the actions taken. Those of a first plan would favour thin pairs."""
        gamma = min(gamma, ROUGH_GAMMA if horizon is None else 1 - 1 / horizon)
        visits = self.experience.visits
        taken = np.where(visits.any(axis=1, keepdims=True), visits, 1)
        problem = self._posterior_at(np.zeros(self.shape[0]), gamma, rewards).problem(gamma, None)
        return self._posterior_at(problem.evaluate(taken / taken.sum(axis=1, keepdims=True)), gamma, rewards)

    def _solve(self, model: BackupPosterior, gamma: float, horizon: int | None, penalty: Any = 0.0) -> Plan:
        """The best plan in a posterior, among the pairs that can be relied on."""
        return _finite(model.problem(gamma, horizon, model.choices(self.caution), penalty).solve())


class TablePlanner(TableModel):
    """A model that learns the rewards too. A subclass sets the discount ``gamma``."""

    gamma: float

    @cached_property
    def posterior(self) -> BackupPosterior:
        """The posterior that plans are made in."""
        posterior = self._posterior_for(None, self.gamma, None)
        if self.method == "refined":
            _complete_rewards(posterior, self.experience)
        return posterior

    @property
    def rewards(self) -> Floats:
        """The estimated mean reward of each state and action."""
        return self.posterior.rewards.copy() if self.n_samples else np.zeros(self.shape)

    @property
    def continuing(self) -> Floats:
        """The estimated chance that the episode goes on after each state and action."""
        return self.posterior.continuing.copy() if self.n_samples else np.ones(self.shape)

    @property
    def policy(self) -> Ints:
        """The action for each state, counted from zero."""
        return self._plan_to_act.policy if self.n_samples else np.zeros(self.shape[0], np.int64)

    def plan(self, *, horizon: int | None = None) -> Plan:
        """The plan of the highest posterior mean value."""
        return self._plan if horizon is None else self._best_plan(horizon)

    def act(self, states: Ints, rng: np.random.Generator | None, allowed: Bools | None = None) -> Ints:
        """The best action found for each state, among those ``allowed``."""
        if allowed is None:
            return self.policy[states]
        q_values = self._plan_to_act.q_values if self.n_samples else np.zeros(self.shape)
        return best_among(self.policy[states], q_values[states], allowed)

    def summary(self) -> Summary:
        """The same, with the plan's value from the states in which episodes have begun."""
        summary = super().summary()
        starts = self.experience.starts()
        if not starts.any():
            return summary
        return summary._replace(stated=float(np.average(self.plan().values, weights=starts)))

    @cached_property
    def _plan(self) -> Plan:
        return self._best_plan(None)

    @cached_property
    def _plan_to_act(self) -> Plan:
        return self._plan

    def _best_plan(self, horizon: int | None) -> Plan:
        return self._solve(self.posterior, self.gamma, horizon)


def _finite(plan: Plan) -> Plan:
    """The plan with a Q below all others, in place of −∞, for the pairs that it may not take."""
    q_values = plan.q_values[np.isfinite(plan.q_values)]
    floor = q_values.min() - (np.abs(q_values).max() or 1.0)
    return Plan(plan.policy, plan.values, np.maximum(plan.q_values, floor))


def _complete_rewards(posterior: BackupPosterior, experience: Experience) -> None:
    """Predict untried pairs by a low-rank fit to the others, where that is surer than their group's mean."""
    if experience.endings.any() and experience.reward_moments().noise:
        return  # the reward may be that of ending, and would be raised without the chance of ending
    tried = experience.visits > 0
    variances = posterior.of_rewards.variances
    # The fit is no surer than the means that it is given.
    to_beat = variances - ratio((tried * variances).sum(axis=1), tried.sum(axis=1))[:, None]
    missing = experience.masks.allowed & ~tried & tried.any(axis=1, keepdims=True) & (to_beat > 0)
    if min(tried.any(axis=1).sum(), tried.any(axis=0).sum()) < _FEWEST_TO_COMPLETE or not missing.any():
        return
    from ...rewards.estimators import estimate_rewards  # slow to import, and seldom needed

    states, actions = np.nonzero(tried)
    estimate = estimate_rewards(states, actions, posterior.rewards[tried], tried.shape, noise="gaussian")
    missing[missing] = estimate.stderr(*np.nonzero(missing)) ** 2 < to_beat[missing]
    posterior.rewards[missing] = estimate.predict(*np.nonzero(missing))

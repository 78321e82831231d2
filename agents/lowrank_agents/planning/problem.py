"""One checked planning problem, solved by policy iteration, or with a horizon by backward induction.

Policy iteration (Howard 1960, "Dynamic Programming and Markov Processes") is Newton's method on V = max Q(V).
With γ = 1 the problem is a stochastic shortest path (Bertsekas and Tsitsiklis 1991, "An Analysis of
Stochastic Shortest Path Problems"). Only policies that end have finite values, so the iteration starts from
the best policy at a discount just below one, and changes an action only for a strictly better one.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.mdp.kernel import checked_policy, checked_table
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints

from .operator import operator_of
from .plan import Plan

DEFAULT_GAMMA = 0.99
ROUNDING = 1e-10
"""A Bellman residual, relative to the values, that is accepted once it has stopped falling."""

_EXACT = 1e-13  # a residual that is accepted at once
_MOST_ROUNDS = 500  # of policy iteration, which takes a few dozen at worst
_PLAIN_ROUNDS = 4  # most problems are solved within these; later rounds add ever more value iteration
_NEARLY_ONE = 1 - 1e-6
# A rough plan stops once a sweep moves all values alike, to this share of their range. On a chain, neighbours
# differ by 1 - γ of that range, and a policy needs no finer difference.
_ROUGH = 3e-4
_ROUGH_SWEEPS = 30  # cost about as much as one linear solve


class EndlessError(ValueError):
    """With no discount and no horizon, a value is not finite."""


def checked_gamma(gamma: float | None, horizon: int | None) -> float:
    """The discount, which by default is 0.99, or 1 with a horizon."""
    if gamma is None:
        return DEFAULT_GAMMA if horizon is None else 1.0
    return float(checks.number(gamma, "gamma", 0, 1))


class Problem:
    """The arguments of ``solve``, checked. Tables are held as (A, S)."""

    def __init__(
        self,
        kernel: Any,
        rewards: ArrayLike,
        gamma: float | None,
        horizon: int | None,
        continuing: ArrayLike | None,
        allowed: ArrayLike | None = None,
    ) -> None:
        self.horizon = None if horizon is None else checks.whole(horizon, "horizon", 1)
        self.gamma = checked_gamma(gamma, horizon)
        self.operator = operator_of(kernel)
        self.n_states = self.operator.n_states
        self.n_actions = self.operator.n_actions
        self.rewards = self._table(rewards, "rewards")
        self.discount: Any = self.gamma
        if continuing is not None:
            chances = self._table(continuing, "continuing")
            if chances.min() < 0 or chances.max() > 1 + 1e-9:
                raise ValueError("continuing must hold probabilities, from 0 to 1")
            self.discount = self.gamma * chances
        if allowed is not None:
            flags = self._table(allowed, "allowed") != 0
            if not flags.any(axis=0).all():
                raise ValueError(f"allowed leaves no action in state {flags.any(axis=0).argmin()}")
            self.rewards = np.where(flags, self.rewards, -np.inf)
        if self.horizon:
            n_bytes = 8 * self.horizon * self.n_states * (self.n_actions + 2)
            checks.require_memory(n_bytes, f"{self.horizon:,} steps of {self.n_states:,} states")

    def solve(self, start: Floats | None = None) -> Plan:
        """The optimal plan. ``start`` is a guess of its (S,) values, which a horizon does not need."""
        if self.horizon is None:
            start = self.rewards.max(axis=0) if start is None else start
            values, q = self._fixed_point(start, self.discount * (_NEARLY_ONE if self.gamma == 1 else 1))
            policy = q.argmax(axis=0)
            if self.gamma == 1:
                policy, values, q = self._improved_without_discount(policy)
            return Plan(policy, values, np.ascontiguousarray(q.T))
        q = np.empty((self.horizon, self.n_states, self.n_actions))
        values = np.zeros((self.horizon + 1, self.n_states))
        for step in reversed(range(self.horizon)):
            table = self._backup(values[step + 1], self.discount)
            q[step] = table.T
            values[step] = table.max(axis=0)
        return Plan(q.argmax(axis=2), values[:-1], q)

    def solve_roughly(self, values: Floats, states: Bools) -> tuple[Floats, Floats]:
        """V and the (S, A) Q from a guess of V, as far as a policy needs them in these states, for γ < 1."""
        can_end = np.min(self.discount) < self.gamma
        for sweep in range(1, _MOST_ROUNDS):
            q = self._backup(values, self.discount)
            target = q.max(axis=0)
            change = target - values
            unsettled = np.abs(change[states]).max() if can_end else np.ptp(change[states])
            if unsettled <= _ROUGH * np.ptp(target[states]) + _EXACT * np.abs(target[states]).max():
                break
            if sweep % _ROUGH_SWEEPS:
                values = target
            else:
                policy = self._weights(q.argmax(axis=0))
                values = values + self.operator.accumulate(policy * self.discount, change, _ROUGH)
        return target, q.T

    def evaluate(self, policy: Any) -> Floats:
        """The values of a policy: (S,), or (H, S) with a horizon."""
        policy = np.asarray(policy.policy if isinstance(policy, Plan) else policy)
        if self.horizon is None:
            return self._values_of(self._checked_weights(policy))
        is_probabilities = policy.shape == (self.n_states, self.n_actions) and policy.dtype.kind == "f"
        by_step = policy.shape[:2] == (self.horizon, self.n_states) and not is_probabilities
        values = np.zeros((self.horizon + 1, self.n_states))
        for step in reversed(range(self.horizon)):
            weights = self._checked_weights(policy[step] if by_step else policy)
            values[step] = _average(self._backup(values[step + 1], self.discount), weights)
        return values[:-1]

    def gaps(self, *policies: Any) -> tuple[Floats, list[Floats]]:
        """The optimal values at the first step, and how far each policy falls short of them."""
        first = 0 if self.horizon else slice(None)
        values = [self.evaluate(policy)[first] for policy in policies]
        best = self.solve(values[0]).values[first]
        return best, [np.maximum(best - own, 0) for own in values]

    def reaches(self, targets: Bools, weights: Any) -> Bools:
        """The states from which a policy of these (A, S) weights may get to one of the (S,) targets."""
        weights = weights * self.discount
        while True:
            wider = targets | ((weights * self.operator.expect(targets.astype(float))).sum(axis=0) > 0)
            if np.array_equal(wider, targets):
                return targets
            targets = wider

    def _table(self, values: ArrayLike, name: str) -> Floats:
        return np.ascontiguousarray(checked_table(values, self.n_states, self.n_actions, name).T)

    def _checked_weights(self, policy: Any) -> Floats:
        return self._weights(checked_policy(policy, self.n_states, self.n_actions))

    def _weights(self, policy: Any) -> Floats:
        """A policy as (A, S) probabilities."""
        return policy.T if policy.ndim == 2 else 1.0 * (np.arange(self.n_actions)[:, None] == policy)

    def _backup(self, values: Floats, discount: Any) -> Floats:
        q = self.operator.expect(values)
        q *= discount
        q += self.rewards
        return q

    def _values_of(self, weights: Floats) -> Floats:
        discount = self.discount
        if self.gamma == 1:
            sizes = _average(np.abs(self.rewards), weights)
            paying = self.reaches(sizes > _EXACT * sizes.max(), weights)
            may_end = (weights * (1 - discount)).sum(axis=0) > ROUNDING
            endless = ~self.reaches(may_end | ~paying, weights)
            if endless.any():
                raise EndlessError(
                    f"gamma = 1 needs a horizon, or episodes that end: from state {endless.argmax()} rewards "
                    "or costs can go on for ever, so its value is not finite"
                )
            discount = discount * paying
        return self._fixed_point(np.zeros(self.n_states), discount, weights)[0]

    def _improved_without_discount(self, policy: Ints) -> tuple[Ints, Floats, Floats]:
        """The best policy with its V and Q. An action that only ties may put off the end for ever."""
        for _ in range(_MOST_ROUNDS):
            values = self._values_of(self._weights(policy))
            q = self._backup(values, self.discount)
            better = q.max(axis=0) > values + 10 * ROUNDING * np.abs(values).max()
            if not better.any():
                break
            policy = np.where(better, q.argmax(axis=0), policy)
        return policy, values, q

    def _fixed_point(self, values: Floats, discount: Any, weights: Any = None) -> tuple[Floats, Floats]:
        """V and Q of the policy with these (A, S) weights or, without them, of the best."""
        tolerance = max(0.01 * (1 - self.gamma), 1e-9)  # so that each linear solve gains two digits
        previous = np.inf
        for round_ in range(_MOST_ROUNDS):
            q = self._backup(values, discount)
            if weights is None:
                # A distant reward travels one state a round. Cheap sweeps carry it further.
                for _ in range(max(round_ - _PLAIN_ROUNDS, 0) ** 2):
                    values = q.max(axis=0)
                    q = self._backup(values, discount)
            target = q.max(axis=0) if weights is None else _average(q, weights)
            residual = np.abs(target - values).max()
            scale = np.abs(target).max()
            if not np.isfinite(residual):
                break
            if residual <= _EXACT * scale or previous / 2 <= residual <= ROUNDING * scale:
                return target, q
            policy = self._weights(q.argmax(axis=0)) if weights is None else weights
            values = values + self.operator.accumulate(policy * discount, target - values, tolerance)
            previous = residual
        raise ValueError(
            "planning did not converge: the rewards overflow, or the kernel is far from stochastic"
        )


def _average(table: Floats, weights: Floats) -> Floats:
    """Of each state's actions under a policy. An action that it never takes may have an infinite entry."""
    return (weights * np.where(weights > 0, table, 0)).sum(axis=0)

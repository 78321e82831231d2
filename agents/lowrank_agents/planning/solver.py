"""Optimal policies, the values of given ones, and the gap between the two.

All solve Q(s, a) = R(s, a) + γ·c(s, a)·Σ P[a, s, s']·V(s'), where c is the probability of continuing.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.mdp.kernel import checked_policy, checked_start, checked_table
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats

from .operator import Operator
from .plan import Plan

_EXACT = 1e-13  # Bellman residuals, relative to the values: small enough, and as small as rounding may allow
_ROUNDING = 1e-10
_MOST_ROUNDS = 500


class _Problem:
    """Checked input. Tables are (A, S)."""

    def __init__(
        self, kernel: Any, rewards: ArrayLike, gamma: float | None, horizon: int | None, continuing: Any
    ) -> None:
        self.horizon = None if horizon is None else checks.whole(horizon, "horizon", 1)
        default = 0.99 if horizon is None else 1.0
        self.gamma = checks.number(default if gamma is None else gamma, "gamma", 0, 1)
        if self.gamma == 1 and horizon is None:
            raise ValueError("gamma = 1 needs a horizon: without one, values may be infinite")
        self.operator = Operator(kernel)
        self.sizes = n_states, n_actions = self.operator.n_states, self.operator.n_actions
        self.rewards = np.ascontiguousarray(checked_table(rewards, *self.sizes, "rewards").T)
        self.discount: Any = self.gamma
        if continuing is not None:
            chances = checked_table(continuing, *self.sizes, "continuing")
            if chances.min() < 0 or chances.max() > 1 + 1e-9:
                raise ValueError("continuing must hold probabilities, from 0 to 1")
            self.discount = self.gamma * np.ascontiguousarray(chances.T)
        if self.horizon:
            checks.require_memory(
                8 * self.horizon * n_states * (n_actions + 2), f"{horizon:,} steps of {n_states:,} states"
            )

    def backup(self, values: Floats) -> Floats:
        q = self.operator.expect(values)
        q *= self.discount
        q += self.rewards
        return q

    def weights(self, policy: Any) -> Floats:
        """A checked policy as probabilities."""
        return policy.T if policy.ndim == 2 else 1.0 * (np.arange(self.sizes[1])[:, None] == policy)

    def fixed_point(self, values: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """V and Q of a policy or, without one, of the best: Newton's method, which is policy iteration."""
        previous = np.inf
        for round_ in range(_MOST_ROUNDS):
            q = self.backup(values)
            if weights is None:
                # A distant reward travels one state a round. Cheap sweeps carry it further.
                for _ in range(4 * (round_ - 4)):
                    values = q.max(axis=0)
                    q = self.backup(values)
            target = q.max(axis=0) if weights is None else (weights * q).sum(axis=0)
            residual, scale = np.abs(target - values).max(), np.abs(target).max()
            if not np.isfinite(residual):
                break
            if residual <= _EXACT * scale or previous / 2 <= residual <= _ROUNDING * scale:
                return target, q
            policy = self.weights(q.argmax(axis=0)) if weights is None else weights
            tolerance = max(0.01 * (1 - self.gamma), 1e-9)
            values = values + self.operator.accumulate(policy * self.discount, target - values, tolerance)
            previous = residual
        raise ValueError(
            "planning did not converge: the rewards overflow, or the kernel is far from stochastic"
        )

    def solve(self, start: Floats | None = None) -> Plan:
        if self.horizon is None:
            values, q = self.fixed_point(self.rewards.max(axis=0) if start is None else start)
            return Plan(q.argmax(axis=0), values, np.ascontiguousarray(q.T))
        q, values = np.empty((self.horizon, *self.sizes)), np.zeros((self.horizon + 1, self.sizes[0]))
        for step in reversed(range(self.horizon)):
            table = self.backup(values[step + 1])
            q[step], values[step] = table.T, table.max(axis=0)
        return Plan(q.argmax(axis=2), values[:-1], q)

    def evaluate(self, policy: Any) -> Floats:
        policy = np.asarray(policy.policy if isinstance(policy, Plan) else policy)
        n_states = self.sizes[0]
        if self.horizon is None:
            return self.fixed_point(np.zeros(n_states), self.weights(checked_policy(policy, *self.sizes)))[0]
        probabilities = policy.shape == self.sizes and policy.dtype.kind == "f"
        by_step = policy.shape[:2] == (self.horizon, n_states) and not probabilities
        values = np.zeros((self.horizon + 1, n_states))
        for step in reversed(range(self.horizon)):
            weights = self.weights(checked_policy(policy[step] if by_step else policy, *self.sizes))
            values[step] = (weights * self.backup(values[step + 1])).sum(axis=0)
        return values[:-1]

    def gaps(self, *policies: Any) -> tuple[Floats, list[Floats]]:
        """The optimal values at the first step, and how far each policy falls short of them."""
        first = 0 if self.horizon else slice(None)
        values = [self.evaluate(policy)[first] for policy in policies]
        best = self.solve(values[0]).values[first]
        return best, [np.maximum(best - own, 0) for own in values]


def solve(
    kernel: Any,
    rewards: ArrayLike,
    gamma: float | None = None,
    *,
    horizon: int | None = None,
    continuing: ArrayLike | None = None,
    warm_start: Plan | ArrayLike | None = None,
) -> Plan:
    """The optimal policy and its values, exact up to rounding.

    Args:
        kernel: factors ``(F, G)``, a dense (A, S, S) array, a ``Kernel``, a sequence of one transition
            estimate for each action, or one estimate of the stacked matrix whose row a·S + s is P[a, s].
        rewards: (S, A), or (S,) if they depend on the state alone.
        gamma: the discount; by default 0.99, or 1 with a horizon.
        horizon: plan for this many steps, not for ever.
        continuing: (S, A) or (S,) probabilities that the episode goes on after the reward; the kernel is
            the law of the next state given that it does.
        warm_start: the plan or the (S,) values of a similar problem. It changes the time taken only.
    """
    problem = _Problem(kernel, rewards, gamma, horizon, continuing)
    if warm_start is None or horizon is not None:
        return problem.solve()
    start = checks.finite(warm_start.values if isinstance(warm_start, Plan) else warm_start, "warm_start")
    if start.shape != problem.sizes[:1]:
        raise ValueError(f"warm_start must have shape {problem.sizes[:1]}, but has {start.shape}")
    return problem.solve(start)


def evaluate(
    kernel: Any,
    rewards: ArrayLike,
    policy: Plan | ArrayLike,
    gamma: float | None = None,
    *,
    horizon: int | None = None,
    continuing: ArrayLike | None = None,
) -> Floats:
    """The values (S,) of a plan, of (S,) actions or of (S, A) probabilities. The rest is as in ``solve``.

    With a horizon they are (H, S), and the policy may have a leading axis for the step too.
    """
    return _Problem(kernel, rewards, gamma, horizon, continuing).evaluate(policy)


def value_gap(
    kernel: Any,
    rewards: ArrayLike,
    policy: Plan | ArrayLike,
    gamma: float | None = None,
    *,
    initial: ArrayLike | None = None,
    worst: bool = False,
    horizon: int | None = None,
    continuing: ArrayLike | None = None,
) -> float:
    """V* - V of the policy, averaged over start states (by ``initial``), or at the ``worst`` of them."""
    problem = _Problem(kernel, rewards, gamma, horizon, continuing)
    start = checked_start(initial, problem.sizes[0])
    _, (gap,) = problem.gaps(policy)
    return float(gap[start > 0].max() if worst else start @ gap)


def normalised_gap(
    kernel: Any,
    rewards: ArrayLike,
    policy: Plan | ArrayLike,
    gamma: float | None = None,
    *,
    initial: ArrayLike | None = None,
    horizon: int | None = None,
    continuing: ArrayLike | None = None,
) -> float:
    """The value gap over that of the uniformly random policy: 0 is optimal, and 1 is as bad as chance."""
    problem = _Problem(kernel, rewards, gamma, horizon, continuing)
    start = checked_start(initial, problem.sizes[0])
    best, (gap, chance) = problem.gaps(policy, np.full(problem.sizes, 1 / problem.sizes[1]))
    if start @ chance <= _ROUNDING * np.abs(best).max():
        return 0.0  # every policy is optimal
    return float(start @ gap / (start @ chance))

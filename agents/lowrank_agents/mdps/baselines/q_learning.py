"""Tabular Q-learning."""

from typing import Any

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Ints
from lowrank_envs.support.jit import compiled

from ...collect import Rollout
from ..base import MDPAgent, discount, soft_greedy


class QLearning(MDPAgent):
    """Q(s, a) moves toward r + γ·max Q(s', ·) by a step of N(s, a)^−``decay``; it acts ε-greedily.

    The policy that it follows is renewed in short batches: every 32 steps on a small problem.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        gamma: float = 0.99,
        epsilon: float = 0.3,
        decay: float = 0.6,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, n_states, n_actions, seed)
        self.gamma = discount(gamma)
        self.epsilon = checks.number(epsilon, "epsilon", 0, 1)
        self.decay = checks.number(decay, "decay", 0, 1)
        self.q_values, self.visits = np.zeros(self.shape), np.zeros(self.shape, np.int64)

    @property
    def policy(self) -> Ints:
        return self.q_values.argmax(axis=1)

    def _request(self) -> Rollout:
        policy = (1 - self.epsilon) * soft_greedy(self.q_values) + self.epsilon / self.shape[1]
        batch = max(32, self.q_values.size // 16)
        return Rollout(policy, batch - self.num_timesteps % batch)

    def _absorb(self, samples: Transitions) -> None:
        discounts = self.gamma * ~samples.terminated
        steps = map(np.array, (samples.states, samples.actions, samples.rewards, samples.next_states))
        _update(self.q_values, self.visits, self.decay, discounts, *steps)

    def _act(self, observation: Any, deterministic: bool) -> Ints:
        return self.q_values[self.spaces.states(observation)].argmax(axis=-1)


@compiled
def _update(
    q: Any,
    visits: Any,
    decay: float,
    discounts: Any,
    states: Any,
    actions: Any,
    rewards: Any,
    next_states: Any,
) -> None:
    for t in range(len(states)):
        state, action, best = states[t], actions[t], -np.inf
        for other in range(q.shape[1]):
            best = max(best, q[next_states[t], other])
        visits[state, action] += 1
        q[state, action] += (rewards[t] + discounts[t] * best - q[state, action]) / visits[
            state, action
        ] ** decay

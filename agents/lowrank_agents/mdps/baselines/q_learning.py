"""Tabular Q-learning (Watkins 1989, "Learning from Delayed Rewards")."""

from typing import Any, ClassVar

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.jit import compiled

from ...agent.collect import Rollout
from ..base import MDPAgent, discount
from ..tabular.adaptive import PAIRS_A_STEP, soft_greedy
from ..tabular.experience import Masks

_SHORTEST_BATCH = 32


class QLearning(MDPAgent):
    """Q(s, a) moves toward r + γ·max Q(s', ·) by a step of N(s, a)^−``decay``; it acts ε-greedily.

    The policy that it follows is renewed in short batches: every 32 steps on a small problem.

    Args:
        env: a Gymnasium environment, or None.
        n_states: the number of states, in place of an environment.
        n_actions: the number of actions, likewise.
        gamma: the discount.
        epsilon: the chance of a random action.
        decay: the power by which the step shrinks, from 0 to 1.
        seed: of the environment's first reset.

    Attributes:
        q_values, visits: the value of each state and action, and the number of its samples.
    """

    saved: ClassVar = {"q_values": "q_values", "visits": "visits", "masks": "_masks"}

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
        self.q_values = np.zeros(self.shape)
        self.visits = np.zeros(self.shape, np.int64)
        self._masks = Masks(*self.shape)

    @property
    def policy(self) -> Ints:
        """The best allowed action for each state, counted from zero."""
        return self._allowed_values().argmax(axis=1)

    def _allowed_values(self) -> Floats:
        return np.where(self._masks.allowed, self.q_values, -np.inf)

    def _request(self) -> Rollout:
        allowed = self._masks.allowed
        uniform = allowed / allowed.sum(axis=1, keepdims=True)
        policy = (1 - self.epsilon) * soft_greedy(self._allowed_values()) + self.epsilon * uniform
        batch = max(_SHORTEST_BATCH, self.q_values.size // PAIRS_A_STEP)
        return Rollout(policy, batch - self.samples_seen % batch)

    def _absorb(self, samples: Transitions) -> None:
        self._masks.add(samples)
        # Copies, so that one compiled signature serves every caller.
        steps = np.column_stack([samples.states, samples.actions, samples.next_states])
        outcomes = np.column_stack([samples.rewards, self.gamma * ~samples.terminated])
        _update(self.q_values, self.visits, self._masks.allowed, self.decay, steps, outcomes)

    def _act(self, observation: Any, deterministic: bool) -> Ints:
        return self.policy[self.spaces.states(observation)]

    def _act_among(self, observation: Any, deterministic: bool, mask: Bools) -> Ints:
        return np.where(mask, self.q_values[self.spaces.states(observation)], -np.inf).argmax(axis=-1)


@compiled
def _update(
    q_values: Floats, visits: Ints, allowed: Bools, decay: float, steps: Ints, outcomes: Floats
) -> None:
    for t in range(len(steps)):
        state, action, next_state = steps[t]
        reward, gamma = outcomes[t]
        best = -np.inf
        for other in range(q_values.shape[1]):
            if allowed[next_state, other]:
                best = max(best, q_values[next_state, other])
        visits[state, action] += 1
        error = reward + gamma * best - q_values[state, action]
        q_values[state, action] += error / visits[state, action] ** decay

"""What MDP agents share: their sizes, and ask and tell."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats
from lowrank_envs.support.spaces import Spaces

from ..base import Agent
from ..collect import Collector, Request

CHUNK = 1 << 20
"""The most samples in one request."""


class MDPAgent(Agent):
    """Takes its sizes from ``env``, or from ``n_states`` and ``n_actions``. Tables are (S, A)."""

    needs_rewards = True

    def __init__(self, env: Any, n_states: int | None, n_actions: int | None, seed: int | None) -> None:
        super().__init__(env, seed)
        if self._collector is None:
            if n_states is None or n_actions is None:
                raise ValueError(f"{type(self).__name__} needs an environment, or n_states and n_actions")
            self.spaces = Spaces(
                checks.whole(n_states, "n_states", 1), checks.whole(n_actions, "n_actions", 1)
            )
        else:
            theirs = self._collector.spaces
            self.spaces = Spaces(
                theirs.n_states if n_states is None else n_states,
                theirs.n_actions if n_actions is None else n_actions,
            )
            self._attach(self._collector)
            self.spaces = theirs
        n_states, n_actions = self.shape
        checks.require_memory(
            120 * n_states * n_actions, f"tables of {n_states:,} states and {n_actions:,} actions"
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.spaces.n_states, self.spaces.n_actions

    def ask(self) -> Request:
        """The samples wanted next: a ``Rollout(policy, n)``, or ``Queries(states, actions)``."""
        return self._request()

    def tell(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike | None,
        next_states: ArrayLike,
        terminated: ArrayLike = False,
    ) -> None:
        """Learn from one transition or from many, asked for or not. States and actions count from zero.

        Reward-free agents take None for ``rewards``. An episode that a time limit cut is not ``terminated``.
        """
        n_states, n_actions = self.shape
        states = checks.indices(states, n_states, "states").ravel()
        actions = checks.indices(actions, n_actions, "actions").ravel()
        next_states = checks.indices(next_states, n_states, "next_states").ravel()
        if rewards is None and self.needs_rewards:
            raise ValueError(f"{type(self).__name__} needs rewards, but got None")
        rewards = np.zeros(len(states)) if rewards is None else checks.rewards(rewards).ravel()
        flags = checks.floats(terminated, "terminated")
        if not np.isin(flags, (0, 1)).all():
            raise ValueError("terminated must hold True or False")
        ended = (flags.ravel() if flags.ndim else np.full(len(states), flags)) == 1
        checks.same_length(
            states=states, actions=actions, rewards=rewards, next_states=next_states, terminated=ended
        )
        if len(states):
            self._record(Transitions(actions, rewards, states, next_states, ended, np.zeros_like(ended)))

    def _attach(self, collector: Collector) -> None:
        collector.spaces.require_states(type(self).__name__)
        if self.needs_rewards and collector.rewards_hidden:
            raise ValueError(f"{type(self).__name__} learns from rewards, which RewardFree hides")
        super()._attach(collector)

    def _sizes(self) -> dict[str, Any]:
        return {"n_states": self.spaces.n_states, "n_actions": self.spaces.n_actions}


def discount(gamma: Any) -> float:
    if checks.number(gamma, "gamma", 0, 1) == 1:
        raise ValueError("gamma must be below 1, or values may be infinite")
    return float(gamma)


def soft_greedy(q_values: Floats, temperature: Any = 0.0) -> Floats:
    """Probabilities ∝ exp(Q / temperature). At zero, the best actions share them equally."""
    behind = q_values - q_values.max(axis=1, keepdims=True)
    chances = np.exp(behind / (temperature + 1e-12 * np.abs(q_values).max() + 1e-300))
    return chances / chances.sum(axis=1, keepdims=True)

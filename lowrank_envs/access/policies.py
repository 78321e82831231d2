"""A policy for numbered states, ready to be drawn from."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..mdp.kernel import checked_policy
from ..support import sampling
from ..support.checks import Bools, Ints
from ..support.spaces import Spaces


class TablePolicy:
    """A checked policy, (S,) actions or (S, A) probabilities, with its alias ``table``."""

    def __init__(self, policy: ArrayLike, spaces: Spaces) -> None:
        spaces.require_states("following a policy")
        self._policy: Any = checked_policy(policy, spaces.n_states, spaces.n_actions)
        self.table = sampling.policy_table(self._policy)
        self._random = self.table.shape[1] > 1

    def draw(self, rng: np.random.Generator, state: int, allowed: Bools | None) -> int:
        """An action for one state, among those ``allowed``."""
        action = sampling.draw(self.table, state, rng.random() if self._random else 0.0)
        return action if allowed is None or allowed[action] else self._redraw(rng, state, allowed)

    def draw_many(self, rng: np.random.Generator, states: Ints, allowed: Bools | None) -> Ints:
        """The same for a batch of states."""
        actions = sampling.draw_many(self.table, states, rng.random(len(states)))
        if allowed is not None:
            for lane in np.flatnonzero(~allowed[np.arange(len(states)), actions]):
                actions[lane] = self._redraw(rng, states[lane], allowed[lane])
        return actions

    def _redraw(self, rng: np.random.Generator, state: int, allowed: Bools) -> int:
        """By the policy's odds among the allowed actions, or evenly if it gives none of them a chance."""
        weights = allowed * (self._policy[state] if self._policy.ndim == 2 else 0.0)
        if not weights.any():
            weights = allowed
        return int(rng.choice(len(allowed), p=weights / weights.sum()))

"""Sampling any environment by ``step()``, going on from where the last call ended."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from . import sampling
from .record import Transitions
from .support import checks
from .support.spaces import Spaces

_BOOKMARK = "_lowrank_bookmark"


def has_reset(env: Any) -> bool:
    """Whether the environment is known to have been reset."""
    while True:
        if getattr(env, "has_reset", False) or _BOOKMARK in vars(env):
            return True
        if not hasattr(env, "env"):
            return False
        env = env.env


class Stepper:
    """Steps ``env``, and resets it when an episode ends.

    Gymnasium cannot be asked for the current observation, so the last one is left as a bookmark on ``core``,
    the outermost layer that shapes it. There a loaded agent finds it, and so does a copy of the environment.
    If someone else has moved the environment since (its random state or its clock differs), an episode starts.
    """

    def __init__(self, env: Any, core: Any, spaces: Spaces) -> None:
        self._env, self._core, self._spaces = env, core, spaces
        self.layers = [env]
        while isinstance(self.layers[-1], gym.Wrapper):
            self.layers.append(self.layers[-1].env)
        self._clocks = [layer for layer in self.layers if isinstance(layer, gym.wrappers.TimeLimit)]

    def reset(self, seed: int | None) -> None:
        self._leave(self._env.reset(seed=seed)[0])

    def _fingerprint(self) -> Any:
        generator = getattr(self.layers[-1].np_random, "bit_generator", None)
        return generator and str(generator.state), [clock._elapsed_steps for clock in self._clocks]

    def _leave(self, observation: Any) -> None:
        vars(self._core)[_BOOKMARK] = observation, self._fingerprint()

    def _resume(self) -> Any:
        observation, fingerprint = vars(self._core).get(_BOOKMARK, (None, None))
        vars(self._core)[_BOOKMARK] = None, None  # an interrupted run leaves no stale observation
        return observation if fingerprint == self._fingerprint() else self._env.reset()[0]

    def follow(self, policy: sampling.Table, n: int) -> Transitions:
        """``n`` steps of a policy, whose random choices come from the environment's own stream."""
        uniform = self._env.np_random.random if policy.shape[1] > 1 else float
        return self.run(lambda state: sampling.draw(policy, state, uniform()), n)

    def run(self, choose: Callable[[int], int], n: int, observed: bool = True) -> Transitions:
        """``n`` steps, each with the action that ``choose`` gives for the state (0 if not ``observed``)."""
        step, offset = self._env.step, self._spaces.action_start
        decode = self._spaces.state if observed else lambda observation: 0
        actions, states, next_states = (np.empty(n, np.int64) for _ in range(3))
        rewards, terminated, truncated = np.empty(n), np.zeros(n, bool), np.zeros(n, bool)
        observation = self._resume()
        state = decode(observation)
        for t in range(n):
            states[t] = state
            actions[t] = action = choose(state)
            observation, rewards[t], ended, cut, _ = step(action + offset)
            next_states[t] = state = decode(observation)
            if ended or cut:
                terminated[t], truncated[t] = ended, cut
                observation = self._env.reset()[0]
                state = decode(observation)
        self._leave(observation)
        checks.finite(rewards, "the environment's rewards")
        return Transitions(actions, rewards, states, next_states, terminated, truncated)

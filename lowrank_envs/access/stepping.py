"""Sampling any environment, single or vector, by ``step()``, going on from where the last call ended."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from ..record import Transitions
from ..support import checks, sampling
from ..support.checks import Ints
from ..support.seeding import Purpose, stream
from ..support.spaces import Spaces

_BOOKMARK = "_lowrank_bookmark"


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment."""
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper | gym.vector.VectorWrapper):
        layers.append(layers[-1].env)
    return layers


def attribute(env: Any, name: str) -> Any:
    """An attribute of the outermost layer that has it, or else of the first lane's; or None."""
    for layer in layers_of(env):
        if hasattr(layer, name):
            return getattr(layer, name)
    if isinstance(layer, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        return layer.get_attr(name)[0] if all(layer.call("has_wrapper_attr", name)) else None
    return None


class _Bookmarked:
    """Gymnasium cannot be asked for the current observation, so the last one is left as a bookmark.

    It lies on ``core``, the outermost layer that shapes observations, where a loaded agent finds it, and so
    does a copy of the environment. If someone else has moved the environment since (its random state or its
    clock differs), the bookmark is void and a new episode starts.
    """

    def __init__(self, env: Any, core: Any, spaces: Spaces) -> None:
        self._env, self._core, self._spaces = env, core, spaces
        *wrappers, self._inner = layers_of(env)
        self._clocks = [layer for layer in wrappers if isinstance(layer, gym.wrappers.TimeLimit)]

    def start(self, seed: int | None) -> None:
        """Reset with this seed, unless the environment has been reset before."""
        if not (_BOOKMARK in vars(self._core) or attribute(self._env, "has_reset")):
            self._leave(self._begin(seed))

    def _begin(self, seed: int | None) -> Any:
        return self._env.reset(seed=seed)[0]

    def _fingerprint(self) -> Any:
        rng = self._inner.np_random
        source = getattr(rng[0] if isinstance(rng, tuple) else rng, "bit_generator", None)
        return source and str(source.state["state"]), [clock._elapsed_steps for clock in self._clocks]

    def _leave(self, place: Any) -> None:
        vars(self._core)[_BOOKMARK] = place, self._fingerprint()

    def _resume(self) -> Any:
        place, fingerprint = vars(self._core).get(_BOOKMARK, (None, None))
        vars(self._core)[_BOOKMARK] = None, None  # an interrupted run leaves no stale observation
        return place if fingerprint == self._fingerprint() else self._begin(None)


class Stepper(_Bookmarked):
    """Steps one environment, and resets it when an episode ends."""

    def follow(self, policy: sampling.Table, n: int) -> Transitions:
        """``n`` steps of a policy, whose random choices come from the environment's own stream."""
        uniform = self._env.np_random.random if policy.shape[1] > 1 else float
        return self._run(lambda state: sampling.draw(policy, state, uniform()), n, self._spaces.state)

    def visit(self, choose: Callable[[Ints], Ints], n: int) -> Transitions:
        return self._run(lambda state: choose(np.array([state])).item(), n, self._spaces.state)

    def pull(self, actions: Ints) -> Transitions:
        waiting = iter(actions.tolist())
        return self._run(lambda _: next(waiting), len(actions), lambda _: 0)

    def _run(self, choose: Callable[[int], int], n: int, decode: Callable[[Any], int]) -> Transitions:
        step, offset = self._env.step, self._spaces.action_start
        actions, states, next_states = np.empty((3, n), np.int64)
        rewards, (terminated, truncated) = np.empty(n), np.zeros((2, n), bool)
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
        checks.rewards(rewards, "the environment's rewards")
        return Transitions(actions, rewards, states, next_states, terminated, truncated)


class LaneStepper(_Bookmarked):
    """Steps a vector environment in any autoreset mode. A step that resets a lane is no sample.

    All lanes move together, so the answer holds whole steps: as many as fit into ``n``, and at least one.
    """

    _rng: np.random.Generator

    def start(self, seed: int | None) -> None:
        self._rng = stream(seed, Purpose.RESET)
        # Gymnasium's own vector environments keep the mode as an attribute; others, in their metadata.
        declared = self._env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = getattr(self._inner, "autoreset_mode", declared)
        super().start(seed)

    def _begin(self, seed: int | None) -> Any:
        return super()._begin(seed), np.ones(self._env.num_envs, bool), self._rng

    def follow(self, policy: sampling.Table, n: int) -> Transitions:
        def choose(states: Ints) -> Ints:
            return sampling.draw_many(policy, states, self._rng.random(len(states)))

        return self._run(choose, n, self._spaces.states)

    def visit(self, choose: Callable[[Ints], Ints], n: int) -> Transitions:
        return self._run(choose, n, self._spaces.states)

    def pull(self, actions: Ints) -> Transitions:
        """Lanes that would stand idle repeat the arms asked for."""
        taken = 0

        def choose(states: Ints) -> Ints:
            nonlocal taken
            taken += len(states)
            return actions.take(np.arange(taken - len(states), taken), mode="wrap")

        return self._run(choose, len(actions), lambda _: np.zeros(self._env.num_envs, np.int64))

    def _run(self, choose: Callable[[Ints], Ints], n: int, decode: Callable[[Any], Ints]) -> Transitions:
        observations, live, self._rng = self._resume()
        steps, count = [], 0
        while not count or count + live.sum() <= n:
            states, actions = decode(observations)[live], np.zeros(len(live), np.int64)
            if len(states):
                actions[live] = choose(states)
            observations, rewards, terminated, truncated, info = self._env.step(
                actions + self._spaces.action_start
            )
            next_states, ended = decode(observations).copy(), np.logical_or(terminated, truncated)
            if self._mode is AutoresetMode.SAME_STEP and ended.any():
                next_states[ended] = decode(np.stack(info["final_obs"][ended]))
            flags = np.asarray(terminated, bool)[live], np.asarray(truncated, bool)[live]
            steps.append((actions[live], rewards[live], states, next_states[live], *flags))
            count += len(states)
            if self._mode is AutoresetMode.NEXT_STEP:
                live = ~ended
            elif self._mode is AutoresetMode.DISABLED and ended.any():
                observations = self._env.reset(options={"reset_mask": ended})[0]
        self._leave((observations, live, self._rng))
        samples = Transitions(*map(np.concatenate, zip(*steps, strict=True)))
        return samples._replace(rewards=checks.rewards(samples.rewards, "the environment's rewards"))

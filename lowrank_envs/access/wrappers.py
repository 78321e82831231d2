"""Wrappers that say how a learner may sample, and the driver that does so without bypassing a wrapper."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from ..mdp.env import LowRankMDP
from ..record import Transitions
from ..support import checks
from ..support.checks import Floats, Ints
from ..support.spaces import Spaces
from ..vector import MDPLanes
from .lanes import LaneStepper
from .layers import attribute, is_ours
from .policies import TablePolicy
from .stepping import SingleStepper, Stepper
from .toy_text import OutcomeTable


class _Access(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """``n_samples`` counts the samples served through this wrapper, on every path."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        if not isinstance(env, gym.Env):
            raise ValueError(f"{type(self).__name__} wraps one Gymnasium environment, but got {env!r}")
        RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self.n_samples = 0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.n_samples += 1
        return result


class GenerativeAccess(_Access):
    """Samples from any state and action, of our MDP or of an environment with a toy-text table ``P``.

    Args:
        env: one environment, with no wrapper that acts on ``step()``.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        core = peel(env)[1]
        if isinstance(core, gym.Wrapper):
            raise ValueError(
                f"generative access would bypass the wrapper {type(core).__name__}, which acts on step() only"
            )
        self._model = core if isinstance(core, LowRankMDP) and is_ours(core) else OutcomeTable(core)
        self._parent: np.random.Generator | None = None
        self._driver = Driver(self)

    def sample(self, states: ArrayLike, actions: ArrayLike) -> tuple[Ints, Floats]:
        """Draw one transition from each pair.

        Args:
            states: counted from zero.
            actions: counted from zero; they broadcast against the states.

        Returns:
            The next states and the rewards, in the shape that the two broadcast to.
        """
        shape = np.broadcast_shapes(np.shape(states), np.shape(actions))
        samples = self.query(states, actions)
        return samples.next_states.reshape(shape), samples.rewards.reshape(shape)

    def query(self, states: ArrayLike, actions: ArrayLike) -> Transitions:
        """Draw as ``sample`` does.

        Args:
            states: counted from zero.
            actions: counted from zero; they broadcast against the states.

        Returns:
            One flat record, which also says where the episode would have terminated.
        """
        return self._driver.query(states, actions)

    def _serve(self, states: Ints, actions: Ints) -> Transitions:
        if self._parent is not self.np_random:
            # A stream of its own leaves the episode's future as it was. It is a grandchild of the
            # environment's, because the children's keys are those of the instance and the agent.
            self._parent = self.np_random
            self._rng = self.np_random.spawn(1)[0].spawn(1)[0]
        next_states, rewards, *ends = self._model.serve(states, actions, self._rng)
        terminated = ends[0] if ends else np.zeros(len(states), bool)
        return Transitions(actions, rewards, states, next_states, terminated, np.zeros(len(states), bool))


class ForwardAccess(_Access):
    """One continuing trajectory of any environment with Discrete actions and Discrete or one-hot states.

    Args:
        env: one environment.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._driver = Driver(self)
        self._driver.spaces.require_states("ForwardAccess")

    def rollout(self, policy: ArrayLike, n: int) -> Transitions:
        """Go on along the trajectory.

        On our MDP the trajectory is unbroken, whatever the time limit. Where ``step()`` must be called,
        an episode that ends is marked in the record, and the next starts with a reset.

        Args:
            policy: (S,) actions or (S, A) probabilities, all counted from zero.
            n: the number of steps.

        Returns:
            The record of those steps.
        """
        return self._driver.rollout(TablePolicy(policy, self._driver.spaces), n)


class RewardFree(_Access):
    """Every reward reads zero: those of ``step``, and of the wrapped ``sample``, ``rollout`` or ``pull``.

    Args:
        env: one environment.
    """

    hides_rewards = True

    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = super().step(action)
        return observation, 0.0, terminated, truncated, info | {"regret": 0.0} if "regret" in info else info

    def __getattr__(self, name: str) -> Any:
        if name not in ("sample", "query", "rollout", "pull"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return functools.partial(self._without_rewards, self.env.get_wrapper_attr(name))

    def _without_rewards(self, method: Callable[..., Any], *args: Any, **settings: Any) -> Any:
        result = method(*args, **settings)
        rewards = result[1] if isinstance(result, tuple) else np.asarray(result)
        rewards[...] = 0
        self.n_samples += rewards.size
        return result if isinstance(result, tuple) else rewards


_TRANSPARENT = (
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker),
    *(GenerativeAccess, ForwardAccess, RewardFree),
)


def peel(env: Any) -> tuple[list[Any], Any]:
    """The outer wrappers that a batched path may skip, and what lies under them."""
    layers = []
    while type(env) in _TRANSPARENT:
        layers.append(env)
        env = env.env
    return layers, env


class Driver:
    """Samples an environment: in batches if only transparent wrappers are in the way, or else by ``step()``.

    Attributes:
        core: the environment itself, or the outermost wrapper that may not be skipped.
        generative: the wrapper that serves queries, unless there is none or ``ForwardAccess`` covers it.
        unbroken: whether ``ForwardAccess`` asks for one trajectory, whatever the time limit.
        rewards_hidden: whether ``RewardFree`` is among the wrappers.
    """

    def __init__(self, env: Any) -> None:
        self.env = env
        self.spaces = Spaces.of(env)
        layers, self.core = peel(env)
        vector = isinstance(env, gym.vector.VectorEnv)
        self.stepper: Stepper = (LaneStepper if vector else SingleStepper)(env, self.core, self.spaces)
        self._counters = [layer for layer in layers if isinstance(layer, _Access)]
        access = [layer for layer in self._counters if not isinstance(layer, RewardFree)]
        self.generative = access[0] if access and isinstance(access[0], GenerativeAccess) else None
        self.unbroken = any(isinstance(layer, ForwardAccess) for layer in access)
        self._limits: list[Any] = (
            [] if self.unbroken else [layer for layer in layers if type(layer) is wrappers.TimeLimit]
        )
        self.rewards_hidden = bool(attribute(env, "hides_rewards"))

    def served(self, samples: Transitions) -> Transitions:
        """Do for a batch what the skipped wrappers do for a step."""
        for counter in self._counters:
            counter.n_samples += len(samples.actions)
        if self.rewards_hidden:
            samples.rewards[:] = 0
        return samples

    def query(self, states: ArrayLike, actions: ArrayLike) -> Transitions:
        if self.generative is None:
            raise ValueError(f"{self.env} gives no generative access: wrap it in GenerativeAccess, outermost")
        pairs = np.broadcast(
            states := checks.indices(states, self.spaces.n_states, "states"),
            actions := checks.indices(actions, self.spaces.n_actions, "actions"),
        )
        checks.require_memory(64 * pairs.size, f"{pairs.size:,} samples at once")
        flat = (np.broadcast_to(array, pairs.shape).flatten() for array in (states, actions))
        return self.served(self.generative._serve(*flat))

    def rollout(self, policy: TablePolicy, n: int) -> Transitions:
        table = policy.table
        n = checks.whole(n, "the number of steps")
        checks.require_memory(34 * n, f"a trajectory of {n:,} steps")
        if not (isinstance(self.core, LowRankMDP | MDPLanes) and is_ours(self.core)):
            return self.stepper.follow(policy, n)
        if not self.core.has_reset:
            self.env.reset()
        if not self._limits or isinstance(self.core, MDPLanes):
            return self.served(self.core.follow(table, n))
        # Episodes end where step() would have ended them, and the wrappers' clocks are kept true.
        length = min(limit._max_episode_steps for limit in self._limits)
        if (self._limits[0]._elapsed_steps or 0) >= length:
            self.env.reset()
        elapsed = self._limits[0]._elapsed_steps or 0
        samples = self.core.follow(table, n, range(length - elapsed, n + 1, length))
        for limit in self._limits:
            limit._elapsed_steps = (elapsed + n) % length
        return self.served(samples)

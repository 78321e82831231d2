"""What MDP agents share: their sizes, and ask and tell."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools
from lowrank_envs.support.spaces import Spaces

from ..agent.base import Agent
from ..agent.collect import Collector, Request

CHUNK = 1 << 20  # the most samples in one request


class MDPAgent(Agent):
    """The base of the agents that act in an MDP. Tables are (S, A).

    Args:
        env: gives the spaces, and the samples of ``learn``.
        n_states: with no environment, the number of states.
        n_actions: with no environment, the number of actions.
        seed: of the agent's choices, and of the environment's first reset.
        spaces: with no environment, in place of the two numbers.
    """

    needs_rewards = True
    takes_vectors: ClassVar[bool] = False

    def __init__(
        self,
        env: Any,
        n_states: int | None,
        n_actions: int | None,
        seed: int | None,
        spaces: Spaces | None = None,
    ) -> None:
        super().__init__(env, seed)
        if self._collector is not None:
            theirs = self._collector.spaces
            if spaces is None and (n_states is not None or n_actions is not None):
                observations = theirs.observation_space if n_states is None else n_states
                spaces = Spaces(
                    observations, theirs.action_space if n_actions is None else n_actions, theirs.one_hot
                )
            self.spaces = spaces or theirs
            self._attach(self._collector)
        elif spaces is not None:
            self.spaces = spaces
        elif n_states is None or n_actions is None:
            raise ValueError(f"{type(self).__name__} needs an environment, or n_states and n_actions")
        else:
            self.spaces = Spaces(
                checks.whole(n_states, "n_states", 1), checks.whole(n_actions, "n_actions", 1)
            )
        tables = "tables of {:,} states and {:,} actions".format(*self.shape)
        checks.require_memory(120 * math.prod(self.shape), tables)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and of actions; zero where they are vectors."""
        return self.spaces.n_states, self.spaces.n_actions

    def ask(self) -> Request:
        """Say which samples are wanted next.

        Returns:
            A ``Rollout(policy, n)``, or ``Queries(states, actions)``.
        """
        return self._request()

    def tell(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike | None,
        next_states: ArrayLike,
        terminated: ArrayLike = False,
        *,
        truncated: ArrayLike = False,
        allowed: ArrayLike | None = None,
        next_allowed: ArrayLike | None = None,
    ) -> None:
        """Learn from one transition or from many, asked for or not.

        Args:
            states: counted from zero; or the observations, where those are vectors.
            actions: counted from zero; or the actions themselves, where those are a ``Box``.
            rewards: what each paid; a reward-free agent takes None.
            next_states: where each led, before any reset.
            terminated: whether the episode ended there. One that a time limit cut did not.
            truncated: whether the episode was cut there. Steps that are told together and in order show it
                by themselves: the next one starts somewhere else.
            allowed: (n, A) flags of the actions on offer in each state; by default, all.
            next_allowed: the same for each next state.
        """
        samples = self._checked(states, actions, rewards, next_states, terminated, truncated)
        count = len(samples.actions)
        if allowed is not None or next_allowed is not None:
            now, ahead = (self._checked_mask(mask, count) for mask in (allowed, next_allowed))
            samples = samples._replace(allowed=now, next_allowed=ahead)
        if count:
            self._record(samples)

    def _checked(
        self, states: Any, actions: Any, rewards: Any, next_states: Any, terminated: Any, truncated: Any
    ) -> Transitions:
        states = self._checked_states(states, "states")
        next_states = self._checked_states(next_states, "next_states")
        actions = self._checked_actions(actions)
        if rewards is None and self.needs_rewards:
            raise ValueError(f"{type(self).__name__} needs rewards, but got None")
        rewards = np.zeros(len(states)) if rewards is None else checks.rewards(rewards).ravel()
        ended = _flags(terminated, "terminated", len(states))
        cut = _flags(truncated, "truncated", len(states))
        checks.same_length(states=states, actions=actions, rewards=rewards, next_states=next_states)
        cut = (cut | _breaks(states, next_states, ended | cut)) & ~ended
        return Transitions(actions, rewards, states, next_states, ended, cut)

    def _checked_states(self, states: Any, name: str) -> Any:
        if self.spaces.tabular:
            return checks.indices(states, self.spaces.n_states, name).ravel()
        vectors = self.spaces.vectors(states)
        return vectors.reshape(-1, vectors.shape[-1])

    def _checked_actions(self, actions: Any) -> Any:
        if self.spaces.n_actions:
            return checks.indices(actions, self.spaces.n_actions, "actions").ravel()
        vectors = checks.finite(actions, "actions")
        shape = self.spaces.action_space.shape
        size = math.prod(shape)
        if size > 1 and vectors.shape[-1:] != (size,) and vectors.shape[-len(shape) :] != shape:
            raise ValueError(f"each action must have shape {shape}, but they have {vectors.shape}")
        return vectors.reshape(-1, size)

    def _checked_mask(self, mask: Any, count: int) -> Bools:
        shape = (count, self.spaces.n_actions)
        flags = np.ones(shape, bool) if mask is None else self.spaces.allowed(mask)
        if flags is None or not self.spaces.n_actions or np.atleast_2d(flags).shape != shape:
            raise ValueError(f"a mask needs Discrete actions, and a row for each of the {count:,} steps")
        return np.atleast_2d(flags)

    def _attach(self, collector: Collector) -> None:
        if not self.takes_vectors:
            collector.spaces.require_states(type(self).__name__)
        elif not self.spaces.n_states:
            collector.spaces.take_as_vectors()
        if self.needs_rewards and collector.rewards_hidden:
            raise ValueError(f"{type(self).__name__} learns from rewards, which RewardFree hides")
        super()._attach(collector)

    def _sizes(self) -> dict[str, Any]:
        if self.spaces.tabular:
            given = {name: None for name in ("observation_space", "action_space") if name in self._settings}
            return given | {"n_states": self.spaces.n_states, "n_actions": self.spaces.n_actions}
        observations, actions, _ = self.spaces.description
        return {"observation_space": observations, "action_space": actions}


def _flags(values: Any, name: str, count: int) -> Bools:
    flags = checks.floats(values, name)
    if not ((flags == 0) | (flags == 1)).all():
        raise ValueError(f"{name} must hold True or False")
    if flags.ndim and flags.size != count:
        raise ValueError(f"lengths must be equal, but got {count} states, {flags.size} {name}")
    return np.full(count, flags.ravel() == 1)


def _breaks(states: Any, next_states: Any, marked: Bools) -> Bools:
    """The steps that the next does not continue; none if most are such, for then the log is not in order."""
    breaks = np.zeros(len(states), bool)
    breaks[:-1] = (next_states[:-1] != states[1:]).any(axis=tuple(range(1, states.ndim))) & ~marked[:-1]
    return breaks & (2 * breaks.sum() < (~marked[:-1]).sum())


def discount(gamma: Any) -> float:
    """A checked discount, below one."""
    if checks.number(gamma, "gamma", 0, 1) == 1:
        raise ValueError("this agent needs gamma below 1; LowRankRL and OfflineRL take 1 where episodes end")
    return float(gamma)

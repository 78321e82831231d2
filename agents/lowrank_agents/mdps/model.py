"""The public face of the agents that learn a model. The work is done by a learner, chosen by the spaces."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from lowrank_envs.record import Transitions
from lowrank_envs.support.checks import Floats, Ints

from ..collect import Request
from ..planning import Plan
from .base import MDPAgent
from .tables.model import Estimates


class ModelAgent(MDPAgent):
    """Passes samples to its learner, and shows the model that it has learned."""

    saved: ClassVar = {"learner": "_learner"}

    def __init__(
        self,
        env: Any,
        n_states: int | None,
        n_actions: int | None,
        rank: int | None,
        method: str,
        seed: int | None,
    ) -> None:
        super().__init__(env, n_states, n_actions, seed)
        self.rank = rank
        self.method = method
        self._learner = self._new_learner()

    @abstractmethod
    def _new_learner(self) -> Any:
        """A learner for the agent's spaces and settings, with ``request``, ``absorb`` and ``act``."""

    @property
    def visits(self) -> Ints:
        """The number of samples of each state and action."""
        return self._learner.visits

    @property
    def continuing(self) -> Floats:
        """The estimated chance that the episode goes on after each state and action."""
        return self._learner.continuing

    @property
    def estimates(self) -> Estimates:
        """For each action, the law of the next state given that the episode goes on, from all samples."""
        return self._learner.estimates

    def _request(self) -> Request:
        return self._learner.request(self._collector is not None and self._collector.generative)

    def _absorb(self, samples: Transitions) -> None:
        self._learner.absorb(samples)

    def _act(self, observation: Any, deterministic: bool) -> Ints:
        return self._learner.act(self.spaces.states(observation), None if deterministic else self.rng)


class Explorer(ModelAgent):
    """A reward-free agent: it samples first, and plans for rewards that are revealed afterwards."""

    needs_rewards = False

    def plan(self, rewards: ArrayLike, gamma: float | None = None, *, horizon: int | None = None) -> Plan:
        """The best plan in the estimated MDP for rewards (S, A) or (S,), as in ``solve``."""
        return replace(self._learner.solve_for(rewards, gamma, horizon), spaces=self.spaces)


class Planner(ModelAgent):
    """An agent that learns the rewards too."""

    @property
    def rewards(self) -> Floats:
        """The estimated mean reward of each state and action."""
        return self._learner.rewards

    @property
    def policy(self) -> Ints:
        """The action for each state, counted from zero."""
        return self._learner.policy

    def plan(self, *, horizon: int | None = None) -> Plan:
        """The best plan in the estimated MDP. It takes no untried action in a state where any was tried."""
        return replace(self._learner.plan(horizon=horizon), spaces=self.spaces)

"""Offline reinforcement learning: a low-rank model of a log, and plans that distrust its thin parts."""

import os
from typing import Any, Self

from numpy.typing import ArrayLike

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats
from lowrank_envs.support.labels import Labels, encode
from lowrank_envs.support.spaces import Spaces

from ..planning import Plan
from ..transitions.estimators import refuse_ids
from .base import discount
from .model import Planner
from .tables.offline import OfflineTables


class OfflineRL(Planner):
    """Fits logged steps of any behaviour policy, evaluates policies, and plans pessimistically.

    Build it with ``from_arrays`` or ``from_log``; ``tell`` adds steps. Given an environment, ``learn`` logs
    random actions. The values of ``plan()`` are net of the penalty: ``evaluate(plan)`` gives plain estimates.

    Args:
        gamma: the discount.
        pessimism: scales the penalty on each pair, which is half the standard error of its backup, plus a
            term in 1/N² for what a few samples may have missed. Zero trusts the estimates.
        rank: of each action's kernel; by default, chosen from the data.
        method: ``"refined"``, ``"spectral"`` (the paper's estimator) or ``"counts"`` (the baseline).

    Attributes:
        labels, action_labels: the label of each state and action, if the log had labels.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        gamma: float = 0.99,
        pessimism: float = 1.0,
        rank: int | None = None,
        method: str = "refined",
        seed: int | None = None,
    ) -> None:
        self.gamma = discount(gamma)
        self.pessimism = checks.number(pessimism, "pessimism")
        super().__init__(env, n_states, n_actions, rank, method, seed)
        self.labels: Labels = None
        self.action_labels: Labels = None

    def _new_learner(self) -> Any:
        return OfflineTables(self.shape, self.rank, self.method, self.gamma, self.pessimism)

    @classmethod
    def from_arrays(
        cls,
        states: Any,
        actions: Any,
        rewards: ArrayLike,
        next_states: Any,
        terminated: ArrayLike = False,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        **settings: Any,
    ) -> Self:
        """From columns of numbers from zero, or of labels. ``settings`` are the constructor's."""
        (states, next_states), size, labels = encode(states, next_states, size=n_states, name="states")
        (actions,), n_actions, action_labels = encode(actions, size=n_actions, name="actions")
        if not len(states):
            raise ValueError("the log has no steps")
        if n_states is None:
            refuse_ids(size, len(states))
        agent = cls(n_states=size, n_actions=n_actions, **settings)
        agent.tell(states, actions, rewards, next_states, terminated)
        agent.labels, agent.action_labels = labels, action_labels
        return agent

    @classmethod
    def from_log(cls, log: Any, **settings: Any) -> Self:
        """From a table's path, the steps that ``read_table`` returns, or a Minari dataset."""
        if hasattr(log, "iterate_episodes"):
            return cls._from_episodes(log, settings)
        from lowrank_envs.tables import Steps, read_table

        steps = read_table(log, kind="steps") if isinstance(log, str | os.PathLike) else log
        if not isinstance(steps, Steps):
            raise ValueError(
                "the log must be the path of a table with columns state, action, reward and next state, or a "
                f"Minari dataset, but got {type(log).__name__}; from_arrays takes columns"
            )
        columns = steps.states, steps.actions, steps.rewards, steps.next_states, steps.terminated
        agent = cls.from_arrays(*columns, **settings)
        agent.labels, agent.action_labels = steps.labels, steps.action_labels
        return agent

    @classmethod
    def _from_episodes(cls, dataset: Any, settings: dict[str, Any]) -> Self:
        spaces = Spaces.of(dataset)
        spaces.require_states(cls.__name__)
        agent = cls(n_states=spaces.n_states, n_actions=spaces.n_actions, **settings)
        agent.spaces = spaces
        for episode in dataset.iterate_episodes():
            path = spaces.states(episode.observations)
            actions = spaces.from_env(episode.actions)
            agent.tell(path[:-1], actions, episode.rewards, path[1:], episode.terminations)
        return agent

    def evaluate(self, policy: Plan | ArrayLike, *, horizon: int | None = None) -> Floats:
        """The estimated values, with no penalty, of a plan, of (S,) actions or of (S, A) probabilities."""
        return self._learner.evaluate(policy, horizon=horizon)

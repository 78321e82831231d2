"""Offline reinforcement learning: a low-rank model of a log, and plans that distrust its thin parts."""

import math
import os
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks, layout
from lowrank_envs.support.checks import Floats
from lowrank_envs.support.labels import Labels, encode, refuse_ids
from lowrank_envs.support.spaces import Spaces

from ..transitions.trajectories import find_ends
from .evaluation.agent import ValuedPlanner
from .evaluation.counts import CountedLog
from .evaluation.result import Question
from .model import given_spaces
from .tabular.offline import OfflineTables

_MOST_GUESSED = 0.25  # the discounted chance of leaving the data, past which a value is a guess


class _PartlyKnown(np.ndarray):
    """Values with NaN, which spoils ``weights @ values`` only where it has a weight."""

    def __rmatmul__(self, weights: Any) -> Any:
        values = np.asarray(self)
        return np.where(np.abs(weights) @ np.isnan(values) > 0, np.nan, weights @ np.nan_to_num(values))[()]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


class OfflineRL(ValuedPlanner):
    """Fits logged steps of any behaviour policy, evaluates policies, and plans pessimistically.

    Build it with ``from_arrays`` or ``from_log``; ``tell`` adds steps. Given an environment, ``learn`` logs
    random actions. ``policy_value`` says what a policy is worth, with a confidence interval.

    Args:
        env: gives the spaces, and the samples of ``learn``. Observations may be discrete or vectors of up to
            256 numbers, and actions discrete or a ``Box`` of up to three dimensions.
        n_states: with no environment, the number of states.
        n_actions: with no environment, the number of actions.
        gamma: the discount. It may be 1 where episodes end.
        pessimism: how far the plan avoids what the log leaves uncertain; zero trusts the estimates. It steers
            the choice of actions, and on tables is not taken off the plan's values.
        rank: of each action's kernel; by default, chosen from the data. On vectors, the most landmarks,
            unless the method is spectral.
        method: ``"refined"``, ``"spectral"`` (the paper's estimator) or ``"counts"`` (the baseline).
        seed: of the agent's choices, and of the environment's first reset.
        observation_space: with no environment, in place of ``n_states``.
        action_space: with no environment, in place of ``n_actions``.

    Attributes:
        labels: the label of each state, if the log had labels.
        action_labels: the same for the actions.
    """

    saved: ClassVar = {"labels": "labels", "action_labels": "action_labels"}
    action_labels: Labels = None
    takes_vectors = True
    takes_box_actions = True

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
        observation_space: Any = None,
        action_space: Any = None,
    ) -> None:
        self.gamma = checks.number(gamma, "gamma", 0, 1)
        self.pessimism = checks.number(pessimism, "pessimism")
        spaces = given_spaces(n_states, n_actions, observation_space, action_space)
        super().__init__(env, n_states, n_actions, rank, method, seed, spaces)

    def _new_learner(self) -> Any:
        return OfflineTables(self.shape, self.rank, self.method, self.gamma, self.pessimism)

    def _new_vector_learner(self, seed: int) -> Any:
        from .continuous.learner import VectorLearner

        return VectorLearner(self.spaces, self.rank, self.gamma, seed, self.pessimism, self.method)

    @classmethod
    def from_arrays(
        cls,
        states: Any,
        actions: Any,
        rewards: ArrayLike,
        next_states: Any,
        terminated: ArrayLike = False,
        *,
        truncated: ArrayLike = False,
        weights: ArrayLike | None = None,
        n_states: int | None = None,
        n_actions: int | None = None,
        **settings: Any,
    ) -> Self:
        """Fit a log that is given as columns.

        Args:
            states: numbers from zero or labels; or an (n, d) array of vector observations.
            actions: numbers from zero or labels. Beside vector observations, an (n, k) array or fractional
                numbers are a ``Box``, which spans them unless ``action_space`` is set.
            rewards: what each step paid.
            next_states: as ``states``.
            terminated: whether the episode ended there. A state that is often reached and never left is
                taken for an end even without this.
            truncated: whether the episode was cut there. A log that is in order shows it by itself.
            weights: how many times each line of a table occurred; by default, once.
            n_states: by default, as many as the log shows.
            n_actions: the same.
            settings: the constructor's.

        Returns:
            The agent.
        """
        labels = action_labels = None
        vectors = _are_vectors(states, settings.get("observation_space"))
        if not vectors:
            (states, next_states), size, labels = encode(states, next_states, size=n_states, name="states")
            if n_states is None and len(states):
                refuse_ids("without n_states, the column of states", 2 * len(states), (size, size))
            settings["n_states"] = size
        elif "observation_space" not in settings:
            settings["observation_space"] = Box(-np.inf, np.inf, np.shape(states)[1:], np.float64)
        if not np.size(actions):
            raise ValueError("the log has no steps")
        if "action_space" not in settings:
            if vectors and n_actions is None and _are_continuous(actions):
                rows = checks.finite(actions, "actions").reshape(len(actions), -1).astype(np.float32)
                settings["action_space"] = Box(rows.min(axis=0), rows.max(axis=0))
            else:
                (actions,), n_actions, action_labels = encode(actions, size=n_actions, name="actions")
        agent = cls(n_actions=n_actions, **settings)
        agent._tell_log(agent._checked(states, actions, rewards, next_states, terminated, truncated), weights)
        agent.labels = labels
        agent.action_labels = action_labels
        return agent

    def _tell_log(self, samples: Transitions, weights: Any) -> None:
        if weights is not None:
            weights = checks.finite(weights, "weights").ravel()
            checks.same_length(rewards=samples.rewards, weights=weights)
            if weights.min() < 0 or not weights.any():
                raise ValueError("weights must not be negative, and not all zero")
        if self.spaces.tabular:
            departures: Any = np.bincount(samples.states, weights, self.spaces.n_states)
            arrivals: Any = np.bincount(samples.next_states, weights, self.spaces.n_states)
            ends = find_ends(departures, arrivals)
            samples = samples._replace(terminated=samples.terminated | ends[samples.next_states])
        self._learner.absorb(samples, weights)
        self.samples_seen = len(samples.rewards) if weights is None else math.ceil(weights.sum())
        self.num_timesteps = self.samples_seen

    @classmethod
    def from_log(cls, log: Any, **settings: Any) -> Self:
        """Fit a stored log.

        Args:
            log: a table's path, a data frame, the steps that ``read_table`` returns, or a Minari dataset. A
                table with episodes needs no next states.
            settings: the constructor's.

        Returns:
            The agent.
        """
        if hasattr(log, "iterate_episodes"):
            return cls._from_episodes(log, settings)
        from lowrank_envs.tables import Steps, read_table

        is_table = isinstance(log, str | os.PathLike) or hasattr(log, "columns")
        steps = read_table(log, kind="steps") if is_table else log
        if not isinstance(steps, Steps):
            raise ValueError(
                "the log must be a table of states, actions and rewards, as a path or a data frame, or a "
                f"Minari dataset, but got {type(log).__name__}; from_arrays takes columns"
            )
        columns = steps.states, steps.actions, steps.rewards, steps.next_states, steps.terminated
        cut = False if steps.truncated is None else steps.truncated
        if steps.episodes is not None:
            cut = cut | (np.diff(steps.episodes, append=-1) != 0)
        agent = cls.from_arrays(*columns, truncated=cut, weights=steps.weights, **settings)
        agent.labels = steps.labels
        agent.action_labels = steps.action_labels
        return agent

    @classmethod
    def _from_episodes(cls, dataset: Any, settings: dict[str, Any]) -> Self:
        spaces = Spaces.of(dataset)
        if spaces.one_hot:
            for episode in dataset.iterate_episodes():
                spaces.settle(episode.observations)
        if spaces.tabular:
            agent = cls(n_states=spaces.n_states, n_actions=spaces.n_actions, **settings)
            agent.spaces = spaces
        else:
            given = {"observation_space": spaces.observation_space, "action_space": spaces.action_space}
            agent = cls(**given, **settings)
        for episode in dataset.iterate_episodes():
            path = (spaces.states if spaces.tabular else spaces.vectors)(episode.observations)
            actions = spaces.from_env(episode.actions)
            if not spaces.tabular and spaces.observation_space.shape is not None:
                path = path.reshape(-1, *spaces.observation_space.shape)
            last = np.arange(len(actions)) == len(actions) - 1
            agent.tell(path[:-1], actions, episode.rewards, path[1:], episode.terminations, truncated=last)
        return agent

    def evaluate(self, policy: Any, *, horizon: int | None = None) -> Floats:
        """Give the model's values of a policy. They overrate a plan made from this log: see ``policy_value``.

        Args:
            policy: a plan, (S,) actions or (S, A) probabilities. On vector observations: a plan, anything
                with ``predict``, or a function of the observation.
            horizon: count this many steps, not all.

        Returns:
            The value of each state: (S,), or (H, S) with a horizon. It is NaN where the policy's discounted
            chance of leaving the data is above a quarter. On vector observations, the value of each landmark
            at the first step, and ``features(observations) @ values`` gives those of any others.
        """
        values = self._learner.evaluate(policy, horizon=horizon)
        guessed = self._exit_chances(policy, horizon) > _MOST_GUESSED
        return np.where(guessed, np.nan, values).view(_PartlyKnown) if guessed.any() else values

    def _exit_chances(self, policy: Any, horizon: int | None) -> Floats:
        if not self.spaces.tabular:
            from .evaluation.vectors import VectorLog

            gamma = self.gamma if horizon is None else min(self.gamma, 1 - 1 / horizon)
            return VectorLog(self._learner, Question(self.landmarks, gamma)).assess(policy)[1]
        counted = CountedLog(self._learner.experience)
        if horizon is None:
            return counted.chain(self._chances(policy), self.gamma).exit_chances()
        table = np.asarray(getattr(policy, "policy", policy))
        by_step = table.ndim > 1 and not (table.shape == self.shape and table.dtype.kind == "f")
        gamma = min(self.gamma, 1 - 1e-9)  # within a horizon, even an endless loop has a value
        chances = [np.zeros(self.shape[0])]
        for step in reversed(range(horizon)):
            if by_step or step == horizon - 1:
                stage = counted.chain(self._chances(table[step] if by_step else table), gamma)
            chances.append(stage.exits + stage.moves @ chances[-1])
        return np.array(chances[:0:-1])


def _are_vectors(states: Any, space: Any) -> bool:
    """Whether a column of states holds vectors. One column of whole numbers holds numbered states."""
    if space is not None:
        return not layout.is_finite(space)
    return np.ndim(states) > 1 and _are_continuous(states)


def _are_continuous(column: Any) -> bool:
    """Whether each item is several numbers, or some item is a fraction."""
    array = np.asarray(column)
    if array.ndim > 1 and array.size > len(array):
        return True
    return array.dtype.kind == "f" and bool((array % 1 > 0).any())

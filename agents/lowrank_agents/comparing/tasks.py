"""A task is one seed's instance of a problem: it gives a run its copies, some facts, and its scores."""

import enum
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium.vector import utils as batches

from lowrank_envs import ForwardAccess, GenerativeAccess
from lowrank_envs.support.seeding import Purpose, stream

from ..planning.problem import DEFAULT_GAMMA

Scores = dict[str, float]
ACCESS: dict[str, Any] = {"episodes": None, "forward": ForwardAccess, "generative": GenerativeAccess}
LANES = 10  # episodes that run side by side, so that one call of predict serves them all
DRAWS = 1000  # the steps or resets that an average rests on, where it cannot be had exactly
LONGEST_EPISODE = 10_000  # for an environment that declares no time limit, since a policy may never end it


class Kind(enum.StrEnum):
    """Decides which agents fit. An ``MDP`` has an exact finite model, and an ``ENVIRONMENT`` has none."""

    BANDIT = "bandit"
    CONTEXTUAL = "contextual bandit"
    MDP = "MDP"
    VECTOR_MDP = "MDP on vectors"
    ENVIRONMENT = "environment"


@dataclass
class Task(ABC):
    """What all ways of scoring share.

    Attributes:
        make: makes a copy of the instance, already reset.
        seed: of the run.
        gamma, episodes: the user's choices; None leaves one to the task.
        steps, checkpoints, usual_gamma: the defaults of a comparison on this kind of task.
        env: the first copy.
        facts: what an agent may be told.
    """

    make: Callable[[], Any]
    seed: int
    gamma: float | None
    episodes: int | None
    steps: ClassVar[int] = 10_000
    checkpoints: ClassVar[int] = 7
    usual_gamma: ClassVar[float] = DEFAULT_GAMMA

    def __post_init__(self) -> None:
        self.env = self.make()
        self.facts: dict[str, Any] = {"gamma": self.usual_gamma if self.gamma is None else self.gamma}
        self._learners: list[Any] = []
        self._lanes: list[Any] = []

    @abstractmethod
    def score(self, agent: Any) -> Scores:
        """The scores of the agent's deterministic choices. Scoring takes none of the learner's samples."""

    def regret(self, samples: int) -> float | None:
        """What the learner has lost in its samples so far; None where that is not known."""
        return None

    def open(self, access: str) -> Any:
        """A copy for the learner, with that access."""
        env = self.make() if self._learners else self.env
        self._learners.append(env)
        return ACCESS[access](env) if ACCESS[access] else env

    def close(self) -> None:
        """Close every copy."""
        for env in [self.env, *self._learners[1:], *self._lanes]:
            env.close()


class EpisodeReturn(Task):
    """Scored by the mean undiscounted return. All agents and checkpoints of a seed meet the same starts."""

    @property
    def _limit(self) -> int | None:
        return self.env.spec.max_episode_steps if self.env.spec else None

    def __str__(self) -> str:
        count = self.episodes or f"at least {LANES}"
        cut = "" if self._limit else f" of at most {LONGEST_EPISODE:,} steps"
        return f"scored on {count} separate episodes{cut}"

    def score(self, agent: Any) -> Scores:
        self._lanes = self._lanes or [self.make() for _ in range(min(LANES, self.episodes or LANES))]
        starts = stream(self.seed, Purpose.EVALUATION)
        returns: list[float] = []
        steps = 0
        while len(returns) < self.episodes if self.episodes else steps < DRAWS:
            lanes = self._lanes[: self.episodes - len(returns)] if self.episodes else self._lanes
            totals, length = self._play(agent, lanes, starts.integers(2**31, size=len(lanes)).tolist())
            returns += totals
            steps += length
        if not np.isfinite(returns).all():
            raise ValueError("an episode's return is not finite")
        return {"episode_return": float(np.mean(returns))}

    def _play(self, agent: Any, lanes: list[Any], seeds: list[int]) -> tuple[list[float], int]:
        """The return of one episode in each lane, and their steps. A recurrent agent gets its state back."""
        is_recurrent = {"state", "episode_start"} <= set(inspect.signature(agent.predict).parameters)
        memory: dict[str, Any] = {}
        observations = [lane.reset(seed=seed)[0] for lane, seed in zip(lanes, seeds, strict=True)]
        action_space = batches.batch_space(self.env.action_space, len(lanes))
        totals = [0.0] * len(lanes)
        steps = 0
        live = list(range(len(lanes)))
        for _ in range(self._limit or LONGEST_EPISODE):
            seen = batch_of(self.env.observation_space, observations)
            batch, state = predicted(agent, seen, action_space.shape, **memory)
            if is_recurrent and state is not None:
                memory = {"state": state, "episode_start": np.zeros(len(lanes), bool)}
            actions = list(batches.iterate(action_space, batch))
            steps += len(live)
            for place in live.copy():
                observations[place], reward, terminated, truncated, _ = lanes[place].step(actions[place])
                totals[place] += float(reward)
                if terminated or truncated:
                    live.remove(place)
            if not live:
                break
        return totals, steps


def predicted(agent: Any, observations: Any, shape: Any, **memory: Any) -> tuple[Any, Any]:
    """The agent's deterministic actions, in that shape if they are an array, and its state."""
    match agent.predict(observations, deterministic=True, **memory):
        case (actions, state) if shape is None:
            return actions, state
        case (actions, state) if np.size(actions) == np.prod(shape):
            return np.reshape(actions, shape), state
    raise ValueError("predict must return (actions, state), with an action for each observation")


def batch_of(space: Any, items: list[Any]) -> Any:
    """Members of a space, laid out as in Gymnasium's vector environments."""
    empty: Any = batches.create_empty_array(space, len(items))
    return batches.concatenate(space, items, empty)

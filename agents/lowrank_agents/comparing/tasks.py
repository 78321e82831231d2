"""The kinds of problem that can be compared on: what is known about each, and how an agent is scored."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from lowrank_envs import ForwardAccess, GenerativeAccess, OutcomeTable, RewardFree
from lowrank_envs.bandit.envs import LowRankBandit, LowRankContextualBandit
from lowrank_envs.mdp.env import LowRankMDP
from lowrank_envs.mdp.families import latent_rewards
from lowrank_envs.support.checks import Ints
from lowrank_envs.support.seeding import Purpose, stream

from ..planning import normalised_gap

METRICS = {
    "regret": "Pseudo-regret",
    "recommendation_gap": "Gap of the recommendation",
    "own_gap": "Normalised gap, own reward",
    "latent_gap": "Normalised gap, latent rewards",
    "random_gap": "Normalised gap, random rewards",
}
ACCESS: dict[str, Any] = {
    "episodes": lambda env: env,
    "forward": ForwardAccess,
    "generative": GenerativeAccess,
}
REVEALED_REWARDS = 5
_PREDICTED_AT_ONCE = 256


class Task(ABC):
    """One instance. ``facts`` holds what an agent may be told about it."""

    kind: ClassVar[str]
    agents: ClassVar[str]
    steps: ClassVar[int]
    checkpoints: ClassVar[int]
    facts: dict[str, Any]

    def __init__(self, env: Any, seed: int, gamma: float | None) -> None:
        self.env, self.truth = env, env.unwrapped

    @abstractmethod
    def score(self, agent: Any) -> dict[str, float]: ...

    def _policy(self, agent: Any, n_states: int) -> Ints:
        """The agent's greedy action in each state, counted from zero."""
        parts, n_actions = [], self.env.action_space.n
        for first in range(0, n_states, _PREDICTED_AT_ONCE):
            states = np.arange(first, min(first + _PREDICTED_AT_ONCE, n_states))
            if getattr(self.truth, "one_hot", False):
                seen = (states[:, None] == np.arange(n_states)).astype(np.float32)
            elif self.kind == "bandit":
                seen = np.ones((1, 1), np.float32)
            else:
                seen = states + self.env.observation_space.start
            actions = np.ravel(agent.predict(seen, deterministic=True)[0]) - self.env.action_space.start
            if len(actions) != len(states) or not ((actions >= 0) & (actions < n_actions)).all():
                raise ValueError(
                    "predict must return (actions, state), with a valid action for each observation"
                )
            parts.append(actions)
        return np.concatenate(parts).astype(np.int64)


class Bandit(Task):
    kind, steps, checkpoints = "bandit", 20_000, 20
    agents = "lowrank-thompson,sme-ae,etc,moss,moss-subset,thompson,random"

    def __init__(self, env: Any, seed: int, gamma: float | None) -> None:
        super().__init__(env, seed, gamma)
        if gamma is not None:
            raise ValueError("gamma is an option for MDPs: a bandit has no future to discount")
        # A Bernoulli reward is sub-Gaussian with parameter 1/2.
        self.facts = {
            "noise_std": 0.5 if self.truth.noise == "bernoulli" else self.truth.noise_std,
            "gamma": 0.0,
        }
        if env.spec.kwargs.get("means") is None:
            self.facts["rank"] = env.spec.kwargs.get("rank", 2)

    def __str__(self) -> str:
        (m, n), noise = self.truth.shape, self.truth.noise
        size = "" if noise == "bernoulli" else f" of deviation {self.truth.noise_std:g}"
        return f"a {m} x {n} {self.kind} with {noise} noise{size}"

    def score(self, agent: Any) -> dict[str, float]:
        return {"regret": self.truth.regret, "recommendation_gap": float(self._gap(agent))}

    def _gap(self, agent: Any) -> float:
        return self.truth.best_mean - self.truth.matrix.of_arms(self._policy(agent, 1))[0]


class Contextual(Bandit):
    kind = "contextual bandit"
    agents = "lowrank-thompson,moss,thompson,ucb,random"

    def _gap(self, agent: Any) -> float:
        (m, n), matrix = self.truth.shape, self.truth.matrix
        return np.mean(matrix.row_best - matrix.of_arms(np.arange(m) * n + self._policy(agent, m)))


class MDP(Task):
    """Our MDP, or another party's with a toy-text table. Explorers also plan for rewards revealed later."""

    kind, steps, checkpoints = "MDP", 100_000, 7
    agents = "spectral-explorer,paper-explorer,counts-explorer,optimistic-explorer,lowrank-rl,q-learning"

    def __init__(self, env: Any, seed: int, gamma: float | None) -> None:
        super().__init__(env, seed, gamma)
        rng, truth = stream(seed, Purpose.EVALUATION), self.truth
        ours = isinstance(truth, LowRankMDP)
        self.facts = {"gamma": (0.9 if ours else 0.99) if gamma is None else gamma}
        self.revealed = {}
        if ours:
            self.kernel, self.rewards, self._terms = truth.kernel, truth.rewards, {"initial": truth.initial}
            self.revealed["latent_gap"] = [
                latent_rewards(rng, truth.kernel.right) for _ in range(REVEALED_REWARDS)
            ]
            if truth.kernel.left is not None:
                self.facts["rank"] = truth.kernel.rank
        else:
            self.kernel, self.rewards, continuing = OutcomeTable(truth).to_arrays()
            self._terms = {"initial": getattr(truth, "initial_state_distrib", None), "continuing": continuing}
        self.revealed["random_gap"] = list(rng.random((REVEALED_REWARDS, len(self.rewards))))

    def __str__(self) -> str:
        n_states, n_actions = self.rewards.shape
        return f"an MDP of {n_states} states and {n_actions} actions, with gamma {self.facts['gamma']:g}"

    def explored(self, access: str) -> Any:
        """The environment as an explorer gets it."""
        return RewardFree(ACCESS[access](self.env))

    def score(self, agent: Any) -> dict[str, float]:
        return {"own_gap": self._gap(self.rewards, self._policy(agent, len(self.rewards)))}

    def score_explorer(self, agent: Any) -> dict[str, float]:
        gamma = self.facts["gamma"]
        return {
            metric: float(
                np.mean([self._gap(table, agent.plan(table, gamma=gamma).policy) for table in tables])
            )
            for metric, tables in {"own_gap": [self.rewards], **self.revealed}.items()
        }

    def _gap(self, rewards: Any, policy: Ints) -> float:
        return max(0.0, normalised_gap(self.kernel, rewards, policy, self.facts["gamma"], **self._terms))


def task_of(env: Any, seed: int, gamma: float | None) -> Task:
    for known, task in ((LowRankBandit, Bandit), (LowRankContextualBandit, Contextual), (LowRankMDP, MDP)):
        if isinstance(env.unwrapped, known):
            return task(env, seed, gamma)
    if hasattr(env.unwrapped, "P"):
        return MDP(env, seed, gamma)
    raise ValueError(
        f"{env.spec.id} has no ground truth to score against: use a low-rank bandit or MDP, "
        "or a tabular environment with a table P, such as FrozenLake-v1"
    )

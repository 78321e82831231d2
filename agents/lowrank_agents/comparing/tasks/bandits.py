"""This library's bandits, scored against their true means."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .base import Scores, Scoring, Task

_BERNOULLI_DEVIATION = 0.5  # a reward of 0 or 1 is sub-Gaussian with this parameter


class Bandit(Task):
    """Scored by pseudo-regret, and by the gap of the arm that the agent recommends."""

    steps = 20_000
    checkpoints = 20
    _name = "bandit"

    def __init__(self, make: Callable[[], Any], seed: int, scoring: Scoring) -> None:
        super().__init__(make, seed, scoring)
        if scoring.gamma is not None:
            raise ValueError("gamma is an option for MDPs: a bandit has no future to discount")
        self._truth = self.env.unwrapped
        self._regret_before = self._truth.regret
        self.facts = {"noise_std": _deviation(self._truth), "gamma": 0.0}
        spec = self._truth.spec
        if spec is not None and spec.kwargs.get("means") is None:
            self.facts["rank"] = spec.kwargs.get("rank", 2)

    def __str__(self) -> str:
        truth = self._truth
        text = f"a {' x '.join(map(str, truth.shape))} {self._name} with {truth.noise} noise"
        if truth.noise in ("bernoulli", "poisson"):
            return text
        return f"{text} of deviation {truth.noise_std:g}"

    def tally(self) -> Scores:
        return {"regret": sum(env.unwrapped.regret - self._regret_before for env in self._opened)}

    def score(self, agent: Any) -> Scores:
        return {"recommendation_gap": float(self._gap(agent))}

    def _gap(self, agent: Any) -> float:
        return self._truth.best_mean - self._truth.matrix.of_arms(self._policy(agent, 1))[0]


class Contextual(Bandit):
    """The gap of the recommendation is averaged over the rows."""

    _name = "contextual bandit"

    def _gap(self, agent: Any) -> float:
        n_rows, n_cols = self._truth.shape
        matrix = self._truth.matrix
        arms = np.arange(n_rows) * n_cols + self._policy(agent, n_rows)
        return np.mean(matrix.row_best - matrix.of_arms(arms))


def _deviation(truth: Any) -> float:
    """The size of the noise; where it depends on the mean, at the best arm, near which agents compete."""
    if truth.noise == "bernoulli":
        return _BERNOULLI_DEVIATION
    if truth.noise == "poisson":
        return math.sqrt(truth.best_mean)
    if truth.noise == "lognormal":
        return abs(truth.best_mean) * math.sqrt(math.expm1(truth.noise_std**2))
    return truth.noise_std

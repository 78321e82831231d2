"""The paper's reward-free algorithm: a trajectory for each action, an estimate of each, then a plan."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Ints

from ..collect import Queries, Request, Rollout
from ..transitions.estimators import estimate_transitions, from_counts
from .base import CHUNK
from .experience import Tally
from .model import Estimates, Explorer


class SpectralExplorer(Explorer):
    """``learn(T)`` follows each action alone for T/A steps; ``plan`` then serves any reward.

    Under ``GenerativeAccess`` it samples all states in turn instead. Asked with no budget known, it works in
    rounds that double the samples. It never learns states that no single action leads to.

    Args:
        rank: of each action's kernel; by default, chosen from the data.
        method: ``"refined"``, ``"spectral"`` (the paper's estimator) or ``"counts"`` (the baseline).
        splits: as in ``estimate_chain``. Other than 1, it keeps every transition in order.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        rank: int | None = None,
        method: str = "refined",
        splits: int | str = 1,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, n_states, n_actions, rank, method, seed)
        self.splits = splits if splits == "auto" else checks.whole(splits, "splits, unless 'auto',", 1)
        self._round_end = 0
        self._steps: list[Ints] = []

    def _run(self, budget: int, progress_bar: bool, finished: Callable[[], bool]) -> Self:
        if self._collector is not None:
            self._round_end = self.num_timesteps + budget
        return super()._run(budget, progress_bar, finished)

    def _turn(self) -> tuple[int, int, int]:
        """The first action that lacks its share of the round, with the samples that it has and lacks."""
        n_actions, taken = self.shape[1], self._experience.visits.sum(axis=0)
        end = self._round_end if self._round_end > self.num_timesteps else self._next_round()
        lacking = (end + np.arange(n_actions)[::-1]) // n_actions - taken
        action = int(np.argmax(lacking > 0))
        return action, int(taken[action]), int(lacking[action])

    def _next_round(self) -> int:
        pairs = self.shape[0] * self.shape[1]
        return pairs << (self.num_timesteps // pairs).bit_length()

    def _request(self) -> Request:
        (action, taken, lacking), n_states = self._turn(), self.shape[0]
        n = min(lacking, CHUNK)
        if self._collector is not None and self._collector.generative:
            return Queries((taken + np.arange(n)) % n_states, np.full(n, action))
        return Rollout(np.full(n_states, action), n)

    def _absorb(self, samples: Transitions) -> None:
        super()._absorb(samples)
        if self.splits != 1:
            self._steps.append(
                np.stack([samples.actions, samples.states, samples.next_states])[:, ~samples.terminated]
            )

    def _fit(self, tally: Tally) -> Estimates:
        if self.splits == 1:
            return super()._fit(tally)
        steps, estimates = np.hstack(self._steps), []
        for action in range(self.shape[1]):
            _, states, next_states = steps[:, steps[0] == action]
            splits = self.splits if isinstance(self.splits, str) else min(self.splits, len(states))
            estimates.append(
                estimate_transitions(states, next_states, self.shape[0], self.rank, self.method, splits)
                if len(states)
                else from_counts(tally.matrix(action), self.rank, self.method)
            )
        return tuple(estimates)

    def _act(self, observation: Any, deterministic: bool) -> Ints:
        return np.full_like(self.spaces.states(observation), self._turn()[0])

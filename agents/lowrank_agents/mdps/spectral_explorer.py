"""The paper's reward-free algorithm: a trajectory for each action, an estimate of each, then a plan."""

from typing import Any

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ..collect import Queries, Request, Rollout
from ..transitions.estimators import estimate_transitions, from_counts
from .base import CHUNK
from .model import Explorer
from .tables.experience import Tally
from .tables.model import Estimates, TableModel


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
        self.splits = splits if splits == "auto" else checks.whole(splits, "splits, unless 'auto',", 1)
        super().__init__(env, n_states, n_actions, rank, method, seed)

    def _new_learner(self) -> Any:
        return _ActionsInTurn(self.shape, self.rank, self.method, self.splits)

    def _expect(self, budget: int) -> None:
        self._learner.round_end = self.samples_seen + budget


class _ActionsInTurn(TableModel):
    def __init__(self, shape: tuple[int, int], rank: int | None, method: str, splits: int | str) -> None:
        super().__init__(shape, rank, method)
        self.splits = splits
        self.round_end = 0
        self._steps: list[Ints] = []

    def _turn(self) -> tuple[int, int, int]:
        """The first action that lacks its share of the round, with the samples that it has and lacks."""
        n_actions, taken = self.shape[1], self.experience.visits.sum(axis=0)
        end = self.round_end if self.round_end > self.n_samples else self._next_round()
        lacking = (end + np.arange(n_actions)[::-1]) // n_actions - taken
        action = int(np.argmax(lacking > 0))
        return action, int(taken[action]), int(lacking[action])

    def _next_round(self) -> int:
        pairs = self.shape[0] * self.shape[1]
        return pairs << (self.n_samples // pairs).bit_length()

    def request(self, generative: bool) -> Request:
        (action, taken, lacking), n_states = self._turn(), self.shape[0]
        n = min(lacking, CHUNK)
        if generative:
            return Queries((taken + np.arange(n)) % n_states, np.full(n, action))
        return Rollout(np.full(n_states, action), n)

    def absorb(self, samples: Transitions, weights: Floats | None = None) -> None:
        super().absorb(samples, weights)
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

    def act(self, states: Ints, rng: np.random.Generator | None) -> Ints:
        return np.full_like(states, self._turn()[0])

"""The paper's reward-free algorithm: a trajectory for each action, an estimate of each, then a plan."""

from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints

from ..agent.collect import Queries, Request, Rollout
from ..transitions.estimators import estimate_transitions
from ..transitions.kernel import KernelEstimate, estimate_kernel
from .base import CHUNK
from .model import Explorer
from .tabular.model import TableModel


class SpectralExplorer(Explorer):
    """``learn(T)`` follows each action alone for T/A steps; ``plan`` then serves any reward.

    Under ``GenerativeAccess`` it samples all states in turn instead. Asked with no budget known, it works in
    rounds that double the samples. It never learns states that no single action leads to.

    Args:
        env: a Gymnasium environment, or None.
        n_states: the number of states, in place of an environment.
        n_actions: the number of actions, likewise.
        rank: of each action's kernel; by default, chosen from the data.
        method: ``"refined"``, ``"spectral"`` (the paper's estimator) or ``"counts"`` (the baseline).
        splits: as in ``estimate_chain``. Other than 1, it keeps every transition in order.
        seed: of the environment's first reset.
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
        cast(_ActionsInTurn, self._learner).round_end = self.samples_seen + budget


class _ActionsInTurn(TableModel):
    """Gives each action an equal share of a round of samples, one action after another."""

    saved: ClassVar = {"round_end": "round_end", "steps": "_steps", "spent": "_spent"}

    def __init__(self, shape: tuple[int, int], rank: int | None, method: str, splits: int | str) -> None:
        super().__init__(shape, rank, method)
        self.splits = splits
        self.round_end = 0
        self._steps: list[Ints] = []  # actions, states and next states, in batches of shape (3, n)
        self._spent = np.zeros(shape[1], np.int64)  # the steps of each action's turns

    def request(self, generative: bool) -> Request:
        """The rest of the current action's turn."""
        action, lacking = self._turn()
        n_states = self.shape[0]
        n = min(lacking, CHUNK)
        if generative:
            return Queries((self._spent[action] + np.arange(n)) % n_states, np.full(n, action))
        return Rollout(np.full(n_states, action), n)

    def absorb(self, samples: Transitions, weights: Floats | None = None) -> None:
        """Count the samples. One taken in place of a masked action is part of that action's turn."""
        actions = samples.actions
        if samples.allowed.size:
            wanted = self._turn()[0]
            actions = np.where(samples.allowed[:, wanted], actions, wanted)
        self._spent += np.bincount(actions, minlength=self.shape[1])
        super().absorb(samples, weights)
        if self.splits != 1:
            steps = np.stack([samples.actions, samples.states, samples.next_states])
            self._steps.append(steps[:, ~samples.terminated])

    def act(self, states: Ints, rng: np.random.Generator | None, allowed: Bools | None = None) -> Ints:
        """The action whose turn it is; where that is masked, another."""
        self.behaviour = np.broadcast_to(np.arange(self.shape[1]) == self._turn()[0], self.shape)
        return super().act(states, rng, allowed)

    def _turn(self) -> tuple[int, int]:
        """The first action that lacks its share of the round, and the samples that it lacks."""
        n_actions = self.shape[1]
        end = self.round_end
        if end <= self.n_samples:  # with no budget known, rounds end at S·A times a power of two
            pairs = self.shape[0] * n_actions
            end = pairs << (self.n_samples // pairs).bit_length()
        lacking = (end + np.arange(n_actions)[::-1]) // n_actions - self._spent
        action = int(np.argmax(lacking > 0))
        return action, int(lacking[action])

    def _fit(self, warm_start: Any = None) -> KernelEstimate:
        if self.splits == 1:
            return super()._fit()
        counted = estimate_kernel(self.experience.transitions, method="counts")
        estimates = list(counted.estimates)
        steps = np.hstack(self._steps)
        for action in np.unique(steps[0]):
            _, states, next_states = steps[:, steps[0] == action]
            splits = self.splits if isinstance(self.splits, str) else min(self.splits, len(states))
            estimates[action] = estimate_transitions(
                states, next_states, self.shape[0], self.rank, self.method, splits
            )
        return replace(counted, estimates=tuple(estimates))

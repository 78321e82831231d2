"""The two kinds of plan, and the value of a given policy in a model.

Where a move is one step, each action is the best by its backup r + γ·E V(x′). Where steps are deterministic,
it comes from model-predictive control, with the landmarks' values beyond its horizon. See Lowrey, Rajeswaran,
Kakade, Todorov and Mordatch (2019), "Plan Online, Learn Offline", https://arxiv.org/abs/1811.01848.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lowrank_envs.support.checks import Bools, Floats

from ...planning import evaluate
from .choices import Choices
from .constants import NEGLIGIBLE
from .deterministic_model import DeterministicModel, Moves
from .landmarks import GENERALISATION
from .model import FiniteModel, Forecast, unfamiliarity
from .neighbours import Singles
from .plan import Aim, VectorPlan
from .spectral_model import SpectralModel

_DEPTH = 3  # in moves; further on, the errors of the step outweigh the blur that the search avoids
_WIDTH = 3  # sequences kept after each move; more after the first, if it had many near-identical choices
_MOST_FIRSTS = 125  # of a Box, in the grid from which an answer's first action comes
_CAUTION = 0.03  # only enough to keep near the data where the model sees no other difference
_TRIES = 5.0  # so many halve the novelty that a move promises


def make_plan(model: FiniteModel, aim: Aim) -> VectorPlan:
    """The best plan in a model of any kind."""
    if aim.gamma == 1 and aim.horizon is None and not model.can_end:
        raise ValueError("gamma = 1 needs episodes that end, but none has terminated: take a gamma below 1")
    if isinstance(model, DeterministicModel):
        return LookaheadPlan(model, aim)
    return BackupPlan(model, aim)


class BackupPlan(VectorPlan):
    """Interpolates the landmarks' backups. The spectral model's cells are coarse, so it backs up in place."""

    def __init__(self, model: FiniteModel, aim: Aim) -> None:
        super().__init__(model, aim, hold=1)
        kernel, rewards, continuing = model.mdp
        if aim.seeks or aim.reward is not None:
            rewards = np.zeros_like(rewards) if aim.seeks else self._paid
        self._leaving = model.novelty() if aim.seeks else model.distrust(aim.pessimism)
        staying = 1 - self._leaving.ravel()
        self._mdp = Forecast(kernel, staying * rewards + (1 - staying) * self._beyond, staying * continuing)
        self._solve(self._mdp)
        self._tables: dict[int, Floats] = {}  # by the step; unlike q_values, finite where an action is masked

    def choose(self, observations: Floats, allowed: Bools | None, rng: Any = None, step: int = 0) -> Any:
        model = self._model
        aim = self._aim
        values = self._values_with((self.horizon or 0) - step - 1)
        place = model.place(observations)
        if isinstance(model, SpectralModel) and not aim.seeks:
            pairs = model.pairs(observations)
            forecast = model.forecast(*pairs)
            if aim.reward is not None:
                forecast = forecast._replace(rewards=aim.reward(*pairs))
            scores = forecast.backups(values, aim.gamma).reshape(len(observations), -1)
            scores += place.mix(self._leaving) * (self._beyond - scores)
        else:
            if step not in self._tables:
                self._tables[step] = self._mdp.backups(values, aim.gamma).reshape(self._leaving.shape)
            scores = place.mix(self._tables[step])
        if rng is not None:
            scores *= 1 + NEGLIGIBLE**2 * rng.random(scores.shape)
        if allowed is None:
            allowed = model.allowed[place.indices[0]]
        return model.choices.actions[np.where(allowed, scores, -np.inf).argmax(axis=1)]


class LookaheadPlan(VectorPlan):
    """A beam search follows the learned step from the very observation, with no blur, for a few moves."""

    _model: DeterministicModel

    def __init__(self, model: DeterministicModel, aim: Aim) -> None:
        super().__init__(model, aim, model.action_repeat(aim.foresight))
        self._discounts = np.power(aim.gamma, np.arange(self.hold), dtype=float)
        self._finer = Choices(model.choices.spaces, _MOST_FIRSTS)
        self._masked = not model.allowed.all()
        moves = self._moves(model.points, model.choices, self.hold)
        if model.can_end and self._paid.min() >= 0 and not aim.seeks:
            # Where lasting pays, a place that was never seen may be one more ending.
            self._leave(moves, _CAUTION * unfamiliarity(model.support(moves.place).sum(axis=1)))
        self._solve(Forecast(moves.place.matrix(len(model.points)), moves.rewards, moves.continuing))

    def _moves(self, points: Singles, choices: Choices, most_steps: int) -> Moves:
        """Each choice from each point, with the rewards of the aim."""
        model = self._model
        aim = self._aim
        moves = model.move(points, choices.codes, self._discounts[:most_steps], aim.reward)
        if not (aim.seeks or aim.pessimism):
            return moves
        nearest_choices = model.choices.indices(choices.actions) if choices is self._finer else slice(None)
        tries = model.support(model.index.locate(points))[:, nearest_choices].ravel()
        if aim.pessimism:
            backing = np.minimum(tries, model.support(moves.place).sum(axis=1))
            self._leave(moves, unfamiliarity(GENERALISATION * backing / aim.pessimism))
            return moves
        # A move that was often tried and still seems to lead somewhere new has run into something. One that
        # was hardly tried may not end the episode as predicted, and only trying will tell.
        untried = 1 / (1 + tries / _TRIES)
        moves.continuing += (1 - moves.continuing) * untried
        moves.rewards = moves.continuing * untried * model.remoteness(moves.place)
        return moves

    def _leave(self, moves: Moves, chances: Floats) -> None:
        """Make the moves leave the model with these chances."""
        moves.rewards += self._discount * self._beyond * moves.continuing * chances
        moves.continuing *= 1 - chances

    def choose(self, observations: Floats, allowed: Bools | None, rng: Any = None, step: int = 0) -> Any:
        model = self._model
        count = len(observations)
        points = model.coordinates.points(observations)
        if allowed is None and self._masked:
            allowed = model.allowed[model.index.labels(points)]
        firsts = self._finer if rng is None else model.choices
        left = self.horizon - step if self.horizon else _DEPTH * self.hold
        moves = self._moves(points, firsts, left)
        earned = moves.rewards if allowed is None else np.where(allowed.ravel(), moves.rewards, -np.inf)
        weights = self._discount * moves.continuing
        roots = kept = np.arange(len(earned))
        for depth in range(1, _DEPTH + 1):  # each extends the best sequences by every choice
            left = max(left - self.hold, 0)
            is_last = depth == _DEPTH or self._aim.seeks or not left
            if is_last or depth > 1 or len(firsts) > _WIDTH:  # few first moves are all kept, unranked
                scores = (earned + weights * moves.place.mix(self._values_with(left))).reshape(count, -1)
                starts = np.arange(0, scores.size, scores.shape[1])
                if is_last:
                    break
                width = max(_WIDTH, math.isqrt(len(firsts))) if depth == 1 else _WIDTH
                kept = (starts[:, None] + (-scores).argsort(kind="stable")[:, :width]).ravel()
            moves = self._moves(moves.points.take(kept, axis=0), model.choices, left)
            parents = kept.repeat(len(model.choices))
            roots = roots[parents]
            weights = weights[parents]
            earned = earned[parents] + weights * moves.rewards
            weights *= self._discount * moves.continuing
        return firsts.actions[roots[starts + scores.argmax(axis=1)] % len(firsts)]


def policy_values(model: FiniteModel, policy: Callable[[Floats], Any], aim: Aim) -> Floats:
    """(K,), the value at each landmark of a policy from observations to actions, from the first step on."""
    length = 1
    if isinstance(model, DeterministicModel):
        longest = 2 * model.action_repeat(aim.foresight)
        length = max(h for h in range(1, longest + 1) if (aim.horizon or h) % h == 0)
        kernel, rewards, continuing = model.follow(policy, aim.gamma ** np.arange(0.0, length)).by_action(1)
        actions = np.zeros(len(model.points), np.int64)
    else:
        kernel, rewards, continuing = model.mdp.by_action(len(model.choices))
        actions = model.choices.indices(policy(model.landmarks))
    moves = aim.horizon and aim.horizon // length
    values = evaluate(kernel, rewards, actions, aim.gamma**length, horizon=moves, continuing=continuing)
    return values[0] if moves else values

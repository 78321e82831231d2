"""Fitted Q evaluation on a table, with a delta-method interval.

With counts in place of the kernel, V = r + γ·P·V is solved exactly. To first order its error is that of each
pair's mean backup r + γ·V(s′), times the pair's discounted visits d, so the variance is Σ d²·σ²/N (Mannor,
Simester, Sun and Tsitsiklis 2007, "Bias and Variance Approximation in Value Function Estimates"). A pair with
no sample leaves the data, and earns the least or the most that any return could be: worst-case bounds for
missing outcomes (Manski 1990, "Nonparametric Bounds on Treatment Effects").
"""

import functools
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lowrank_envs.record import Transitions
from lowrank_envs.support.checks import Bools, Floats, Ints

from ...planning.operator import Operator
from ...spectral.splits import CLEAR
from ...transitions.counts import count_matrix
from ..tabular.experience import Experience, Outcomes
from .result import N_FOLDS, PolicyValue, Question, follows_plan, select, start_variance

_TOLERANCE = 1e-11  # of the linear solves
_FEWEST_IN_A_LOOP = 10  # samples beyond one for each state, before a loop is believed to have no way out
_UNLUCKY = 0.01  # an action that a policy would miss less often than this was not missed by chance


class Chain:
    """The Markov reward process that a policy makes of counted steps.

    Args:
        outcomes: the steps.
        weights: (S, A) probabilities of pairs that have samples. What a row lacks of one leaves the data.
        terminal: (S,), the states in which nothing more happens.
        gamma: the discount.

    Attributes:
        moves: (S, S), the discounted chance of each move.
        exits: (S,), the chance of leaving the data at once.
        luck: Σ d·σ/√N in the last ``value``: its error if each pair were a standard error too high.
    """

    def __init__(self, outcomes: Outcomes, weights: Floats, terminal: Bools, gamma: float) -> None:
        self._outcomes = outcomes
        self._pairs = outcomes.states * weights.shape[1] + outcomes.actions
        self._visits = np.bincount(self._pairs, outcomes.counts)[self._pairs]
        self._shares = weights.ravel()[self._pairs] * outcomes.counts / self._visits
        self._discounts = gamma * ~outcomes.terminated
        self._size = len(weights)
        self._shares[self._traps(gamma)[outcomes.states]] = 0
        self.moves = self._matrix()
        lacking = 1 - self._by_state(1.0)
        self.exits = lacking * (lacking > _TOLERANCE) * ~terminal
        self.luck = 0.0

    def _matrix(self) -> sparse.csr_array:
        chances = self._shares * self._discounts
        moves = count_matrix(self._outcomes.states, self._outcomes.next_states, chances, (self._size,) * 2)
        moves.eliminate_zeros()
        return moves

    def _traps(self, gamma: float) -> Bools:
        """The states of closed classes that a few random steps made, or that have no value with γ = 1."""
        outcomes = self._outcomes
        count, classes = connected_components(self._matrix(), connection="strong")
        own = classes[outcomes.states]
        staying = self._shares * ((own == classes[outcomes.next_states]) & ~outcomes.terminated)
        sizes = np.bincount(classes)
        closed = np.bincount(own, staying, count) > sizes - 1e-6
        thin = np.bincount(own, outcomes.counts * (staying > 0), count) < sizes + _FEWEST_IN_A_LOOP
        is_random = (outcomes.counts < self._visits).any()
        return (closed & ((thin & is_random) | (gamma == 1)))[classes]

    def _by_state(self, amounts: Floats | float) -> Floats:
        return np.bincount(self._outcomes.states, self._shares * amounts, self._size).astype(float)

    def exit_chances(self) -> Floats:
        """(S,), the discounted chance of ever leaving the data."""
        return _accumulate(self.moves, self.exits)

    def value(self, question: Question) -> PolicyValue:
        """The value from the question's starts."""
        starts = question.starts
        outcomes = self._outcomes
        occupancy = _accumulate(self.moves.T.tocsr(), starts / starts.sum())
        earned = _accumulate(self.moves, self._by_state(outcomes.reward_means))
        exit_chances = self.exit_chances()
        backed = np.average(earned, weights=starts)
        lost = np.average(exit_chances, weights=starts)
        lost *= lost > np.sqrt(_TOLERANCE)
        ends = []
        for extreme, side in (question.least, -1), (question.most, 1):
            values = earned + np.nan_to_num(extreme, posinf=0, neginf=0) * exit_chances
            variance = self._variance(values, occupancy)
            if question.sampled:
                variance += start_variance(values, starts, values[outcomes.states].var())
            ends.append(backed + (lost and lost * extreme) + side * question.z * np.sqrt(variance))
        steps = occupancy @ self._by_state(1.0)
        unbacked_steps = lost / max(np.average(1 - self._discounts, weights=outcomes.counts), _TOLERANCE)
        support = steps / (steps + unbacked_steps) if lost else 1.0
        low, high = ends
        return question.answer(backed / max(1 - lost, _TOLERANCE), low, high, float(np.clip(support, 0, 1)))

    def _variance(self, values: Floats, occupancy: Floats) -> float:
        """Σ d²·σ²/N. The σ² of a pair counts that of all pairs as one more sample, since most have few."""
        outcomes = self._outcomes
        counts = outcomes.counts
        backups = outcomes.reward_means + self._discounts * values[outcomes.next_states]
        means = np.bincount(self._pairs, counts / self._visits * backups)[self._pairs]
        squares = (backups - means) ** 2 + outcomes.reward_variances
        overall = np.cov(backups, aweights=counts, ddof=0)
        freedom = counts @ np.maximum(1 - 1 / self._visits, 0)
        pooled = (counts @ squares + overall) / (freedom + 1)
        influences = occupancy[outcomes.states] * self._shares / counts
        self.luck = float(counts @ (influences * np.sqrt(counts @ squares / (freedom + 1) / self._visits)))
        return float(counts @ (influences**2 * (squares + pooled / np.maximum(self._visits, 1))))


def _accumulate(moves: sparse.csr_array, gains: Floats) -> Floats:
    """Solve x = gains + moves·x."""
    if not gains.any():
        return gains
    return Operator.of_rows(moves).accumulate(np.ones((1, len(gains))), gains, _TOLERANCE)


def backed_part(policy: Floats, visits: Floats) -> Floats:
    """The (S, A) probabilities of a policy, without the pairs of which the log has no sample.

    A log misses some rare actions of the very policy that made it. As far as the policy's unseen actions are
    no more than that, they are missing at random, and its other rare actions stand in for them, weighted by
    the odds of being missed (as in Horvitz and Thompson 1952). A deterministic policy has no such actions.
    """
    totals = visits.sum(axis=1, keepdims=True)
    missing = np.maximum(1 - policy, 0) ** totals  # the chance of no sample, had this policy made the log
    rare = policy * (missing > _UNLUCKY)
    unseen = rare * (visits == 0)
    expected = totals * rare * missing
    deviation = np.sqrt((expected * totals * rare * (1 - missing)).sum())
    missed = max((totals * unseen).sum(), _TOLERANCE)
    by_chance = min((expected.sum() + CLEAR * deviation) / missed, 1)
    by_chance *= missed < expected.sum() + 2 * CLEAR * deviation  # past this, another policy made the log
    seen = policy * (visits > 0)
    odds = seen * np.maximum(missing, _TOLERANCE) / np.maximum(1 - missing, _TOLERANCE)
    odds /= np.maximum(odds.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return seen + by_chance * unseen.sum(axis=1, keepdims=True) * odds


class CountedLog:
    """Evaluates (S, A) policies on the steps that a learner has counted."""

    def __init__(self, experience: Experience) -> None:
        self._experience = experience
        self._outcomes = experience.outcomes()

    def chain(self, policy: Floats, gamma: float) -> Chain:
        """What the policy makes of all the steps."""
        experience = self._experience
        return Chain(self._outcomes, backed_part(policy, experience.visits), experience.terminal, gamma)

    def logged_value(self, question: Question) -> PolicyValue:
        """Of the policy that made the log, whose choice of action is one more source of noise."""
        terminal = self._experience.terminal
        merged = self._outcomes._replace(actions=0 * self._outcomes.actions)
        return Chain(merged, np.ones((len(terminal), 1)), terminal, question.gamma).value(question)

    def value(self, policy: Floats, question: Question, plan: Ints, blank: Callable[[], Any]) -> PolicyValue:
        """By cross-fitting if the policy follows the ``plan``, which a ``blank`` learner makes of the steps.

        A log in which most steps are repeats, and no repeat differs, holds no luck to select.
        """
        whole = self.chain(policy, question.gamma)
        in_sample = whole.value(question)
        visits = self._experience.visits
        rewards = self._outcomes.reward_means
        exact = self._outcomes.reward_variances.max() <= _TOLERANCE * np.ptp(rewards) ** 2
        if exact and len(rewards) == np.count_nonzero(visits) <= visits.sum() / 2:
            return in_sample
        steps, folds = _thinned(self._outcomes)
        plan_without = functools.cache(lambda fold: self._plan(blank(), select(steps, folds != fold)))
        states = np.arange(len(plan))
        agreement = policy[states, plan]
        contested = (plan_without(fold) != plan for fold in range(N_FOLDS))
        if not follows_plan(agreement, visits.sum(axis=1), contested):
            return in_sample
        policies = np.tile(policy, (N_FOLDS, 1, 1))
        for fold, refitted in enumerate(policies):
            refitted[states, plan] = 0
            refitted[states, plan_without(fold)] += agreement
        held_out = self._held_out(_in_copy(steps, folds * len(plan)), np.vstack([*policies]), whole, question)
        return question.cross_fitted(in_sample, held_out, whole.luck)

    def _plan(self, learner: Any, steps: Outcomes) -> Ints:
        """Each outcome is told in two halves, one deviation above and below its mean reward."""
        allowed = self._experience.masks.allowed
        ends = steps.terminated, np.zeros_like(steps.terminated)
        samples = Transitions(steps.actions, steps.reward_means, steps.states, steps.next_states, *ends)
        if not allowed.all():
            samples = samples._replace(allowed=allowed[steps.states])
        if len(steps.counts):
            for shift in np.sqrt(steps.reward_variances), -np.sqrt(steps.reward_variances):
                learner.absorb(samples._replace(rewards=steps.reward_means + shift), steps.counts / 2)
        return learner.policy

    def _held_out(self, steps: Outcomes, policy: Floats, whole: Chain, question: Question) -> PolicyValue:
        """The mean value of the folds, each with its own steps and policy on its own copy of the states.

        Where a fold does not back its policy, all the log's steps in that state stand in, as one more action.
        """
        size, n_actions = self._experience.visits.shape
        terminal = np.tile(self._experience.terminal, N_FOLDS)
        steps = select(steps, policy[steps.states, steps.actions] > 0)
        weights = np.zeros((len(policy), n_actions + 1))
        weights[steps.states, steps.actions] = policy[steps.states, steps.actions]
        lacking = Chain(steps, weights, terminal, question.gamma).exits
        weights[lacking == 1] = 0
        weights[:, -1] = lacking
        weights *= np.tile(1 - whole.exits, N_FOLDS)[:, None]
        folds, rows = np.nonzero(lacking.reshape(N_FOLDS, size)[:, self._outcomes.states])
        stand_ins = _in_copy(select(self._outcomes, rows), folds * size)
        steps = Outcomes._make(map(np.append, steps, stand_ins._replace(actions=0 * rows + n_actions)))
        question = question.of_folds()._replace(starts=np.tile(question.starts, N_FOLDS) / N_FOLDS)
        return Chain(steps, weights, terminal, question.gamma).value(question)


def _in_copy(steps: Outcomes, offsets: Ints) -> Outcomes:
    return steps._replace(states=steps.states + offsets, next_states=steps.next_states + offsets)


def _thinned(outcomes: Outcomes) -> tuple[Outcomes, Ints]:
    """Deal the steps of each outcome into folds at random; gives the parts, and the fold of each.

    Single rewards are not kept, so the mean of a part is drawn from its normal distribution given the total
    (data thinning: Neufeld, Dharamshi, Gao and Witten 2024, arXiv:2301.07276).
    """
    rng = np.random.default_rng(zlib.crc32(outcomes.counts.tobytes()))  # a fixed seed would bias small logs
    samples = np.maximum(np.rint(outcomes.counts), 1)
    sizes = rng.multinomial(samples.astype(np.int64), np.full(N_FOLDS, 1 / N_FOLDS))
    rows, folds = np.nonzero(sizes)
    sizes = sizes[rows, folds]
    pairs = outcomes.states * (outcomes.actions.max() + 1) + outcomes.actions
    unbiasing = np.bincount(pairs, samples) / np.maximum(np.bincount(pairs, samples - 1), 1)
    variances = (outcomes.reward_variances * unbiasing[pairs])[rows]
    noise = rng.standard_normal(len(rows)) * np.sqrt(variances / sizes)
    noise -= (np.bincount(rows, sizes * noise) / samples)[rows]
    parts = select(outcomes, rows)
    return parts._replace(
        counts=parts.counts * sizes / samples[rows],
        reward_means=parts.reward_means + noise,
        reward_variances=variances * (1 - 1 / sizes),
    ), folds

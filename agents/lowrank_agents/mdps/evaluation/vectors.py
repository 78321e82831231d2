"""The value of a policy on vector observations, and how much of it the steps back."""

import functools
from typing import Any

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support.checks import Floats

from ...spectral.splits import CLEAR, folds
from ..continuous.functions import batched_policy
from .features import SAMPLE, Policy, features, nystrom
from .lstd import LSTD
from .result import N_FOLDS, PolicyValue, Question, follows_plan, select, start_variance

_MOST_STEPS = 100_000  # in one fit, which then holds up to 1.6 GB


class VectorLog:
    """Evaluates policies on the steps of a learner, from the (k, d) starts of a question."""

    def __init__(self, learner: Any, question: Question) -> None:
        self._learner = learner
        self._steps = learner.transitions()
        self._question = question._replace(starts=question.starts[_some(len(question.starts), _MOST_STEPS)])

    def value(self, given: Any) -> PolicyValue:
        """Of a user's policy: by cross-fitting if it follows the learner's plan, or else on all the steps."""
        question = self._question
        policy = self._batched(given)
        episodes = self._learner.episodes()
        count = len(episodes)
        if count < 2 * N_FOLDS:
            return question.answer(0.0, -np.inf, np.inf, 0.0)
        fit, exit_chances = self.assess(given)
        lost = float(exit_chances.mean().clip(0, 1))
        in_sample = _pooled([fit], lost, question)
        if np.bincount(episodes).max() > count / (2 * N_FOLDS):  # runs of steps then stand for episodes
            episodes = np.arange(count) * (2 * N_FOLDS) // count
        fold_of = folds(episodes.max() + 1, N_FOLDS)[episodes]

        @functools.cache
        def plan_without(fold: int) -> Policy:
            learner = self._learner.blank()
            learner.absorb(select(self._steps, fold_of != fold))
            return self._batched(learner.plan())

        plan = self._batched(self._learner.plan())
        probes = self._steps.states[_some(count, SAMPLE)]
        planned = plan(probes)
        agreement = _same(policy(probes), planned)
        contested = (~_same(plan_without(fold)(probes), planned) for fold in range(N_FOLDS))
        if not follows_plan(agreement, np.ones(len(probes)), contested):
            return in_sample
        fits = []
        for fold in range(N_FOLDS):
            refitted = plan_without(fold)
            if not agreement.all():
                refitted = functools.partial(_with_other_plan, policy, plan, refitted)
            fits.append(self._fit(select(self._steps, fold_of == fold), refitted))
        return question.cross_fitted(in_sample, _pooled(fits, lost, question.of_folds()))

    def assess(self, given: Any) -> tuple[LSTD, Floats]:
        """The fit on all the steps, and (k,), the discounted chance of leaving them from each start."""
        fit = self._fit(self._steps, self._batched(given))
        needed = 1.0  # effective episodes
        if len(np.unique(self._steps.rewards[~self._steps.terminated])) == 1:
            # Only endings matter, and one may have been too rare to be seen.
            fit.squared_error += (fit.start_values.mean() / max(fit.episodes, 1)) ** 2
            needed = 2 * CLEAR  # with fewer, that ending could halve the value
        chances = fit.exit_chances.reshape(-1, len(self._question.starts)).mean(axis=0)
        return fit, np.maximum(chances, 1 - fit.episodes / needed)

    def _fit(self, steps: Transitions, policy: Policy) -> LSTD:
        """Sharp values need a second kernel, on afterstates. Elsewhere it only makes LSTD less stable."""
        steps = select(steps, _some(len(steps.rewards), _MOST_STEPS))
        starts = np.tile(self._question.starts, (-(-SAMPLE // len(self._question.starts)), 1))
        discounts = np.where(steps.terminated, 0.0, min(self._question.gamma, 1 - 1e-9))
        columns, afterstates = features(steps, starts, policy, self._learner.spaces.n_actions)
        fit = LSTD(columns, afterstates, steps.rewards, discounts)
        if not fit.is_coarse:
            return fit
        columns = np.hstack([columns, nystrom(afterstates, len(discounts))])
        return LSTD(columns, afterstates, steps.rewards, discounts)

    def _batched(self, given: Any) -> Policy:
        return batched_policy(given, self._learner.spaces, self._steps.states)


def _pooled(fits: list[LSTD], lost: float, question: Question) -> PolicyValue:
    """From fits on disjoint steps, weighted by effective size, and the chance of leaving the data."""
    sizes = np.array([fit.episodes for fit in fits]) + 1e-9
    shares = sizes / sizes.sum()
    values = shares @ [fit.start_values for fit in fits]
    estimate = float(np.clip(values.mean(), question.least, question.most))
    variance = shares**2 @ [fit.squared_error for fit in fits]
    if question.sampled:
        counts = np.full(len(values), len(question.starts) / len(values))
        variance += start_variance(values, counts, fits[0].spread)
    low = estimate - question.z * np.sqrt(variance) - (lost and lost * (estimate - question.least))
    high = estimate + question.z * np.sqrt(variance) + (lost and lost * (question.most - estimate))
    return question.answer(estimate, low, high, 1 - lost)


def _with_other_plan(policy: Policy, plan: Policy, other: Policy, observations: Floats) -> Any:
    """The policy's actions, with those of the other plan wherever it follows the first."""
    actions = policy(observations)
    return np.where(_same(actions, plan(observations)), other(observations).T, actions.T).T


def _same(actions: Any, others: Any) -> Any:
    return np.isclose(actions, others).reshape(len(actions), -1).all(axis=1)


def _some(count: int, most: int) -> Any:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])

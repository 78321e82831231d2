"""How good a combination is: its mean result over the blocks, weighed by the chance that its run succeeds.

With p the chance of success, μ the mean result and w the worst result so far, its value is p·μ + (1 − p)·w.
The model of p is that of the results, fitted to whether each run gave one. Its nearest relative is the
classifier of Gelbart, Snoek and Adams (2014), "Bayesian optimization with unknown constraints",
https://arxiv.org/abs/1403.5607.
"""

import copy
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from lowrank_envs.support.checks import Bools, Floats, Ints

from ..rewards.estimators import estimate_observations
from ..rewards.observations import Observations
from .factor import Factor
from .region import Region, Score
from .space import Space
from .trials import TrialLog

FEWEST_TO_FOLLOW = 4  # fewer results, or fewer failures, show no pattern that is worth following
MANY_RESULTS = 200  # by now a signal would show; before, one rare hit is worth following
CANDIDATES = 4096  # the most arms, beyond a batch, that are compared for it
CANDIDATE_WORK = 1 << 20  # the most that their number times the results may be
BACKGROUNDS = 16  # settings of the other factors over which a quick estimate is averaged


class Objective:
    """The models behind every pick and estimate, from two results or more. Arms are of the chosen factors.

    Attributes:
        sign: 1 to maximise, -1 to minimise.
        fit: the estimator of the results, under what the user has ``asserted``.
        seen: the results.
        model: their estimate.
        success: the model of whether a run succeeds; None until a few have failed.
        ranked: the arms that have a result, the best first.
        failed: those that were run, and have none.
        unconfirmed: those whose latest result is extreme, and was not repeated. Penalties need no repeat.
        blocks: the arms of the blocks to average over.
        too_early: whether there are too few results to follow.
        guides: whether batches should follow the results, and not just cover the levels.
        failures_have_pattern: whether runs clearly fail more often in some places.
    """

    def __init__(self, space: Space, trials: TrialLog, sign: int, **asserted: Any) -> None:
        arms = space.arms(trials.entries)
        levels = list(map(Factor.covariance, space.factors, space.descriptors))
        ran = ~np.isnan(trials.results)
        self.sign = sign
        self.fit = partial(estimate_observations, levels=levels, sign=sign, **asserted)
        self.seen = seen = Observations.of(space.shape, arms[ran], trials.results[ran], trials.weights[ran])
        self.model = self.fit(seen=seen)
        ran &= ~np.isin(arms, self.model.penalised)
        self.success = None
        if np.sum(~ran) >= FEWEST_TO_FOLLOW:
            outcomes = Observations.of(space.shape, arms, 1.0 * ran, trials.weights)
            self.success = estimate_observations(outcomes, levels=levels)
        chosen = space.arms(trials.entries, space.chosen)
        scores = sign * trials.results[ran]
        self._worst = scores.min()
        self.ranked = pd.unique(chosen[ran][np.argsort(-scores, kind="stable")])
        self.failed = np.setdiff1d(chosen, self.ranked)
        extreme = ran & np.isin(arms, np.intersect1d(self.model.outliers, seen.arms[seen.counts == 1]))
        latest = ~pd.Series(chosen).duplicated(keep="last").to_numpy()
        self.unconfirmed = self.ranked[np.isin(self.ranked, chosen[extreme & latest])]
        self.blocks = np.unique(arms - chosen)
        is_young = seen.total < MANY_RESULTS
        self.too_early = is_young and seen.size < FEWEST_TO_FOLLOW
        self.guides = not self.too_early and (self.model.has_signal or (is_young and np.ptp(seen.means) > 0))
        self.failures_have_pattern = self.success is not None and self.success.has_signal

    def within(self, given: Ints, averaged: Bools) -> Self:
        """Over the ``given`` arms of some blocks, crossed with those seen of the ``averaged`` ones."""
        others = np.unique(np.ravel_multi_index(self.seen.levels * averaged[:, None], self.seen.shape))
        narrowed = copy.copy(self)
        narrowed.blocks = np.add.outer(given, others).ravel()
        return narrowed

    def over_blocks(self, read: Score, arms: Ints) -> Floats:
        """The average of what ``read`` gives for each arm in each block."""
        return sum((read(arms + block) for block in self.blocks), np.zeros(1)) / len(self.blocks)

    def chance(self, arms: Ints) -> Floats:
        """That a run of each arm succeeds."""
        if self.success is None:
            return np.ones(len(arms))
        return self.over_blocks(self.success.typical, arms).clip(0, 1)

    def value(self, arms: Ints, read: Score | None = None) -> Floats:
        """The value of each arm, times ``sign``; ``read`` may estimate its mean. A failure may well recur."""
        means = self.sign * self.over_blocks(read or self.model.means, arms)
        chances = np.minimum(self.chance(arms), np.where(np.isin(arms, self.failed), 0.5, 1.0))
        return means - (1 - chances) * np.maximum(means - self._worst, 0)

    def shortlist(self, region: Region, count: int, rng: np.random.Generator) -> Ints:
        """More than ``count`` open arms, by a quick estimate of their value."""
        quick = copy.copy(self)
        quick.blocks = rng.permutation(self.blocks)[:BACKGROUNDS]
        count += min(CANDIDATES, CANDIDATE_WORK // self.seen.size)
        return region.highest(partial(quick.value, read=self.model.typical), count, self.ranked, rng)

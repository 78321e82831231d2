"""The posterior of each backup r + γ·V(s′), which serves every plan: to earn, to explore, or from a log.

A backup has two parts, each pooled as ``pooling`` describes, at given values V:

- The reward with the ending, sampled as r − γ·V(s) where the episode ends and else as r. It is drawn toward
  the state's other actions, or toward the same action in the state's block.
- The move, sampled as V(s′) where the episode goes on. It is drawn toward the state's other actions, unless
  the low-rank fit predicts it better.

The weights do not depend on V once they are fitted, so the posterior means are the backups of an MDP. This
joint use is our own; its nearest relative is the posterior over Q-values of Dearden, Friedman and
Andre (1999, "Model-Based Bayesian Exploration").
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lowrank_envs.support.checks import Bools, Floats, Ints

from ...planning.operator import Operator, operator_of
from ...planning.problem import ROUNDING, Problem
from ...transitions.kernel import KernelEstimate
from .experience import Experience
from .pooling import CellSums, Pooling, pool, ratio, totals

_FIT_ERROR = 3.0  # over n + 1, the error of a fit's row that rests on n samples, in deviations of one sample


class LowRankPrior(NamedTuple):
    """What a fit of the kernel says beyond the counts.

    Attributes:
        kernel: the fit.
        strengths: (A,), what its factors are worth in a row, in samples.
        worth: (S, A), the samples that each of its rows rests on, the row's own among them.
        borrowed: (S, A), those of them that came from other rows.
        blocks: (S,), the block of each state, if it found blocks. The states never seen make one more.
    """

    kernel: Operator
    strengths: Floats
    worth: Floats
    borrowed: Floats
    blocks: Ints | None


def prior_of(fit: KernelEstimate) -> LowRankPrior | None:
    """The prior that a fit gives; none if it is plain counts."""
    if not any(estimate.rank for estimate in fit.estimates):
        return None
    blocks = None
    if fit.shared == "both" and fit.memberships is not None:
        weights = fit.memberships
        blocks = np.where(weights.any(axis=1), weights.argmax(axis=1), weights.shape[1])
    strengths = np.array([estimate.strength for estimate in fit.estimates])
    borrowed = np.maximum(fit.worth - np.transpose([estimate.visits for estimate in fit.estimates]), 0)
    return LowRankPrior(operator_of(fit.estimates), strengths, fit.worth, borrowed, blocks)


class PooledOperator(Operator):
    """A kernel in which action a is itself with the chance own[s, a], and else drawn from weights[s]."""

    def __init__(self, kernel: Operator, own: Floats, weights: Floats) -> None:
        super().__init__(kernel.direct, kernel.left, kernel.right)
        self._own = np.ascontiguousarray(own.T)
        self._rest = 1 - self._own
        self._weights = np.ascontiguousarray(weights.T)

    def expect(self, values: Floats) -> Floats:
        expected = super().expect(values)
        return self._own * expected + self._rest * (self._weights * expected).sum(axis=0)

    def accumulate(self, weights: Floats, gains: Floats, tolerance: float) -> Floats:
        taken = weights * self._own + self._weights * (weights * self._rest).sum(axis=0)
        return super().accumulate(taken, gains, tolerance)


class BackupPosterior:
    """The MDP of the posterior means, and how uncertain each of its backups is. Tables are (S, A).

    Args:
        experience: with at least one sample.
        prior: from a fit to some or all of it.
        values: (S,), the V at which the weights are fitted.
        gamma: the discount.
        shrink_moves: False takes the moves of the fit, or of the counts, as they are.
        kinds: the kind of each pair, by which the spread of its backup may differ; by default, its action.

    Attributes:
        rewards, continuing, kernel: the MDP.
        prior: the one given, unless a state's other actions predict a pair's move better than it does.
        known: the pairs that have a sample's worth of evidence, their own or borrowed.
        of_rewards, of_moves: how each of the two parts was pooled, with its posterior variances.
    """

    def __init__(
        self,
        experience: Experience,
        prior: LowRankPrior | None,
        values: Floats,
        gamma: float,
        shrink_moves: bool = True,
        kinds: Ints | None = None,
    ) -> None:
        self.prior = prior
        self.values = values
        self.experience = experience
        self._states, self._actions = np.indices(experience.visits.shape)
        self._kinds = self._actions if kinds is None else kinds
        self.of_moves = self._pool_moves(shrink_moves)
        self.of_rewards = self._pool_rewards(-gamma * values[:, None])
        self.known = (experience.visits > 0) | (self.prior is not None and self.prior.worth >= 1)

    def choices(self, caution: float = 1.0) -> Bools:
        """The known pairs, and others whose reward beats theirs by so many deviations of the move."""
        allowed = self.experience.masks.allowed
        best_known = self.rewards.max(axis=1, where=allowed & self.known, initial=-np.inf, keepdims=True)
        margin = caution * np.sqrt(self.of_moves.variances) + ROUNDING * np.abs(self.rewards)
        return allowed & (self.known | (self.rewards - margin > best_known))

    def problem(self, gamma: float, horizon: int | None, choices: Any = None, penalty: Any = 0.0) -> Problem:
        """Planning in the posterior means, among these (S, A) choices, with a penalty off the rewards."""
        rewards = self.rewards - penalty
        continuing = self.continuing
        if gamma == 1 and horizon is None and self.experience.ended_in.any():
            # Where the samples show no way to an end, an untried action may be one.
            reliable = self.choices()
            problem = Problem(self.kernel, rewards, gamma, None, continuing * ~self._lost[:, None])
            trapped = ~problem.reaches(self._lost | (reliable & (continuing < 1)).any(axis=1), reliable.T)
            has_untried = (self.experience.masks.allowed & ~self.known).any(axis=1)
            stops = (self._lost | trapped & has_untried)[:, None]
            rewards = rewards + stops * continuing * self.values[self._worst]
            continuing = continuing * ~stops
        return Problem(self.kernel, rewards, gamma, horizon, continuing, choices)

    def _pool_rewards(self, on_ending: Floats) -> Pooling:
        """Set ``rewards`` and ``continuing``. One set of weights serves both, unless rewards are exact."""
        experience = self.experience
        paid = experience.reward_moments()
        ended = CellSums(paid.counts, experience.endings, experience.endings)
        if paid.noise or not ended.sums.any():
            pooling, (rewards, ending) = self._pool_twice(experience.reward_moments(on_ending), paid, ended)
        else:
            exact, (rewards,) = self._pool_twice(paid, paid)
            forgone = CellSums(ended.counts, on_ending * ended.sums, on_ending**2 * ended.sums)
            pooling, (ending,) = self._pool_twice(forgone, ended)
            pooling = pooling._replace(variances=pooling.variances + exact.variances)
        alive = ~experience.terminal[:, None]
        self.rewards: Floats = alive * (rewards + (experience.origin or 0.0))
        self.continuing = np.where(alive, np.clip(1 - ending, 0, 1), 0.0)
        return pooling._replace(variances=alive * pooling.variances)

    def _pool_twice(self, cells: CellSums, *parts: CellSums) -> tuple[Pooling, list[Floats]]:
        """The means of the parts, pooled within groups as ``cells`` are, and among groups as the first is."""
        groups = self._states
        if self.prior is not None and self.prior.blocks is not None:
            by_block = self.prior.blocks[groups] * groups.shape[1] + self._actions
            in_blocks = cells.spread(by_block)
            in_states = cells.spread(groups)
            if in_blocks is not None and (in_states is None or in_blocks <= in_states):
                groups = by_block
        inner = pool(cells, groups, self._kinds)
        outer = pool(parts[0].of_groups(groups), np.zeros(groups.max() + 1, np.int64))
        pooled = []
        for part in parts:
            of_groups = totals(groups, inner.weights * part.means)
            of_groups = outer.shrink(of_groups, outer.weights @ of_groups)
            pooled.append(inner.shrink(part.means, of_groups[groups]))
        variances = inner.variances + (1 - inner.own) ** 2 * outer.variances[groups]
        return inner._replace(variances=variances), pooled

    def _pool_moves(self, shrink: bool) -> Pooling:
        """Set ``kernel``."""
        experience = self.experience
        prior = self.prior
        counts = experience.transitions.matrix()
        centred = self.values - self.values.mean()
        cells = experience.next_value_moments(counts, centred)
        going = cells.counts
        if prior is None or (shrink and np.isfinite(prior.strengths).any()):
            pooling = pool(cells, self._states, self._kinds)
            # The better predictor is the one that leaves less weight to the rows' own samples.
            if prior is None or (going * (ratio(going, going + prior.strengths) - pooling.own)).sum() > 0:
                self.prior = None
                own = pooling.own if shrink else np.sign(going)
                self._set_kernel(Operator.of_rows(counts).scaled(ratio(1.0, going)), own, pooling.weights)
                return pooling._replace(own=own)

        predicted = (prior.worth >= 1) | experience.unseen[:, None]
        # A row's own frequencies have the weight of its samples since the fit.
        since = np.where(predicted, np.rint(going + prior.borrowed - prior.worth), going)
        own = ratio(since, since + predicted * prior.worth)
        kernel = prior.kernel.scaled(predicted * (1 - own))
        kernel.add(Operator.of_rows(counts).scaled(ratio(own, going)).direct)
        moving = np.sign(predicted + going)
        weights = ratio(moving, moving.sum(axis=1, keepdims=True))
        self._set_kernel(kernel, moving, weights)
        noises = np.maximum(prior.kernel.expect(centred**2) - prior.kernel.expect(centred) ** 2, 0).T
        return Pooling(own, weights, noises * (_FIT_ERROR / (going + prior.borrowed + 1)) ** 2, noises)

    def _set_kernel(self, kernel: Operator, own: Floats, weights: Floats) -> None:
        """Pool each state's actions. A lost state, from which no move is known, leads to the worst other."""
        self._lost: Bools = weights.sum(axis=1) == 0
        self._worst = np.where(self.experience.left & ~self._lost, self.values, np.inf).argmin()
        lost = np.flatnonzero(self._lost)  # the rows of their first action, which the others follow
        jumps = (np.ones(len(lost)), (lost, np.full(len(lost), self._worst)))
        kernel.add(sparse.csr_array(jumps, (weights.size, len(weights))))
        self.kernel = PooledOperator(kernel, own, weights + self._lost[:, None] * (self._actions == 0))

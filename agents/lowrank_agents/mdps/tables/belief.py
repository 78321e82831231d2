"""What an agent believes between two fits: its current counts, with the last low-rank fit as their prior."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Bools, Floats, Ints

from ...transitions.kernel import KernelEstimate
from .dynamics import Dynamics, Rows, empty_rows, rows_of
from .experience import Experience
from .means import Means

# A fit spreads a little probability everywhere, which a plan would take for a short cut.
_NEGLIGIBLE = 0.01  # of the largest entry in its row
# Look-alikes vouch for a pair with at most this many samples, so that each is tried itself in the end.
_MOST_VOUCHED = 8.0
# The range of a row's Dirichlet concentration. Rows that have always repeated themselves may yet surprise,
# and those that never do would otherwise all seem untried.
_CONCENTRATIONS = 0.1, 1.0
# With this power, a pair tried twice no longer draws a plan away from an untried one 100 steps off.
_NOVELTY_POWER = 3
_NEW_STATE = 0.01  # the novelty of a new state in a known block, which may turn out to be no look-alike


class Prior(NamedTuple):
    """The low-rank part of a fit.

    Attributes:
        factors, laws: stochastic matrices, (A·S, K) and (K, S).
        worth: (S, A), the samples that it adds to each pair's own.
        blocks: (S,), the block of each state; empty if the fit found none.
        concentration: (A,), that of the moves between those blocks; empty likewise.
    """

    factors: Rows
    laws: Rows
    worth: Floats
    blocks: Ints
    concentration: Floats


def no_prior(n_states: int, n_actions: int) -> Prior:
    """The prior of plain counts."""
    worth = np.zeros((n_states, n_actions))
    return Prior(empty_rows(n_states * n_actions), empty_rows(0), worth, np.empty(0, np.int64), np.empty(0))


def blocks_of(kernel: KernelEstimate) -> Ints | None:
    """The likeliest block of each state, if the fit found blocks. The states never seen make one more."""
    if kernel.shared != "both" or kernel.memberships is None:
        return None
    weights = kernel.memberships
    return np.where(weights.any(axis=1), weights.argmax(axis=1), weights.shape[1])


def prior_of(kernel: KernelEstimate) -> Prior:
    """The part of a fit that pairs share, kept to the states that have been entered."""
    estimates = kernel.estimates
    n_states, n_actions = kernel.worth.shape
    worth = np.maximum(kernel.worth - np.transpose([each.visits for each in estimates]), 0)
    is_signed = any((each.row_factors < 0).any() or (each.col_factors < 0).any() for each in estimates)
    if is_signed or not worth.any():
        return no_prior(n_states, n_actions)

    entered = sum(each.counts.sum(axis=0) for each in estimates) > 0
    if all(each.col_factors is estimates[0].col_factors for each in estimates):
        laws = estimates[0].col_factors * entered
        factors = np.vstack([each.row_factors for each in estimates])
    else:
        laws = np.vstack([each.col_factors for each in estimates]) * entered
        factors = block_diag(*(each.row_factors for each in estimates))
    factors *= laws.any(axis=1)
    worth *= factors.any(axis=1).reshape(n_actions, n_states).T
    prior = no_prior(n_states, n_actions)._replace(factors=_pruned(factors), laws=_pruned(laws), worth=worth)
    blocks = blocks_of(kernel)
    if blocks is None or kernel.between is None:
        return prior
    outcomes = np.count_nonzero(kernel.between, axis=2).T
    return prior._replace(blocks=blocks, concentration=_concentration(outcomes, kernel.between.sum(axis=2).T))


def _concentration(outcomes: Ints, visits: Floats) -> Floats:
    """Each action's α, from the distinct outcomes and the samples of its rows, which lie along the first axis."""
    surprises = np.maximum(outcomes - 1, 0).sum(axis=0)
    chances = np.log(np.maximum(2 * visits - 1, 1)).sum(axis=0)  # about Σ 1/n over a row's later samples
    return np.clip((surprises + 1) / (chances + 1), *_CONCENTRATIONS)


def _pruned(laws: Floats) -> Rows:
    """Rows that sum to one, or to zero, without their negligible entries."""
    kept = laws * (laws >= _NEGLIGIBLE * laws.max(axis=1, keepdims=True, initial=0))
    sums = kept.sum(axis=1, keepdims=True)
    return rows_of(csr_array(kept / np.where(sums > 0, sums, 1)))


class Belief:
    """A view of the experience at one moment. Its tables are (S, A), and each is computed when first read.

    Args:
        experience: with at least one sample.
        prior: the last fit.

    Attributes:
        samples: what is known of each pair, in samples: its own, and those that the prior is worth.
        known: whether anything is.
    """

    def __init__(self, experience: Experience, prior: Prior) -> None:
        self.experience = experience
        self.prior = prior
        self.counts = rows_of(experience.transitions.matrix())
        self.samples = experience.visits + prior.worth
        self.known = self.samples > 0
        self._blocks = prior.blocks if len(prior.blocks) else None
        self._entries = np.bincount(self.counts.columns, self.counts.values, len(self.samples))

    @cached_property
    def rewards(self) -> Means:
        """The mean rewards."""
        return self.experience.rewards(self._blocks)

    @cached_property
    def continuing(self) -> Floats:
        """The chance that the episode goes on."""
        return self.experience.continuing(self._blocks)

    @cached_property
    def dynamics(self) -> Dynamics:
        """Of one episode. A pair that has never been seen to go on is taken to lead to the start."""
        experience = self.experience
        left = experience.visits.any(axis=1)
        starts = experience.starts() + 1e-9 * left
        total = experience.visits - experience.endings + self.prior.worth
        per_sample = self.continuing / np.where(total > 0, total, np.inf)
        return Dynamics(
            states=np.flatnonzero(~self.unseen),
            allowed=experience.masks.allowed,
            counts=self.counts,
            factors=self.prior.factors,
            laws=self.prior.laws,
            starts=starts / starts.sum(),
            own=per_sample,
            borrowed=per_sample * self.prior.worth,
            restart=self.continuing * (total <= 0),
        )

    @cached_property
    def endless_dynamics(self) -> Dynamics:
        """Of one episode after another."""
        return self.dynamics._replace(restart=self.dynamics.restart + 1 - self.continuing)

    @cached_property
    def novelty(self) -> Floats:
        """(α / (α + N))³: one for an untried pair, and soon near zero.

        Under a Dirichlet process of concentration α, the ratio is the chance that a pair with N samples next
        does something new. Each action has its own α, which is small if its outcomes repeat themselves.
        """
        concentration = self.prior.concentration
        if self._blocks is None:
            concentration = _concentration(self.outcomes, self.experience.visits)
        samples = self.tries + np.minimum(self.prior.worth, _MOST_VOUCHED)
        return (concentration / (concentration + samples)) ** _NOVELTY_POWER

    @cached_property
    def interest(self) -> Floats:
        """The novelty of a pair, and a little of that of the new states that it may lead to.

        By Good and Turing, a block yields new states about as often as states that it has yielded once.
        """
        if not self.prior.worth.any():
            return self.novelty
        nothing = np.zeros(self.samples.shape)
        to_rare = self.dynamics._replace(own=nothing, restart=nothing).expect(1.0 * self.rare)
        return np.minimum(self.novelty + _NEW_STATE * to_rare, 1)

    @cached_property
    def unseen(self) -> Bools:
        """(S,), the states that have been neither entered nor left."""
        return (self._entries == 0) & ~self.experience.visits.any(axis=1)

    @cached_property
    def rare(self) -> Bools:
        """(S,), the states that have been entered once. A state never seen is likely to resemble them."""
        return self._entries == 1

    @cached_property
    def outcomes(self) -> Ints:
        """The number of different outcomes seen, of which ending is one."""
        n_states, n_actions = self.samples.shape
        return np.diff(self.counts.starts).reshape(n_actions, n_states).T + (self.experience.endings > 0)

    @cached_property
    def tries(self) -> Floats:
        """The visits. A state that is entered only as time runs out has none, so later entries count."""
        visits = self.experience.visits
        missed = ~visits.any(axis=1) * np.maximum(self._entries - 1, 0)
        return visits + missed[:, None]

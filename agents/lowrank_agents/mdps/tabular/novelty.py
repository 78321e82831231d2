"""The chance α / (α + N) that a pair with N samples next has an outcome that it has not had.

That is the prediction of a Dirichlet process of concentration α (Blackwell and MacQueen 1973, "Ferguson
Distributions via Pólya Urn Schemes").
"""

from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats

from ...transitions.counts import count_matrix, entry_rows
from .experience import Experience
from .posterior import LowRankPrior

# Pairs that have always repeated themselves may yet surprise, and those that never do would all seem untried.
_CONCENTRATIONS = 0.05, 1.0
_MOST_BORROWED = 50.0  # samples: a soft limit, so that a wrong fit is found out
_NEW_STATE = 0.05  # what a new state that resembles others counts for, beside a new outcome


class Novelty(NamedTuple):
    """What is likely to be new.

    Attributes:
        chances: (S, A), α / (α + N).
        states: (S, A), the chance of a state never seen that resembles others, times what that counts for.
        n_outcomes: the number of distinct moves seen: between blocks, if there are any.
    """

    chances: Floats
    states: Floats | float
    n_outcomes: int


def novelty(experience: Experience, prior: LowRankPrior | None, stakes: Floats | float = 1.0) -> Novelty:
    """Fit the concentration α to the number of distinct outcomes. N includes what the prior borrows.

    ``stakes``, (S,) with a mean of one, says how much it matters to know each state.
    """
    counts = experience.transitions.matrix()
    samples = experience.tries()
    states: Floats | float = 0.0
    if prior is not None:
        # By Good and Turing, a row yields new states about as often as states that were entered once.
        states = _NEW_STATE * prior.kernel.expect((experience.entries() == 1) * stakes).T
        samples = samples + prior.borrowed / (1 + prior.borrowed / _MOST_BORROWED)
        samples[experience.unseen] = np.inf  # so that the fit's guess, and no tie, decides in a new state
    if prior is not None and prior.blocks is not None:
        actions, origins = np.divmod(entry_rows(counts), len(samples))
        rows = actions * len(samples) + prior.blocks[origins]
        counts = count_matrix(rows, prior.blocks[counts.indices], counts.data, counts.shape)
    totals = counts.sum(axis=1)
    surprises = counts.nnz - np.count_nonzero(totals)
    harmonic = np.log(np.maximum(2 * totals - 1, 1)).sum()  # about Σ 1/n over each pair's later samples
    alpha = np.clip((surprises + 1) / (harmonic + 1), *_CONCENTRATIONS)
    samples[experience.terminal] = np.inf
    return Novelty(alpha / (alpha + samples), states, counts.nnz)

"""The test that matters to a planner: does a model predict the values of held-out next states?

Log loss hardly sees a thousandth of probability spread over all states, yet to a planner that is a short cut
to the goal. The values of random rewards differ little between neighbours and much between far states, so
they show it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats

from .counts import entry_rows, scaled_rows
from .held_out import Split
from .refined import Parts

_N_REWARDS = 8
_HORIZON = 100  # steps, as under the usual discount of 0.99
_MOST_ENTRY_STEPS = 30_000_000  # the horizon is cut to this many passes over an entry: about 0.2 s
_SETTLED = 1e-3  # the variance of one more step's rewards, beside 1 for the first step's


class ValueTest:
    """Values of random rewards under the training counts, and how well plain counts predict them."""

    def __init__(self, split: Split) -> None:
        visits = split.train.sum(axis=1)
        self._tests = split.tests.where(visits[split.tests.rows] > 0)
        self._values = _random_values(split.train)
        self._errors_of_counts = self._errors(
            split.train @ self._values / np.maximum(visits, 1e-300)[:, None]
        )

    def z_score(self, actions: Sequence[Parts]) -> float:
        """By how many standard errors a model of each action's training counts beats their frequencies."""
        return self._tests.z_score(self._errors_of_counts - self._errors(_expected(actions, self._values)))

    def _errors(self, expected: Floats) -> Floats:
        return ((self._values[self._tests.cols] - expected[self._tests.rows]) ** 2).mean(axis=1)


def _expected(actions: Sequence[Parts], values: Floats) -> Floats:
    """The expected next values of each stacked row."""
    low_rank = np.vstack([part.rows @ (part.cols.T @ values) for part in actions])
    own = [np.zeros(values.shape) if part.sparse is None else part.sparse @ values for part in actions]
    return low_rank + np.vstack(own)


def _random_values(counts: csr_array) -> Floats:
    """The values (S, rewards) of the policy that was followed, as ranks, so that no outlier decides."""
    size = counts.shape[1]
    pooled = csr_array((counts.data, (entry_rows(counts) % size, counts.indices)), (size, size))
    pooled.sum_duplicates()
    visits = pooled.sum(axis=1)
    shares = visits / visits.sum()
    kernel = scaled_rows(pooled, 1 / np.where(visits > 0, visits, 1))
    expected_rewards = np.random.default_rng(0).standard_normal((size, _N_REWARDS))
    values = expected_rewards.copy()
    for _ in range(min(_HORIZON, 1 + _MOST_ENTRY_STEPS // pooled.nnz)):
        expected_rewards = kernel @ expected_rewards
        expected_rewards -= shares @ expected_rewards
        values += expected_rewards
        if (shares @ expected_rewards**2).max() < _SETTLED:
            break
    seen = np.flatnonzero(visits + pooled.sum(axis=0))
    ranks = np.full(values.shape, 0.5)
    ranks[seen] = values[seen].argsort(axis=0).argsort(axis=0) / len(seen)
    return ranks

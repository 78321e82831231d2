"""The test that matters to a planner: does a model predict the values of held-out next states?

Log loss hardly sees a thousandth of probability spread over all states, yet to a planner that is a short cut
to the goal. The values V of random rewards differ little between neighbours and much between far states, so
they show it. The test is our own; its nearest relative is the loss of value-aware model learning (Farahmand,
Barreto and Nikovski 2017, "Value-aware loss function for model-based reinforcement learning").
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats

from ...spectral.splits import CLEAR, z_score
from ..counts import count_matrix, scaled_rows
from ..estimate import TransitionEstimate
from ..factorisation.parallel import LARGE
from .split import Split

_N_REWARDS = 8
_HORIZON = 100  # steps, as under the usual discount of 0.99
_SETTLED = 1e-3  # the variance of one more step's rewards, beside 1 for the first step's
_LEAK = 1.1  # times the held-out squared change of value: smoothing alone gives about this much


class ValueTest:
    """Tests of each action's estimate from the training counts, on the values of random rewards."""

    def __init__(self, split: Split) -> None:
        train = split.train
        size = train.shape[1]
        visits = train.sum(axis=1)
        self._tests = split.tests.where(visits[split.tests.rows] > 0)
        self._states = self._tests.rows % size
        self._values = _random_values(train)
        self._reached = self._values[self._tests.cols]
        totals = train @ self._values
        own = visits[self._tests.rows, None]
        self._of_counts = totals[self._tests.rows] / own
        of_state = totals.reshape(-1, size, _N_REWARDS).sum(axis=0)[self._states]
        of_state /= visits.reshape(-1, size).sum(axis=0)[self._states, None]
        rivals = [(own * self._of_counts + k * of_state) / (own + k) for k in (0, 3, 30, 300)]
        self._of_pooled = min(rivals, key=lambda rival: self._tests.weights @ self._errors(rival))

    def gain(self, estimates: Sequence[TransitionEstimate], pooled: bool = False) -> float:
        """The standard errors by which they beat counts: plain, or shrunk toward their state's pooled row."""
        rival = self._errors(self._of_pooled if pooled else self._of_counts)
        return z_score(rival - self._errors(self._expected(estimates, self._values)), self._tests.weights)

    def error(self, estimates: Sequence[TransitionEstimate]) -> float:
        """Their squared error over the variance of the values, which is 1/12."""
        errors = self._errors(self._expected(estimates, self._values))
        return 12 * float(np.average(errors, weights=self._tests.weights))

    def leaks(self, estimates: Sequence[TransitionEstimate]) -> bool:
        """Whether their E(V′ − V)² is clearly too large, so that they move further than held-out steps do.

        More is allowed where many of those steps are new to their rows, since counts then predict little.
        """
        weights = self._tests.weights
        allowed = _LEAK + weights @ (self._tests.repeats == 0) / (weights.sum() or 1)
        left = self._values[self._states]
        squares = self._expected(estimates, self._values**2)
        changes = (squares - 2 * left * self._expected(estimates, self._values) + left**2).mean(axis=1)
        return z_score(changes - allowed * self._errors(left), weights) > CLEAR

    def _errors(self, expected: Floats) -> Floats:
        return ((self._reached - expected) ** 2).mean(axis=1)

    def _expected(self, estimates: Sequence[TransitionEstimate], values: Floats) -> Floats:
        return np.vstack([estimate.operator @ values for estimate in estimates])[self._tests.rows]


def _random_values(counts: csr_array) -> Floats:
    """The values (S, rewards) of a random walk on the moves seen, as ranks, so that no outlier decides."""
    size = counts.shape[1]
    kept = np.arange(0, counts.nnz, 1 + counts.nnz // max(LARGE, 10 * size))  # enough to connect the states
    origins = (np.searchsorted(counts.indptr, kept, side="right") - 1) % size
    links = count_matrix(origins, counts.indices[kept], counts.data[kept], (size, size))
    links += links.T
    visits = links.sum(axis=1)
    seen = np.flatnonzero(visits)
    shares = visits / visits.sum()
    walk = scaled_rows(links, 1 / np.where(visits > 0, visits, 1))
    expected_rewards = np.random.default_rng(0).standard_normal((len(visits), _N_REWARDS))
    values = expected_rewards.copy()
    for _ in range(_HORIZON):
        expected_rewards = walk @ expected_rewards
        expected_rewards -= shares @ expected_rewards
        values += expected_rewards
        if (shares @ expected_rewards**2).max() < _SETTLED:
            break
    ranks = np.full(values.shape, 0.5)
    ranks[seen] = values[seen].argsort(axis=0).argsort(axis=0) / len(seen)
    return ranks

"""Q iteration that samples only some rows and columns of a low-rank Q matrix.

After Shah et al. (2020) and Stojanovic et al. (2024). With anchor states I and anchor actions J, each backup
r + γ·V(s') is averaged on Q[I, :] and Q[:, J] alone, and the rest is completed as Q[:, J]·Q[I, J]⁺·Q[I, :].
Here that product is taken by weighted, ridged least squares, and every backup reuses all samples so far.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ..collect import Collector, Queries
from .base import CHUNK, MDPAgent, discount

_FIRST_ANCHORS = 6


class LowRankQ(MDPAgent):
    """Learns the optimal Q matrix under ``GenerativeAccess``, with no model of the pairs that it skips.

    Each epoch doubles the samples, on anchors chosen by leverage, one at random and two greedy actions. Once
    the anchors would be half of the states or of the actions, it samples every entry and completes nothing.

    Args:
        gamma: the discount.
        rank: the largest rank that Q may have. Directions that do not stand out of the noise are dropped.
        anchors: False samples every entry from the start, which is the baseline.
        n_states, n_actions: the sizes, in place of an environment.
    """

    transient = ("_latest",)

    def __init__(
        self,
        env: Any = None,
        *,
        gamma: float = 0.9,
        rank: int | None = None,
        anchors: bool = True,
        n_states: int | None = None,
        n_actions: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, n_states, n_actions, seed)
        self.gamma, shape = discount(gamma), self.shape
        self.rank = None if rank is None else checks.matrix_rank(rank, shape)
        self.anchors = bool(anchors)
        self.visits = np.zeros(shape, np.int64)
        self._sums = np.zeros((2, *shape))  # of rewards and of their squares
        self._successors = np.empty(0), np.empty(0, np.int64), np.zeros(self.visits.size + 1, np.int64)
        self._terminates = False
        self._values = np.zeros(shape[0])
        self._latest: Floats | None = None
        self._begin_epoch(*(self.rng.permutation(size)[:_FIRST_ANCHORS] for size in shape))

    @property
    def q_values(self) -> Floats:
        """The estimate of the optimal Q, (S, A), read-only; zero before any sample."""
        if self._latest is None:
            self._latest = self._iterate()[0] if self.num_timesteps else np.zeros(self.shape)
            self._latest.flags.writeable = False
        return self._latest

    @property
    def policy(self) -> Ints:
        return self.q_values.argmax(axis=1)

    def _attach(self, collector: Collector) -> None:
        if not collector.generative:
            raise ValueError("LowRankQ needs GenerativeAccess(env), as the outermost wrapper")
        super()._attach(collector)

    def _act(self, observation: Any, deterministic: bool) -> Ints:
        return self.q_values[self.spaces.states(observation)].argmax(axis=-1)

    def _begin_epoch(self, rows: Ints, cols: Ints) -> None:
        """Queue whole passes over these rows and columns. One that is listed twice gets twice the samples."""
        pairs = np.arange(self.visits.size).reshape(self.visits.shape)
        self.anchors = self.anchors and 2 * max(len(rows), len(cols)) < min(pairs.shape)
        self._queue = (
            np.concatenate([pairs[rows], pairs[:, cols]], axis=None) if self.anchors else pairs.ravel()
        )
        self._epoch_start = self.num_timesteps
        self._epoch_end = self.num_timesteps + len(self._queue) * max(
            4, self.num_timesteps // len(self._queue)
        )

    def _request(self) -> Queries:
        times = np.arange(self.num_timesteps, min(self._epoch_end, self.num_timesteps + CHUNK))
        pairs = self._queue[(times - self._epoch_start) % len(self._queue)]
        return Queries(*np.divmod(pairs, self.spaces.n_actions))

    def _absorb(self, samples: Transitions) -> None:
        pairs, going = samples.states * self.spaces.n_actions + samples.actions, ~samples.terminated
        for total, weights in zip(
            (self.visits, *self._sums), (None, samples.rewards, samples.rewards**2), strict=True
        ):
            total += np.bincount(pairs, weights, total.size).reshape(total.shape)
        seen = self._counts()
        seen += sparse.csr_array(
            (np.ones(going.sum()), (pairs[going], samples.next_states[going])), seen.shape
        )
        self._successors = seen.data, seen.indices.astype(np.int64), seen.indptr.astype(np.int64)
        self._terminates |= not going.all()
        self._latest = None
        if self.num_timesteps < self._epoch_end:
            return
        rows = cols = np.empty(0, np.int64)
        if self.anchors:
            q, left, right = self._iterate()
            self._values = q.max(axis=1)
            rows, cols = (
                self._choose(left, self.visits.min(axis=1)),
                self._choose(right, self.visits.min(axis=0)),
            )
            # An error in a greedy action's value comes back 1 / (1 - γ) times, so those are sampled too.
            cols = np.append(cols, self.rng.choice(q.argmax(axis=1), 2))
        self._begin_epoch(rows, cols)

    def _counts(self) -> Any:
        """How often each pair s·A + a led to each state without terminating."""
        return sparse.csr_array(self._successors, shape=(self.visits.size, self.spaces.n_states))

    def _choose(self, basis: Floats, weights: Ints) -> Ints:
        """One anchor at random, then each time the one of most leverage given those sampled and chosen."""
        count = max(_FIRST_ANCHORS, 2 * basis.shape[1] + 1)
        share, chosen = weights.sum() / count, [self.rng.integers(len(basis))]
        information = (basis.T * weights) @ basis + 1e-9 * np.eye(basis.shape[1])
        while len(chosen) < count:
            information += share * np.outer(basis[chosen[-1]], basis[chosen[-1]])
            leverages = (np.linalg.solve(information, basis.T).T * basis).sum(axis=1)
            chosen.append(leverages.argmax() if basis.size else self.rng.integers(len(basis)))
        return np.array(chosen)

    def _iterate(self) -> tuple[Floats, Floats, Floats]:
        """Value iteration on the samples: Q, and bases of its states and of its actions."""
        gamma, counts, seen, visits = self.gamma, self._counts(), self.visits > 0, np.maximum(self.visits, 1)
        means, squares = self._sums / visits
        extremes = np.append(means[seen], [0.0] * self._terminates) / (1 - gamma)
        low, high = extremes.min(), extremes.max()
        values, left, right = (
            self._values.clip(low, high),
            np.empty((len(seen), 0)),
            np.empty((len(seen.T), 0)),
        )
        by_row, by_col = self.visits.min(axis=1), self.visits.min(axis=0)
        for _ in range(10 + int(20 / (1 - gamma))):
            future = (counts @ values).reshape(seen.shape) / visits
            q = means + gamma * future
            if self.anchors and by_row.any() and by_col.any():
                spread = (
                    squares
                    - means**2
                    + gamma**2 * ((counts @ values**2).reshape(seen.shape) / visits - future**2)
                )
                # Pairs seen once show no spread, so until most are seen twice Q's own spread stands in.
                freedom = (visits - 1).sum()
                enough = freedom >= seen.sum()
                variance = max((spread * self.visits).sum() / freedom, 0.0) if enough else q[seen].var()
                q, left, right = _complete(q, by_row, by_col, variance, self.rank, right.shape[1])
            else:
                q[~seen] = q[seen].mean()
            q = q.clip(low, high)
            change = q.max(axis=1) - values
            if np.abs(change).max() <= 1e-6 * (1 - gamma) * (high - low) + 1e-13 * max(high, -low):
                break
            # Where nothing terminates, a constant added to V comes back times γ: sum that series at once.
            values = (
                values + change + (0 if self._terminates else gamma / (1 - gamma) * change.mean())
            ).clip(low, high)
        return q, left, right


def _complete(
    q: Floats, by_row: Ints, by_col: Ints, variance: float, most: int | None, least: int
) -> tuple[Floats, Floats, Floats]:
    """All of Q, and its two bases, from the rows and columns with that many samples in each entry.

    The anchor rows give a basis of the actions; each state's weights on it are fitted to the anchor columns.
    Taking the mean out first may add one to the rank. The rank stays at ``least``, so that iterations settle.
    """
    rows, cols = np.flatnonzero(by_row), np.flatnonzero(by_col)
    offset = q[rows].mean()
    across = (q[rows] - offset) * np.sqrt(by_row[rows])[:, None]
    down = (q[:, cols] - offset) * np.sqrt(by_col[cols])
    (right, strengths), (left, _) = (_basis(lines, variance, most, least) for lines in (across, down.T))
    design = right[cols] * np.sqrt(by_col[cols])[:, None]
    ridge = variance * by_row.sum() / np.maximum(strengths**2, 1e-300)
    weights = down @ design @ np.linalg.pinv(design.T @ design + np.diag(ridge), 1e-12, hermitian=True)
    return offset + weights @ right.T, left, right


def _basis(lines: Floats, variance: float, most: int | None, least: int) -> tuple[Floats, Floats]:
    """The right singular vectors and values that stand above noise of that variance in each entry."""
    _, strengths, directions = np.linalg.svd(lines, full_matrices=False)
    noise = 1.1 * math.sqrt(variance) * np.sqrt(lines.shape).sum() + 1e-9 * strengths[0]
    rank = max(least, min(int((strengths > noise).sum()), len(strengths) if most is None else most + 1))
    return directions[:rank].T, strengths[:rank]

"""Q iteration that samples mostly some rows and columns of a low-rank Q matrix.

With anchor states I and anchor actions J, each backup r + γ·V(s') is averaged on Q[I, :] and Q[:, J], and the
rest is completed as Q[:, J]·Q[I, J]⁺·Q[I, :]. After Shah, Song, Xu and Yang (2020, "Sample Efficient
Reinforcement Learning via Low-Rank Matrix Estimation", arXiv:2006.06135), and Stojanovic, Jedra and Proutiere
(2024, "Model-free Low-Rank Reinforcement Learning via Leveraged Entry-wise Matrix Estimation",
arXiv:2410.23434).
"""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints

from ..agent.collect import Collector, Queries
from ..planning.problem import ROUNDING
from ..spectral.splits import CLEAR
from .base import CHUNK, MDPAgent, discount
from .tabular.experience import Experience
from .tabular.pooling import PRECISION, CellSums, ratio

_FEWEST_ANCHORS = 6  # of states, and of actions: enough to find a rank of 2 or 3 at once
_FEWEST_PASSES = 4  # over the anchors in an epoch, so that their variances can be seen
_GREEDY_ANCHORS = 2  # an error in a greedy action's value comes back 1/(1 - γ) times
_CHECK_EVERY = 8  # one sample in this many checks the completion, which costs 7% in accuracy
_WIDENING = 3  # the factor by which the anchors grow when the check fails
_TOLERANCE = 1e-6  # of value iteration, as a share of the range of the rewards
_NOISE_MARGIN = 1.1  # over the largest singular value of pure noise, which is only its expectation
_CONFIRMED_AFTER = 16  # samples that an entry needs to overrule the completion alone


class _Completion(NamedTuple):
    """Q, (S, A), and what the entries' own samples say against it.

    Attributes:
        left, right: orthonormal bases of its states, (S, r), and of its actions, (A, r).
        has_failed: whether its error off the anchors is clearly above that of sampling all entries evenly.
        suspects: (S, A), the entries that seem to break the pattern.
    """

    q_values: Floats
    left: Floats
    right: Floats
    has_failed: bool
    suspects: Bools


class LowRankQ(MDPAgent):
    """Learns the optimal Q matrix under ``GenerativeAccess``, where there are many actions.

    Each epoch doubles the samples, on anchors chosen by leverage. An eighth of them go through all entries
    in turn, to check the completion. An entry that breaks the pattern is then sampled like an anchor; if many
    do, the anchors widen. Once they would be half of the states or of the actions, it samples every entry.

    Args:
        env: a Gymnasium environment under ``GenerativeAccess``, or None.
        gamma: the discount.
        rank: the largest rank that Q may have. Directions that do not stand out of the noise are dropped.
        anchors: False samples every entry from the start and completes nothing, which is the baseline.
        n_states: the number of states, in place of an environment.
        n_actions: the number of actions, likewise.
        seed: of the choice of anchors, and of the environment's first reset.

    Attributes:
        anchors: whether it still samples by anchors.
    """

    saved: ClassVar = {
        "experience": "_experience",
        "anchor_rows": "_anchor_rows",
        "anchor_cols": "_anchor_cols",
    }
    cached: ClassVar = {
        "width": "_width",
        "queue": "_queue",
        "checks": "_checks",
        "epoch_end": "_epoch_end",
    }
    transient = ("q_values",)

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
        n_states, n_actions = self.shape
        self.gamma = discount(gamma)
        self.rank = None if rank is None else checks.matrix_rank(rank, self.shape)
        self.anchors = bool(anchors)
        self._experience = Experience(n_states, n_actions)
        self._anchor_rows = np.zeros(n_states, bool)  # of any epoch
        self._anchor_cols = np.zeros(n_actions, bool)
        self._width = _FEWEST_ANCHORS
        self._checks = self.rng.permutation(n_states * n_actions)
        self._begin_epoch()

    @property
    def visits(self) -> Ints | Floats:
        """The number of samples of each state and action."""
        return self._experience.sample_counts

    @cached_property
    def q_values(self) -> Floats:
        """The estimate of the optimal Q, (S, A), read-only; zero before any sample."""
        q_values = self._solve().q_values if self.samples_seen else np.zeros(self.shape)
        q_values.flags.writeable = False
        return q_values

    @property
    def policy(self) -> Ints:
        """The best allowed action for each state, counted from zero."""
        return np.where(self._experience.masks.allowed, self.q_values, -np.inf).argmax(axis=1)

    def _attach(self, collector: Collector) -> None:
        if not collector.generative:
            raise ValueError("LowRankQ needs GenerativeAccess(env), as the outermost wrapper")
        super()._attach(collector)

    def _act(self, observation: Any, deterministic: bool) -> Ints:
        return self.policy[self.spaces.states(observation)]

    def _act_among(self, observation: Any, deterministic: bool, mask: Bools) -> Ints:
        return np.where(mask, self.q_values[self.spaces.states(observation)], -np.inf).argmax(axis=-1)

    def _request(self) -> Queries:
        if self.samples_seen >= self._epoch_end:
            self._begin_epoch()
        times = np.arange(self.samples_seen, min(self._epoch_end, self.samples_seen + CHUNK))
        checks_made = self.anchors * (times + 1) // _CHECK_EVERY
        is_check = self.anchors & ((times + 1) % _CHECK_EVERY == 0)
        queued = self._queue[(times - checks_made) % len(self._queue)]
        pairs = np.where(is_check, self._checks[checks_made % len(self._checks)], queued)
        return Queries(*np.divmod(pairs, self.shape[1]))

    def _absorb(self, samples: Transitions) -> None:
        self._experience.add(samples)
        vars(self).pop("q_values", None)

    def _solve(self) -> _Completion:
        """Value iteration that completes Q after each backup. Every backup uses all the samples."""
        experience = self._experience
        counts = experience.transitions.matrix()
        terminates = bool(experience.endings.any())
        origin = experience.origin or 0.0
        rewards = experience.reward_moments().means[experience.visits > 0] + origin
        extremes = np.append(rewards, [0.0] * terminates) / (1 - self.gamma)
        low = extremes.min()
        high = extremes.max()
        tolerance = _TOLERANCE * (1 - self.gamma) * (high - low) + PRECISION * max(high, -low)
        most = (self.rank or min(self.shape)) + 1  # taking the mean out may add one

        values = np.full(self.shape[0], low)
        rank = 0  # never falls, so that the iteration settles
        for _ in range(int(np.log(_TOLERANCE) / (self.gamma - 1))):
            centre = self.gamma * values.mean()
            backups = self._backups(counts, self.gamma * values - centre, -centre)
            completion = _complete(backups, self._anchor_rows, self._anchor_cols, rank, most)
            rank = completion.right.shape[1]
            q_values = (completion.q_values + origin + centre).clip(low, high)
            change = q_values.max(axis=1, where=experience.masks.allowed, initial=low) - values
            if np.abs(change).max() <= tolerance:
                break
            if not terminates:  # a constant added to V comes back times γ, so that series is summed at once
                change += self.gamma / (1 - self.gamma) * change.mean()
            values = (values + change).clip(low, high)
        return completion._replace(q_values=q_values)

    def _backups(self, counts: csr_array, ahead: Floats, on_ending: float) -> CellSums:
        """Of the reward plus what is ahead of the next state. The two are taken as independent."""
        paid = self._experience.reward_moments(on_ending)
        moved = self._experience.next_value_moments(counts, ahead)
        squares = paid.squares + 2 * paid.means * moved.sums + moved.squares
        return CellSums(paid.counts, paid.sums + moved.sums, squares)

    def _begin_epoch(self) -> None:
        """Queue whole passes over new anchors. One that is listed twice gets twice the samples."""
        pairs = np.arange(self._checks.size).reshape(self.shape)
        rows, cols, suspects = self._next_anchors()
        self.anchors &= 2 * self._width < min(self.shape)
        if self.anchors:
            self._anchor_rows[rows] = True
            self._anchor_cols[cols] = True
            self._queue = np.concatenate([pairs[rows], pairs[:, cols], suspects], axis=None)
        else:
            if self._anchor_rows.any():  # it goes on denoising, with every row and column as an anchor
                self._anchor_rows[:] = True
                self._anchor_cols[:] = True
            self._queue = pairs.ravel()
        one_pass = len(self._queue) / (1 - self.anchors / _CHECK_EVERY)
        passes = max(_FEWEST_PASSES, self.samples_seen // one_pass)
        self._epoch_end = self.samples_seen + int(np.ceil(passes * one_pass))

    def _next_anchors(self) -> tuple[Ints, Ints, Ints]:
        """The rows, the columns and the single entries that the next epoch samples."""
        if not (self.anchors and self.samples_seen):
            rows, cols = (self.rng.permutation(size)[: self._width] for size in self.shape)
            return rows, cols, np.empty(0, np.int64)
        q_values, left, right, has_failed, suspects = self._solve()
        needed = max(_FEWEST_ANCHORS, 2 * right.shape[1] + 1)
        self._width = max(needed, _WIDENING * self._width * int(has_failed))
        visits = self._experience.visits
        rows = self._choose(left, visits.min(axis=1) * self._anchor_rows, needed)
        cols = self._choose(right, visits.min(axis=0) * self._anchor_cols, needed)
        greedy = self.rng.choice(q_values.argmax(axis=1), _GREEDY_ANCHORS)
        return rows, np.append(cols, greedy), np.flatnonzero(suspects)

    def _choose(self, basis: Floats, weights: Floats, needed: int) -> Ints:
        """One anchor at random, then each time the one of most leverage given those sampled and chosen."""
        chosen = [self.rng.integers(len(basis))]
        information = (basis.T * weights) @ basis + 1e-9 * np.eye(basis.shape[1])
        while len(chosen) < needed and basis.size:
            information += weights.sum() / self._width * np.outer(basis[chosen[-1]], basis[chosen[-1]])
            leverages = (np.linalg.solve(information, basis.T).T * basis).sum(axis=1)
            chosen.append(leverages.argmax())
        # What the basis has missed has no leverage in it, so further anchors are drawn at random.
        return np.append(chosen, self.rng.permutation(len(basis))[: self._width - len(chosen)])


def _complete(backups: CellSums, rows: Bools, cols: Bools, least: int, most: int) -> _Completion:
    """All of Q from the sampled backups of its anchor rows and columns, at a rank between these two.

    The rows give a basis of the actions, and each state's weights are fitted to the columns by ridge
    regression. With no anchor sampled whole, an entry has its own mean, or else that of the others.
    """
    seen = backups.counts > 0
    by_row = np.sqrt(backups.counts.min(axis=1) * rows)
    by_col = np.sqrt(backups.counts.min(axis=0) * cols)
    if not (by_row.any() and by_col.any()):
        q_values = np.where(seen, backups.means, backups.means[seen].mean())
        return _Completion(q_values, np.empty((len(rows), 0)), np.empty((len(cols), 0)), False, seen & False)
    rows = by_row > 0
    cols = by_col > 0
    offset = backups.means[rows].mean()
    across = (backups.means[rows] - offset) * by_row[rows, None]
    down = (backups.means[:, cols] - offset) * by_col[cols]
    right, strengths = _basis(across, backups.noise, least, most)
    left, _ = _basis(down.T, backups.noise, least, most)
    design = right[cols] * by_col[cols, None]
    ridge = ratio(backups.noise * (by_row @ by_row), strengths**2)
    weights = down @ design @ np.linalg.pinv(design.T @ design + np.diag(ridge), PRECISION, hermitian=True)
    q_values, has_failed, suspects = _checked(offset + weights @ right.T, backups, np.outer(~rows, ~cols))
    return _Completion(q_values, left, right, has_failed, suspects)


def _checked(completed: Floats, backups: CellSums, off_anchors: Bools) -> tuple[Floats, bool, Bools]:
    """Move each entry toward its own mean by empirical Bayes, and a confirmed outlier all the way."""
    seen = backups.counts > 0
    samples = np.maximum(backups.counts, 1)
    variances = ratio(backups.scatter, backups.counts - 1)
    residuals = seen * (backups.means - completed)
    rounding = (ROUNDING * np.abs(completed).max()) ** 2

    # One sample shows no variance of its own, and may well have twice the pooled one.
    excess = residuals**2 - np.where(samples > 1, variances, 2 * backups.noise) / samples
    excess = excess[seen & off_anchors if (seen & off_anchors).any() else seen]
    misfit = max(excess.mean() - CLEAR * excess.std() / np.sqrt(len(excess)), 0.0)
    own = ratio(misfit, misfit + backups.noise / samples + rounding)

    # Few samples miss rare outcomes, so an entry has at least the variance of its row and of its column.
    by_row, by_col = (ratio(variances.sum(axis), (samples > 1).sum(axis)) for axis in (1, 0))
    largest = np.maximum(np.maximum.outer(by_row, by_col), np.maximum(variances, backups.noise))
    suspects = residuals**2 > 2 * np.log(2 * seen.size) * (largest / samples + rounding)
    own[suspects & (samples >= _CONFIRMED_AFTER)] = 1
    has_failed = misfit > backups.noise / backups.counts.mean() + rounding
    return completed + own * residuals, has_failed, suspects


def _basis(lines: Floats, noise: float, least: int, most: int) -> tuple[Floats, Floats]:
    """The right singular vectors and values that stand above noise of that variance in each entry."""
    _, strengths, directions = np.linalg.svd(lines, full_matrices=False)
    threshold = _NOISE_MARGIN * np.sqrt(noise) * np.sqrt(lines.shape).sum() + ROUNDING * strengths[0]
    rank = np.clip((strengths > threshold).sum(), least, most)
    return directions[:rank].T, strengths[:rank]

"""All that a model-based agent keeps of its samples: sparse counts, and sums for each state and action."""

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.record import Transitions
from lowrank_envs.support.checks import Floats, Ints


class Tally:
    """How often each transition occurred, under the sorted keys (a·S + s)·S + s'."""

    def __init__(self, n_states: int) -> None:
        self.n_states = n_states
        self._keys, self._counts = np.empty(0, np.int64), np.empty(0)
        self._waiting: list[Ints] = []  # merged once they outnumber the keys, so that adding is cheap
        self._n_waiting = 0

    def add(self, states: Ints, actions: Ints, next_states: Ints) -> None:
        self._waiting.append((actions * self.n_states + states) * self.n_states + next_states)
        self._n_waiting += len(states)
        if self._n_waiting > len(self._keys) or len(self._waiting) > 1000:
            self._merge()

    def copy_from(self, other: "Tally") -> None:
        other._merge()
        self._keys, self._counts = other._keys.copy(), other._counts.copy()

    def matrix(self, action: int) -> csr_array:
        """The S x S counts of one action."""
        self._merge()
        size = self.n_states
        starts = np.searchsorted(self._keys, (action * size + np.arange(size + 1)) * size)
        part = slice(starts[0], starts[-1])
        return csr_array(
            (self._counts[part].copy(), self._keys[part] % size, starts - starts[0]), (size, size)
        )

    def _merge(self) -> None:
        if self._waiting:
            keys, counts = np.unique(np.concatenate(self._waiting), return_counts=True)
            places = np.searchsorted(self._keys, keys)
            known = np.append(self._keys, -1)[places] == keys
            self._counts[places[known]] += counts[known]
            self._keys = np.insert(self._keys, places[~known], keys[~known])
            self._counts = np.insert(self._counts, places[~known], counts[~known])
            self._waiting, self._n_waiting = [], 0


class Experience:
    """Transitions that terminate are counted beside the others, so the kernel is the law given going on."""

    def __init__(self, n_states: int, n_actions: int) -> None:
        self.tally = Tally(n_states)
        self.visits = np.zeros((n_states, n_actions), np.int64)
        self.endings = np.zeros((n_states, n_actions), np.int64)
        self.arrivals = np.zeros(n_states, np.int64)  # within an episode
        self.ended_in = np.zeros(n_states, bool)
        self._origin: float | None = (
            None  # the first reward; sums are taken about it, to keep their precision
        )
        self._sums, self._squares = np.zeros((2, n_states, n_actions))

    def add(self, samples: Transitions) -> None:
        pairs, ended = samples.states * self.visits.shape[1] + samples.actions, samples.terminated
        if self._origin is None:
            self._origin = float(samples.rewards[0])
        rewards = samples.rewards - self._origin
        for table, amount in (self.visits, 1), (self._sums, rewards), (self._squares, rewards**2):
            np.add.at(table.reshape(-1), pairs, amount)
        np.add.at(self.endings.reshape(-1), pairs[ended], 1)
        np.add.at(self.arrivals, samples.next_states[~(ended | samples.truncated)], 1)
        self.ended_in[samples.next_states[ended]] = True
        self.tally.add(samples.states[~ended], samples.actions[~ended], samples.next_states[~ended])

    @property
    def terminal(self) -> np.ndarray:
        """The states in which episodes have ended, and from which nothing was ever done."""
        return self.ended_in & ~self.visits.any(axis=1)

    def rewards(self) -> tuple[Floats, Floats]:
        """The mean reward of each state and action, and its standard error."""
        means, errors = _shrunk(self._sums, self._squares, self.visits)
        return np.where(self.terminal[:, None], 0.0, means + (self._origin or 0.0)), errors

    def continuing(self) -> Floats:
        """The chance that the episode goes on, for each state and action."""
        if not self.ended_in.any():
            return np.ones(self.visits.shape)
        ending = _shrunk(self.endings, self.endings, self.visits)[0]
        return np.where(self.terminal[:, None], 0.0, np.clip(1 - ending, 0, 1))

    def starts(self) -> Floats:
        """The law of an episode's first state: such states are left more often than they are entered."""
        surplus = np.maximum(self.visits.sum(axis=1) - self.arrivals, 0) + 1e-9
        return surplus / surplus.sum()


def _shrunk(sums: np.ndarray, squares: np.ndarray, visits: Ints) -> tuple[Floats, Floats]:
    """Empirical Bayes: noise draws a pair's mean to its state's, and that to the overall mean."""
    scatter = (squares - sums**2.0 / np.maximum(visits, 1)).sum()
    noise = max(scatter, 0.0) / max(np.maximum(visits - 1, 0).sum(), 1)
    overall = sums.sum() / max(visits.sum(), 1)
    by_state = _toward(overall, sums.sum(axis=1)[None], visits.sum(axis=1)[None], noise)[0]
    return _toward(by_state.T, sums, visits, noise)


def _toward(prior: Floats, sums: np.ndarray, visits: Ints, noise: float) -> tuple[Floats, Floats]:
    """Posterior means and deviations of cells, whose variance within a row comes from a one-way ANOVA."""
    means, totals = sums / np.maximum(visits, 1), np.maximum(visits.sum(axis=1), 1)
    between = (visits * (means - (sums.sum(axis=1) / totals)[:, None]) ** 2).sum()
    freedom = np.maximum(np.count_nonzero(visits, axis=1) - 1, 0).sum()
    weight = visits.sum() - ((visits**2.0).sum(axis=1) / totals).sum()
    variance = max(between - noise * freedom, 0.0) / max(weight, 1.0)
    share = visits * variance / (visits * variance + noise) if noise else 1.0 * (visits > 0)
    return prior + share * (means - prior), np.sqrt((1 - share) * variance)

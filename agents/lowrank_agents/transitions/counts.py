"""The one counter of transitions, and the helpers that read its sparse matrices."""

from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, Ints

_MOST_WAITING_BATCHES = 1000  # each is two arrays, whose overhead would outgrow their data
_DENSE_CELLS_PER_SAMPLE = 2  # up to here a table of all cells is no larger than the samples, and faster
_FLAT_PSEUDO_COUNTS = np.geomspace(1e3, 1e-3, 25)  # from a uniform marginal to nearly the frequencies


class TransitionCounts:
    """How often each transition (state, action, next state) occurred. Memory follows the distinct ones.

    Args:
        n_states: the number S of states.
        n_actions: the number A of actions; 1 for a Markov chain.
    """

    saved: ClassVar = {"keys": "_keys", "counts": "_counts", "waiting": "_waiting"}
    transient = ("_n_waiting",)

    def __init__(self, n_states: int, n_actions: int = 1) -> None:
        self.n_states = n_states
        self.n_actions = n_actions
        self._keys = np.empty(0, np.int64)  # (a·S + s)·S + s', sorted
        self._counts = np.empty(0)
        # Batches of keys and weights are merged once they outnumber the keys, so that adding is cheap.
        self._waiting: list[tuple[Ints, Floats | None]] = []
        self._n_waiting = 0

    def add(
        self, states: Ints, actions: Ints | int, next_states: Ints, weights: Floats | None = None
    ) -> None:
        """Count a batch of transitions, which the caller has checked.

        Args:
            states: (n,) positions from zero.
            actions: (n,) positions, or one for the whole batch.
            next_states: (n,) positions.
            weights: (n,) what each adds; by default one.
        """
        keys = pair_keys(states, next_states, self.n_states)
        if np.any(actions):
            keys += np.multiply(actions, self.n_states**2, dtype=np.int64)
        self._waiting.append((keys, None if weights is None else np.array(weights, np.float64)))
        self._n_waiting += len(keys)
        if self._n_waiting > len(self._keys) or len(self._waiting) > _MOST_WAITING_BATCHES:
            self._merge()

    def matrix(self, action: int | None = None) -> csr_array:
        """The counts as a new sparse matrix.

        Args:
            action: the action to read; by default all of them.

        Returns:
            The (S, S) counts of one action, or the (A·S, S) counts of all, with (s, a) in row a·S + s.
        """
        self._merge()
        size = self.n_states
        if action is None:
            return _from_keys(self._keys, self._counts, 0, (self.n_actions * size, size))
        return _from_keys(self._keys, self._counts, action * size, (size, size))

    @property
    def visits(self) -> Floats:
        """The number of transitions counted from each state and action, (S, A)."""
        return self.matrix().sum(axis=1).reshape(self.n_actions, self.n_states).T

    def _restored(self) -> None:
        self._n_waiting = sum(len(keys) for keys, _ in self._waiting)

    def _merge(self) -> None:
        if not self._waiting:
            return
        keys, counts = _summed(*self._take_waiting(), self.n_actions * self.n_states**2)
        if not len(self._keys):
            self._keys = keys
            self._counts = counts
            return
        places = np.searchsorted(self._keys, keys)
        known = self._keys.take(places, mode="clip") == keys
        self._counts[places[known]] += counts[known]
        self._keys = np.insert(self._keys, places[~known], keys[~known])
        self._counts = np.insert(self._counts, places[~known], counts[~known])

    def _take_waiting(self) -> tuple[Ints, Floats | None]:
        batches = self._waiting
        self._waiting = []
        self._n_waiting = 0
        if len(batches) == 1:
            return batches[0]
        keys = np.concatenate([keys for keys, _ in batches])
        if all(weights is None for _, weights in batches):
            return keys, None
        return keys, np.concatenate([np.ones(len(k)) if w is None else w for k, w in batches])


def _summed(keys: Ints, weights: Floats | None, n_cells: int) -> tuple[Ints, Floats]:
    """The distinct keys of nonzero weight, sorted, and the total weight of each."""
    if n_cells <= _DENSE_CELLS_PER_SAMPLE * len(keys):
        table = np.bincount(keys, weights)
        distinct = np.flatnonzero(table != 0)
        return distinct, table[distinct].astype(np.float64)
    if weights is None:
        distinct, times = np.unique(keys, return_counts=True)
        return distinct, times.astype(np.float64)
    distinct, places = np.unique(keys, return_inverse=True)
    totals = np.bincount(places, weights).astype(np.float64, copy=False)
    return distinct[totals != 0], totals[totals != 0]


def count_pairs(states: Ints, next_states: Ints, n_states: int, weights: Floats | None = None) -> Any:
    """The (S, S) counts of one batch of checked pairs: dense if no larger than the batch, else CSR."""
    if n_states**2 <= _DENSE_CELLS_PER_SAMPLE * len(states):
        table = np.bincount(pair_keys(states, next_states, n_states), weights, n_states**2)
        return table.reshape(n_states, n_states).astype(np.float64, copy=False)
    counter = TransitionCounts(n_states)
    counter.add(states, 0, next_states, weights)
    return counter.matrix()


def pair_keys(rows: Ints, cols: Ints, width: int) -> Ints:
    """The place of each entry in a flattened matrix."""
    keys = np.multiply(rows, width, dtype=np.int64)
    keys += cols
    return keys


def count_matrix(rows: Ints, cols: Ints, counts: Floats, shape: tuple[int, ...]) -> csr_array:
    """The CSR matrix of these entries, with duplicates summed, and with indices that suit ``csgraph``."""
    index = np.int32 if max(len(counts), *shape) < 2**31 else np.int64
    matrix = csr_array((counts, (np.asarray(rows, index), np.asarray(cols, index))), shape)
    matrix.sum_duplicates()  # SciPy 1.13 leaves them
    return matrix


def as_sparse(counts: Any) -> csr_array:
    """Dense or sparse counts as CSR, in a third of the time that SciPy takes for a dense table."""
    if not isinstance(counts, np.ndarray):
        return csr_array(counts)
    keys = np.flatnonzero(counts > 0)
    return _from_keys(keys, counts.take(keys), 0, counts.shape)


def _from_keys(keys: Ints, values: Floats, first_row: int, shape: tuple[int, ...]) -> csr_array:
    """Some rows of the matrix that has these values at these sorted keys."""
    edges = (first_row + np.arange(shape[0] + 1)) * shape[1]
    starts = np.searchsorted(keys, edges)
    part = slice(starts[0], starts[-1])
    index = np.int32 if max(len(keys), *shape) < 2**31 else np.int64
    cols = (keys[part] - np.repeat(edges[:-1], np.diff(starts))).astype(index)
    return csr_array((values[part].copy(), cols, (starts - starts[0]).astype(index)), shape)


def action_rows(counts: csr_array) -> list[slice]:
    """The rows of each action in stacked counts."""
    size = counts.shape[1]
    return [slice(first, first + size) for first in range(0, counts.shape[0], size)]


def row_range(matrix: csr_array, rows: slice) -> csr_array:
    """These rows, in the matrix's own memory. SciPy's slices and constructors would copy them."""
    starts = matrix.indptr[rows.start : rows.stop + 1]
    part = csr_array((len(starts) - 1, matrix.shape[1]))
    part.indptr = starts - starts[0]
    part.indices = matrix.indices[starts[0] : starts[-1]]
    part.data = matrix.data[starts[0] : starts[-1]]
    return part


def as_graph(matrix: Any) -> csr_array:
    """The matrix with 32-bit indices: before SciPy 1.15, the graph routines fail or hang on any other."""
    matrix = csr_array(matrix)
    indices, starts = (np.asarray(each, np.int32) for each in (matrix.indices, matrix.indptr))
    return csr_array((matrix.data, indices, starts), matrix.shape)


def entry_rows(matrix: csr_array) -> Ints:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def with_values(matrix: csr_array, values: Floats) -> csr_array:
    """A matrix with other values at the same entries. It shares the indices, so neither may be edited."""
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def distinct_entries(counts: csr_array) -> Floats:
    """The number of entries in each row. One with less than a whole sample counts for that much."""
    return with_values(counts, np.minimum(counts.data, 1)).sum(axis=1)


def marginal(totals: Floats) -> Floats:
    """The distribution of the next state, with the additive smoothing of least leave-one-out loss."""
    values, times = np.unique(np.ceil(totals[totals > 0]), return_counts=True)
    added = _FLAT_PSEUDO_COUNTS[:, None]
    left_out = (values - 1 + added) / (max(values @ times - 1, 0) + added * len(totals))
    smoothed = totals + added[np.argmax(np.log(left_out) @ (values * times))]
    return smoothed / smoothed.sum()


def scaled_rows(matrix: csr_array, scale: Floats) -> csr_array:
    """The matrix with each row multiplied by its scale."""
    return with_values(matrix, matrix.data * np.repeat(scale, np.diff(matrix.indptr)))

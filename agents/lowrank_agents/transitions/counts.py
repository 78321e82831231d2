"""The one counter of transitions, and the helpers that read its sparse matrices."""

from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, Ints

ENOUGH = 20
"""The samples below which a state, a class of states or a held-out set says little by itself."""
LARGE = 200_000
"""The distinct transitions past which a fit saves time wherever that costs little accuracy."""
FLOOR = 0.01
"""A share of probability that hardly counts. So much is kept for what was never seen."""
EVIDENCE = 4.0
"""The nats by which a richer model or a further search must gain to be worth while."""
_MOST_WAITING_BATCHES = 200  # each is two arrays, whose overhead would outgrow their data
_DENSE_CELLS = 4  # for each entry or sample: up to here a dense table is about as small, and faster
_FLAT_PSEUDO_COUNTS = np.geomspace(1e3, 1e-3, 25)  # from a uniform marginal to nearly the frequencies


class TransitionCounts:
    """How often each transition (state, action, next state) occurred. Memory follows the distinct ones.

    Args:
        n_states: the number S of states.
        n_actions: the number A of actions; 1 for a Markov chain.
    """

    saved: ClassVar = {"keys": "_keys", "counts": "_counts", "waiting": "_waiting"}

    def __init__(self, n_states: int, n_actions: int = 1) -> None:
        self.n_states = n_states
        self.n_actions = n_actions
        self._keys = np.empty(0, np.int64)  # (a·S + s)·S + s', sorted
        self._counts = np.empty(0)
        # Batches of keys and weights are merged once they outnumber the keys, so that adding is cheap.
        self._waiting: list[tuple[Ints, Floats | None]] = []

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
        n_waiting = sum(len(keys) for keys, _ in self._waiting)
        if n_waiting > len(self._keys) or len(self._waiting) > _MOST_WAITING_BATCHES:
            self._merge()

    def matrix(self, action: int | None = None) -> csr_array:
        """A new sparse matrix of counts: (S, S) for one action, or (A·S, S) with (s, a) in row a·S + s."""
        self._merge()
        n_rows = self.n_actions * self.n_states
        index = _index_type(n_rows, len(self._keys))
        starts = np.searchsorted(self._keys, self.n_states * np.arange(n_rows + 1)).astype(index)
        cols = (self._keys % self.n_states).astype(index)
        stacked = csr_array((self._counts.copy(), cols, starts), (n_rows, self.n_states))
        return stacked if action is None else stacked[action_rows(stacked)[action]]

    @property
    def visits(self) -> Floats:
        """The number of transitions counted from each state and action, (S, A)."""
        return self.matrix().sum(axis=1).reshape(self.n_actions, self.n_states).T

    def _merge(self) -> None:
        if not self._waiting:
            return
        keys, counts = _summed(self._waiting, self.n_actions * self.n_states**2)
        self._waiting = []
        if not len(self._keys):
            self._keys = keys
            self._counts = counts
            return
        places = np.searchsorted(self._keys, keys)
        known = self._keys.take(places, mode="clip") == keys
        self._counts[places[known]] += counts[known]
        self._keys = np.insert(self._keys, places[~known], keys[~known])
        self._counts = np.insert(self._counts, places[~known], counts[~known])


def _summed(batches: list[tuple[Ints, Floats | None]], n_cells: int) -> tuple[Ints, Floats]:
    """The distinct keys of nonzero weight, sorted, and the total weight of each."""
    keys = np.concatenate([keys for keys, _ in batches])
    weights = None
    if any(given is not None for _, given in batches):
        weights = np.concatenate([np.ones(len(k)) if given is None else given for k, given in batches])
    if n_cells <= _DENSE_CELLS * len(keys):
        table = np.bincount(keys, weights)
        distinct = np.flatnonzero(table != 0)
        return distinct, table[distinct].astype(np.float64)
    if weights is None:
        distinct, times = np.unique(keys, return_counts=True)
        return distinct, times.astype(np.float64)
    distinct, places = np.unique(keys, return_inverse=True)
    totals = np.bincount(places, weights).astype(np.float64, copy=False)
    return distinct[totals != 0], totals[totals != 0]


def pair_keys(rows: Ints, cols: Ints, width: int) -> Ints:
    """The place of each entry in a flattened matrix."""
    return np.multiply(rows, width, dtype=np.int64) + cols


def count_matrix(rows: Ints, cols: Ints, counts: Floats, shape: tuple[int, ...]) -> csr_array:
    """The CSR matrix of these entries, with duplicates summed, and with indices that suit ``csgraph``."""
    index = _index_type(len(counts), *shape)
    matrix = csr_array((counts, (np.asarray(rows, index), np.asarray(cols, index))), shape)
    matrix.sum_duplicates()  # SciPy 1.13 leaves them
    return matrix


def _index_type(*sizes: int) -> type[np.signedinteger]:
    """32 bits if they suffice: before SciPy 1.15, the graph routines fail or hang on any other indices."""
    return np.int32 if max(sizes) < 2**31 else np.int64


def is_full(counts: csr_array) -> bool:
    """Whether a table of the matrix's shape takes little more memory than its entries."""
    return counts.shape[0] * counts.shape[1] <= _DENSE_CELLS * counts.nnz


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

import numpy as np
import pytest

from lowrank_agents.transitions.counts import TransitionCounts, count_matrix


@pytest.mark.parametrize("batch", [1, 7, 600])
@pytest.mark.parametrize("weighted", [False, True])
def test_batches_add_up_to_the_table(batch, weighted):
    rng = np.random.default_rng(0)
    states, next_states = rng.integers(9, size=(2, 1200))
    actions = rng.integers(3, size=1200)
    weights = rng.integers(4, size=1200) / 2 if weighted else np.ones(1200)
    table = np.zeros((3, 9, 9))
    np.add.at(table, (actions, states, next_states), weights)

    counter = TransitionCounts(9, 3)
    for start in range(0, 1200, batch):
        part = slice(start, start + batch)
        counter.add(states[part], actions[part], next_states[part], weights[part] if weighted else None)
    np.testing.assert_array_equal(counter.matrix().toarray(), table.reshape(27, 9))
    np.testing.assert_array_equal(counter.matrix(2).toarray(), table[2])
    np.testing.assert_array_equal(counter.visits, table.sum(axis=2).T)
    assert counter.matrix().nnz == np.count_nonzero(table)


def test_matrices_stay_as_they_were():
    counter = TransitionCounts(100_000, 2)
    last = np.array([99_999], np.int32)  # its key does not fit in its own type
    counter.add(last, 1, last)
    matrix = counter.matrix(1)
    counter.add(last, 1, last)
    assert [each[99_999, 99_999] for each in (matrix, counter.matrix(1))] == [1, 2]


def test_a_count_matrix_sums_duplicates():
    matrix = count_matrix(np.array([1, 0, 1]), np.array([2, 1, 2]), np.array([1.0, 2.0, 4.0]), (2, 3))
    assert matrix.data.tolist() == [2, 5]
    assert matrix.indices.tolist() == [1, 2]
    assert matrix.indices.dtype == matrix.indptr.dtype == np.int32

import numpy as np
import pytest
from scipy import sparse

from lowrank_agents import condition_number, incoherence, max_entry_error, max_row_error, subspace_error
from lowrank_agents.spectral.svd import blockwise_svd, truncated_svd


def test_decompositions_repeat_exactly_and_agree():
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((300, 3)) @ rng.standard_normal((3, 200)) + 0.1 * rng.random((300, 200))
    first = truncated_svd(sparse.csr_array(matrix), 3)
    for part, again in zip(first, truncated_svd(sparse.csr_array(matrix), 3), strict=True):
        np.testing.assert_array_equal(part, again)
    u, values, v = blockwise_svd(lambda: np.split(matrix, 3), matrix.shape, 3)
    np.testing.assert_allclose(u * values @ v.T, first[0] * first[1] @ first[2].T, atol=1e-5)


def test_matrix_errors():
    error, zero = np.array([[3.0, -4.0], [0.0, 4.5]]), np.zeros((2, 2))
    assert (max_entry_error(error, zero), max_row_error(error, zero), max_row_error(error, zero, 1)) == (
        4.5,
        5,
        7,
    )
    with pytest.raises(ValueError, match="shape"):
        max_entry_error(error, zero[:1])


def test_subspace_errors_ignore_rotation_and_see_tilt():
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((9, 2)))[0]
    turned = basis @ np.array([[0.6, 0.8], [0.8, -0.6]])
    assert subspace_error(turned, basis) + subspace_error(turned, basis, aligned=True) < 1e-12
    assert subspace_error([[0.6], [0.8]], [[1], [0]]) == pytest.approx(0.64)
    assert subspace_error([[0.6], [0.8]], [[1], [0]], aligned=True) == pytest.approx(0.8)


def test_condition_number_and_incoherence():
    assert condition_number(np.diag([6.0, 2.0, 0.0])) == pytest.approx(3)
    assert incoherence(np.ones((4, 9))) == pytest.approx(1)
    assert incoherence(np.eye(4, 9)[:1].T @ np.eye(1, 4)) == pytest.approx(3)

"""Every kind of kernel as one operator, P[a] = D[a] + F[a] @ G[a], and the linear systems of its policies.

D is absent, sparse or dense, with rows stacked as a·S + s. F is (A, S, r). G is (A, r, S), or (1, r, S) if
all actions share it. Tables over states and actions are held as (A, S).
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, gcrotmk, splu

from lowrank_envs.mdp.kernel import Kernel
from lowrank_envs.support.checks import Floats, require_memory

_LARGEST_DIRECT = 150  # states; below this, a dense solve beats the overhead of iterating
_KRYLOV_CYCLE = 10  # steps between restarts; √S cycles cost about as much as factorising a grid


class Operator:
    """A kernel D + F @ G that can be applied to values, and inverted under a policy."""

    def __init__(self, direct: Any, left: Floats, right: Floats) -> None:
        self.direct = direct
        self.left = left
        self.right = right
        self.n_actions, self.n_states, self.rank = left.shape
        self._stacked_right = right.reshape(-1, self.n_states)
        self._iterate = True

    @staticmethod
    def of_rows(direct: Any) -> "Operator":
        """The kernel that is D alone."""
        n_rows, size = direct.shape
        return Operator(direct, np.empty((n_rows // size, size, 0)), np.empty((1, 0, size)))

    def scaled(self, scales: Floats) -> "Operator":
        """The kernel with the row of each state and action times its scale, (S, A)."""
        direct = None if self.direct is None else sparse.diags_array(scales.T.ravel()) @ self.direct
        return Operator(direct, self.left * scales.T[..., None], self.right)

    def add(self, direct: Any) -> None:
        """Add a sparse matrix to D. An empty one leaves it absent, for the faster solve."""
        if direct.nnz:
            self.direct = direct if self.direct is None else self.direct + direct

    def expect(self, values: Floats) -> Floats:
        """The expected next value of each action and state, (A, S), given (S,) values."""
        if not self.rank:
            return (self.direct @ values).reshape(self.n_actions, -1)
        of_factors = (self._stacked_right @ values).reshape(-1, self.rank, 1)
        expected = (self.left @ of_factors)[..., 0]
        if self.direct is not None:
            expected += (self.direct @ values).reshape(expected.shape)
        return expected

    def accumulate(self, weights: Floats, gains: Floats, tolerance: float) -> Floats:
        """Solve x = gains + Σₐ weights[a]·P[a] x for x, (S,); if by iteration, to this relative residual.

        The (A, S) weights are a policy's probabilities times the discount. Its kernel is D + ΦΨ, where Ψ
        stacks the K rows of G. Without D, one solve of size K gives x. A large sparse D is iterated on. That
        is slow where the chain mixes slowly, but such chains have local moves, which suit a factorisation.
        """
        size = self.n_states
        psi = self._stacked_right
        actions, states = np.nonzero(weights)
        shares = weights[actions, states]
        rows = actions * size + states
        if len(self.right) == 1:
            phi = np.einsum("as,ask->sk", weights, self.left)
        else:
            blocks = np.zeros((size, self.n_actions, self.rank))
            blocks[states, actions] = self.left.reshape(-1, self.rank).take(rows, axis=0) * shares[:, None]
            phi = blocks.reshape(size, -1)

        if self.direct is None:
            if len(psi) >= size:
                return np.linalg.solve(np.eye(size) - phi @ psi, gains)
            return _woodbury(gains, phi, psi)

        direct = sparse.csr_array((shares, (states, rows)), shape=(size, weights.size)) @ self.direct
        if size > _LARGEST_DIRECT and self._iterate:
            system = LinearOperator((size, size), lambda x: x - direct @ x - phi @ (psi @ x), dtype=float)
            cycles = math.isqrt(size)
            solution, failed = gcrotmk(system, gains, rtol=tolerance, atol=0, maxiter=cycles, m=_KRYLOV_CYCLE)
            if not failed:
                return solution
            self._iterate = False
        if size > _LARGEST_DIRECT and sparse.issparse(direct):
            factored = splu(sparse.csc_array(sparse.eye_array(size) - direct))
            return _woodbury(factored.solve(gains), factored.solve(phi), psi)
        return np.linalg.solve(np.eye(size) - direct - phi @ psi, gains)


def _woodbury(gains: Floats, phi: Floats, psi: Floats) -> Floats:
    """(I - ΦΨ)⁻¹ gains."""
    return gains + phi @ np.linalg.solve(np.eye(len(psi)) - psi @ phi, psi @ gains)


def operator_of(kernel: Any) -> Operator:
    """The operator of any kernel that ``solve`` takes."""
    if isinstance(kernel, Operator):
        return kernel
    if hasattr(kernel, "row_factors"):
        return _of_stacked_estimate(kernel)
    if isinstance(kernel, list | tuple) and kernel and all(hasattr(each, "row_factors") for each in kernel):
        return _of_estimates(kernel)
    if not isinstance(kernel, Kernel):
        kernel = Kernel(kernel, copy=False)
    if kernel.sparse is not None:
        return Operator.of_rows(kernel.sparse)
    if kernel.left is None:
        return Operator.of_rows(kernel.right.reshape(-1, kernel.n_states))
    right = kernel.right
    is_shared = right[0, 0, 0] == right[-1, 0, 0] and (right == right[0]).all()
    return Operator(None, kernel.left, right[:1] if is_shared else right)


def _of_stacked_estimate(estimate: Any) -> Operator:
    rank, size = estimate.col_factors.shape
    n_rows = len(estimate.row_factors)
    if n_rows % size:
        raise ValueError(f"an estimate of {size} states must have a multiple of {size} rows, not {n_rows}")
    left = estimate.row_factors.reshape(n_rows // size, size, rank)
    return Operator(estimate.sparse, left, estimate.col_factors[None])


def _of_estimates(estimates: Sequence[Any]) -> Operator:
    """From one estimate for each action. Lower ranks are padded with zeros."""
    size = estimates[0].col_factors.shape[1]
    shapes = {(len(estimate.row_factors), estimate.col_factors.shape[1]) for estimate in estimates}
    if shapes != {(size, size)}:
        raise ValueError(
            f"the actions' estimates must be square and of one size, but have shapes {sorted(shapes)}"
        )
    is_shared = all(np.array_equal(each.col_factors, estimates[0].col_factors) for each in estimates[1:])
    rank = max(len(estimate.col_factors) for estimate in estimates)
    left = np.zeros((len(estimates), size, rank))
    right = np.zeros((1 if is_shared else len(estimates), rank, size))
    for action, estimate in enumerate(estimates):
        left[action, :, : len(estimate.col_factors)] = estimate.row_factors
        right[0 if is_shared else action, : len(estimate.col_factors)] = estimate.col_factors
    return Operator(_stacked([estimate.sparse for estimate in estimates], size), left, right)


def _stacked(matrices: list[Any], size: int) -> Any:
    """D from the actions' S x S matrices, each absent, sparse or dense."""
    if all(matrix is None for matrix in matrices):
        return None
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        require_memory(8 * len(matrices) * size * size, f"a dense kernel of {size:,} states")
        return np.concatenate(matrices)
    blocks = [sparse.csr_array((size, size) if matrix is None else matrix) for matrix in matrices]
    return sparse.vstack(blocks, format="csr")

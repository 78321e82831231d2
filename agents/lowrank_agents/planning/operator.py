"""Every kind of kernel as one operator, P[a] = D[a] + F[a] @ G[a], and the linear systems of its policies.

D is absent, sparse or dense, with rows stacked as a·S + s. F is (A, S, r). G is (A, r, S), or (1, r, S) if
all actions share it. Tables over states and actions are held as (A, S).
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from lowrank_envs.mdp.kernel import Kernel
from lowrank_envs.support.checks import Floats, require_memory

_LARGEST_DIRECT = 150  # states; below this, a dense solve beats the overhead of iterating
_MOST_KRYLOV_STEPS = 3000


class Operator:
    """Takes a ``Kernel`` or what one takes, one estimate for each action, or one of the stacked matrix."""

    def __init__(self, kernel: Any) -> None:
        self.direct: Any = None
        if _is_estimate(kernel):
            rank, size = kernel.col_factors.shape
            rows = len(kernel.row_factors)
            if rows % size:
                raise ValueError(
                    f"an estimate of {size} states must have a multiple of {size} rows, not {rows}"
                )
            self.direct = kernel.sparse
            self.left, self.right = (
                kernel.row_factors.reshape(rows // size, size, rank),
                kernel.col_factors[None],
            )
        elif isinstance(kernel, list | tuple) and kernel and all(map(_is_estimate, kernel)):
            self.direct, self.left, self.right = _stack(kernel)
        else:
            kernel = kernel if isinstance(kernel, Kernel) else Kernel(kernel, copy=False)
            if kernel.left is None:
                self.direct = (
                    kernel.right.reshape(-1, kernel.n_states) if kernel.sparse is None else kernel.sparse
                )
                self.left = np.empty((kernel.n_actions, kernel.n_states, 0))
                self.right = np.empty((1, 0, kernel.n_states))
            else:
                self.left, self.right = kernel.left, kernel.right
        self.n_actions, self.n_states, self.rank = self.left.shape
        self._psi = self.right.reshape(-1, self.n_states)
        self._iterate = True

    def expect(self, values: Floats) -> Floats:
        """The expected next value of each action and state."""
        if not self.rank:
            return (self.direct @ values).reshape(self.n_actions, -1)
        result = (self.left @ (self._psi @ values).reshape(-1, self.rank, 1))[..., 0]
        if self.direct is not None:
            result += (self.direct @ values).reshape(result.shape)
        return result

    def accumulate(self, weights: Floats, gains: Floats, tolerance: float) -> Floats:
        """The x with x = gains + Σₐ weights[a]·P[a] x. Weights (A, S) are a policy times the discount.

        The policy's kernel is D + ΦΨ, where Ψ stacks the K rows of G. Without D, one solve of size K gives x.
        A large sparse D is iterated on, down to the relative ``tolerance``. That is slow where the chain
        mixes slowly, but such chains have local moves, which suit a sparse factorisation.
        """
        size, psi = self.n_states, self._psi
        actions, states = np.nonzero(weights)
        shares, rows = weights[actions, states], actions * size + states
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
            if (solution := _krylov(system, gains, tolerance)) is not None:
                return solution
            self._iterate = False
        if sparse.issparse(direct) and size > _LARGEST_DIRECT:
            factored = splu(sparse.csc_array(sparse.eye_array(size) - direct))
            return _woodbury(factored.solve(gains), factored.solve(phi), psi)
        return np.linalg.solve(np.eye(size) - direct - phi @ psi, gains)


def _krylov(system: LinearOperator, gains: Floats, tolerance: float) -> Floats | None:
    """BiCGSTAB's solution, or None if it takes longer than a factorisation might.

    SciPy's tests for a breakdown are absolute, so the gains are scaled. A few nonzero gains would cause
    one all the same, so the start is dense.
    """
    size, scale = len(gains), np.abs(gains).max()
    target, x = gains / scale, np.cos(np.arange(size)) / np.sqrt(size)
    for _ in range(3):  # a restart mends a breakdown, or a residual that has drifted from the true one
        with np.errstate(all="ignore"):
            x, spent = bicgstab(
                system, target, x0=x, rtol=tolerance, atol=0, maxiter=min(size // 4, _MOST_KRYLOV_STEPS)
            )
            if np.linalg.norm(system @ x - target) <= 10 * tolerance * np.linalg.norm(target):
                return x * scale
        if spent > 0:
            break
    return None


def _woodbury(gains: Floats, phi: Floats, psi: Floats) -> Floats:
    """(I - ΦΨ)⁻¹ gains."""
    return gains + phi @ np.linalg.solve(np.eye(len(psi)) - psi @ phi, psi @ gains)


def _is_estimate(kernel: Any) -> bool:
    return hasattr(kernel, "row_factors")


def _stack(estimates: Any) -> tuple[Any, Floats, Floats]:
    """D, F and G of one estimate for each action. Lower ranks are padded with zeros."""
    size = estimates[0].col_factors.shape[1]
    shapes = {(len(estimate.row_factors), estimate.col_factors.shape[1]) for estimate in estimates}
    if shapes != {(size, size)}:
        raise ValueError(
            f"the actions' estimates must be square and of one size, but have shapes {sorted(shapes)}"
        )
    rank = max(len(estimate.col_factors) for estimate in estimates)
    left, right = (
        np.zeros((len(estimates), size, rank)),
        np.zeros((len(estimates) if rank else 1, rank, size)),
    )
    for action, estimate in enumerate(estimates):
        if own := len(estimate.col_factors):
            left[action, :, :own], right[action, :own] = estimate.row_factors, estimate.col_factors
    parts = [estimate.sparse for estimate in estimates]
    if all(part is None for part in parts):
        return None, left, right
    if all(isinstance(part, np.ndarray) for part in parts):
        require_memory(8 * len(parts) * size * size, f"a dense kernel of {size:,} states")
        return np.concatenate(parts), left, right
    blocks = [sparse.csr_array((size, size) if part is None else part) for part in parts]
    return sparse.vstack(blocks, format="csr"), left, right

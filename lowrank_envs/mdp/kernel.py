"""A transition kernel, factored, dense or sparse, and the checks of what goes with one.

Notation: S states, A actions, rank r. P is (A, S, S). F is (A, S, r), G is (A, r, S), and P[a] = F[a] @ G[a].
"""

import sys
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..support import checks
from ..support.checks import Floats, Ints

ROW_SUM_TOLERANCE = 1e-6
"""Wide enough for probabilities that were stored in single precision."""


class Kernel:
    """Checked transition probabilities.

    Args:
        transitions: a pair ``(F, G)``, one (A, S, S) array, or a SciPy sparse S x S matrix for each action.
        copy: False keeps views of the caller's arrays.

    Attributes:
        left: F, read-only; None unless the kernel is factored.
        sparse: the CSR matrix whose row a·S + s is P[a, s]; None unless the kernel was given as sparse.
        n_states, n_actions, rank: S, A and r. A kernel that is not factored has r = S.
    """

    def __init__(self, transitions: Any, *, copy: bool = True) -> None:
        self.left: Floats | None = None
        self.sparse: Any = None
        if _holds_sparse(transitions):
            self.sparse = _checked_sparse(transitions)
            size = self.sparse.shape[1]
            shape = (self.sparse.shape[0] // size, size, size)
        elif _is_factor_pair(transitions):
            left, right = _checked_factors(*transitions)
            self.left = frozen(left, copy)
            self.right = frozen(right, copy)
            shape = self.right.shape
        else:
            self.right = frozen(_checked_dense(transitions), copy)
            shape = self.right.shape
        self.n_actions, self.rank, self.n_states = shape

    @cached_property
    def right(self) -> Floats:
        """G, or P if the kernel is not factored; read-only. A sparse kernel is made dense on first use."""
        self._require_dense_memory()
        return frozen(self.sparse.toarray().reshape(self.n_actions, self.n_states, -1), copy=False)

    def to_dense(self) -> Floats:
        """The whole kernel.

        Returns:
            P, of shape (A, S, S).
        """
        if self.left is None:
            return frozen(self.right, copy=False)
        self._require_dense_memory()
        return self.left @ self.right

    @cached_property
    def tables(self) -> tuple[Any, Any, int]:
        """What ``sampling.move`` reads. Planning needs neither these tables nor the compiler."""
        from ..support.sampling import alias_table, policy_table

        if self.left is None:
            first = policy_table(np.tile(np.arange(self.n_states), self.n_actions))
        else:
            first = alias_table(self.left)
        return first, alias_table(self.right), self.rank

    def _require_dense_memory(self) -> None:
        size = self.n_states
        checks.require_memory(8 * self.n_actions * size * size, f"a dense kernel of {size:,} states")


def frozen(array: Any, copy: bool = True) -> Any:
    """A read-only array in C order: a copy, or a view where that is possible and ``copy`` is False."""
    result = array.copy() if copy else np.ascontiguousarray(array).view()
    result.flags.writeable = False
    return result


def distributions(array: Floats, name: str, axes: tuple[str, ...] = ()) -> Floats:
    """The array, if it holds distributions along its last axis. An error calls the others ``axes``."""
    sums = array @ np.ones(array.shape[-1])
    if not (array.min() >= 0 and np.abs(sums - 1).max() <= ROW_SUM_TOLERANCE):
        _refuse_faulty_row(array.min(axis=-1), sums, name, axes)
    return array


def checked_start(initial: ArrayLike | None, n_states: int) -> Floats:
    """A distribution of the first state, (S,); uniform if ``initial`` is None."""
    distribution = np.full(n_states, 1 / n_states) if initial is None else checks.floats(initial, "initial")
    if distribution.shape != (n_states,):
        raise ValueError(
            f"initial must have shape ({n_states},), one for each state, but has {distribution.shape}"
        )
    return distributions(distribution, "initial")


def checked_table(values: ArrayLike, n_states: int, n_actions: int, name: str) -> Floats:
    """Finite numbers as (S, A), given so or as (S,) if they depend on the state alone."""
    table = checks.finite(values, name)
    if table.shape == (n_states,):
        return np.broadcast_to(table[:, None], (n_states, n_actions))
    if table.shape != (n_states, n_actions):
        raise ValueError(
            f"{name} must have shape (states, actions) = ({n_states}, {n_actions}) or ({n_states},), "
            f"but got {table.shape}"
        )
    return table


def checked_policy(policy: ArrayLike, n_states: int, n_actions: int) -> Ints | Floats:
    """A policy as (S,) actions or as (S, A) probabilities, whichever it was given as."""
    shape = np.shape(policy)
    if shape == (n_states,):
        return checks.indices(policy, n_actions, "the policy's actions")
    if shape != (n_states, n_actions):
        raise ValueError(
            f"a policy must be ({n_states},) actions or ({n_states}, {n_actions}) probabilities, "
            f"but has shape {shape}"
        )
    return distributions(checks.floats(policy, "the policy"), "the policy", ("state",))


def _is_factor_pair(transitions: Any) -> bool:
    """Tells (F, G) from the two matrices of a dense kernel with two actions; nested lists may be either."""
    if not (isinstance(transitions, tuple | list) and len(transitions) == 2):
        return False
    return all(checks.floats(part, "transitions").ndim == 3 for part in transitions)


def _holds_sparse(transitions: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # slow to import, and whoever holds such a matrix has done so
    if sparse is None:
        return False
    if sparse.issparse(transitions):
        raise ValueError("sparse transitions must be a list with one S x S matrix for each action")
    is_object_array = isinstance(transitions, np.ndarray) and transitions.dtype == object
    if not (isinstance(transitions, tuple | list) or (is_object_array and transitions.ndim == 1)):
        return False
    return any(sparse.issparse(matrix) for matrix in transitions)


def _checked_factors(left: ArrayLike, right: ArrayLike) -> tuple[Floats, Floats]:
    left = checks.floats(left, "F")
    right = checks.floats(right, "G")
    n_actions, n_states, rank = left.shape
    if right.shape != (n_actions, rank, n_states) or not left.size:
        raise ValueError(f"F must be (A, S, r) and G (A, r, S), but got {left.shape} and {right.shape}")
    return distributions(left, "F", ("action", "state")), distributions(right, "G", ("action", "factor"))


def _checked_dense(transitions: ArrayLike) -> Floats:
    dense = checks.floats(transitions, "transitions")
    if dense.ndim != 3 or dense.shape[1] != dense.shape[2] or not dense.size:
        raise ValueError(f"transitions must be a pair (F, G) or (A, S, S), but have shape {dense.shape}")
    return distributions(dense, "transitions", ("action", "state"))


def _checked_sparse(matrices: Any) -> Any:
    """The actions' matrices, copied into one CSR matrix."""
    from scipy import sparse

    shapes = sorted({np.shape(matrix) for matrix in matrices})
    size = max(shapes[0], default=0)
    if shapes != [(size, size)] or not size:
        raise ValueError(f"the actions' matrices must be square and of one size, but have shapes {shapes}")
    stacked = sparse.csr_array(sparse.vstack([sparse.coo_array(matrix) for matrix in matrices]))
    stacked.data = checks.floats(stacked.data, "transitions")
    lowest = stacked.min(axis=1).toarray().reshape(-1, size)
    _refuse_faulty_row(lowest, stacked.sum(axis=1).reshape(-1, size), "transitions", ("action", "state"))
    return stacked


def _refuse_faulty_row(lowest: Floats, sums: Floats, name: str, axes: tuple[str, ...]) -> None:
    """Name the first row, if there is one, whose lowest entry and sum are not those of a distribution."""
    sound = (lowest >= 0) & (np.abs(sums - 1) <= ROW_SUM_TOLERANCE)
    if sound.all():
        return
    at = np.unravel_index(np.argmin(sound), np.shape(sums))
    where = ", ".join(f"{axis} {index}" for axis, index in zip(axes, at, strict=True))
    row = f"the row of {where}" if axes else "it"
    fault = f"sums to {sums[at]:.9g}" if lowest[at] >= 0 else f"holds {lowest[at]:g}"
    raise ValueError(f"{name} must be probabilities that sum to one, but {row} {fault}")

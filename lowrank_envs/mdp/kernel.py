"""A transition kernel, factored or dense, and the checks of what goes with one.

Notation: S states, A actions, rank r. P is (A, S, S). F is (A, S, r), G is (A, r, S), and P[a] = F[a] @ G[a].
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..support import checks
from ..support.checks import Floats, Ints

ROW_SUM_TOLERANCE = 1e-6


class Kernel:
    """Checked transition probabilities, given as a pair ``(F, G)`` or as one (A, S, S) array.

    ``left`` is F and ``right`` is G; a dense kernel has no ``left``, and P as its ``right``. Both are
    read-only. With ``copy=False`` they are views of the caller's arrays.
    """

    def __init__(self, transitions: Any, *, copy: bool = True) -> None:
        self.left: Floats | None = None
        if is_factor_pair(transitions):
            left, right = checks.floats(transitions[0], "F"), checks.floats(transitions[1], "G")
            if right.shape != (left.shape[0], left.shape[2], left.shape[1]) or not left.size:
                raise ValueError(
                    f"F must be (A, S, r) and G (A, r, S), but got {left.shape} and {right.shape}"
                )
            self.left = frozen(laws(left, "F", ("action", "state")), copy)
            self.right = frozen(laws(right, "G", ("action", "factor")), copy)
        else:
            dense = checks.floats(transitions, "transitions")
            if dense.ndim != 3 or dense.shape[1] != dense.shape[2] or not dense.size:
                raise ValueError(
                    f"transitions must be a pair (F, G) or (A, S, S), but have shape {dense.shape}"
                )
            self.right = frozen(laws(dense, "transitions", ("action", "state")), copy)
        self.n_actions, self.rank, self.n_states = self.right.shape

    def to_dense(self) -> Floats:
        """P, of shape (A, S, S)."""
        if self.left is None:
            return frozen(self.right, copy=False)
        size = self.n_states
        checks.require_memory(8 * self.n_actions * size * size, f"a dense kernel of {size:,} states")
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


def is_factor_pair(transitions: Any) -> bool:
    """Tells (F, G) from the two matrices of a dense kernel with two actions; nested lists may be either."""
    if not (isinstance(transitions, tuple | list) and len(transitions) == 2):
        return False
    return all(checks.floats(part, "transitions").ndim == 3 for part in transitions)


def frozen(array: Any, copy: bool = True) -> Any:
    """A read-only array in C order."""
    result = array.copy() if copy else np.ascontiguousarray(array).view()
    result.flags.writeable = False
    return result


def laws(array: Floats, name: str, axes: tuple[str, ...] = ()) -> Floats:
    """Probability laws along the last axis; ``axes`` names the others for the error message."""
    sums = array @ np.ones(array.shape[-1])
    if array.min() >= 0 and np.abs(sums - 1).max() <= ROW_SUM_TOLERANCE:
        return array
    lowest = array.min(axis=-1)
    at = np.unravel_index(np.argmin((lowest >= 0) & (np.abs(sums - 1) <= ROW_SUM_TOLERANCE)), np.shape(sums))
    where = ", ".join(f"{axis} {index}" for axis, index in zip(axes, at, strict=True))
    fault = f"holds {lowest[at]:g}" if not lowest[at] >= 0 else f"sums to {sums[at]:.9g}"
    raise ValueError(
        f"{name} must be probabilities that sum to one, but {f'the row of {where}' if axes else 'it'} {fault}"
    )


def checked_start(initial: ArrayLike | None, n_states: int) -> Floats:
    """A law of the first state, uniform by default."""
    law = np.full(n_states, 1 / n_states) if initial is None else checks.floats(initial, "initial")
    if law.shape != (n_states,):
        raise ValueError(f"initial must have shape ({n_states},), one for each state, but has {law.shape}")
    return laws(law, "initial")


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
    """(S,) actions or (S, A) probabilities."""
    shape = np.shape(policy)
    if shape == (n_states,):
        return checks.indices(policy, n_actions, "the policy's actions")
    if shape != (n_states, n_actions):
        raise ValueError(
            f"a policy must be ({n_states},) actions or ({n_states}, {n_actions}) probabilities, "
            f"but has shape {shape}"
        )
    return laws(checks.floats(policy, "the policy"), "the policy", ("state",))

"""The paper's measures of error and of difficulty. A matrix is an array, or anything with ``to_dense``."""

from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats

from .svd import truncated_svd


def max_entry_error(estimate: Any, truth: Any) -> float:
    """The largest error of an entry.

    Args:
        estimate: an array, or an estimate of rewards or transitions.
        truth: the same, of the same shape.

    Returns:
        ‖M̂ − M‖∞.
    """
    return float(np.abs(np.subtract(*_pair(estimate, truth))).max())


def max_row_error(estimate: Any, truth: Any, norm: int = 2) -> float:
    """The largest error of a row.

    Args:
        estimate: an array, or an estimate of rewards or transitions.
        truth: the same, of the same shape.
        norm: 2 or 1.

    Returns:
        ‖M̂ − M‖₂→∞ or ‖M̂ − M‖₁→∞.
    """
    return _largest_row(np.subtract(*_pair(estimate, truth)), checks.whole(norm, "norm", 1, 2))


def subspace_error(estimate: Any, truth: Any, aligned: bool = False) -> float:
    """The largest error of a row of a basis, whatever its rotation.

    Args:
        estimate: Û, (m, r), orthonormal.
        truth: U, the same.
        aligned: whether to rotate Û onto U instead of projecting.

    Returns:
        ‖U − ÛÛᵀU‖₂→∞ or, if aligned, ‖U − Û·sgn(ÛᵀU)‖₂→∞.
    """
    found = _matrix(estimate)
    basis = _matrix(truth)
    if len(found) != len(basis):
        raise ValueError(f"the bases have {len(found)} and {len(basis)} rows")
    overlap = found.T @ basis
    if aligned:
        u, _, vt = np.linalg.svd(overlap, full_matrices=False)
        overlap = u @ vt
    return _largest_row(basis - found @ overlap, 2)


def condition_number(matrix: Any, rank: int | None = None) -> float:
    """How much weaker the last factor is than the first.

    Args:
        matrix: an array, or an estimate.
        rank: r; left out, the numerical rank.

    Returns:
        κ = σ₁/σᵣ.
    """
    values = _decompose(matrix, rank)[1]
    return float(values[0] / values[-1]) if values[-1] else np.inf


def incoherence(matrix: Any, rank: int | None = None) -> float:
    """How unevenly the rows and the columns weigh: 1 when they all weigh alike.

    Args:
        matrix: an array, or an estimate.
        rank: r; left out, the numerical rank.

    Returns:
        μ = max(√(m/r)·‖U‖₂→∞, √(n/r)·‖V‖₂→∞).
    """
    u, values, v = _decompose(matrix, rank)
    return max((len(basis) / len(values)) ** 0.5 * _largest_row(basis, 2) for basis in (u, v))


def _largest_row(matrix: Floats, norm: int) -> float:
    return float(np.linalg.norm(matrix, norm, axis=1).max())


def _matrix(matrix: Any) -> Floats:
    array = checks.finite(matrix.to_dense() if hasattr(matrix, "to_dense") else matrix, "the matrix")
    if array.ndim != 2 or not array.size:
        raise ValueError(f"a matrix is needed, but got an array of shape {array.shape}")
    return array


def _pair(estimate: Any, truth: Any) -> tuple[Floats, Floats]:
    found = _matrix(estimate)
    true = _matrix(truth)
    if found.shape != true.shape:
        raise ValueError(f"the estimate has shape {found.shape}, but the truth has shape {true.shape}")
    return found, true


def _decompose(matrix: Any, rank: int | None) -> tuple[Floats, Floats, Floats]:
    array = _matrix(matrix)
    rank = max(1, int(np.linalg.matrix_rank(array))) if rank is None else rank
    return truncated_svd(array, checks.matrix_rank(rank, (array.shape[0], array.shape[1])))

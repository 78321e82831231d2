"""The paper's measures of error and of difficulty. A matrix is an array, or anything with ``to_dense``."""

from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats

from .svd import truncated_svd


def max_entry_error(estimate: Any, truth: Any) -> float:
    """‖M̂ − M‖∞: the largest error of an entry."""
    return float(np.abs(np.subtract(*_pair(estimate, truth))).max())


def max_row_error(estimate: Any, truth: Any, norm: int = 2) -> float:
    """The largest error of a row: ‖M̂ − M‖₂→∞ for ``norm=2``, and ‖M̂ − M‖₁→∞ for ``norm=1``."""
    return _largest_row(np.subtract(*_pair(estimate, truth)), checks.whole(norm, "norm", 1, 2))


def subspace_error(estimate: Any, truth: Any, aligned: bool = False) -> float:
    """‖U − ÛÛᵀU‖₂→∞ for orthonormal Û and U, each (m, r); if ``aligned``, ‖U − Û·sgn(ÛᵀU)‖₂→∞."""
    found, basis = _matrix(estimate), _matrix(truth)
    if len(found) != len(basis):
        raise ValueError(f"the bases have {len(found)} and {len(basis)} rows")
    overlap = found.T @ basis
    if aligned:
        u, _, vt = np.linalg.svd(overlap, full_matrices=False)
        overlap = u @ vt
    return _largest_row(basis - found @ overlap, 2)


def condition_number(matrix: Any, rank: int | None = None) -> float:
    """κ = σ₁/σᵣ. The rank defaults to the numerical rank."""
    values = _decompose(matrix, rank)[1]
    return float(values[0] / values[-1]) if values[-1] else np.inf


def incoherence(matrix: Any, rank: int | None = None) -> float:
    """μ = max(√(m/r)·‖U‖₂→∞, √(n/r)·‖V‖₂→∞): 1 when all rows and all columns weigh alike."""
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
    found, true = _matrix(estimate), _matrix(truth)
    if found.shape != true.shape:
        raise ValueError(f"the estimate has shape {found.shape}, but the truth has shape {true.shape}")
    return found, true


def _decompose(matrix: Any, rank: int | None) -> tuple[Floats, Floats, Floats]:
    array = _matrix(matrix)
    rank = max(1, int(np.linalg.matrix_rank(array))) if rank is None else rank
    return truncated_svd(array, checks.matrix_rank(rank, (array.shape[0], array.shape[1])))

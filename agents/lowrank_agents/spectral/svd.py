"""The truncated singular value decomposition behind every estimator."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from lowrank_envs.support.checks import Floats, require_memory

_LARGEST_DENSE = 1 << 14


def truncated_svd(matrix: Any, rank: int) -> tuple[Floats, Floats, Floats]:
    """The best approximation of that rank as U (m, r), σ (r,) descending and V (n, r): U·diag(σ)·Vᵀ.

    ``matrix`` is sparse or dense. Unlike SciPy's ``svds``, it may be zero, and the rank may be min(m, n).
    The result is the same on every call.
    """
    m, n = matrix.shape
    require_memory(8 * (m + n) * (3 * rank + 20), f"a decomposition of rank {rank} of a {m:,} x {n:,} matrix")
    stored = matrix.data if sparse.issparse(matrix) else matrix
    if not stored.any():
        return np.eye(m, rank), np.zeros(rank), np.eye(n, rank)
    if m * n <= _LARGEST_DENSE or 4 * rank >= min(m, n):  # then the factors are about as large as the matrix
        u, s, vt = np.linalg.svd(matrix.toarray() if sparse.issparse(matrix) else matrix, full_matrices=False)
    else:
        start = np.random.default_rng(0).standard_normal(min(m, n))
        u, s, vt = svds(matrix, rank, tol=1e-5, v0=start)
    order = np.argsort(-s, kind="stable")[:rank]
    return np.ascontiguousarray(u[:, order]), s[order], np.ascontiguousarray(vt[order].T)

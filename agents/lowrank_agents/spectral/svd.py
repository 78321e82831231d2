"""The truncated singular value decomposition behind every estimator."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import svds

from lowrank_envs.support.checks import Floats, require_memory

ROUNDING = 1e-12
"""A relative difference that rounding alone may have made."""
SPARE = 4
"""The further directions that a subspace iteration carries, so that the last wanted one converges too."""
_LARGEST_DENSE = 1 << 12  # entries: up to here a full decomposition is faster than an iterative one
_PASSES = 3
_SEED = "rng" if "rng" in inspect.signature(svds).parameters else "random_state"  # renamed in SciPy 1.15


def truncated_svd(matrix: Any, rank: int) -> tuple[Floats, Floats, Floats]:
    """The best approximation of that rank as U (m, r), σ (r,) descending and V (n, r): U·diag(σ)·Vᵀ.

    ``matrix`` is sparse, dense or an operator. Unlike in SciPy's ``svds``, it may be zero, and the rank
    may be min(m, n). The result is the same on every call.
    """
    m, n = matrix.shape
    require_memory(8 * (m + n) * (3 * rank + 20), f"a decomposition of rank {rank} of a {m:,} x {n:,} matrix")
    start = np.random.default_rng(0).standard_normal(min(m, n))
    if not (matrix @ start if n <= m else matrix.T @ start).any():
        return np.eye(m, rank), np.zeros(rank), np.eye(n, rank)
    if m * n <= _LARGEST_DENSE or 4 * rank >= min(m, n):  # then the factors are about as large as the matrix
        dense = matrix @ np.eye(n) if n <= m else (matrix.T @ np.eye(m)).T
        u, s, vt = np.linalg.svd(dense, full_matrices=False)
    else:
        u, s, vt = svds(matrix, rank, tol=1e-5, v0=start, **{_SEED: np.random.default_rng(0)})
    order = np.argsort(-s, kind="stable")[:rank]
    return np.ascontiguousarray(u[:, order]), s[order], np.ascontiguousarray(vt[order].T)


def product_svd(left: Floats, right: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """``truncated_svd`` of ``left @ right.T``, from the factors alone."""
    room = ((0, 0), (0, max(0, rank - left.shape[1])))
    left_basis, left_core = np.linalg.qr(np.pad(left, room))
    right_basis, right_core = np.linalg.qr(np.pad(right, room))
    u, s, vt = np.linalg.svd(left_core @ right_core.T, full_matrices=False)
    return left_basis @ u[:, :rank], s[:rank], right_basis @ vt[:rank].T


def blockwise_svd(
    blocks: Callable[[], Iterable[Floats]], shape: tuple[int, int], rank: int
) -> tuple[Floats, Floats, Floats]:
    """``truncated_svd`` of a matrix of nearly that rank, from a few passes over its blocks of rows."""
    right = np.random.default_rng(0).standard_normal((shape[1], rank + SPARE))
    for _ in range(_PASSES):
        right = np.linalg.qr(sum((block.T @ (block @ right) for block in blocks()), np.zeros_like(right)))[0]
    return product_svd(np.vstack([block @ right for block in blocks()]), right, rank)


class Decomposed(ABC):
    """An estimate with leading singular triplets, which are computed on first use and are read-only."""

    @property
    def left(self) -> Floats:
        return self._triplets[0]

    @property
    def singular_values(self) -> Floats:
        return self._triplets[1]

    @property
    def right(self) -> Floats:
        return self._triplets[2]

    @abstractmethod
    def _decompose(self) -> tuple[Floats, Floats, Floats]: ...

    @cached_property
    def _triplets(self) -> tuple[Floats, Floats, Floats]:
        triplets = self._decompose()
        for array in triplets:
            array.flags.writeable = False
        return triplets

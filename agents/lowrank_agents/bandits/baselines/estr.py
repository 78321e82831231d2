"""ESTR: explore subspace, then refine, in the form of Kang, Hsieh and Lee (2022).

Jun, Willett, Wright and Nowak (2019), "Bilinear Bandits with Low-rank Structure", arXiv:1901.02470.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.estimate import RewardEstimate
from ...rewards.gibbs.sampler import USUAL_RANK
from ..base import CHUNK
from ..counting import LEARNED_IN_A_BATCH
from .two_stage import TwoStageAgent


@dataclass(kw_only=True, eq=False, repr=False)
class ESTR(TwoStageAgent):
    """Estimates the singular subspaces U and V, then runs OFUL on the matrices A·Vᵀ + U·Bᵀ.

    These span the rotated basis without its block orthogonal to both subspaces. The subspaces come from the
    refined estimator, which is more accurate than the original's. See ``BanditAgent`` for other arguments.

    Args:
        rank: of the subspaces; left out, it is estimated from the first stage.
        exploration: the length of the uniform first stage, in pulls for each parameter of the matrix.
        optimism: the standard errors that the index adds to the ridge estimate.
    """

    cached: ClassVar = {name: f"_{name}" for name in ("left", "right", "covariance", "means", "variances")}

    optimism: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.optimism = checks.number(self.optimism, "optimism")
        self._require_memory(self.rank or USUAL_RANK)
        self._left = np.empty((0, 0))
        self._right = np.empty((0, 0))
        self._covariance = np.empty((0, 0))  # of A and B, in units of σ²
        self._means = np.empty(0)  # of each arm
        self._variances = np.empty(0)  # of each arm, in units of σ²

    def _require_memory(self, rank: int) -> None:
        checks.require_memory(24 * (rank * sum(self.shape)) ** 2, "ESTR's covariance matrix")

    def _features(self, arms: Ints) -> tuple[Ints, Floats]:
        """The places and values of the 2r features of each arm that are not zero."""
        rows, cols = np.divmod(arms, self.shape[1])
        rank = self._left.shape[1]
        places = np.column_stack([rows, self.shape[0] + cols])[:, :, None] * rank + np.arange(rank)
        return places.reshape(len(arms), -1), np.hstack([self._right[cols], self._left[rows]])

    def _entries(self, weights: Floats) -> Floats:
        a, b = np.split(weights.reshape(sum(self.shape), -1), [self.shape[0]])
        return (np.hstack([a, self._left]) @ np.hstack([self._right, b]).T).ravel()

    def _begin(self, estimate: RewardEstimate) -> None:
        m, n = self.shape
        seen = self._seen
        rank = estimate.left.shape[1]
        self._require_memory(rank)
        self._left = estimate.left.copy()
        self._right = estimate.right.copy()
        size = rank * (m + n)
        places, values = self._features(seen.arms)
        starts = np.arange(0, places.size + 1, 2 * rank)
        design = sparse.csr_array((values.ravel(), places.ravel(), starts), (seen.size, size))
        ridge = size / (m * n * (1 + np.mean(seen.means**2) / self._sigma**2))
        information = (design.T @ (design * seen.counts[:, None])).toarray() + ridge * np.eye(size)
        self._covariance = np.ascontiguousarray(np.linalg.inv(information))
        self._means = self._entries(self._covariance @ (design.T @ (seen.counts * seen.means)))
        blocks = self._covariance.reshape(m + n, rank, m + n, rank)
        own = np.einsum("ikil->ikl", blocks)
        self._variances = (
            np.einsum("jk,ikl,jl->ij", self._right, own[:m], self._right)
            + np.einsum("ik,jkl,il->ij", self._left, own[m:], self._left)
            + 2 * np.einsum("jk,ikjl,il->ij", self._right, blocks[:m, :, m:], self._left)
        ).ravel()

    def _adapt(self, cells: Ints, rewards: Floats) -> None:
        """A Kalman update for each distinct arm."""
        distinct, group, counts = np.unique(self._seen.arms[cells], return_inverse=True, return_counts=True)
        means = np.bincount(group, rewards) / counts
        for arm, count, mean, places, values in zip(
            distinct, counts, means, *self._features(distinct), strict=True
        ):
            gain = values @ self._covariance[places]
            moves = self._entries(gain)
            total = gain[places] @ values + 1 / count
            self._means += moves * ((mean - self._means[arm]) / total)
            self._variances -= moves**2 / total
            blas.dger(-1 / total, gain, gain, a=self._covariance.T, overwrite_a=True)

    def _decide(self) -> tuple[int, float]:
        variances = np.abs(self._variances)  # rounding may leave a tiny one negative
        arm = int((self._means + self.optimism * self._sigma * np.sqrt(variances)).argmax())
        return arm, LEARNED_IN_A_BATCH / max(variances[arm], 1 / CHUNK)

"""The Gaussian of each level of a factor, and its update.

A level has K = 1 + r coordinates: its effect, then its r loadings. The predictor of an entry is the sum of
its levels' effects, plus the sum over r of the product of their loadings.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from ..low_rank import Pair
from .variances import SMALLEST_VARIANCE

FIRST_VARIANCE = 0.01
"""The variance that an effect or a loading starts with, relative to its square: small, to grow."""


class Levels(NamedTuple):
    """The ``mean`` (n, K) and the ``cov`` (n, K, K) of each level."""

    mean: Floats
    cov: Floats

    def take(self, levels: Ints) -> "Levels":
        return Levels(self.mean.take(levels, axis=0), self.cov.take(levels, axis=0))

    def regressors(self) -> Floats:
        """What multiplies the coordinates of another factor's level: 1, then the loadings."""
        regressors = self.mean.copy()
        regressors[:, 0] = 1
        return regressors


def flat(shape: tuple[int, ...], value: float) -> tuple[Levels, ...]:
    """Levels whose predictor is exactly this value everywhere."""
    effects = [np.full((size, 1), 0.0 if factor else value) for factor, size in enumerate(shape)]
    return tuple(Levels(each, np.zeros((len(each), 1, 1))) for each in effects)


def outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None, :]


def joined(sides: Sequence[Levels], levels: Ints) -> Levels:
    """Combinations of independent factors as the levels of one: effects add, and loadings multiply."""
    return reduce(_join, (side.take(at) for side, at in zip(sides, levels, strict=True)))


def _join(first: Levels, second: Levels) -> Levels:
    mean = first.mean * second.mean
    mean[:, 0] = first.mean[:, 0] + second.mean[:, 0]
    cov = first.cov * outer(second.regressors()) + second.cov * outer(first.regressors())
    cov[:, 1:, 1:] += first.cov[:, 1:, 1:] * second.cov[:, 1:, 1:]
    return Levels(mean, cov)


def widened(side: Levels, loadings: Floats) -> Levels:
    """The levels with further loadings, (n, k)."""
    width = side.mean.shape[1]
    more = loadings.shape[1]
    cov = np.pad(side.cov, ((0, 0), (0, more), (0, more)))
    cov[:, width:, width:] = np.diag(FIRST_VARIANCE * np.mean(loadings**2, axis=0))
    return Levels(np.hstack([side.mean, loadings]), cov)


def balanced(sides: Sequence[Levels]) -> tuple[Levels, ...]:
    """The same predictor, with each loading of one size in all factors. Left alone, the sizes drift apart."""
    logs = np.log([np.mean(side.mean**2 + np.einsum("ikk->ik", side.cov), axis=0) for side in sides])
    scales = np.exp((logs.mean(axis=0) - logs) / 2)
    scales[:, 0] = 1
    pairs = zip(sides, scales, strict=True)
    return tuple(Levels(side.mean * scale, side.cov * np.outer(scale, scale)) for side, scale in pairs)


def updated(side: Levels, information: Floats, linear: Floats, seen: Ints) -> Levels:
    """One factor's levels given the others: a new prior, then each level's Gaussian under it.

    The cells give each level's θ the log-likelihood θᵀ·linear − θᵀ·information·θ/2. The prior is the Gaussian
    of the levels that are ``seen``, and of one imagined level that is as large as a typical level's error:
    it stands for differences too small to detect, so that no variance is taken to be zero.
    """
    means, cov = _expanded(side.take(seen), information[seen], linear[seen])
    centre = means.mean(axis=0)
    imagined = _solve(information[seen].mean(axis=0), np.eye(len(cov)))
    # In the coordinates ξ of θ = centre + root·ξ the prior is standard, so a singular one does no harm.
    root = _root(cov + ((means - centre).T @ (means - centre) + imagined) / len(seen))
    precision = root.T @ information @ root
    rounding = 4 * np.finfo(float).eps * np.einsum("ikk->i", precision)
    spread = np.linalg.inv(precision + (1 + rounding[:, None, None]) * np.eye(len(root)))
    standard = np.einsum("ikl,il->ik", spread, (linear - information @ centre) @ root)
    return Levels(centre + standard @ root.T, root @ spread @ root.T)


def _expanded(side: Levels, information: Floats, linear: Floats) -> Pair:
    """The levels' means and average covariance, after the affine map of all of them that fits best.

    This is parameter expansion (Liu, Rubin and Wu, 1998). It takes a prior variance to zero in a few sweeps,
    where plain EM takes hundreds.
    """
    size, width = side.mean.shape
    centred = side.mean - side.mean.mean(axis=0)
    root = _root(centred.T @ centred / size + side.cov.mean(axis=0))
    whiten = np.linalg.inv(root)
    regressors = np.column_stack([np.ones(size), centred @ whiten.T])
    cov = whiten @ side.cov @ whiten.T
    squares = outer(regressors)
    squares[:, 1:, 1:] += cov
    curvature = squares.reshape(size, -1).T @ information.reshape(size, -1)
    curvature = curvature.reshape(width + 1, width + 1, width, width).transpose(0, 2, 1, 3)
    curvature = curvature.reshape((width + 1) * width, -1)
    present = np.vstack([side.mean.mean(axis=0), root.T])
    gradient = (regressors.T @ linear).ravel() - curvature @ present.ravel()
    best = present + _solve(curvature, gradient[:, None]).reshape(present.shape)
    return regressors @ best, best[1:].T @ cov.mean(axis=0) @ best[1:]


def _unit_diagonal(matrix: Floats) -> tuple[Floats, Floats]:
    scales = np.sqrt(np.maximum(matrix.diagonal(), np.finfo(float).tiny))[:, None]
    return matrix / scales / scales.T + SMALLEST_VARIANCE * np.eye(len(matrix)), scales


def _solve(matrix: Floats, columns: Floats) -> Floats:
    scaled, scales = _unit_diagonal(matrix)
    return np.linalg.solve(scaled, columns / scales) / scales


def _root(cov: Floats) -> Floats:
    """A square root of a covariance that rounding may have left singular."""
    scaled, scales = _unit_diagonal(cov)
    values, vectors = np.linalg.eigh(scaled)
    return scales * vectors * np.sqrt(np.maximum(values, SMALLEST_VARIANCE))

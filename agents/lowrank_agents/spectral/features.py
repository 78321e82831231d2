"""The paper's Model II on vectors: a conditional mean embedding of low rank, by reduced-rank regression.

Model II truncates the matrix of the frequencies of pairs of states. With features in place of one-hot states,
the same step is kernel canonical correlation analysis:

    p(x′ | x, a) / p(x′) ≈ 1 + Σⱼ φⱼ(x, a)·ψⱼ(x′),    j = 1, …, r − 1

The whitened Nyström features of x′ are regressed on those of x, for each action. The ψⱼ are the leading
singular directions of all actions' predictions together, and φⱼ(x, a) is the prediction of ψⱼ(x′).

Grünewälder, Lever, Baldassarre, Pontil and Gretton (2012), "Modelling transition dynamics in MDPs with RKHS
embeddings", https://arxiv.org/abs/1206.4655. Sun, Duan, Gong and Wang (2019), "Learning low-dimensional state
embeddings and metastable clusters from time series data", https://arxiv.org/abs/1906.00302.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from lowrank_envs.support.checks import Floats, Ints

from .splits import CLEAR, folds, z_score

_CENTRES = 100
_FOLDS = 4
_RIDGES = np.logspace(-6.5, 2, 16)  # for each sample; below the least, float32 could not hold the weights
_LEAST_VARIANCE = 1e-4  # of a direction of the next features, over that of the first


class Nystrom:
    """Features whose inner products approximate a Gaussian kernel, centred on the first of (n, d) points."""

    def __init__(self, points: NDArray[np.floating]) -> None:
        self._centres = points[:_CENTRES]
        # The width lies between the spacing of the centres and their spread, so it follows the dimension.
        squares = np.sort(cdist(self._centres, self._centres, "sqeuclidean"), axis=1)
        self._width = 2 * np.sqrt(squares[:, :2].max(axis=1).mean() * squares.mean()) or squares.mean() or 1.0
        variances, directions = np.linalg.eigh(self._kernel(self._centres))
        kept = variances > 1e-9 * variances[-1]
        self._root = directions[:, kept] / np.sqrt(variances[kept])

    def _kernel(self, points: NDArray[np.floating]) -> Floats:
        return np.exp(cdist(points, self._centres, "sqeuclidean") / -self._width)

    def __call__(self, points: NDArray[np.floating]) -> Floats:
        """(n, D) features of (n, d) points, of which the last is the constant one."""
        return np.column_stack([self._kernel(points) @ self._root, np.ones(len(points))])


def estimate_embedding(
    features: Floats, actions: Ints, next_features: Floats, n_actions: int, rank: int | None = None
) -> tuple[Floats, Floats]:
    """Estimate the distribution of the next state.

    Args:
        features: (n, D), of the state that each step left.
        actions: (n,).
        next_features: (n, D), of the state that it reached.
        n_actions: A.
        rank: r, which counts the constant. By default it keeps the leading directions for as long as their
            cross-validated predictions are clearly better than none.

    Returns:
        The (A, D, r − 1) weights whose product with the features of x is φ(x, a), and the (n, r − 1) values
        of ψ at the next states, which have mean zero and are orthonormal.
    """
    centred = next_features - next_features.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = variances > max(_LEAST_VARIANCE * variances[-1], 1e-12)
    whitened = centred @ (directions[:, kept] / np.sqrt(variances[kept]))
    if rank is None:
        gains = np.zeros(whitened.shape)
        fold_of = folds(len(actions), _FOLDS)
        for held in (fold_of == fold for fold in range(_FOLDS) if len(actions) >= _FOLDS):
            weights, directions = _directions(features[~held], actions[~held], whitened[~held], n_actions)
            functions = whitened[held] @ directions
            gains[held] = functions**2 - (functions - predict(features[held], actions[held], weights)) ** 2
        rank = 1 + [*(z_score(column) > CLEAR for column in gains.T), False].index(False)
    weights, directions = _directions(features, actions, whitened, n_actions)
    return weights[..., : rank - 1], whitened @ directions[:, : rank - 1]


def _directions(features: Floats, actions: Ints, targets: Floats, n_actions: int) -> tuple[Floats, Floats]:
    """The weights that predict each singular direction of the predictions, and those directions, in order."""
    predicted = predict(features, actions, ridge_by_action(features, actions, targets, n_actions))
    directions = np.linalg.eigh(predicted.T @ predicted)[1][:, ::-1]
    return ridge_by_action(features, actions, targets @ directions, n_actions), directions


def ridge_by_action(features: Floats, actions: Ints, targets: Floats, n_actions: int) -> Floats:
    """(A, D, q) weights for (n, q) targets: fitted once for all actions, and to what is left for each."""
    shared = ridge(features, targets)[0]
    weights = np.tile(shared, (n_actions, 1, 1))
    for action in np.unique(actions):
        taken = actions == action
        weights[action] += ridge(features[taken], targets[taken] - features[taken] @ shared)[0]
    return weights


def predict(features: Floats, actions: Ints, weights: Floats) -> Floats:
    """(n, q), each row of features times the weights of its action."""
    predicted = np.empty((len(features), weights.shape[2]))
    for action in np.unique(actions):
        taken = actions == action
        predicted[taken] = features[taken] @ weights[action]
    return predicted


def ridge(features: Floats, targets: Floats, n_fitted: int = 0) -> tuple[Floats, Floats]:
    """Ridge regression, in which each of q targets has the ridge of the largest marginal likelihood.

    It gives the (D, q) weights, and that likelihood as a residual variance. ``n_fitted`` counts the degrees
    of freedom that the targets have already lost.
    """
    freedom = max(len(features) - n_fitted, 1)
    ridges = len(features) * _RIDGES[:, None]
    variances, directions = np.linalg.eigh(features.T @ features)
    variances = variances.clip(0)
    loadings = directions.T @ (features.T @ targets)
    inverses = 1 / (variances + ridges)
    squares = ((targets**2).sum(axis=0) - inverses @ loadings**2).clip(0)
    errors = squares / freedom * np.exp(np.log1p(variances / ridges).sum(axis=1, keepdims=True) / freedom)
    return directions @ (loadings * inverses[errors.argmin(axis=0)].T), errors.min(axis=0)

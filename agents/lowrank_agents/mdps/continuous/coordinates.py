"""The coordinates in which landmarks lie, whatever the observations' units, order, redundancy or noise.

Each is standardised. One that is drawn anew at each step and affects nothing is dropped, by score tests that
allow for unequal variances. If many remain, their predictable principal components stand for them.
"""

from typing import Any

import numpy as np

from lowrank_envs.support.checks import Bools, Floats

from .constants import NEGLIGIBLE, SIGNIFICANT
from .neighbours import Singles, singles

_MOST_COORDINATES = 16
_FURTHEST = 1 / NEGLIGIBLE  # deviations; a wild reading is brought in to here, so float32 holds its square


class Coordinates:
    """An affine map from observations of d numbers to points of r.

    Args:
        states: (n, d) observations.
        codes: (n, c), the action taken at each.
        next_states: (n, d), where it led.
        effects: (n, q), what else followed, such as the reward.
    """

    def __init__(self, states: Floats, codes: Singles, next_states: Floats, effects: Floats) -> None:
        seen = np.vstack([states, next_states])
        self._mean = seen.mean(axis=0)
        varying = np.ptp(seen, axis=0) > 0
        scales = np.where(varying, seen.std(axis=0), 1)
        before, after = np.split((seen - self._mean) / scales * varying, 2)
        kept = _informative(before, codes, after, effects)
        if not kept.any():
            kept = varying | ~varying.any()
        basis = np.eye(len(kept))[:, kept]
        if kept.sum() > _MOST_COORDINATES:
            variances, components = np.linalg.eigh(basis.T @ (after.T @ after) @ basis / len(after))
            order = np.flatnonzero(variances >= NEGLIGIBLE * variances[-1])[::-1]
            basis = basis @ components[:, order]
            scores = _predictability(before @ basis, codes, after @ basis)
            best = np.flatnonzero(scores >= min(SIGNIFICANT, scores.max()))[:_MOST_COORDINATES]
            basis = basis[:, best]
            scales *= np.sqrt(variances[order[best]].mean()) or 1.0
        self._forward = basis / scales[:, None]
        self._backward = basis.T * scales

    def points(self, observations: Any) -> Singles:
        """The point of each observation."""
        points = (observations - self._mean) @ self._forward
        return singles(np.minimum(np.maximum(points, -_FURTHEST), _FURTHEST))

    def observations(self, points: Singles) -> Floats:
        """The observation at each point."""
        return self._mean + points @ self._backward


def _informative(before: Floats, codes: Singles, after: Floats, effects: Floats) -> Bools:
    """(d,), whether each coordinate can be predicted, or helps to predict: alone, squared or in a product."""
    scores = _predictability(before, codes, after)
    kept = scores > SIGNIFICANT
    state = np.argsort(-scores)[: min(kept.sum(), _MOST_COORDINATES)]
    context = np.column_stack([np.ones(len(codes)), codes, before[:, state]])
    targets = residuals(context, np.column_stack([effects, after[:, state]]))
    for axis in np.flatnonzero(~kept & before.any(axis=0)):
        terms = before[:, [axis]] * np.column_stack([context, before[:, axis]])
        terms -= terms.mean(axis=0)
        own = np.column_stack([targets, after[:, axis]])
        kept[axis] = ((terms.T @ own) ** 2 > SIGNIFICANT**2 * (terms**2).T @ own**2).any()
    return kept


def _predictability(before: Floats, codes: Singles, after: Floats) -> Floats:
    """The adjusted R² of each next coordinate on the step before, in its standard errors under chance."""
    inputs = np.column_stack([before, codes, np.ones(len(before))])
    count, size = inputs.shape
    unexplained = (residuals(inputs, after) ** 2).sum(axis=0) / max(count - size, 1)
    return (after.var(axis=0) - unexplained) / (after.var(axis=0) + 1e-12) * count / np.sqrt(2 * size)


def residuals(inputs: Floats, targets: Any) -> Floats:
    """What least squares leaves of (n, q) targets, given (n, p) inputs."""
    return targets - inputs @ np.linalg.lstsq(inputs, targets, rcond=1e-6)[0]

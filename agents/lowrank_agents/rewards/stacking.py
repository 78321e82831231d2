"""Stacking: the average of several models that has the least leave-one-out error.

    w = argmin Σᵢ (Σₖ wₖ·eᵢₖ)²,    wₖ ≥ 0,    Σₖ wₖ = 1

for model k's error eᵢₖ on cell i when that cell is left out (Breiman, 1996, "Stacked regressions",
doi:10.1007/BF00117832). A few hits can decide that sum, so the weights are averaged over a Bayesian
bootstrap of the cells (Rubin, 1981, "The Bayesian bootstrap", doi:10.1214/aos/1176345338).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats

from ..spectral.splits import z_score
from .outliers import ALWAYS_FEW
from .priors import JITTER

LEAST_WEIGHT = 0.05
"""A model with less weight is dropped: it would cost time in every prediction, and change little."""
BIAS = 10.0
"""The weight of a model's drift from the mean reward. Of very few hits, predicting none errs least."""
FITTED = 3.0
"""The squared errors that a stack is charged for having fitted its weights and its offset to the cells."""
SIGNAL = 1.5
"""In standard errors. With no signal, a stack beats the mean by as much in about 1 log in 40."""
_DRAWS = 32


class Candidate(NamedTuple):
    """A model's leave-one-out predictions, and a function that builds it, should it earn a weight."""

    left_out: Floats
    model: Callable[[], Any]


def stacking_weights(errors: Floats) -> Floats:
    """The weight of each model, from its line of ``errors``. The first is that of the overall mean."""
    errors = errors[:, np.argsort(np.sum(errors**2, axis=0))]  # the order of the cells must not matter
    # A fit bends most toward the most extreme cells, so no one or two of them may vouch for it.
    sizes = np.abs(errors[0])
    most = np.sort(sizes)[-min(ALWAYS_FEW, len(sizes))]
    errors = errors * np.divide(most, sizes, out=np.ones_like(sizes), where=sizes > most)
    errors /= np.linalg.norm(errors, axis=1).min() or 1.0
    drifts = (errors - errors[0]).mean(axis=1) / (errors[0] @ errors[0] or 1.0)  # none if a fit is exact
    bias = BIAS * errors.shape[1] * np.outer(drifts, drifts)
    rng = np.random.default_rng(0)
    grams = np.array([errors * rng.exponential(size=errors.shape[1]) @ errors.T for _ in range(_DRAWS)])
    weights = _on_simplex(grams + bias).mean(axis=0)
    weights[weights < LEAST_WEIGHT] = 0
    return weights / weights.sum()


def beats(stacked: Floats, errors: Floats) -> bool:
    """Whether the stack's errors are smaller than these by more than chance."""
    return z_score(errors**2 * (1 - FITTED / len(errors)) - stacked**2) > SIGNAL


def _on_simplex(grams: Floats) -> Floats:
    """For each matrix G, the weights with the least wᵀGw, by Murty's (1974) principal pivoting.

    SciPy's ``nnls`` would do, but it takes longer to import than a small log takes to fit.
    """
    identity = np.eye(grams.shape[1])
    grams = grams + JITTER * (grams + JITTER) * identity  # models with the same errors share their weight
    used = np.ones_like(grams[..., :1], bool)
    for _ in range(2 ** len(identity)):
        weights = np.linalg.solve(np.where(used & used.mT, grams, identity), 1.0 * used)
        wrong = np.where(used, weights, grams @ weights - 1) < 0
        if not wrong.any():
            break
        used ^= wrong & (wrong.cumsum(axis=1) == 1)
    weights = np.maximum(weights[..., 0], 0.0)
    return weights / weights.sum(axis=1, keepdims=True)

"""The termination model: a logistic classifier with one unit for each way to end.

The odds of ending are Σⱼ exp(qⱼ(z)), where each qⱼ is quadratic in the state reached and linear in the
action. A lasso keeps the units sparse, so that a wall or a goal is found from the few episodes that met it.
The method is our own; its nearest relative is a mixture of logistic experts.
"""

import itertools
import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from lowrank_envs.support.checks import Bools, Floats, Ints

from .constants import NEGLIGIBLE, ROUNDS, SUBSAMPLE
from .neighbours import spread

UNLIKELY = math.log(NEGLIGIBLE)  # log odds
_UNITS = 6
_LASSO = 0.03  # weak, since most endings are certain given the state
_LASSO_ROUNDING = 0.1  # the penalty is smooth within this of zero
_CURVE_PRICE = 10.0  # so a wall is taken for flat if it can be: a square would mirror it, where none was seen
_ITERATIONS = 60


def fit_termination(inputs: Floats, n_state: int, ended: Bools) -> tuple[Ints, Floats, Floats]:
    """Learn where episodes end.

    Args:
        inputs: (n, p) in random order: the state that each step reached, its action's code, and a one.
        n_state: how many of the inputs are the state.
        ended: (n,), whether the episode terminated there; once at least.

    Returns:
        The (T, 2) pairs of inputs whose products are the terms, the (J, T) weights of those in each unit, and
        the (endings, J) share of each unit in each ending.
    """
    count, size = inputs.shape
    squares = list(itertools.combinations_with_replacement(range(n_state), 2))
    pairs = np.array([*squares, *((axis, size - 1) for axis in range(size))])
    prices = np.where(pairs[:, 1] < n_state, _CURVE_PRICE, 1)
    terms = inputs[:, pairs[:, 0]] * inputs[:, pairs[:, 1]] / prices
    examples = inputs[ended][spread(inputs[ended], _UNITS), :n_state]
    normals = 2 * examples / (np.linalg.norm(examples, axis=1, keepdims=True) + 1e-9)
    weights = np.zeros((len(examples), len(pairs)))  # each unit starts as a wall just behind one ending
    weights[:, len(squares) : len(squares) + n_state] = normals
    weights[:, -1] = -(normals * examples).sum(axis=1) - 1
    taken = ended | (np.arange(count) < SUBSAMPLE)
    for _ in range(ROUNDS):  # each adds the steps that seem near an ending
        data = (terms[taken], ended[taken])
        found = minimize(_loss, weights.ravel(), data, "L-BFGS-B", jac=True, options={"maxiter": _ITERATIONS})
        weights = found.x.reshape(weights.shape)
        taken |= (terms @ weights.T).max(axis=1) > UNLIKELY
    return pairs, weights / prices, softmax(terms[ended] @ weights.T, axis=1)


def _loss(flat: Floats, terms: Floats, ended: Bools) -> tuple[float, Floats]:
    weights = flat.reshape(-1, terms.shape[1])
    logits = weights @ terms.T
    largest = logits.max(axis=0)
    odds = np.exp(logits - largest)
    totals = odds.sum(axis=0)
    pooled = largest + np.log(totals)
    gradient = (odds * ((expit(pooled) - ended) / totals)) @ terms
    sizes = np.hypot(weights[:, :-1], _LASSO_ROUNDING)
    gradient[:, :-1] += _LASSO * weights[:, :-1] / sizes
    return (np.logaddexp(0, pooled) - ended * pooled).sum() + _LASSO * sizes.sum(), gradient.ravel()

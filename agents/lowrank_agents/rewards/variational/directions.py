"""Where further components might lie: the leading directions of what a fit leaves unexplained."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from lowrank_envs.support.checks import Floats, Ints

from ..low_rank import PLENTY
from .data import Data, Errors
from .design import Design

Loadings = list[Floats]  # for each factor, (levels, directions)

MOST_AT_ONCE = 8
"""The directions sought in one search of a matrix."""
CLEAR = 1.15
"""Directions this far above the edge of the noise are added together; if none is, the first is tried."""
SHARP = 5000
"""With more cells, and plenty a level, that edge is sharp: all directions above it are tried, none below."""
_QUIET = 0.25  # added to each level's share of the total, so that one seen little cannot stand out by chance
_STARTS = 6  # of the power iteration on more than two factors, which has local optima
_STEPS = 12


def proposals(data: Data, errors: Errors, most: int) -> list[Loadings]:
    """Rival guesses at up to ``most`` further components."""
    fit = errors.fit
    weights, gradients = data.each(errors, Errors.linearised)
    if not gradients.any():
        return []
    if len(fit.sides) == 2:
        # A search that found fewer directions than it could has left few behind.
        most = min(most, 1 if fit.rank % MOST_AT_ONCE else MOST_AT_ONCE)
        is_sharp = data.large or data.seen.size > max(SHARP, PLENTY * sum(map(len, data.design.seen)))
        found = [_of_matrix(data.design, weights, gradients, most, 1.0 if is_sharp else CLEAR)]
    else:
        found = [_of_grid(data.design, weights, gradients)]
    if len(fit.sides) > 2 and not fit.rank:  # where factors multiply, loadings are in step with the effects
        effects = [side.mean - side.mean.mean() for side in fit.sides]
        found.append([1 + each / 2 / (each.std() or 1.0) for each in effects])
    return [loadings for loadings in found if loadings and all(new.any(axis=0).all() for new in loadings)]


def _of_matrix(design: Design, weights: Floats, gradients: Floats, most: int, margin: float) -> Loadings:
    """The leading singular directions of the gradients, with busy or noisy rows and columns scaled down."""
    squares = gradients**2
    scales = [1 / _padded(design, factor, squares) for factor in (0, 1)]
    # The largest singular value that noise alone would give is about a row's norm plus a column's.
    edge = 0.0
    for factor in (0, 1):
        norms = scales[factor] * design.product(factor, squares, scales[1 - factor])
        edge += np.sqrt(np.sum(norms**2) / np.sum(norms))
    short = int(np.argmin(design.shape))
    root = np.sqrt(scales[short])

    def gram(vector: Floats) -> Floats:
        across = design.product(1 - short, gradients, root * vector) * scales[1 - short]
        return root * design.product(short, gradients, across) / edge**2

    size = len(root)
    first = np.random.default_rng(0).standard_normal(size)[_ranks(root)]
    operator = LinearOperator((size, size), gram, dtype=float)
    values, vectors = eigsh(operator, most, v0=first, ncv=min(size, most + _STEPS), tol=CLEAR - 1)
    count = np.sum(values > margin**2) or int(margin > 1)
    if not count:
        return []
    loadings = [root[:, None] * vectors[:, ::-1][:, :count]] * 2
    for factor in (1 - short, short):
        regressors = loadings[1 - factor] / np.abs(loadings[1 - factor]).max(axis=0)
        pulls = design.product(factor, gradients, regressors)
        loadings[factor] = pulls / _padded(design, factor, weights)[:, None]
    return loadings


def _of_grid(design: Design, weights: Floats, gradients: Floats) -> Loadings:
    """The product of one loading for each factor that best explains the gradients, by power iteration."""
    rng = np.random.default_rng(0)
    ranks = [_ranks(design.totals(factor, gradients**2)) for factor in range(len(design.shape))]
    found = []
    for start in range(2 if design.size > design.step else _STARTS):
        # Interactions of two factors lie near a start at ones, and those of all factors near one at zero.
        vectors = [start % 2 + rng.standard_normal(len(at))[at] / (1 + 2 * (start % 2)) for at in ranks]
        for factor in _STEPS * list(range(len(vectors))):
            others = [vector[at] for vector, at in zip(vectors, design.levels, strict=True)]
            rest = np.prod(others[:factor] + others[factor + 1 :], axis=0)
            pulls = design.totals(factor, gradients * rest)
            vector = pulls / _padded(design, factor, weights * rest**2)
            vectors[factor] = vector / (np.sqrt(np.mean(vector**2)) or 1.0)
        found.append((vector @ pulls, [each[:, None] for each in (*vectors[:-1], vector)]))
    return max(found, key=lambda each: each[0])[1]


def _padded(design: Design, factor: int, values: Floats) -> Floats:
    totals = design.totals(factor, values)
    return totals + _QUIET * (totals.sum() or 1.0) / len(design.seen[factor])


def _ranks(values: Floats) -> Ints:
    """Random starts are dealt to levels by these, so that the order of the levels changes nothing."""
    return values.argsort(kind="stable").argsort()

"""Finding the entries with the largest scores in a grid, a few fibres at a time.

A *fibre* is the line of entries along one factor, the others being fixed: a row or a column of a matrix.
"""

import math
from collections.abc import Callable

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

Score = Callable[[Ints, int], Floats]
"""From entries (factors, k) and a factor, the scores (k, levels) of their fibres along that factor."""

WHOLE_SCAN = 1 << 17
"""A grid of up to this many entries is scored whole; a larger one costs about as much for each search."""
_LEAST_BEAM = 8  # fibres scored along a factor, however long they are
_FIBRE_COST = 128  # setting up a fibre costs about as much as scoring this many entries
_PASSES = 2  # of the beam over all factors
_NO_ARMS = np.empty(0, np.int64)


def search(
    rng: np.random.Generator, shape: tuple[int, ...], score: Score, starts: Ints, closed: Ints = _NO_ARMS
) -> tuple[Ints, Floats]:
    """The best entry found in each fibre scored, and at each level along those fibres.

    A small grid is scored whole, so its best entry is among them. A large one is climbed by a beam of fibres,
    factor after factor, which begins at ``starts`` and at random entries.

    Args:
        rng: the source of randomness.
        shape: the number of levels of each factor.
        score: what to make large.
        starts: promising arms, the best first.
        closed: arms to leave out.

    Returns:
        Distinct arms and their scores, the best first.
    """
    total = math.prod(shape)
    if total <= WHOLE_SCAN:
        return _ranked(*_scan(shape, score, np.arange(0, total, shape[-1]), len(shape) - 1, closed))
    arms = _NO_ARMS
    scores = np.empty(0)
    beam = starts
    for step, factor in enumerate(_PASSES * rng.permutation(len(shape)).tolist()):
        width = max(_LEAST_BEAM, WHOLE_SCAN // (_PASSES * len(shape) * max(shape[factor], _FIBRE_COST)))
        if step == 0:
            beam = np.concatenate([starts[: width // 2], rng.integers(total, size=width)])
        fibres = _fibres_of(beam, shape, factor)[0]
        fibres = fibres[np.sort(np.unique(fibres, return_index=True)[1])[:width]]
        found, found_scores = _scan(shape, score, np.sort(fibres), factor, closed)
        arms, scores = _ranked(np.concatenate([arms, found]), np.concatenate([scores, found_scores]))
        # Half of the beam takes the best entries so far. The rest climb on alone, to peaks of their own.
        beam = np.concatenate([arms[: width // 2], rng.permutation(found[: len(fibres)]), arms, beam[:width]])
    return arms, scores


def _fibres_of(arms: Ints, shape: tuple[int, ...], factor: int) -> tuple[Ints, Ints]:
    """The first arm of each arm's fibre along the factor, and the arm's level on it."""
    stride = math.prod(shape[factor + 1 :])
    levels = arms // stride % shape[factor]
    return arms - levels * stride, levels


def _scan(
    shape: tuple[int, ...], score: Score, fibres: Ints, factor: int, closed: Ints
) -> tuple[Ints, Floats]:
    """The best arm in each of the sorted fibres, and the best at each level, with their scores."""
    scores = score(np.array(np.unravel_index(fibres, shape)), factor)
    closed_fibres, closed_levels = _fibres_of(closed, shape, factor)
    places = fibres[:-1].searchsorted(closed_fibres)
    inside = fibres[places] == closed_fibres
    scores[places[inside], closed_levels[inside]] = -np.inf
    places = np.concatenate([np.arange(len(fibres)), scores.argmax(axis=0)])
    levels = np.concatenate([scores.argmax(axis=1), np.arange(shape[factor])])
    return fibres[places] + levels * math.prod(shape[factor + 1 :]), scores[places, levels]


def _ranked(arms: Ints, scores: Floats) -> tuple[Ints, Floats]:
    distinct = np.unique(arms, return_index=True)[1]
    distinct = distinct[scores[distinct] > -np.inf]
    order = distinct[np.argsort(-scores[distinct], kind="stable")]
    return arms[order], scores[order]

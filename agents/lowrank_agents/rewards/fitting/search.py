"""Choosing the rank and the link, by the evidence bound.

Like a held-out fit, that bound prices each factor, and it needs no split of the data.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import require_memory

from .. import kinds
from ..likelihood import IDENTITY, LOG, LOGIT, Likelihood
from . import directions, sweeps
from .design import BLOCK
from .levels import widened
from .sweeps import Data, Errors, Fit

LARGEST_CHOSEN_RANK = 30
ROUGH = 0.003
FINE = 0.0003
PRICE = 1.0
LINK_PRICE = 1.0
CLEAR = 1.15
SHARE = 0.0
LINKS = None


class Options(NamedTuple):
    rank: int | None
    learn_kind: bool
    tick: Callable[..., None]


def best_fit(data: Data, likelihoods: list[Likelihood], options: Options) -> Fit:
    best = grown(data, likelihoods[0], options)
    for likelihood in likelihoods[1:]:
        fit = grown(data, likelihood, options)
        if sweeps.gain(data, best, fit, data.errors(best), data.errors(fit)) > LINK_PRICE * (best.likelihood.link == IDENTITY):
            best = fit
    return sweeps.improve(data, best, FINE if data.sample is data else ROUGH, options.tick)


def settled(data: Data, fit: Fit, options: Options) -> Fit:
    if not options.learn_kind:
        return fit
    learned = sweeps.with_kind(data, fit)
    if fit.plain and learned.plain:
        return fit
    return sweeps.improve(data, learned, ROUGH, options.tick)


def grown(data: Data, likelihood: Likelihood, options: Options) -> Fit:
    shape = data.design.shape
    fit = settled(data, sweeps.improve(data, sweeps.start(data, likelihood), ROUGH, options.tick), options)
    levels = sorted(len(seen) for seen in data.design.seen)
    most = min(options.rank or LARGEST_CHOSEN_RANK, math.prod(levels[:-1]) - 1)
    while fit.rank < most:
        errors = data.errors(fit)
        best_gain = 0
        best = None
        for loadings in _proposals(data, fit, errors, most - fit.rank):
            sides = tuple(widened(side, new, sweeps.FIRST_VARIANCE) for side, new in zip(fit.sides, loadings))
            trial = sweeps.improve(data, fit._replace(sides=sides), ROUGH, options.tick)
            gain = sweeps.gain(data, fit, trial, errors, data.errors(trial))
            gain -= PRICE * (trial.rank - fit.rank) * (2 + trial.rank)
            gain += SHARE * max(0, sum(s.divergence for s in trial.sides) - sum(s.divergence for s in fit.sides))
            if gain > best_gain:
                best = trial
                best_gain = gain
                if fit.rank or trial.rank > 1:
                    break
        if best is None:
            break
        fit = settled(data, best, options)
    return fit


def _proposals(data: Data, fit: Fit, errors: Errors, most: int) -> Iterator[directions.Loadings]:
    weights, gradients = data.linearised(fit, errors)
    if not gradients.any():
        return
    if len(fit.sides) == 2:
        loadings, strengths = directions.of_matrix(data.design, weights, gradients, min(most, directions.MOST_AT_ONCE))
        clear = np.count_nonzero(strengths > CLEAR)
        if clear > 1:
            yield [new[:, :clear] for new in loadings]
        yield [new[:, :1] for new in loadings]
    else:
        yield directions.of_grid(data.design, weights, gradients)
    if not fit.rank:
        yield directions.of_effects(fit.sides)

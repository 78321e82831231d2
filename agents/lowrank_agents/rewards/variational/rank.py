"""Choosing the rank: components are added for as long as they lower the leave-one-out error."""

import math
from functools import partial

import numpy as np

from lowrank_envs.support.checks import require_memory

from ..outliers import ALWAYS_FEW
from . import directions
from .data import Data, Errors
from .leave_one_out import left_out
from .levels import widened
from .noise import with_noise
from .sweeps import improve

LARGEST_CHOSEN_RANK = 30
"""Memory and time grow with the square of the rank. A user who needs more passes it."""
LARGEST_CHOSEN_CP_RANK = 10
"""The same for more than two factors, where that square multiplies the number of cells."""


def grown(data: Data, errors: Errors) -> Errors:
    """A settled fit with the components that pay, and with the kind of noise that it then shows."""
    levels = sorted(len(seen) for seen in data.design.seen)
    most = data.settings.rank or (LARGEST_CHOSEN_RANK if len(levels) == 2 else LARGEST_CHOSEN_CP_RANK)
    most = min(most, math.prod(levels[:-1]) - 1)  # with the effects, that is full rank
    # Past twice as many parameters as cells, any values can be fitted exactly.
    most = min(most, (2 * data.seen.size - 2 * len(levels) ** 2) // sum(levels))
    # In many cells, components that are still to be found would pass for uneven noise, which is slow to fit.
    best = latest = errors if data.large and not errors.fit.rank else with_noise(data, errors)
    while latest.fit.rank < most and (found := directions.proposals(data, latest, most - latest.fit.rank)):
        loss = partial(_loss, data, best)
        latest = min((_widened(data, latest, loadings) for loadings in found), key=loss)
        if loss(latest) < loss(best):
            best = latest = with_noise(data, latest)
        elif len(levels) == 2 or not best.fit.rank or latest.fit.rank > best.fit.rank + 1:
            break  # on more factors, components are not orthogonal, and one may pay only with the next
    return with_noise(data, best) if data.large and not best.fit.rank else best


def _loss(data: Data, judge: Errors, trial: Errors) -> float:
    """The squared leave-one-out errors in the user's units. As in the stack, no one or two cells decide."""
    squares = judge.precisions * judge.spread * (left_out(data, trial) - trial.means) ** 2
    return float(np.minimum(squares, np.sort(squares)[-ALWAYS_FEW:][0]).sum())


def _widened(data: Data, errors: Errors, loadings: directions.Loadings) -> Errors:
    rank = errors.fit.rank + loadings[0].shape[1]
    require_memory(80 * sum(data.design.shape) * (rank + 1) ** 2, f"a fit of rank {rank}")
    sides = tuple(widened(side, new) for side, new in zip(errors.fit.sides, loadings, strict=True))
    return improve(data, errors.fit._replace(sides=sides), near=errors)

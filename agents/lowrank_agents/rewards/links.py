"""The curved links that rewards with a bound or a background may follow, beside the identity."""

import math

import numpy as np

from lowrank_envs.support.threads import BLOCK

from .kinds import BASES, LEAST_VARIANCE, NEAR, PILE, nearer_bound, rising
from .likelihood import BERNOULLI, LOG, LOGIT, SKEWED, Likelihood
from .observations import Observations
from .priors import RESOLUTION, units_of

LONG_TAIL = 4.0
"""Rewards that reach this many deviations past their mean have no second bound in sight."""
HEADROOM = 4.0
"""By default, a log link reaches this many times the largest reward, to leave room for later ones."""
MARGIN = 0.05
"""A logit runs this share of the range past each extreme, so that a mean can reach a pile there."""
BACKGROUND = 0.2
"""A median within this share of the range from one end is the level of a background."""
EDGE_SHARE = 0.02
"""Rewards end at an edge if this share of them, and at least two piles, crowd at their extreme."""


def with_edges(likelihood: Likelihood, seen: Observations) -> Likelihood:
    """Rewards with one bound gain the other if they stop short, as scores do, instead of thinning out."""
    count = max(2 * PILE, int(EDGE_SHARE * seen.size))
    if math.isinf(likelihood.low) == math.isinf(likelihood.high) or seen.size < 10 * count:
        return likelihood
    upward = math.isinf(likelihood.high)
    depths = seen.highest - seen.highs if upward else seen.lows - seen.lowest
    # The density there must be at least half of what it would be if the rewards were spread evenly.
    if np.count_nonzero(depths < 2 * count / seen.size * (seen.highest - seen.lowest)) < count:
        return likelihood
    if not _is_near(likelihood, seen):
        return likelihood
    return likelihood._replace(high=seen.highest) if upward else likelihood._replace(low=seen.lowest)


def curved(likelihood: Likelihood, seen: Observations, headroom: float = HEADROOM) -> list[Likelihood]:
    """The likelihood with a log link for a long tail, or else a logit; none if no bound is near."""
    if likelihood.kind == BERNOULLI:
        linked = likelihood.linked(LOGIT, likelihood.low, likelihood.high - likelihood.low)
        return [linked._replace(least=RESOLUTION * likelihood.least)]  # the link itself keeps V above zero
    if not _is_near(likelihood, seen):
        return []
    centre, variance = units_of(seen)
    bound = nearer_bound(likelihood, centre)
    extreme, furthest = (seen.highest, seen.highs) if bound < centre else (seen.lowest, seen.lows)
    # With few events, a curved link can send every other cell to the bound, and the noise to zero.
    levels = sum(np.count_nonzero(np.bincount(at)) for at in seen.levels)
    if np.count_nonzero(furthest != bound) < min(levels, seen.size / 2):
        return []
    if abs(extreme - centre) > LONG_TAIL * math.sqrt(variance):
        return [likelihood.linked(LOG, bound, headroom * (extreme - bound))]
    span = seen.highest - seen.lowest
    return [likelihood.linked(LOGIT, seen.lowest - MARGIN * span, (1 + 2 * MARGIN) * span)]


def fit_for_link(likelihood: Likelihood, centre: float) -> Likelihood:
    """Under a log link, a constant V gives way to a square, or the fit would chase each large reward."""
    if likelihood.link != LOG or not likelihood.even:
        return likelihood
    return rising(likelihood, SKEWED, [likelihood.origin] * 2, BASES[0], centre)


def background(seen: Observations) -> float | None:
    """The median, if it lies near one end of the rewards: the level that all but the hits read."""
    middle = float(np.median(seen.means[:: 1 + seen.size // BLOCK]))
    skew = float(seen.means.mean()) - middle
    near = seen.lowest if skew > 0 else seen.highest
    return middle if skew and abs(middle - near) < BACKGROUND * (seen.highest - seen.lowest) else None


def canonical(likelihood: Likelihood, seen: Observations) -> list[Likelihood]:
    """A logit from the background to the furthest hit, with a variance in step with the mean's height there.

    That link is canonical for that variance, so the fitted means add up to the rewards however rare the hits
    are. For rewards with no background, it is the ``curved`` one.
    """
    origin = background(seen)
    if origin is None or likelihood.kind == BERNOULLI:
        return curved(likelihood, seen)
    centre = float(seen.means.mean())
    far = seen.highest if centre > origin else seen.lowest
    linked = likelihood.linked(LOGIT, origin, (1 + MARGIN) * (far - origin))
    return [rising(linked, SKEWED, [origin], LEAST_VARIANCE, centre)]


def _is_near(likelihood: Likelihood, seen: Observations) -> bool:
    gap = min(seen.lowest - likelihood.low, likelihood.high - seen.highest)
    return gap < (seen.highest - seen.lowest) / NEAR

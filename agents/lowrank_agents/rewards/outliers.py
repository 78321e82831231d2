"""Outliers, such as typing errors and lone hits, and penalties: rewards that must not sway other entries.

An outlier lies above a gap that is too wide for the tail below it, whose index is that of Hill (1975), "A
simple general approach to inference about the tail of a distribution", doi:10.1214/aos/1176343247.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.threads import BLOCK, blockwise

from .observations import Observations

CHANCE = 0.01
"""How often clean rewards with a Pareto tail would show an outlier. Lighter tails do so far less often."""
MOST_SHARE = 0.02
"""More than this share of the cells, and more than ``ALWAYS_FEW``, are a part of the distribution."""
ALWAYS_FEW = 3
"""So few cells may always be flukes."""
TAIL = 20
"""The next largest distances, which show how fast the tail falls."""
LIGHTEST_TAIL = 0.1
"""The least tail index assumed, about that of a Gaussian: a ceiling on the others proves too little."""
HEAVIEST_TAIL = 0.3
"""The most assumed for light noise: an error that is five times any other stands apart."""
NARROWEST_GAP = 1.5
"""The least ratio of an outlier's distance to the others'. Among many, a narrower gap can be unlikely too."""
WIDEST_GAP = 10.0
"""One reward that lies this many times as far as any other is an outlier, however heavy the tail."""
SURPRISE = 4.0
"""The least standard errors by which a fit must miss an outlier."""
PENALTY_GAP = 30.0
"""A penalty lies this many times the range of the better rewards past them."""
OUTER = 0.1
"""The share of the cells, at either end, that are expected to be extreme."""


class Outliers(NamedTuple):
    """The cells, in rising order, that hold an outlier, and those rewards."""

    cells: Ints
    rewards: Floats


def find(
    seen: Observations, expected: Floats | None = None, suspects: Outliers | None = None, light: bool = False
) -> tuple[Outliers, Outliers]:
    """The rewards that stand apart. Several in one row or column are a pattern, and no outliers.

    Args:
        seen: the observations. Each cell has at most one outlier.
        expected: each cell's mean by a fit; left out, the median of all.
        suspects: rewards that this fit left out. They stay out if it misses them by more than any other.
        light: whether the fit shows that the noise has no heavy tail.

    Returns:
        The outliers; and the doubtful rewards, which would be outliers if the tail were Gaussian.
    """
    none = Outliers(np.empty(0, np.int64), np.empty(0))
    if seen.two_valued:
        return none, none
    middle = np.median(seen.means[:: 1 + seen.size // BLOCK])
    centres = np.broadcast_to(middle if expected is None else expected, seen.size)

    def farthest(at: slice | Ints) -> Floats:
        return np.where(
            seen.highs[at] - centres[at] > centres[at] - seen.lows[at], seen.highs[at], seen.lows[at]
        )

    def distance(at: slice) -> tuple[Floats]:
        rewards = farthest(at)
        # The zeros of rare purchases are no tail to compare the purchases with.
        return (np.abs(rewards - centres[at]) * (rewards != middle),)

    (distances,) = blockwise(distance, seen.size)
    usable = int(np.count_nonzero(distances))
    if usable < TAIL / 2:
        return none, none
    most = int(np.clip(MOST_SHARE * usable, ALWAYS_FEW, BLOCK))
    count = min(most + TAIL + 1, max(usable // 2, ALWAYS_FEW + 3))
    largest = np.flatnonzero(distances >= np.partition(distances, -count)[-count])
    order = largest[np.argsort(-distances[largest], kind="stable")[:count]]

    def beyond(heaviest: float) -> Outliers:
        cells = order[: _standing_apart(distances[order], _step(farthest(order)), most, heaviest)]
        if suspects is not None and len(suspects.cells):
            rest = np.delete(distances, np.append(cells, suspects.cells)).max()
            cells = np.union1d(cells, suspects.cells[distances[suspects.cells] > rest])
        # A reward that lies nearer to the others of its cell than they lie to the fit is borne out by them.
        counts = seen.counts[cells]
        alone = 2 * np.abs(farthest(cells) - seen.means[cells]) * counts >= distances[cells] * (counts - 1)
        cells = np.sort(cells[alone & ~_clustered(seen, cells)])
        return Outliers(cells, farthest(cells))

    return beyond(HEAVIEST_TAIL if light else np.inf), beyond(LIGHTEST_TAIL)


def is_surprising(found: Outliers, expected: Floats, errors: Floats) -> Bools:
    """Which rewards a fit without them misses by far, given its ``expected`` means and their ``errors``.

    The miss must be large beside the means' spread too. The best of a skewed table is always missed, so a
    reward that was expected to be extreme is no surprise for being more so.
    """
    sample = expected[:: 1 + len(expected) // BLOCK]
    own = expected[found.cells]
    low, high = np.quantile(sample, [OUTER, 1 - OUTER])
    foreseen = np.where(found.rewards > own, own > high, own < low)
    return ~foreseen & (np.abs(found.rewards - own) > np.maximum(SURPRISE * errors, sample.std()))


def penalties(seen: Observations, sign: int) -> Bools:
    """Which cells hold a penalty, such as 9999 for a run that diverged; none unless ``sign`` is 1 or −1.

    Penalties lie at the bad end, ``PENALTY_GAP`` times the range of the better rewards past them, and are
    larger in size. They are the lesser part of the cells, or else all the same.
    """
    if not sign:
        return np.zeros(seen.size, bool)
    losses = -seen.lows if sign > 0 else seen.highs
    values, counts = np.unique(losses, return_counts=True)
    apart = (np.diff(values) > PENALTY_GAP * (values[:-1] - values[0])) & (values[1:] > abs(values[0]))
    apart[:-1] &= 2 * counts.cumsum()[:-2] > seen.size
    apart[: ALWAYS_FEW - 1] = False
    return losses > values[:-1][apart].min(initial=np.inf)


def _standing_apart(distances: Floats, step: float, most: int, heaviest: float) -> int:
    """How many of these falling distances lie above a gap that the tail below it makes unlikely.

    In a Pareto tail, j times the logarithm of the j-th distance over the next is exponential.
    """
    ranks = np.arange(1, len(distances))
    spacings = ranks * np.log(distances[:-1] / distances[1:])
    sums = np.cumsum(spacings)
    ranks = ranks[: min(most, len(spacings) - 2)]
    below = np.minimum(TAIL, len(spacings) - ranks)
    index = np.clip((sums[ranks + below - 1] - sums[ranks - 1]) / below, LIGHTEST_TAIL, heaviest)
    gaps = np.log(distances[ranks - 1] / (distances[ranks] + step))
    unlikely = ranks * gaps > index * below * ((CHANCE / ranks**2) ** (-1 / below) - 1)
    unlikely[:1] |= gaps[:1] > np.log(WIDEST_GAP)
    return int(ranks[unlikely & (gaps > np.log(NARROWEST_GAP))].max(initial=0))


def _step(rewards: Floats) -> float:
    """The spacing of rewards that tie, such as counts: a gap of one step is none."""
    values = np.unique(rewards)
    return float(np.diff(values).min()) if 1 < len(values) <= len(rewards) / 2 else 0.0


def _clustered(seen: Observations, cells: Ints) -> Bools:
    """Which of the cells share a level with more of the others than chance explains."""
    clustered = np.zeros(len(cells), bool)
    for levels in seen.levels if len(cells) > 1 else ():
        shares = np.bincount(levels)[levels[cells]] / seen.size
        others = np.bincount(levels[cells])[levels[cells]] - 1
        clustered |= len(cells) * bdtrc(others - 1, len(cells) - 1, shares) < 20 * CHANCE
    return clustered

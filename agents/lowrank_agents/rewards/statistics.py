"""The sufficient statistics of a log of rewards: their layout, and how those of two groups are pooled."""

from typing import Any

import numpy as np

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.threads import blockwise

COUNT, MEAN, SCATTER, LOW, HIGH = range(5)  # the lines of the statistics of cells
WITHIN, LOWEST, HIGHEST, DISTINCT, FRACTIONS = range(5)  # the items of the overall statistics


def pooled(count: Any, mean: Any, more: Any, their_mean: Any) -> tuple[Any, Any, Any]:
    """The count and the mean of two groups together, and the scatter between them (Chan et al., 1979).

    It is exact under a large offset, and a negative ``more`` takes a group out. It takes numbers or arrays.
    """
    change = their_mean - mean
    step = change * (more / (count + more))
    return count + more, mean + step, count * change * step


def sum_up(arms: Ints, rewards: Floats, weights: Floats | None) -> tuple[Ints, Floats]:
    """The distinct arms of at least one sample, sorted, and their statistics: (5, cells)."""
    order, arms = sorted_order(arms)
    first = np.append(True, arms[1:] != arms[:-1])
    times = np.broadcast_to(1.0, len(order)) if weights is None else weights
    firsts = order[first]

    def singly(at: slice) -> tuple[Floats]:
        values = rewards[firsts[at]]
        return (np.array([times[firsts[at]], values, 0 * values, values, values]),)

    (statistics,) = blockwise(singly, len(firsts))
    counts, means, scatters, lows, highs = statistics
    # Repeats are added as differences from their cell's first reward, which is exact under a large offset.
    later = np.flatnonzero(~first)
    cells = later - np.arange(1, len(later) + 1)
    values = rewards[order[later]]
    more = times[order[later]]
    counts_before = counts[cells]
    means_before = means[cells]
    np.add.at(counts, cells, more)
    np.add.at(means, cells, (values - means_before) * more / counts[cells])
    scatters[cells] = counts_before * (means_before - means[cells]) ** 2
    np.add.at(scatters, cells, more * (values - means[cells]) ** 2)
    np.minimum.at(lows, cells, values)
    np.maximum.at(highs, cells, values)
    return arms[first], statistics


def overall_of(statistics: Floats, rewards: Floats) -> Floats:
    """The overall statistics. Distinct values are counted up to three."""
    lowest = rewards.min(initial=np.inf)
    highest = rewards.max(initial=-np.inf)
    between = np.any((lowest < rewards) & (rewards < highest))
    distinct = min(len(rewards), 1) + int(lowest < highest) + int(between)
    fractions = np.any(blockwise(lambda at: (rewards[at] != np.floor(rewards[at]),), len(rewards))[0])
    return np.array([statistics[SCATTER].sum(), lowest, highest, distinct, fractions])


def sorted_order(keys: Ints) -> tuple[Ints, Ints]:
    """The stable order of non-negative keys, and the keys in that order.

    Where they fit, each key and its position are packed in one integer: NumPy sorts several times faster
    than it finds an order.
    """
    bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        return order, keys[order]
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    order = packed & ((1 << bits) - 1)
    packed >>= bits
    return order, packed

"""The sufficient statistics of a log of rewards: their layout, and their values for a whole log at once."""

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

COUNT, MEAN, SCATTER, LOW, HIGH = range(5)  # the lines of the statistics of cells
WITHIN, LOWEST, HIGHEST, DISTINCT, FRACTIONS = range(5)  # the items of the overall statistics


def sum_up(arms: Ints, rewards: Floats, weights: Floats | None) -> tuple[Ints, Floats]:
    """The distinct arms of at least one sample, sorted, and their statistics: (5, cells)."""
    order, arms = sorted_order(arms)
    rewards = rewards.take(order)
    first = np.append(True, arms[1:] != arms[:-1])
    statistics = np.zeros((5, np.count_nonzero(first)))
    statistics[COUNT] = 1.0 if weights is None else weights[order[first]]
    statistics[MEAN] = statistics[LOW] = statistics[HIGH] = rewards[first]
    # Each cell now holds its first reward. Later ones enter as differences from it, exact under an offset.
    later = np.flatnonzero(~first)
    cells = later - np.arange(1, len(later) + 1)
    times = 1.0 if weights is None else weights[order[later]]
    changes = rewards[later] - statistics[MEAN, cells]
    repeated, group = np.unique(cells, return_inverse=True)
    np.add.at(statistics[COUNT], cells, times)
    steps = np.bincount(group, times * changes) / statistics[COUNT, repeated]
    squares = np.bincount(group, times * changes**2) - statistics[COUNT, repeated] * steps**2
    statistics[MEAN, repeated] += steps
    statistics[SCATTER, repeated] = np.maximum(squares, 0.0)
    np.minimum.at(statistics[LOW], cells, rewards[later])
    np.maximum.at(statistics[HIGH], cells, rewards[later])
    return arms[first], statistics


def overall_of(statistics: Floats, rewards: Floats) -> Floats:
    """The overall statistics. Distinct values are counted up to three."""
    lowest = rewards.min(initial=np.inf)
    highest = rewards.max(initial=-np.inf)
    between = np.any((lowest < rewards) & (rewards < highest))
    distinct = min(len(rewards), 1) + int(lowest < highest) + int(between)
    fractions = np.any(rewards != np.floor(rewards))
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

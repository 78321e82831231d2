"""The best entry of a posterior sample, found without building the matrix.

A sample is the sweep's μ + UVᵀ plus a draw of E. Eᵢⱼ is drawn only for entries that could win with it,
and a row is passed over if a bound on its entries cannot win.
"""

import numpy as np
from numpy.random import Generator

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.jit import compiled

from .gibbs import NOISE, OFFSET, RESIDUAL, redraw


@compiled
def pick(
    rng: Generator, factors: Floats, centres: Floats, roots: Floats, scalars: Floats, m: int, rows: Ints,
    cols: Ints, counts: Floats, means: Floats, misses: Floats, rows_last: bool, given: Ints, banned: Ints,
    reach: float, unseen_heat: float, seen_heat: float, heat: float, other_heat: float,
) -> Ints:  # fmt: skip
    """One arm for each item of ``given``: the best of that row or, for -1, of the matrix.

    The side that the sweep drew last is drawn anew for each. Draws of E are cut at ``reach`` deviations and
    scaled by the ``heat`` of their kind. ``banned`` is sorted, and leaves at least one arm.
    """
    n, rank = len(factors) - m, factors.shape[1]
    sample, factors = factors, factors.copy()
    start, stop = (m, m + n) if rows_last else (0, m)
    redraw(rng, factors, centres, roots, start, stop, 0.0)
    for i in range(start, stop):
        for k in range(rank):
            factors[i, k] += other_heat * (sample[i, k] - factors[i, k])
    noise, residual = scalars[NOISE], scalars[RESIDUAL]
    margin = reach * np.sqrt(residual)
    # The cells of each row as a linked list, and the most that they add to its bound.
    first, following, bounds, lifted = np.full(m, -1), np.empty(len(rows), np.int64), np.empty(m), np.empty(m)
    for i in range(m):
        lifted[i] = -np.inf
    for cell in range(len(rows)):
        following[cell], first[rows[cell]] = first[rows[cell]], cell
        shrunk = means[cell] - misses[cell] * noise / (noise + residual * counts[cell])
        lifted[rows[cell]] = max(lifted[rows[cell]], shrunk - scalars[OFFSET])
    right, low, high, line = np.empty((rank, n)), np.empty(rank), np.empty(rank), np.empty(n)
    spreads, arms = np.empty(n), np.empty(len(given), np.int64)
    for t in range(len(given)):
        start, stop = (0, m) if given[t] < 0 else (given[t], given[t] + 1)
        if rows_last:
            redraw(rng, factors, centres, roots, start, stop, heat)
        else:
            redraw(rng, factors, centres, roots, m, m + n, heat)
        if not (t and rows_last):
            for k in range(rank):
                low[k], high[k] = np.inf, -np.inf
                for j in range(n):
                    right[k, j] = factors[m + j, k]
                    low[k], high[k] = min(low[k], right[k, j]), max(high[k], right[k, j])
        lead = start
        for i in range(start, stop):
            bound = 0.0
            for k in range(rank):
                bound += max(factors[i, k] * low[k], factors[i, k] * high[k])
            bounds[i] = max(bound, lifted[i])
            if lifted[i] > lifted[lead]:
                lead = i
        best = -np.inf
        for step in range(stop - start):  # from the likeliest row on, so that most others fall short
            i = start + (lead - start + step) % (stop - start)
            if bounds[i] + margin <= best:
                continue
            for j in range(n):
                line[j], spreads[j] = 0.0, unseen_heat * margin
            for k in range(rank):
                weight = factors[i, k]
                for j in range(n):
                    line[j] += weight * right[k, j]
            cell = first[i]
            while cell >= 0:
                kept = noise / (noise + residual * counts[cell])
                line[cols[cell]] += (1 - kept) * (means[cell] - scalars[OFFSET] - line[cols[cell]])
                spreads[cols[cell]] = seen_heat * margin * np.sqrt(kept)
                cell = following[cell]
            for j in range(n):
                if line[j] + spreads[j] > best:
                    value = line[j] + spreads[j] * min(rng.standard_normal() / reach, 1.0)
                    if value > best and not _holds(banned, i * n + j):
                        best, arms[t] = value, i * n + j
    return arms


@compiled
def _holds(ordered: Ints, value: int) -> bool:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low < len(ordered) and ordered[low] == value

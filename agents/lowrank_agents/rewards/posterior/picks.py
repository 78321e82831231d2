"""The best entry of a posterior sample, found without building the matrix.

A sample is the sweep's μ + UVᵀ plus a draw of E. Eᵢⱼ is drawn only for entries that could win with it,
and a row is passed over if a bound on its entries cannot win.
"""

import numpy as np
from numpy.random import Generator

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.jit import compiled

from .gibbs import NOISE, OFFSET, RESIDUAL, redraw

_MOST_SCANNED = (
    1 << 20
)  # entries for one pick; of a larger matrix, the likeliest row and a random run of rows


@compiled
def pick(
    rng: Generator, sample: Floats, centres: Floats, roots: Floats, scalars: Floats, m: int, rows: Ints,
    cols: Ints, counts: Floats, means: Floats, misses: Floats, rows_last: bool, given: Ints, banned: Ints,
    reach: float, heat: float, other_heat: float,
) -> Ints:  # fmt: skip
    """One arm for each item of ``given``: the best of that row or, for -1, of the matrix.

    The side that the sweep drew last is drawn anew for each, with its spread scaled by ``heat``. The other
    side's distance from its conditional mean is scaled by ``other_heat``. Draws of E are cut at ``reach``
    deviations. ``banned`` is sorted, and leaves at least one arm.
    """
    n, rank = len(sample) - m, sample.shape[1]
    noise, residual = scalars[NOISE], scalars[RESIDUAL]
    margin = reach * np.sqrt(residual)
    factors = sample.copy()
    if other_heat != 1:
        start, stop = (m, m + n) if rows_last else (0, m)
        redraw(rng, factors, centres, roots, start, stop, 0.0)
        for i in range(start, stop):
            for k in range(rank):
                factors[i, k] += other_heat * (sample[i, k] - factors[i, k])
    # The cells of each row as a linked list, and their highest mean, which the row's bound must cover.
    first, following, lifted = np.full(m, -1), np.empty(len(rows), np.int64), np.full(m, -np.inf)
    lead = 0
    for cell in range(len(rows)):
        i = rows[cell]
        following[cell], first[i] = first[i], cell
        shrunk = means[cell] - misses[cell] * noise / (noise + residual * counts[cell])
        lifted[i] = max(lifted[i], shrunk - scalars[OFFSET])
        lead = i if lifted[i] > lifted[lead] else lead
    right, box, line = np.empty((rank, n)), np.empty((rank, 2)), np.empty(n)
    spreads, arms = np.empty(n), np.empty(len(given), np.int64)
    for t in range(len(given)):
        start, stop = (0, m) if given[t] < 0 else (given[t], given[t] + 1)
        redraw(rng, factors, centres, roots, start if rows_last else m, stop if rows_last else m + n, heat)
        if t == 0 or not rows_last:
            longest = _lay_out(factors, m, right, box)
        best, budget = -np.inf, _MOST_SCANNED
        shift = int(rng.random() * m) if m * n > _MOST_SCANNED else 0
        for step in range(stop - start):  # from the likeliest row on, so that most others fall short
            i = (lead + (step and 1 + (step - 1 + shift) % (m - 1))) % m if given[t] < 0 else start
            bound, length = 0.0, 0.0
            for k in range(rank):
                bound += max(factors[i, k] * box[k, 0], factors[i, k] * box[k, 1])
                length += factors[i, k] ** 2
            if max(min(bound, np.sqrt(length * longest)), lifted[i]) + margin <= best:
                continue
            if budget <= 0 and best > -np.inf:
                break
            budget -= n
            for j in range(n):
                line[j], spreads[j] = 0.0, margin
            for k in range(rank):
                weight = factors[i, k]
                for j in range(n):
                    line[j] += weight * right[k, j]
            cell = first[i]
            while cell >= 0:
                kept = noise / (noise + residual * counts[cell])
                line[cols[cell]] += (1 - kept) * (means[cell] - scalars[OFFSET] - line[cols[cell]])
                spreads[cols[cell]] = margin * np.sqrt(kept)
                cell = following[cell]
            hopeful = 0  # counting vectorises, which the loop that draws cannot
            for j in range(n):
                hopeful += line[j] + spreads[j] > best
            for j in range(n if hopeful else 0):
                if line[j] + spreads[j] > best:
                    value = line[j] + spreads[j] * min(rng.standard_normal() / reach, 1.0)
                    if value > best and not _holds(banned, i * n + j):
                        best, arms[t] = value, i * n + j
    return arms


@compiled
def _lay_out(factors: Floats, m: int, right: Floats, box: Floats) -> float:
    """Store Vᵀ in ``right`` and each coordinate's range in ``box``. Gives the largest ‖vⱼ‖²."""
    lengths = np.zeros(right.shape[1])
    for k in range(len(right)):
        low, high = np.inf, -np.inf
        for j in range(right.shape[1]):
            right[k, j] = factors[m + j, k]
            lengths[j] += right[k, j] ** 2
            low, high = min(low, right[k, j]), max(high, right[k, j])
        box[k, 0], box[k, 1] = low, high
    longest = 0.0
    for length in lengths:
        longest = max(longest, length)
    return longest


@compiled
def _holds(ordered: Ints, value: int) -> bool:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low < len(ordered) and ordered[low] == value

"""One Gibbs sweep over the model, in compiled code. E is integrated out: a cell weighs 1/(σ²/N + τ²).

``factors`` (m + n, r) holds U above V. ``scalars`` is (μ, σ², τ²). A sweep leaves the conditional law of
each factor in ``centres`` and ``roots`` (the Cholesky factor of its precision), for cheap further draws.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.jit import compiled

OFFSET, NOISE, RESIDUAL = 0, 1, 2
_POOLED = 32  # cells with fewer pulls than this enter the likelihood of σ and τ in groups of equal count
_FIRMNESS = 20.0  # imagined rows with factors of typical size, which keep an unseen factor from vanishing
_LEAST_RESIDUAL = 1 / 2000  # τ²/σ²; it caps a cell's weight, or the most pulled would stall the chain
_TILT = 0.7  # the prior density of log τ is τ^−TILT: no residual, unless the data show one


@dataclass
class Prior:
    """What the priors take from the data, in the order of ``sweep``'s arguments."""

    centre: float  # of μ
    scale: float  # the variance of a reward
    typical: float  # the variance of one coordinate of a factor
    scatter: float  # the sum of squares within cells
    repeats: float  # its degrees of freedom; 0 holds σ fixed


@compiled
def _cholesky(matrices: Floats, i: int) -> None:
    """Replace the lower triangle of ``matrices[i]`` by its Cholesky factor."""
    for k in range(matrices.shape[1]):
        for j in range(k + 1):
            value = matrices[i, k, j]
            for p in range(j):
                value -= matrices[i, k, p] * matrices[i, j, p]
            if j < k:
                matrices[i, k, j] = value / matrices[i, j, j]
            else:
                matrices[i, k, k] = np.sqrt(max(value, 1e-14 * matrices[i, k, k]))


@compiled
def _solve_transposed(roots: Floats, i: int, vectors: Floats, at: int) -> None:
    """Replace ``vectors[at]`` by L⁻ᵀ·vectors[at], for L = ``roots[i]``."""
    rank = vectors.shape[1]
    for k in range(rank - 1, -1, -1):
        value = vectors[at, k]
        for j in range(k + 1, rank):
            value -= roots[i, j, k] * vectors[at, j]
        vectors[at, k] = value / roots[i, k, k]


@compiled
def redraw(
    rng: Generator, factors: Floats, centres: Floats, roots: Floats, start: int, stop: int, heat: float
) -> None:
    """Draw these rows of ``factors`` given the other side: L⁻ᵀ·(centre + z)."""
    for i in range(start, stop):
        for k in range(factors.shape[1]):
            factors[i, k] = centres[i, k] + heat * rng.standard_normal()
        _solve_transposed(roots, i, factors, i)


@compiled
def _draw_prior(
    rng: Generator, factors: Floats, centres: Floats, roots: Floats, start: int, stop: int, typical: float
) -> None:  # fmt: skip
    """Draw one side's prior, its precision Λ by Bartlett's decomposition, and store it for ``condition``."""
    size, rank = stop - start, factors.shape[1]
    mean, scatter = np.zeros(rank), np.zeros((1, rank, rank))
    for i in range(start, stop):
        for k in range(rank):
            mean[k] += factors[i, k] / (size + 1)
            for j in range(k + 1):
                scatter[0, k, j] += factors[i, k] * factors[i, j]
    for k in range(rank):
        scatter[0, k, k] += _FIRMNESS * typical
        for j in range(k + 1):
            scatter[0, k, j] -= (size + 1) * mean[k] * mean[j]
    _cholesky(scatter, 0)
    root, precision, linear = np.zeros((rank, rank)), np.zeros((rank, rank)), np.zeros(rank)
    for p in range(rank):
        root[p, p] = np.sqrt(2 * rng.standard_gamma((_FIRMNESS + rank + size - p) / 2))
        for k in range(p + 1, rank):
            root[p, k] = rng.standard_normal()
        _solve_transposed(scatter, 0, root, p)
        along = rng.standard_normal() / np.sqrt(size + 1)
        for k in range(rank):
            along += root[p, k] * mean[k]
        for k in range(rank):
            linear[k] += root[p, k] * along
            for j in range(k + 1):
                precision[k, j] += root[p, k] * root[p, j]
    for i in range(start, stop):
        for k in range(rank):
            centres[i, k] = linear[k]
            for j in range(k + 1):
                roots[i, k, j] = precision[k, j]


@compiled
def condition(
    factors: Floats, centres: Floats, roots: Floats, start: int, stop: int, own: Ints, other: Ints,
    weights: Floats, values: Floats,
) -> None:  # fmt: skip
    """Turn one side's priors, Λ·mean in ``centres`` and Λ in ``roots``, into its conditional laws."""
    rank = factors.shape[1]
    other_start = stop if start == 0 else 0
    for cell in range(len(own)):
        # Unsigned indices spare the test for a negative one in the innermost loop.
        at, by = np.uint64(start + own[cell]), np.uint64(other_start + other[cell])
        for p in range(np.uint64(rank)):
            weighted = weights[cell] * factors[by, p]
            centres[at, p] += weighted * values[cell]
            for q in range(p + np.uint64(1)):
                roots[at, p, q] += weighted * factors[by, q]
    for i in range(start, stop):
        _cholesky(roots, i)
        for k in range(rank):
            for j in range(k):
                centres[i, k] -= roots[i, k, j] * centres[i, j]
            centres[i, k] /= roots[i, k, k]


@compiled
def _log_density(groups: Floats, noise: float, residual: float, scatter: float, repeats: float) -> float:
    total = repeats * np.log(noise) + scatter / noise + _TILT * np.log(residual)
    for g in range(len(groups)):
        if groups[g, 1]:
            variance = noise / groups[g, 0] + residual
            total += groups[g, 1] * np.log(variance) + groups[g, 2] / variance
    return -total / 2


@compiled
def _draw_variances(
    rng: Generator, scalars: Floats, counts: Floats, misses: Floats, scatter: float, repeats: float,
    ceiling: float,
) -> None:  # fmt: skip
    """Metropolis steps of mixed sizes on log τ² and, if there are ``repeats`` to go by, on log σ²."""
    size = _POOLED
    for count in counts:
        size += count >= _POOLED
    groups = np.zeros((size, 3))  # pulls of a cell, cells, their squared misses
    for cell in range(len(counts)):
        size -= counts[cell] >= _POOLED
        g = size if counts[cell] >= _POOLED else int(counts[cell])
        groups[g, 0] = counts[cell]
        groups[g, 1] += 1
        groups[g, 2] += misses[cell] ** 2
    noise = scalars[NOISE]
    residual = max(min(scalars[RESIDUAL], ceiling), _LEAST_RESIDUAL * noise)
    density = _log_density(groups, noise, residual, scatter, repeats)
    for step in range(4 if repeats else 2):
        jump = np.exp(
            2 * rng.standard_normal() * (len(counts) + repeats * (step >= 2)) ** (-0.5 * rng.random())
        )
        new_noise, new_residual = (noise, residual * jump) if step < 2 else (noise * jump, residual)
        if _LEAST_RESIDUAL * new_noise <= new_residual and (new_residual <= ceiling or step >= 2):
            new_density = _log_density(groups, new_noise, new_residual, scatter, repeats)
            if np.log(rng.random()) < new_density - density:
                noise, residual, density = new_noise, new_residual, new_density
    scalars[NOISE], scalars[RESIDUAL] = noise, residual


@compiled
def sweep(
    rng: Generator, factors: Floats, centres: Floats, roots: Floats, scalars: Floats, m: int, rows: Ints,
    cols: Ints, counts: Floats, means: Floats, rows_last: bool, sweeps: int, centre: float, scale: float,
    typical: float, scatter: float, repeats: float,
) -> Floats:  # fmt: skip
    """Draw one side, then μ, τ and σ; ``sweeps`` times, sides in turn. Gives each mean less its fit."""
    size = len(rows)
    weights, values = np.empty(size), np.empty(size)
    for remaining in range(sweeps - 1, -1, -1):
        for cell in range(size):
            weights[cell] = 1 / (scalars[NOISE] / counts[cell] + scalars[RESIDUAL])
            values[cell] = means[cell] - scalars[OFFSET]
        on_rows = (remaining % 2 == 0) == rows_last
        start, stop, own, other = (0, m, rows, cols) if on_rows else (m, len(factors), cols, rows)
        _draw_prior(rng, factors, centres, roots, start, stop, typical)
        condition(factors, centres, roots, start, stop, own, other, weights, values)
        redraw(rng, factors, centres, roots, start, stop, 1.0)
        precision, pull = 1 / scale, (centre - scalars[OFFSET]) / scale
        for cell in range(size):
            i, j, fit = np.uint64(rows[cell]), np.uint64(m + cols[cell]), 0.0
            for k in range(np.uint64(factors.shape[1])):
                fit += factors[i, k] * factors[j, k]
            values[cell] -= fit
            precision += weights[cell]
            pull += weights[cell] * values[cell]
        shift = pull / precision + rng.standard_normal() / np.sqrt(precision)
        scalars[OFFSET] += shift
        for cell in range(size):
            values[cell] -= shift
        _draw_variances(rng, scalars, counts, values, scatter, repeats, 2 * scale)
    return values

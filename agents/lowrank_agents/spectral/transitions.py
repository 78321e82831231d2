"""The paper's estimator of a transition matrix: its Model II."""

import math
from typing import Any

import numpy as np

from lowrank_envs.support.checks import Floats

from .svd import ROUNDING, truncated_svd


def spectral_kernel(counts: Any, rank: int) -> tuple[Floats, Floats, Floats]:
    """Truncate the frequencies of the pairs, clip them at zero, and normalise the rows.

    M̂ is the best rank-r approximation of C/T. Row i of P̂ is the positive part of row i of M̂, normalised, and
    uniform where nothing is left.

    Args:
        counts: C, (S, S), sparse or dense, not all zero.
        rank: r.

    Returns:
        P̂, dense, and the two factors of M̂ = ``left @ right.T``, each (S, r).
    """
    left, values, right = truncated_svd(counts, rank)
    left *= values / counts.sum()
    kernel = left @ right.T
    np.maximum(kernel, 0, out=kernel)
    sums = kernel.sum(axis=1)
    empty = sums <= ROUNDING * sums.max()
    kernel[empty] = 1
    sums[empty] = len(kernel)
    kernel /= sums[:, None]
    return kernel, left, right


def number_of_splits(n_steps: float, n_states: int, mixing_time: float, rarest: float) -> int:
    """The paper's τ = 2·t_mix·log(T/ν_min), as far as it leaves each subset S·log S samples.

    Args:
        n_steps: T.
        n_states: S.
        mixing_time: t_mix; infinite for a chain that never mixes.
        rarest: ν_min, the least stationary probability. Below 1/T it cannot be told from 1/T.

    Returns:
        The number of interleaved subsets to estimate from, at least 1.
    """
    most = int(n_steps / (n_states * math.log(max(n_states, 3))))
    if mixing_time < math.inf:
        most = min(most, math.ceil(2 * mixing_time * math.log(n_steps / max(rarest, 1 / n_steps))))
    return max(1, most)

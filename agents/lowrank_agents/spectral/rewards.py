"""The paper's estimator of a reward matrix (Model I), for entries that are sampled uniformly.

Stojanovic, Jedra and Proutiere (2023), "Spectral entry-wise matrix estimation for low-rank reinforcement
learning", arXiv 2310.06793.
"""

import numpy as np
from scipy import sparse

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints

from .svd import truncated_svd

_NOISE_SAMPLES = 100_000  # give σ to a fifth of a percent


def fit_rewards(
    samples: tuple[Ints, Ints, Floats, Floats | None],
    shape: tuple[int, ...],
    rank: int,
    noise_std: float | None,
) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats], float]:
    """The best rank-r approximation of M̃ᵢⱼ = (mn/T)·(sum of the rewards seen at i, j).

    Args:
        samples: rows, columns, rewards, and of how many each reward is the mean, or None. They add up to T.
        shape: (m, n).
        rank: r.
        noise_std: σ; left out, the deviation of the rewards about the estimate.

    Returns:
        Two factors whose product is the estimate, two whose product is its variance to first order, and σ.
    """
    rows, cols, values, counts = samples
    m, n = shape
    sums = values if counts is None else counts * values
    gain = m * n / (len(values) if counts is None else counts.sum())
    narrow = np.int32 if max(shape) < 2**31 else np.int64
    # Products with a COO matrix add up repeated entries, so nothing has to be sorted.
    u, s, v = truncated_svd(sparse.coo_array((sums, (rows.astype(narrow), cols.astype(narrow))), shape), rank)
    mean = (u * (gain * s), v)
    if noise_std is None:
        some = slice(None, None, 1 + len(values) // _NOISE_SAMPLES)
        noise_std = float(np.std(values[some] - factors.entries(*mean, rows[some], cols[some])))
    # To first order an entry's error is the noise of its row projected on V, plus that of its column on U.
    squares = sums * values if counts is None else sums * values + (counts - 1) * noise_std**2
    row_noise = np.bincount(rows, squares, m) / n
    col_noise = np.bincount(cols, squares, n) / m
    left = gain**2 * np.column_stack([row_noise, (u**2).sum(axis=1)])
    return mean, (left, np.column_stack([(v**2).sum(axis=1), col_noise])), noise_std

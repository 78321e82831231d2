"""Singular directions of a matrix of transition counts, and how many of them held-out counts confirm."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from lowrank_envs.support.checks import Floats, require_memory

MAX_RANK = 64
"""The largest rank that is chosen from the data."""
_HELD_SHARE, _MOST_HELD_ENTRIES, _FEWEST_TO_SPLIT = 0.2, 50_000, 50
_POWER_STEPS = 16
_CONFIRMED = 2.5  # standard errors


def hold_out(counts: csr_array) -> tuple[csr_array, csr_array]:
    """A random split into counts to fit and counts to test on. A handful of samples has to serve as both."""
    if counts.sum() < _FEWEST_TO_SPLIT:
        return counts, counts
    held, share = counts.copy(), min(_HELD_SHARE, _MOST_HELD_ENTRIES / counts.nnz)
    held.data = np.random.default_rng(0).binomial(counts.data.astype(np.int64), share).astype(np.float64)
    held.eliminate_zeros()
    return (counts - held, held) if held.nnz else (counts, counts)


def scales(counts: csr_array, axis: int) -> Floats:
    """D^-½, where D holds row or column sums plus half their mean, so that rare states do not take over."""
    sums = counts.sum(axis=axis)
    return (sums + 0.5 * sums[sums > 0].mean()) ** -0.5


def directions(counts: csr_array, width: int) -> tuple[Floats, Floats]:
    """D_r^-½·U and D_c^-½·V for the leading singular vectors U and V, (S, width), of D_r^-½·C·D_c^-½.

    A few block power steps are enough, and far cheaper than converging on directions that are noise.
    """
    size = counts.shape[0]
    require_memory(80 * size * (width + 4), f"{width} directions in {size:,} states")
    by_row, by_col = diags_array(scales(counts, 1)), diags_array(scales(counts, 0))
    scaled = by_row @ counts @ by_col
    right = np.random.default_rng(0).standard_normal((size, min(width + 4, size)))
    for _ in range(_POWER_STEPS // 2):
        right = np.linalg.qr(scaled.T @ (scaled @ (scaled.T @ (scaled @ right))))[0]
    left, _, turn = np.linalg.svd(scaled @ right, full_matrices=False)
    return by_row @ left[:, :width], by_col @ (right @ turn[:width].T)


def confirmed_rank(train: csr_array, held: csr_array) -> tuple[int, Floats, Floats]:
    """How many directions of ``train`` have ``held`` clearly positive along them; those, and a few more."""
    most = min(MAX_RANK, train.shape[0])
    width = min(8, most)
    while True:
        left, right = directions(train, width)
        seen, variance = (left * (held @ right)).sum(axis=0), (left**2 * (held @ right**2)).sum(axis=0)
        rank = 1 if held is train else max(1, int((seen > _CONFIRMED * np.sqrt(variance)).sum()))
        if rank < width - 1 or width == most:
            return rank, left, right
        width = min(3 * width, most)

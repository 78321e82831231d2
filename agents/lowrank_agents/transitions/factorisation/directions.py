"""Singular directions of transition counts, how many held-out samples confirm, and the projection on them.

The counts are scaled as in regularised spectral clustering (Qin and Rohe 2013, arXiv:1309.4111).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, Ints, require_memory

from ...spectral.splits import z_score
from ...spectral.svd import SPARE
from ..counts import FLOOR, marginal
from .parallel import map_blocks, row_blocks

_MOST_RANK = 64  # of those chosen from the data
_POWER_ROUNDS = 16  # far cheaper than converging on directions that are noise
_CONFIRMED = 2.5  # standard errors


class Directions(NamedTuple):
    """Features of the rows and of the columns, the first ``rank`` of which are thought real."""

    rank: int
    left: Floats
    right: Floats


def scales(counts: csr_array, axis: int) -> Floats:
    """D^-½, where D holds the row or column sums plus half their mean, lest rare states take over."""
    sums = counts.sum(axis=axis)
    return (sums + (sums[sums > 0].mean() if counts.nnz else 1.0) / 2) ** -0.5


def directions(counts: csr_array, width: int) -> Directions:
    """D_r^-½·U and D_c^-½·V, for the ``width`` leading singular vectors U and V of D_r^-½·C·D_c^-½."""
    if counts.shape[1] > counts.shape[0]:  # the iteration's cost follows the columns
        _, right, left = directions(counts.T.tocsr(), width)
        return Directions(width, left, right)
    carried = min(width + SPARE, counts.shape[1])
    require_memory(40 * sum(counts.shape) * carried, f"{width} directions in {counts.shape[1]:,} states")
    by_row = scales(counts, 1)[:, None]
    by_col = scales(counts, 0)[:, None]
    blocks = [(by_row[rows] ** 2, block, block.T) for rows, block in row_blocks(counts)]

    def there_and_back(weights: Floats, block: Any, transposed: Any) -> Floats:
        return transposed @ (weights * (block @ scaled)).astype(np.float32)

    right = np.random.default_rng(0).standard_normal((counts.shape[1], carried))
    for _ in range(_POWER_ROUNDS):
        scaled = (by_col * right).astype(np.float32)
        right = np.linalg.qr(by_col * sum(map_blocks(there_and_back, blocks)))[0]
    left, _, turn = np.linalg.svd(by_row * (counts @ (by_col * right)), full_matrices=False)
    return Directions(width, by_row * left[:, :width], by_col * (right @ turn[:width].T))


def confirmed(train: csr_array, rows: Ints, cols: Ints, weights: Floats) -> Directions:
    """The directions of ``train`` along which these held-out entries are clearly positive, and a few more."""
    most = min(_MOST_RANK, *train.shape)
    width = min(2 * SPARE, most)
    while True:
        found = directions(train, width)
        along = found.left[rows] * found.right[cols]
        rank = max(1, sum(z_score(products, weights) > _CONFIRMED for products in along.T))
        if rank < width - 1 or width == most:
            return found._replace(rank=rank)
        width = min(3 * width, most)


def projected(counts: csr_array, right: Floats) -> Floats:
    """The dense (S, S) kernel along these directions of the columns, (S, r). An empty row is the marginal.

    This is the paper's estimator on regularised counts, with a floor. It serves kernels of rank r that have
    no nonnegative factors of any small rank, such as a smooth walk on a circle.
    """
    rows = counts @ right / np.maximum(counts.sum(axis=1), np.finfo(float).tiny)[:, None]
    cols = right / scales(counts, 0)[:, None] ** 2
    kernel = np.maximum(rows @ cols.T, FLOOR * marginal(counts.sum(axis=0)))
    return kernel / kernel.sum(axis=1, keepdims=True)

"""Reading a matrix ``left @ right.T``, with ``left`` (m, r) and ``right`` (n, r), without building it.

A grid of any number of factors is read the same way, once ``fold`` has made it a matrix with the same arms.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import checks
from .checks import Floats, Ints

Shape = tuple[int, ...]

BLOCK_ENTRIES = 1 << 18
MAX_SCANNED_ENTRIES = 10**10
MAX_ARMS = 2**62  # an arm is one 64-bit integer


def checked_shape(shape: Any) -> Shape:
    """The number of levels of each of one or more factors, as a tuple of ints."""
    if np.ndim(shape) != 1 or not len(shape):
        raise ValueError(f"shape must be (rows, columns), or the levels of each factor, but got {shape!r}")
    if len(shape) == 2:
        sizes: Shape = checks.matrix_shape(shape)
    else:
        sizes = tuple(checks.whole(size, "the number of levels of a factor", 1) for size in shape)
    if math.prod(sizes) > MAX_ARMS:
        raise ValueError(f"shape {sizes} is past the limit of {MAX_ARMS:.1e} entries")
    return sizes


def checked_rank(rank: Any, shape: Shape) -> int:
    """A rank that the shape can have. With more than two factors, it may exceed a factor's levels."""
    if len(shape) == 2:
        return checks.matrix_rank(rank, (shape[0], shape[1]))
    return checks.whole(rank, f"the rank of shape {shape}", 1, math.prod(shape))


def fold_point(shape: Shape) -> int:
    """How many of the first factors make up the rows of the squarest matrix with the same arms."""
    if len(shape) == 1:
        return 0
    return min(range(1, len(shape)), key=lambda at: math.prod(shape[:at]) + math.prod(shape[at:]))


def folded_shape(shape: Shape) -> tuple[int, int]:
    """The shape of that matrix. A matrix keeps its own."""
    at = fold_point(shape)
    return math.prod(shape[:at]), math.prod(shape[at:])


def fold(loadings: Sequence[Floats]) -> tuple[Floats, Floats]:
    """``left`` and ``right`` of that matrix, from a (levels, r) table for each factor."""
    at = fold_point(tuple(len(table) for table in loadings))
    rank = loadings[0].shape[1]
    return _khatri_rao(loadings[:at], rank), _khatri_rao(loadings[at:], rank)


def _khatri_rao(tables: Sequence[Floats], rank: int) -> Floats:
    """A line for each combination of the tables' lines, which holds their product."""
    product = tables[0] if tables else np.ones((1, rank))
    for table in tables[1:]:
        product = (product[:, None] * table).reshape(len(product) * len(table), rank)
    return product


def entries(left: Floats, right: Floats, rows: Ints, cols: Ints) -> Floats:
    """The entry at each (row, column), for ``rows`` and ``cols`` of one shape."""
    step = 1 + (1 << 16) // (1 + left.shape[1])  # the factors of this many entries stay in the cache
    if rows.size <= step:
        return np.einsum("...k,...k->...", left.take(rows, axis=0), right.take(cols, axis=0))
    i = rows.ravel()
    j = cols.ravel()
    parts = [entries(left, right, i[t : t + step], j[t : t + step]) for t in range(0, len(i), step)]
    return np.concatenate(parts).reshape(rows.shape)


def row_blocks(shape: tuple[int, int]) -> Iterator[slice]:
    """Consecutive ranges of rows, each small enough to build."""
    require_scannable(shape)
    height = max(1, BLOCK_ENTRIES // shape[1])
    return (slice(start, min(start + height, shape[0])) for start in range(0, shape[0], height))


def require_scannable(shape: tuple[int, int]) -> None:
    m, n = shape
    if m * n > MAX_SCANNED_ENTRIES:
        raise ValueError(
            f"a {m:,} x {n:,} matrix is past the limit of {MAX_SCANNED_ENTRIES:,} entries for a search of "
            f"every entry (held densely, it would need {8 * m * n / 1e9:,.0f} GB of memory)"
        )


def row_argmax(left: Floats, right: Floats) -> Ints:
    """The column of the largest entry of each row."""
    blocks = row_blocks((len(left), len(right)))
    return np.concatenate([(left[block] @ right.T).argmax(axis=1) for block in blocks])


def largest(values: Floats, count: int) -> Ints:
    """The places of the ``count`` largest values of a block, in no order; all, if there are fewer."""
    if not len(values):
        return np.empty(0, np.int64)
    return np.argpartition(-values, min(count, len(values)) - 1)[:count]

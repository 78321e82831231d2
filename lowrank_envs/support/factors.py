"""Reading a matrix ``left @ right.T``, with ``left`` (m, r) and ``right`` (n, r), without building it."""

from collections.abc import Iterator

import numpy as np

from .checks import Floats, Ints

BLOCK_ENTRIES = 1 << 18
MAX_SCANNED_ENTRIES = 10**10


def entries(left: Floats, right: Floats, rows: Ints, cols: Ints) -> Floats:
    """The entry at each (row, column), for ``rows`` and ``cols`` of one shape."""
    step = 1 + (1 << 16) // (1 + left.shape[1])  # the factors of this many entries stay in the cache
    if rows.size <= step:
        return np.einsum("...k,...k->...", left.take(rows, axis=0), right.take(cols, axis=0))
    i, j = rows.ravel(), cols.ravel()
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

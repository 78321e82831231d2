"""A large matrix of counts as blocks of rows, for all cores to work on.

The blocks depend on the matrix alone, and their results are added in order, so that a fit is the same on any
number of cores.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.progress import progress
from lowrank_envs.support.threads import BLOCK, all_cores, thread_map

from ..counts import is_full, row_range, with_values

_ENTRIES_PER_COLUMN = 20  # in a block, each of which keeps sums of its own for all columns
_tick: ContextVar[Callable[[], None]] = ContextVar("tick", default=lambda: None)


def row_ranges(counts: csr_array) -> list[slice]:
    """Ranges of rows with about equally many entries."""
    n_blocks = counts.nnz // max(BLOCK, _ENTRIES_PER_COLUMN * counts.shape[1])
    inner = np.searchsorted(counts.indptr, np.arange(1, n_blocks) * counts.nnz // max(n_blocks, 1))
    return [slice(start, end) for start, end in pairwise([0, *inner.tolist(), counts.shape[0]])]


def row_blocks(counts: csr_array) -> list[tuple[slice, Any]]:
    """Each range of rows with its counts in single precision, as a dense table if the matrix is full."""
    single = with_values(counts, counts.data.astype(np.float32))
    parts = ((rows, row_range(single, rows)) for rows in row_ranges(counts))
    return [(rows, part.toarray() if is_full(counts) else part) for rows, part in parts]


@contextlib.contextmanager
def fitting() -> Iterator[None]:
    """Within this, ``map_blocks`` uses every core, and a long fit shows progress in a terminal."""
    with all_cores(), progress("Estimating transitions") as tick, contextlib.ExitStack() as stack:
        stack.callback(_tick.reset, _tick.set(tick))
        yield


def map_blocks(function: Callable[..., Any], blocks: list[Any]) -> list[Any]:
    """``function(*block)`` for each block, in order. It counts as one step of the fit."""
    _tick.get()()
    return thread_map(lambda block: function(*block), blocks)

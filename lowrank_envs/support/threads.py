"""Work shared among the cores, with the same result whatever their number."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np

BLOCK = 1 << 16
"""The items of an array that are worth a thread, and that stay in its cache."""

Part = TypeVar("Part")
Result = TypeVar("Result")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def allowed_threads() -> int:
    """The fewest threads that BLAS, OpenMP or numba may use here, so that a limit on any of them holds."""
    limits = [library["num_threads"] for library in _controller().info()] or [os.cpu_count() or 1]
    if os.environ.get("NUMBA_NUM_THREADS", "").isdigit():
        limits.append(int(os.environ["NUMBA_NUM_THREADS"]))
    if "numba" in sys.modules:
        # Until numba has started its threads it has no limit to tell, and asking would start them.
        with contextlib.suppress(ValueError):
            sys.modules["numba"].threading_layer()
            limits.append(sys.modules["numba"].get_num_threads())
    return max(1, min(limits))


@contextlib.contextmanager
def all_cores() -> Iterator[None]:
    """Within this, ``thread_map`` uses every core allowed, and BLAS one: its sums depend on its threads."""
    threads = allowed_threads()
    with contextlib.ExitStack() as stack:
        if threads > 1:
            stack.enter_context(_controller().limit(limits=1, user_api="blas"))
            stack.callback(_pool.reset, _pool.set(stack.enter_context(ThreadPoolExecutor(threads))))
        yield


def thread_map(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """``function`` of each part, in order. Cut the parts by the data alone, never by the number of cores."""
    pool = _pool.get()
    if pool is None or len(parts) < 2:
        return [function(part) for part in parts]
    return list(pool.map(function, parts))


def blockwise(
    function: Callable[[slice], tuple[Any, ...]], size: int, out: tuple[Any, ...] = ()
) -> tuple[Any, ...]:
    """Arrays of ``size`` items along their last axis, computed by ``function`` a slice at a time.

    A result that is a plain number must be the same for every slice, and stays one. ``out`` offers an
    earlier result to overwrite: new memory costs more than most sums do.
    """
    first = function(slice(0, BLOCK))
    if size <= BLOCK:
        return first
    wholes = out or tuple(
        np.empty((*part.shape[:-1], size), part.dtype) if np.ndim(part) else part for part in first
    )

    def fill(start: int) -> None:
        block = slice(start, start + BLOCK)
        for whole, part in zip(wholes, function(block) if start else first, strict=True):
            if np.ndim(part):
                whole[..., block] = part

    thread_map(fill, range(0, size, BLOCK))
    return wholes


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before the libraries are listed)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()

"""Where jobs run: in this process, in single-threaded worker processes, or on a Dask cluster."""

import logging
import math
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import cloudpickle
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from ..reporting.terminal import LOG_EVERY

Job = TypeVar("Job")
Outcomes = Generator[tuple[Job, Any], None, None]
"""Each job as it ends, with its result, or with the exception that ended it or its worker."""

PATIENCE = 600.0  # seconds to wait once every Dask worker is lost: enough for a queue to start another
_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in _LIBRARIES} | {"VECLIB_MAXIMUM_THREADS": "1"}


def locally(function: Callable[[Job], Any], jobs: Sequence[Job], workers: int | None) -> Outcomes[Job]:
    """Run on that many processes (by default one a core), or in this one if ``workers`` is 0.

    Each worker has a pool of its own, so one that dies takes only its own job with it.
    """
    if workers == 0:
        yield from ((job, function(job)) for job in jobs)
        return
    # loky renews a worker that has grown, as one does by importing torch, and warns although no job is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    waiting = list(jobs)[::-1]
    running = {}
    with ExitStack() as stack:
        lifeline, _held = map(stack.enter_context, multiprocessing.Pipe(duplex=False))

        def start(pool: Any = None) -> None:
            if pool is None:
                pool = ProcessPoolExecutor(1, initializer=_follow, initargs=(lifeline,), env=_ONE_THREAD)
                stack.callback(pool.shutdown, kill_workers=True)
            job = waiting.pop()
            running[pool.submit(function, job)] = pool, job

        for _ in range(min(workers or cpu_count(), len(jobs))):
            start()
        while running:
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            pool, job = running.pop(future)
            if waiting:
                start(None if isinstance(future.exception(), BrokenExecutor) else pool)
            yield job, future.exception() or future.result()


def _follow(lifeline: Any) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed.

    Only the parent holds the pipe's other end, which every system closes when that process ends. Watching
    ``os.getppid`` would not do: on Windows it stays the same.
    """

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def on_cluster(
    function: Callable[[Job], Any], jobs: Sequence[Job], address: str, modules: Iterable[str]
) -> Outcomes[Job]:
    """Run on a Dask scheduler's workers. Jobs carry their data, and the code of the user's ``modules``."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs the extra lowrank-rl[cluster]: pip install distributed") from None
    with ExitStack() as undo:
        for module in filter(None, map(sys.modules.get, modules)):
            cloudpickle.register_pickle_by_value(module)
            undo.callback(cloudpickle.unregister_pickle_by_value, module)
        parcels = [cloudpickle.dumps((function, job)) for job in jobs]
    try:
        client = Client(address, set_as_default=False)
    except OSError as error:
        raise ValueError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        futures = [client.submit(_unpack, parcel, pure=False) for parcel in parcels]
        sent = dict(zip(futures, jobs, strict=True))
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        patience = math.inf  # a first worker is awaited for ever
        while sent:
            if finished.empty():
                _await_a_worker(client, address, patience)
                patience = PATIENCE
            with suppress(queue.Empty):
                future = finished.get(timeout=LOG_EVERY)
                yield sent.pop(future), _outcome(future)


def _await_a_worker(client: Any, address: str, patience: float) -> None:
    deadline = time.monotonic() + patience
    lost = "" if math.isinf(patience) else "No Dask worker is left. "
    try:
        while not (has_workers := client.nthreads()) and time.monotonic() < deadline:
            logging.getLogger("lowrank_rl").warning("%sWaiting for a worker to join %s...", lost, address)
            with suppress(TimeoutError):
                client.wait_for_workers(1, timeout=LOG_EVERY)
    except Exception as error:  # Dask's errors for a closed connection share no narrower class
        raise ValueError(f"the Dask scheduler at {address} is lost: {error}") from None
    if not has_workers:
        raise ValueError(f"no Dask worker is left at {address}: start one, and run this again")


def _outcome(future: Any) -> Any:
    try:
        return future.result()
    except Exception as error:
        return error


def _unpack(parcel: bytes) -> Any:
    function, job = pickle.loads(parcel)  # Dask's own transport, from the client that sent the task
    return function(job)

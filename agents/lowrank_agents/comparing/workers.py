"""Where jobs run: in this process, in single-threaded worker processes, or on a Dask cluster."""

import logging
import os
import pickle
import signal
import sys
import sysconfig
import threading
import time
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

Job = TypeVar("Job")
Outcomes = Generator[tuple[Job, Any], None, None]
"""Each job as it ends, with its result, or with the exception that ended it or its worker."""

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
    running: dict[Any, tuple[int, Job]] = {}
    pools = [_pool() for _ in range(min(workers or cpu_count(), len(jobs)))]
    idle = list(range(len(pools)))
    try:
        while waiting or running:
            while waiting and idle:
                place, job = idle.pop(), waiting.pop()
                running[pools[place].submit(function, job)] = place, job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                place, job = running.pop(future)
                if error := future.exception():
                    pools[place].shutdown(kill_workers=True)
                    pools[place] = _pool()
                idle.append(place)
                yield job, error or future.result()
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _pool() -> Any:
    return ProcessPoolExecutor(1, initializer=_follow, env=_ONE_THREAD)


def _follow() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        while os.getppid() == first:
            time.sleep(0.5)
        os._exit(1)

    first = os.getppid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def on_cluster(
    function: Callable[[Job], Any], jobs: Sequence[Job], address: str, modules: set[str]
) -> Outcomes[Job]:
    """Run on a Dask scheduler's workers. Jobs carry their data, and the code of the user's ``modules``."""
    try:
        import cloudpickle
        from distributed import Client, as_completed
    except ImportError:
        raise ValueError("a scheduler needs the extra lowrank-rl[cluster]: pip install distributed") from None
    own = [sys.modules[name] for name in modules if _is_users(name)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        parcels = [cloudpickle.dumps((function, job)) for job in jobs]
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
    try:
        client = Client(address, set_as_default=False)
    except OSError as error:
        raise ValueError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            logging.getLogger("lowrank_rl").warning("Waiting for a worker to join %s...", address)
        sent = {
            client.submit(_unpack, parcel, pure=False): job for parcel, job in zip(parcels, jobs, strict=True)
        }
        for future in as_completed(sent, loop=client.loop):
            try:
                result = future.result()
            except Exception as error:
                result = error
            yield sent.pop(future), result


def _is_users(module: str) -> bool:
    file = getattr(sys.modules[module], "__file__", None)
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    return bool(file) and not str(file).startswith(installed) and not module.startswith("lowrank_agents.")


def _unpack(parcel: bytes) -> Any:
    function, job = pickle.loads(parcel)  # Dask's own transport, from the client that sent the task
    return function(job)

"""What the benchmarks share: running seeds in parallel, timing, and printing a figure beside its target."""

import os
import resource
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, parallel_config

FRESH = 3000
"""Reported figures use seeds from here up. Defaults were tuned on seeds below 1000."""

JOBS = int(os.environ.get("LOWRANK_JOBS", os.cpu_count() or 1))


def over(function: Callable[..., Any], seeds: Iterable[int], *args: Any, **settings: Any) -> list[Any]:
    """``function(seed, *args, **settings)`` for each seed, on LOWRANK_JOBS single-threaded workers."""
    with parallel_config("loky", inner_max_num_threads=1):
        run = Parallel(JOBS)
        return list(run(delayed(function)(seed, *args, **settings) for seed in seeds))


def best_time(function: Callable[[], Any], repeats: int = 3) -> float:
    """Seconds of the fastest call, after one that is not timed."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_memory() -> float:
    """The most that this process has held, in GB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def report(name: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    """Print one figure, with its target if it has one."""
    bounds = [
        f"{sign} {bound:,g}" for sign, bound in ((">=", at_least), ("<=", at_most)) if bound is not None
    ]
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    verdict = f"target {' and '.join(bounds)}: {'met' if met else 'MISSED'}" if bounds else ""
    figure = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    print(f"{name:<78} {figure:>12}  {verdict}", flush=True)


def data_file(name: str) -> Path | None:
    """A real data set from the folder that LOWRANK_DATA names, or None with a message."""
    path = Path(os.environ.get("LOWRANK_DATA", "")) / name
    if path.is_file():
        return path
    print(f"skipped: {name} is not in the folder that LOWRANK_DATA names", flush=True)
    return None


def main(*parts: Callable[[], None]) -> None:
    """Run the parts named on the command line, or all of them."""
    named = {part.__name__: part for part in parts}
    if set(sys.argv[1:]) - set(named):
        sys.exit(f"usage: {sys.argv[0]} [{' | '.join(named)}] ...")
    for name in sys.argv[1:] or named:
        print(f"\n== {name}: {(named[name].__doc__ or '').splitlines()[0]}", flush=True)
        named[name]()

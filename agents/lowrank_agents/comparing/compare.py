"""Agents on the same instances, at equal sample counts, over several seeds."""

import itertools
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from lowrank_envs.support import checks

from ..reporting import terminal
from . import report, workers
from .comparison import Comparison
from .fingerprints import digest
from .folder import Experiment, Folder, Point, has_unscaled_noise
from .problems import problems_of
from .registry import contenders_of
from .runs import Record, Run, execute, failure

MAX_RUNS = 100_000
MAX_CHECKPOINTS = 1000
_SPAN = 100  # the last checkpoint over the first: two decades show the shape of a curve


class RunsFailed(RuntimeError):
    """Raised by ``compare`` once all other runs are finished and saved.

    Args:
        message: how many failed, with the first one's traceback.
        comparison: kept as the attribute of that name.

    Attributes:
        comparison: the results of those others, with the errors in its ``failures``.
    """

    def __init__(self, message: str, comparison: Comparison) -> None:
        super().__init__(message)
        self.comparison = comparison

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.comparison)


def compare(
    env: Any = "LowRankBandit-v0",
    agents: str | Sequence[Any] | None = None,
    *,
    steps: int | None = None,
    seeds: int | Iterable[int] = 5,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    gamma: float | None = None,
    checkpoints: int | None = None,
    episodes: int | None = None,
    reading: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Run each agent with each seed, at each point of the sweep.

    Args:
        env: any Gymnasium environment: its id, a function or class that makes it, or one to be copied.
            Or your own mean rewards, as a path or an array.
        agents: names such as ``"moss"``, ``"moss(subset=500)"`` or ``"module:Class"``, classes, or pairs of
            one of those and a dict of settings. The others are set against the first.
        steps: the samples that each run takes.
        seeds: how many, or which. A seed draws the instance too, unless the settings fix it.
        settings: arguments of the environment, and ``access``: ``"forward"`` or ``"generative"``.
        sweep: the same, each with a list of values to try.
        gamma: the discount, except on a bandit.
        checkpoints: how often a run is scored.
        episodes: how many are played at each checkpoint, where the score is ``episode_return``.
        reading: options of ``lowrank_envs.tables.read_table``, for a file of mean rewards.
        out: the folder for the reports and for each finished run, from which the same call resumes.
            ``{}`` in its name stands for a digest of the experiment.
        jobs: worker processes; one for each core by default, and 0 to run in this process.
        scheduler: the address of a Dask scheduler, to run there.
        progress: whether to print notes, and a bar.

    Returns:
        Every score, their summary, and the reports.

    Raises:
        ValueError: before any run, if the request is wrong or ``out`` holds something else.
        RunsFailed: if a run failed. The others are saved first.
    """
    jobs = None if jobs is None else checks.whole(jobs, "jobs")
    seeds = _seeds(seeds)
    gamma = None if gamma is None else checks.number(gamma, "gamma", 0, 1)
    episodes = None if episodes is None else checks.whole(episodes, "episodes", 1)
    scale_noise = out is None or not has_unscaled_noise(Path(out).expanduser())
    problems = problems_of(env, settings or {}, sweep or {}, reading or {}, scale_noise)
    for problem in problems:
        problem.prepare(seeds[0], gamma, episodes)
    contenders = contenders_of(agents, problems)
    usual = problems[0].task_class
    steps = usual.steps if steps is None else steps
    marks = _checkpoints(steps, usual.checkpoints if checkpoints is None else checkpoints)
    checks.whole(len(seeds) * len(problems) * len(contenders), "the number of runs", 1, MAX_RUNS)
    runs = [Run(*run, marks) for run in itertools.product(seeds, problems, contenders)]
    parts: list[Any] = [*problems, *contenders]
    experiment = Experiment(
        points=[Point(problem.described, problem.swept, problem.title) for problem in problems],
        agents=[agent.label for agent in contenders],
        seeds=seeds,
        steps=marks[-1],
        checkpoints=len(marks),
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
    )
    with ExitStack() as stack:
        for part in parts:
            stack.callback(part.code.excuse_runs)
        folder = None
        if out is not None:
            name = digest([experiment.described, [run.code for run in runs]])[:8]
            folder = Folder(Path(os.fspath(out).replace("{}", name)).expanduser(), experiment, runs)
            stack.enter_context(folder.claimed())
        if progress:
            terminal.say(*experiment.notes)
        records, failures = _finish(runs, folder, jobs, scheduler, progress)
        comparison = Comparison(experiment, records, failures, folder.path if folder else None)
        if folder:
            folder.write_manifest()
            comparison.write(folder.path)
    if failures:
        name, first = next(iter(failures.items()))
        message = f"{len(failures)} of {len(runs)} runs failed. The first is {name}:\n{first['traceback']}"
        raise RunsFailed(message, comparison)
    return comparison


def _seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(checks.whole(seeds, "seeds", 1, MAX_RUNS)))
    chosen = [checks.whole(seed, "a seed", 0, 2**32 - 1) for seed in itertools.islice(seeds, MAX_RUNS + 1)]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError("seeds must be one or more, and distinct")
    return chosen


def _checkpoints(steps: int, count: int) -> tuple[int, ...]:
    steps = checks.whole(steps, "steps", 1)
    marks = np.geomspace(steps, steps / _SPAN, checks.whole(count, "checkpoints", 1, MAX_CHECKPOINTS))
    return tuple(sorted({max(1, round(mark)) for mark in marks}))


def _finish(
    runs: list[Run], folder: Folder | None, jobs: int | None, scheduler: str | None, progress: bool
) -> tuple[list[Record], dict[str, Record]]:
    """Make the runs that are not stored. Returns the records of all, with the failed ones apart by name."""
    records = dict(folder.finished) if folder else {}
    if records and progress:
        terminal.say(f"Resuming: {len(records)} of {len(runs)} runs are done.")
    elif others := report.version_notes(records.values()):
        warnings.warn(" ".join(others), stacklevel=3)
    missing = [run for run in runs if run.key not in records]
    if scheduler and missing:
        packages = {name for run in missing for name in run.problem.code.packages | run.agent.code.packages}
        outcomes = workers.on_cluster(execute, missing, scheduler, packages)
    else:
        outcomes = workers.locally(execute, missing, jobs)
    try:
        for run, outcome in terminal.track(outcomes, "Runs", len(runs), len(records), progress):
            records[run.key] = record = failure(outcome) if isinstance(outcome, BaseException) else outcome
            if "error" not in record:
                record |= {"run": run.described, "code": run.code if folder else {"library": run.library}}
                if folder:
                    folder.save(run, record)
    except KeyboardInterrupt:
        if folder and progress:
            terminal.say(f"{len(folder.finished)} runs are saved; the same command resumes.", error=True)
        raise
    finally:
        outcomes.close()
    failures = {str(run): records.pop(run.key) for run in runs if "error" in records[run.key]}
    return list(records.values()), failures

"""Agents on the same instances, at equal sample counts, over several seeds."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from lowrank_envs.support import checks

from ..cli import options
from ..reporting import terminal
from . import workers
from .comparison import Comparison
from .folder import Folder
from .problems import problems_of
from .roster import contender
from .runs import Record, Run, digest, execute, failure, plain

MAX_RUNS = 100_000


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
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Run each agent with each seed, at each point of the sweep. A run that fails is reported in the result.

    Args:
        env: an environment's id, or your own matrix of mean rewards: a path or an array.
        agents: names such as ``"moss"``, ``"moss(subset=500)"`` or ``"module:Class"``, classes, or pairs of
            one of those and a dict of settings. The first is the reference of the paired differences.
        steps: the samples that each run takes.
        seeds: how many, or which. A seed draws the instance too, unless the settings fix it.
        settings, sweep: arguments of the environment: one value each, or a list of values to try.
        gamma: the discount of an MDP.
        checkpoints: how often a run is scored.
        out: the folder for the reports and for each finished run, from which the same call resumes.
            ``{}`` in its name stands for a digest of the experiment.
        jobs: worker processes; one for each core by default, and 0 to run in this process.
        scheduler: the address of a Dask scheduler, to run there.
    """
    jobs = None if jobs is None else checks.whole(jobs, "jobs")
    seeds = _seeds(seeds)
    problems, notes = problems_of(env, settings or {}, sweep or {}, gamma, seeds[0])
    task = problems[0].task(seeds[0])
    agents = task.agents if agents is None else agents
    specs = options.split(agents) if isinstance(agents, str) else agents
    contenders = [contender(spec, task.kind) for spec in specs]
    labels = [agent.label for agent in contenders]
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"agents must be one or more, each named once, but got {labels}")
    steps = checks.whole(task.steps if steps is None else steps, "steps", 1)
    count = checks.whole(task.checkpoints if checkpoints is None else checkpoints, "checkpoints", 1, 1000)
    marks = tuple(sorted({max(1, round(mark)) for mark in np.geomspace(steps, steps / 100, count)}))
    checks.whole(len(seeds) * len(problems) * len(labels), "the number of runs", 1, MAX_RUNS)
    runs = [Run(p, agent, seed, marks) for seed, p, agent in itertools.product(seeds, problems, contenders)]
    experiment = {
        "problems": [problem.described for problem in problems],
        "agents": labels,
        "seeds": seeds,
        "steps": steps,
        "checkpoints": len(marks),
    }
    folder = None
    if out is not None:
        path = Path(os.fspath(out).replace("{}", digest(plain(experiment))[:8])).expanduser()
        folder = Folder(path, experiment, runs)
    with folder.claimed() if folder else nullcontext():
        records = dict(folder.finished) if folder else {}
        if progress:
            terminal.say(
                *notes, *([f"Resuming: {len(records)} of {len(runs)} runs are done."] * bool(records))
            )
        try:
            _run_missing(runs, records, folder, jobs, scheduler, progress)
        except KeyboardInterrupt:
            if folder and progress:
                terminal.say(f"{len(folder.finished)} runs are saved; the same command resumes.", error=True)
            raise
        comparison = Comparison(runs, records, notes, folder.path if folder else None)
        if folder:
            folder.write_manifest()
            comparison.write(folder.path)
    return comparison


def _seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(checks.whole(seeds, "seeds", 1, MAX_RUNS)))
    chosen = [checks.whole(seed, "a seed", 0, 2**32 - 1) for seed in itertools.islice(seeds, MAX_RUNS + 1)]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError("seeds must be one or more, and distinct")
    return chosen


def _run_missing(
    runs: list[Run],
    records: dict[str, Record],
    folder: Folder | None,
    jobs: int | None,
    scheduler: str | None,
    progress: bool,
) -> None:
    missing = [run for run in runs if run.key not in records]
    if scheduler and missing:
        modules = {run.agent.target.__module__ for run in missing if isinstance(run.agent.target, type)}
        outcomes = workers.on_cluster(execute, missing, scheduler, modules)
    else:
        outcomes = workers.locally(execute, missing, jobs)
    with closing(outcomes):
        for run, outcome in terminal.track(outcomes, "Runs", len(runs), len(records), progress):
            records[run.key] = record = failure(outcome) if isinstance(outcome, BaseException) else outcome
            if folder and "error" not in record:
                folder.save(run, record)

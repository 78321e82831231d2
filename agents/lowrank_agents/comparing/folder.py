"""The folder of an experiment: ``experiment.json``, finished runs in ``runs/``, and the reports.

A run's file is named by a digest of what was asked for. An experiment may use a folder only if it includes
every run that the folder holds, so it can resume or grow, but never replaces other results. All runs of one
agent there come from the same code, and all runs on one problem from the same environment.

Earlier formats are read as if they were today's, and their runs' files never change. Format 1 (0.1.0) has no
digests of code, no titles, and no record of which reports are ours. The digests of the user's code in format
2 (0.2.0) miss some edits, so they count as unknown.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from lowrank_envs.support.files import atomic_write

from ..agent.build import library_code
from ..reporting import outputs
from . import syntax
from .problems import has_default_noise
from .runs import Record, Run, versions

FORMAT = "lowrank-rl comparison"
VERSION = 3
MANIFEST = "experiment.json"
FAILURES = "runs/failures.txt"
_FIGURES = ("curves.png", "curves.pdf", "sweep.png", "sweep.pdf")
REPORTS = ("results.csv", "summary.md", "summary.tex", *_FIGURES, FAILURES)
_REPORTS_OF_FORMAT_1 = ("results.csv", "summary.md", "curves.png", FAILURES)
_ELSEWHERE = "choose another folder with --out"


class Point(NamedTuple):
    """A point of the sweep: its problem as each run describes it, its swept values, and its kind in words."""

    described: dict[str, Any]
    swept: dict[str, str]
    title: str = ""


class Experiment(NamedTuple):
    """Every agent runs with every seed at every point, for ``steps`` samples and so many ``checkpoints``."""

    points: list[Point]
    agents: list[str]
    seeds: list[int]
    steps: int
    checkpoints: int
    notes: list[str]

    @property
    def described(self) -> dict[str, Any]:
        """What was asked for, as JSON holds it."""
        sizes = {name: getattr(self, name) for name in ("agents", "seeds", "steps", "checkpoints")}
        return {"problems": [point.described for point in self.points], **sizes}

    def place_of(self, run: dict[str, Any]) -> tuple[int, int, int]:
        """The place of a described run's agent, its seed, and the place of its point."""
        for place, point in enumerate(self.points):
            if point.described.items() <= run.items() and run["agent"] in self.agents:
                return self.agents.index(run["agent"]), run["seed"], place
        raise ValueError(f"a stored run of {run['agent']} is no part of this experiment")


class Folder:
    """Where an experiment's runs are kept. ``finished`` has the record of each stored run, by its key."""

    def __init__(self, path: Path, experiment: Experiment, runs: Sequence[Run]) -> None:
        self.path = path
        self.finished: dict[str, Record] = {}
        self._experiment = experiment
        self._runs = runs

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other processes, with its finished runs loaded."""
        self._check()  # before the lock adds anything to a folder that is not ours
        (self.path / "runs").mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / "runs" / ".lock").acquire(timeout=0)
        except Timeout:
            raise ValueError(f"another comparison is running in {self.path}: wait, or {_ELSEWHERE}") from None
        with lock:
            unrecorded = self._check()
            self._load()
            for report in filter(Path.is_file, map(self.path.joinpath, unrecorded)):
                _set_aside(report)
            self.write_manifest()
            yield

    def save(self, run: Run, record: Record) -> None:
        """Store a finished run."""
        _write(self.path / "runs" / f"{run.key}.json", record)
        self.finished[run.key] = record

    def write_manifest(self) -> None:
        """Store the experiment, and which of its runs are finished."""
        content = {
            "experiment": self._experiment.described,
            "points": [{"swept": point.swept, "title": point.title} for point in self._experiment.points],
            "notes": self._experiment.notes,
            "versions": versions(),
            "finished": sorted(self.finished),
        }
        _write(self.path / MANIFEST, content)

    def _check(self) -> Sequence[str]:
        """Refuse a folder that holds anything else. Returns the reports of which it has no record."""
        outputs.check(self.path / "runs", [])
        held = {file.stem for file in self.path.glob("runs/*.json")}
        if not (self.path / MANIFEST).exists():
            if held or any((self.path / name).exists() for name in REPORTS):
                raise ValueError(f"{self.path} holds results that are not this experiment's: {_ELSEWHERE}")
            return ()
        stored, finished, unrecorded = _read(self.path / MANIFEST, _manifest)
        if (held | finished) - {run.key for run in self._runs}:
            old = stored.described
            new = self._experiment.described
            changes = [f"{key} was {old[key]}, and is now {new[key]}" for key in new if old[key] != new[key]]
            reason = "; ".join(changes) or "an agent's code or default settings have changed"
            raise ValueError(f"{self.path} holds another experiment ({reason}): {_ELSEWHERE}")
        outputs.check(self.path, [name for name in REPORTS if name not in unrecorded])
        return unrecorded

    def _load(self) -> None:
        for run in self._runs:
            with suppress(FileNotFoundError, _Damaged):  # a damaged run is run again
                record = _read(self.path / "runs" / f"{run.key}.json", _run)
                if record["run"] == run.described:
                    self._require_unedited(run, record)
                    self.finished[run.key] = record
        _require_one_version(self.path, self.finished.values())
        older = other_versions(self.finished.values())
        for run in self._runs:
            if run.key not in self.finished and run.agent.label in older:
                raise ValueError(
                    f"{self.path} holds runs of {run.agent.label} from {older[run.agent.label]}, which "
                    f"cannot be averaged with new ones: {_ELSEWHERE}. Comparison.load reads the old ones"
                )

    def _require_unedited(self, run: Run, record: Record) -> None:
        name = run.problem.source.name
        is_installed = run.problem.code.is_empty and isinstance(run.problem.source.creator, type)
        if record["code"]["environment"] is None and not is_installed:
            raise ValueError(
                f"{self.path} holds runs of an earlier release, which cannot show that {name} is "
                f"unchanged: {_ELSEWHERE}. Comparison.load reads the old ones"
            )
        parts = {"agent": f"the code of {run.agent.label}", "environment": f"the environment {name}"}
        for part, what in parts.items():
            if record["code"][part] not in (None, run.code[part]):
                raise ValueError(f"{self.path} holds another experiment ({what} has changed): {_ELSEWHERE}")


def read_folder(path: Path) -> tuple[Experiment, list[Record]]:
    """The experiment in a folder of any format, and its finished runs. Nothing there is changed."""
    if not (path / MANIFEST).is_file():
        raise ValueError(f"{path} is no folder of lowrank compare: it has no {MANIFEST}")
    experiment, _, _ = _read(path / MANIFEST, _manifest)
    records = [_read(file, _run) for file in sorted(path.glob("runs/*.json"))]
    _require_one_version(path, records)
    return experiment, records


def has_unscaled_noise(path: Path) -> bool:
    """Whether a folder's runs on a user's means have the environment's default noise, as in format 1."""
    with suppress(OSError, ValueError):
        settings = [point.described["settings"] for point in _read(path / MANIFEST, _manifest)[0].points]
        return any("means" in one and has_default_noise(one) for one in settings)
    return False


def other_versions(records: Iterable[Record]) -> dict[str, str]:
    """For each agent whose runs were made by other code than is installed, that version in words."""
    others = {}
    for record in records:
        agent = record["run"]["agent"]
        release = record["versions"].get("lowrank-rl")
        sb3 = record["versions"].get("stable-baselines3")
        with suppress(ImportError):  # a folder can be read without Stable-Baselines3
            if record["code"]["library"] != library_code():
                build = "another build of " if release == versions()["lowrank-rl"] else ""
                others[agent] = f"{build}lowrank-rl {release}"
            elif sb3 and sb3 != versions(sb3=True)["stable-baselines3"]:
                others[agent] = f"stable-baselines3 {sb3}"
    return others


def _require_one_version(path: Path, records: Iterable[Record]) -> None:
    makers: dict[str, Any] = {}
    for record in records:
        agent = record["run"]["agent"]
        maker = (
            record["code"]["library"],
            record["code"]["agent"],
            record["versions"].get("stable-baselines3"),
        )
        if makers.setdefault(agent, maker) != maker:
            raise ValueError(f"{path} holds runs of {agent} from different versions, which must not be mixed")


def _set_aside(report: Path) -> None:
    """Keep a report of format 1 under another name, since the user may have edited it."""
    aside = report.with_stem(f"{report.stem}-format-1")
    while aside.exists():
        aside = aside.with_stem(f"{aside.stem}-1")
    report.rename(aside)


class _Damaged(ValueError):
    pass


def _write(path: Path, content: Record) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps({"format": FORMAT, "version": VERSION, **content}).encode() + b"\n")


def _read(path: Path, parse: Callable[[Record], Any]) -> Any:
    """What ``parse`` makes of one of our files. Whatever it finds missing or misshapen is damage."""
    version = 0
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        content = json.loads(path.read_bytes())
        version = int(content["version"]) if content["format"] == FORMAT else 0
        if 0 < version <= VERSION:
            return parse(content)
    if version > VERSION:
        raise ValueError(f"{path} has format {version}, newer than this release's: upgrade lowrank-rl")
    raise _Damaged(f"{path} is damaged, or is not from lowrank compare: {_ELSEWHERE}")


def _manifest(content: Record) -> tuple[Experiment, set[str], Sequence[str]]:
    """The experiment, the keys of its finished runs, and the reports of which the folder has no record."""
    sizes = content["experiment"]
    problems = sizes.pop("problems")
    if content["version"] == 1:
        grid = [problem["settings"] | {"access": problem["access"]} for problem in problems]
        swept = [name for name, value in grid[0].items() if any(one[name] != value for one in grid)]
        content["points"] = [
            {"swept": {name: syntax.label(name, one[name]) for name in swept}} for one in grid
        ]
    points = [Point(problem, **said) for problem, said in zip(problems, content["points"], strict=True)]
    experiment = Experiment(points, notes=content.get("notes", []), **sizes)
    return experiment, set(content["finished"]), _REPORTS_OF_FORMAT_1 if content["version"] == 1 else ()


def _run(record: Record) -> Record:
    if record["version"] < 3:
        library = record["code"]["library"] if record["version"] == 2 else record["versions"]["lowrank-rl"]
        record["code"] = {"library": library, "agent": None, "environment": None}
    match record:
        case {
            "run": {"agent": str(), "seed": int(), "checkpoints": checkpoints},
            "code": {"library": _, "agent": _, "environment": _},
            "told": dict(),
            "versions": dict(),
        } if [row["samples"] for row in record["scores"]] == checkpoints:
            return record
    raise ValueError("a part of the run is missing")

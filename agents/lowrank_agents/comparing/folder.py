"""The folder of an experiment: ``experiment.json``, finished runs in ``runs/``, and the reports.

A run's file is named by a digest of what was asked for. An experiment may use a folder only if it includes
every run that the folder holds, so it can resume or grow, but never replaces other results. All runs of one
agent there come from the same code.

Format 2 adds to format 1 the digests of the code behind each run, and the words of the reports.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lowrank_envs.support.files import atomic_write

from ..reporting import outputs
from .experiment import Experiment, Point
from .identity import library_code, versions
from .means import ADDED_NOISES
from .problems import label
from .runs import Record, Run

FORMAT = "lowrank-rl comparison"
VERSION = 2
MANIFEST = "experiment.json"
FAILURES = "runs/failures.txt"
REPORTS = (
    *("results.csv", "summary.md", "summary.tex"),
    *("curves.png", "curves.pdf", "sweep.png", "sweep.pdf"),
    FAILURES,
)
_REPORTS_OF_FORMAT_1 = ("results.csv", "summary.md", "curves.png", FAILURES)
_ELSEWHERE = "choose another folder with --out"


class Folder:
    """Where an experiment's runs are kept.

    Attributes:
        finished: the record of each run that is stored, by its key.
    """

    def __init__(self, path: Path, experiment: Experiment, runs: Sequence[Run]) -> None:
        self.path = path
        self.finished: dict[str, Record] = {}
        self._experiment = experiment
        self._runs = runs

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other processes, with its finished runs loaded."""
        self._check()
        (self.path / "runs").mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / "runs" / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise ValueError(f"another comparison is running in {self.path}: wait, or {_ELSEWHERE}") from None
        try:
            version = self._check()
            self._load()
            if version == 1:
                self._keep_old_reports()
            self.write_manifest()
            yield
        finally:
            lock.release()

    def save(self, run: Run, record: Record) -> None:
        """Store a finished run."""
        _write(self._file(run), record)
        self.finished[run.key] = record

    def write_manifest(self) -> None:
        """Store the experiment, and which of its runs are finished."""
        experiment = self._experiment
        content = {
            "experiment": experiment.described,
            "points": [{"swept": point.swept, "title": point.title} for point in experiment.points],
            "notes": experiment.notes,
            "versions": versions(),
            "finished": sorted(self.finished),
        }
        _write(self.path / MANIFEST, content)

    def _file(self, run: Run) -> Path:
        return self.path / "runs" / f"{run.key}.json"

    def _check(self) -> int:
        """Refuse a folder that holds anything else. Returns the version of its format."""
        outputs.check(self.path / "runs", [])
        held = {file.stem for file in self.path.glob("runs/*.json")}
        if not (self.path / MANIFEST).exists():
            if held or any((self.path / name).exists() for name in REPORTS):
                raise ValueError(f"{self.path} holds results that are not this experiment's: {_ELSEWHERE}")
            return VERSION
        manifest = _read_manifest(self.path)
        if (held | set(map(str, manifest["finished"]))) - {run.key for run in self._runs}:
            old = manifest["experiment"]
            changes = [
                f"{name} was {old.get(name)}, and is now {new}"
                for name, new in self._experiment.described.items()
                if old.get(name) != new
            ]
            reason = "; ".join(changes) or "an agent's code or default settings have changed"
            raise ValueError(f"{self.path} holds another experiment ({reason}): {_ELSEWHERE}")
        kept_aside = _REPORTS_OF_FORMAT_1 if manifest["version"] == 1 else ()
        outputs.check(self.path, [name for name in REPORTS if name not in kept_aside])
        return manifest["version"]

    def _load(self) -> None:
        for run in self._runs:
            with suppress(FileNotFoundError, _Damaged):  # a damaged run is run again
                record = _read_run(self._file(run))
                if record["run"] == run.described:
                    self._require_unedited(run, record)
                    self.finished[run.key] = record
        _require_one_version(self.path, self.finished.values())
        stored = {record["run"]["agent"]: record for record in self.finished.values()}
        for run in self._runs:
            if run.key not in self.finished and run.agent.label in stored:
                self._require_same_version(run, stored[run.agent.label])

    def _require_same_version(self, run: Run, stored: Record) -> None:
        if _maker(stored) != _maker({"code": run.code, "versions": versions(run.agent.is_sb3)}):
            raise ValueError(
                f"{self.path} holds runs of {run.agent.label} from {other_version(stored)}, which cannot be "
                f"averaged with new ones: {_ELSEWHERE}. Comparison.load reads the old ones"
            )

    def _require_unedited(self, run: Run, record: Record) -> None:
        for part, name in (("agent", run.agent.label), ("environment", run.problem.source.name)):
            if "code" in record and record["code"].get(part) != run.code[part]:
                raise ValueError(
                    f"{self.path} holds another experiment (the code of {name} has changed): {_ELSEWHERE}"
                )

    def _keep_old_reports(self) -> None:
        """Format 1 kept no record of its reports, so the user may have edited them."""
        for name in _REPORTS_OF_FORMAT_1:
            if (old := self.path / name).is_file():
                aside = old.with_stem(f"{old.stem}-format-1")
                while aside.exists():
                    aside = aside.with_stem(f"{aside.stem}-1")
                old.rename(aside)


def read_folder(path: Path) -> tuple[Experiment, list[Record]]:
    """The experiment in a folder of any format, and its finished runs. Nothing there is changed."""
    if not (path / MANIFEST).is_file():
        raise ValueError(f"{path} is no folder of lowrank compare: it has no {MANIFEST}")
    manifest = _read_manifest(path)
    try:
        stored = manifest["experiment"]
        problems = stored["problems"]
        words = manifest["points"] if manifest["version"] > 1 else _points_of_format_1(problems)
        points = [Point(problem, **said) for problem, said in zip(problems, words, strict=True)]
        sizes = [stored[name] for name in ("agents", "seeds", "steps", "checkpoints")]
        experiment = Experiment._make([points, *sizes, manifest.get("notes", [])])
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path / MANIFEST} is damaged") from None
    records = [_read_run(file) for file in sorted(path.glob("runs/*.json"))]
    _require_one_version(path, records)
    return experiment, records


def has_unscaled_noise(path: Path) -> bool:
    """Whether the folder's runs on a user's means have the environment's default noise, as in format 1."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        settings = [problem["settings"] for problem in _read_manifest(path)["experiment"]["problems"]]
        added = [one for one in settings if one.get("noise", "gaussian") in ADDED_NOISES]
        return any("means" in one and "noise_std" not in one for one in added)
    return False


def other_version(record: Record) -> str:
    """The version that made a run, in words. It is empty for this one."""
    release = record["versions"].get("lowrank-rl")
    if record.get("code", {}).get("library") != library_code():
        same_number = release == versions()["lowrank-rl"]
        return f"{'another build of ' if same_number else ''}lowrank-rl {release}"
    sb3 = record["versions"].get("stable-baselines3")
    with suppress(ImportError):  # a folder can be read without it
        if sb3 and sb3 != versions(sb3=True)["stable-baselines3"]:
            return f"stable-baselines3 {sb3}"
    return ""


def _maker(record: Record) -> tuple[Any, ...]:
    """What must be the same in runs that are averaged. A run of format 1 is known by its release alone."""
    code = record.get("code", {"library": record["versions"].get("lowrank-rl")})
    return code.get("library"), code.get("agent"), record["versions"].get("stable-baselines3")


def _require_one_version(path: Path, records: Iterable[Record]) -> None:
    makers: dict[str, Any] = {}
    for record in records:
        agent = record["run"]["agent"]
        if makers.setdefault(agent, _maker(record)) != _maker(record):
            raise ValueError(
                f"{path} holds runs of {agent} from different versions, which cannot be averaged"
            )


def _points_of_format_1(problems: list[Record]) -> list[Record]:
    """What was swept is what differs between the problems."""
    settings = [problem["settings"] | {"access": problem["access"]} for problem in problems]
    swept = [name for name, value in settings[0].items() if any(one[name] != value for one in settings)]
    return [{"swept": {name: label(name, one[name]) for name in swept}, "title": ""} for one in settings]


class _Damaged(ValueError):
    pass


def _write(path: Path, content: Record) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps({"format": FORMAT, "version": VERSION, **content}).encode() + b"\n")


def _read_manifest(folder: Path) -> Record:
    return _read(folder / MANIFEST, experiment=dict, finished=list)


def _read_run(path: Path) -> Record:
    record = _read(path, run=dict, told=dict, scores=list, versions=dict)
    samples = [row.get("samples") if isinstance(row, dict) else None for row in record["scores"]]
    if samples != record["run"].get("checkpoints") or not {"agent", "seed"} <= set(record["run"]):
        raise _Damaged(f"{path} is damaged")
    return record


def _read(path: Path, **fields: type) -> Record:
    content: Any = None
    with suppress(ValueError):
        content = json.loads(path.read_bytes())
    is_ours = isinstance(content, dict) and content.get("format") == FORMAT
    if is_ours and isinstance(content.get("version"), int):
        if content["version"] > VERSION:
            raise ValueError(
                f"{path} has format version {content['version']}, newer than this release's {VERSION}: "
                "upgrade lowrank-rl"
            )
        if all(isinstance(content.get(name), kind) for name, kind in fields.items()):
            return content
    raise _Damaged(f"{path} is damaged, or is not from lowrank compare: {_ELSEWHERE}")

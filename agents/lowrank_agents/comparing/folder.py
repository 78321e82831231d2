"""The folder of an experiment: ``experiment.json``, finished runs in ``runs/``, and the reports.

A run's file is named by a digest of all that decides its result. An experiment may use a folder only if it
includes every run that the folder holds, so it can resume or grow, but never replaces other results.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lowrank_envs.support.files import atomic_write

from .runs import Record, Run, versions

FORMAT = "lowrank-rl comparison"
VERSION = 1
MANIFEST = "experiment.json"
REPORTS = ("results.csv", "summary.md", "curves.png")
_ELSEWHERE = "choose another folder with --out"


class Folder:
    def __init__(self, path: Path, experiment: Record, runs: Sequence[Run]) -> None:
        self.path, self._experiment, self._runs = path, experiment, runs
        self.finished: dict[str, Record] = {}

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
            self._check()
            self._load()
            self.write_manifest()
            yield
        finally:
            lock.release()

    def save(self, run: Run, record: Record) -> None:
        _write(self._file(run), {"run": run.described, **record})
        self.finished[run.key] = record

    def write_manifest(self) -> None:
        content = {"experiment": self._experiment, "versions": versions(), "finished": sorted(self.finished)}
        _write(self.path / MANIFEST, content)

    def _file(self, run: Run) -> Path:
        return self.path / "runs" / f"{run.key}.json"

    def _check(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file, not a folder")
        held = {file.stem for file in self.path.glob("runs/*.json")}
        if not (self.path / MANIFEST).exists():
            if held or any((self.path / name).exists() for name in REPORTS):
                raise ValueError(f"{self.path} holds results that are not this experiment's: {_ELSEWHERE}")
            return
        manifest = _read(self.path / MANIFEST, experiment=dict, finished=list)
        if (held | set(map(str, manifest["finished"]))) - {run.key for run in self._runs}:
            old = manifest["experiment"]
            changes = [
                f"{name} was {old.get(name)}, and is now {new}"
                for name, new in self._experiment.items()
                if old.get(name) != new
            ]
            reason = "; ".join(changes) or "an agent's code or default settings have changed"
            raise ValueError(f"{self.path} holds another experiment ({reason}): {_ELSEWHERE}")

    def _load(self) -> None:
        for run in self._runs:
            with suppress(FileNotFoundError, _Damaged):  # a damaged run is run again
                record = _read(self._file(run), told=dict, scores=list, versions=dict)
                if record.get("run") == run.described and len(record["scores"]) == len(run.checkpoints):
                    self.finished[run.key] = record
        releases = {record["versions"].get("lowrank-rl") for record in self.finished.values()}
        if len(self.finished) < len(self._runs) and (others := releases - {versions()["lowrank-rl"]}):
            raise ValueError(
                f"{self.path} holds runs of lowrank-rl {others.pop()}, which may differ: {_ELSEWHERE}"
            )


class _Damaged(ValueError):
    pass


def _write(path: Path, content: Record) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps({"format": FORMAT, "version": VERSION, **content}).encode() + b"\n")


def _read(path: Path, **fields: type) -> Record:
    content: Any = None
    with suppress(ValueError):
        content = json.loads(path.read_bytes())
    if (
        isinstance(content, dict)
        and content.get("format") == FORMAT
        and isinstance(content.get("version"), int)
    ):
        if content["version"] > VERSION:
            raise ValueError(
                f"{path} has format version {content['version']}, newer than this release's {VERSION}: "
                "upgrade lowrank-rl"
            )
        if all(isinstance(content.get(name), kind) for name, kind in fields.items()):
            return content
    raise _Damaged(f"{path} is damaged, or is not from lowrank compare: {_ELSEWHERE}")

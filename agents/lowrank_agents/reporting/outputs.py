"""Output files. We replace only our own earlier output, and only while it is as we wrote it.

A hidden file in each folder that we write to lists our outputs there, with a digest of each.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lowrank_envs.support.files import atomic_write

RECORD = ".lowrank-outputs.json"


def check(folder: Path, names: Sequence[str]) -> None:
    """Refuse outputs that would replace something of the user's. Call it before doing any work.

    Each named file in the folder must be absent, empty, a pipe or a device, or ours and as we wrote it.
    """
    for place in (folder, *folder.parents):
        if place.exists() and not place.is_dir():
            raise ValueError(f"{place} is a file, not a folder")
    record = _record(folder)
    for name in names:
        path = folder / name
        if path.is_dir():
            raise ValueError(f"{path} is a folder, not a file")
        if path.is_file() and path.stat().st_size and record.get(name) != _digest(path):
            reason = "has been changed" if name in record else "lowrank has no record of"
            raise ValueError(f"the output would replace {path}, which {reason}: move it, or change --out")


@contextmanager
def writing(folder: Path, names: Sequence[str]) -> Iterator[None]:
    """Check the outputs, and record those that the block writes. Ours that it leaves are stale, and removed.

    ``names`` are all the files that this run, or an earlier one of the same command, may write in the folder.
    """
    check(folder, names)
    before = {name: _stamp(folder / name) for name in names}
    try:
        yield
    finally:
        record = _record(folder)
        written = [name for name in names if _stamp(folder / name) not in (None, before[name])]
        if written and folder.resolve() != Path("/dev"):  # /dev/stdout may lead to a file
            record |= {name: _digest(folder / name) for name in written}
            with atomic_write(folder / RECORD) as file:
                file.write(json.dumps(record, indent=1).encode())
    for name in set(names) - set(written):
        if (folder / name).is_file() and record.get(name) == _digest(folder / name):
            (folder / name).unlink()


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _record(folder: Path) -> dict[str, str]:
    """With no readable record, nothing in the folder is ours."""
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}

"""Writing a file so that a crash leaves the old content or the new, never a mixture."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file whose content replaces that of ``path`` when the block ends without an error.

    The file keeps its permissions and its owner. Links, pipes and devices are written through.

    Args:
        path: where to write. Missing folders are made.

    Yields:
        The file to write to.
    """
    if Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    before = target.stat() if target.exists() else None
    if before and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if before:
                with suppress(OSError):  # only root may give a file away
                    if hasattr(os, "chown"):
                        os.chown(draft, before.st_uid, before.st_gid)
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if before and before.st_nlink > 1:  # a rename would part the file from its other names
            shutil.copyfile(draft, target)
        else:
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

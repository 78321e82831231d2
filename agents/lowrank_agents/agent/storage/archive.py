"""The file: a zip of one JSON header and plain NumPy arrays, tied together by a digest."""

import hashlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import require_memory
from lowrank_envs.support.files import atomic_write

from .values import Arrays

FilePath = str | os.PathLike[str]


class Format(NamedTuple):
    """A kind of stored file.

    Attributes:
        noun: what it holds, such as ``"agent"``.
        version: the version that this release writes.
    """

    noun: str
    version: int

    @property
    def name(self) -> str:
        """What the header calls the format."""
        return f"lowrank-rl {self.noun}"

    @property
    def header(self) -> str:
        """The header's name in the zip."""
        return f"{self.noun}.json"


AGENT = Format("agent", 3)


class Archive(NamedTuple):
    """What a file holds: the version of its format, the header's content, and the arrays that it names."""

    version: int
    content: dict[str, Any]
    arrays: Arrays


def write(path: FilePath, form: Format, content: dict[str, Any], arrays: Arrays) -> None:
    """Write atomically to exactly this path."""
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        header = {
            "format": form.name,
            "version": form.version,
            "digest": _digest(content, archive, form),
            "content": content,
        }
        archive.writestr(form.header, json.dumps(header))


def read(path: FilePath, form: Format) -> Archive:
    """Read a file of this format or of an older version; refuse one that is damaged, foreign or newer."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                require_memory(sum(item.file_size for item in archive.infolist()), "its content")
                header = json.loads(archive.read(form.header))
                if header["format"] != form.name:
                    raise ValueError("it is of another format")
                if header["version"] <= form.version:
                    return _unpack(header, archive, form)
        except Exception as error:  # a damaged file can raise nearly anything
            raise ValueError(f"{path} is not a saved {form.noun}, or is damaged: {error}") from None
    raise ValueError(
        f"{path} has format version {header['version']}, newer than this release's {form.version}: "
        "upgrade lowrank-rl"
    )


def _unpack(header: dict[str, Any], archive: zipfile.ZipFile, form: Format) -> Archive:
    content = header["content"]
    if header["digest"] != _digest(content, archive, form) or archive.testzip() is not None:
        raise ValueError("a checksum is wrong")
    names = set(archive.namelist()) - {form.header}
    arrays = {name: np.lib.format.read_array(archive.open(name), allow_pickle=False) for name in names}
    return Archive(header["version"], content, arrays)


def _digest(content: dict[str, Any], archive: zipfile.ZipFile, form: Format) -> str:
    """Ties the header to the arrays, so that an edited or repacked file is noticed."""
    checksums = {item.filename: item.CRC for item in archive.infolist() if item.filename != form.header}
    return hashlib.sha256(json.dumps([content, checksums], sort_keys=True).encode()).hexdigest()

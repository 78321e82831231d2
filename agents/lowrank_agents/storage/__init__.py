"""The file format of saved agents: a zip of one JSON header and plain NumPy arrays, with no pickle.

The header holds the format's version, the agent's class, its constructor settings, its state and a digest.
Loading builds a new agent from the settings and fills in the state, so a file never chooses what code runs.

State is every attribute, recursively, but those that a class lists in ``transient``. An attribute holds a
plain value, an array, a random generator, a list or tuple of those, or an object that the constructor makes.
"""

import hashlib
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import require_memory
from lowrank_envs.support.files import atomic_write

FORMAT = "lowrank-rl agent"
VERSION = 1
_HEADER = "agent.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    LookupError,
    TypeError,
    ValueError,
)

FilePath = str | os.PathLike[str]
Arrays = dict[str, np.ndarray]


class Saved(NamedTuple):
    kind: str
    settings: dict[str, Any]
    state: dict[str, Any]
    arrays: Arrays


def write(path: FilePath, agent: Any, settings: dict[str, Any]) -> None:
    arrays: Arrays = {}
    encoded = {name: _encode(value, arrays) for name, value in settings.items()}
    content = {"class": type(agent).__name__, "settings": encoded, "state": _encode(agent, arrays)}
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        header = {
            "format": FORMAT,
            "version": VERSION,
            "digest": _digest(content, archive),
            "content": content,
        }
        archive.writestr(_HEADER, json.dumps(header))


def read(path: FilePath) -> Saved:
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                require_memory(sum(item.file_size for item in archive.infolist()), "its content")
                header = json.loads(archive.read(_HEADER))
                if header["format"] != FORMAT:
                    raise ValueError("it is of another format")
                if header["version"] <= VERSION:
                    return _unpack(header, archive)
        except _DAMAGE as error:
            raise ValueError(f"{path} is not a saved agent, or is damaged: {error}") from None
    raise ValueError(
        f"{path} has format version {header['version']}, newer than this release's {VERSION}: "
        "upgrade lowrank-rl"
    )


def _unpack(header: dict[str, Any], archive: zipfile.ZipFile) -> Saved:
    content = header["content"]
    if header["digest"] != _digest(content, archive) or archive.testzip() is not None:
        raise ValueError("a checksum is wrong")
    names = set(archive.namelist()) - {_HEADER}
    arrays = {name: np.lib.format.read_array(archive.open(name), allow_pickle=False) for name in names}
    settings = {name: _decode(code, None, arrays) for name, code in content["settings"].items()}
    return Saved(content["class"], settings, content["state"], arrays)


def _digest(content: dict[str, Any], archive: zipfile.ZipFile) -> str:
    """Ties the header to the arrays, so that an edited or repacked file is noticed."""
    checksums = {item.filename: item.CRC for item in archive.infolist() if item.filename != _HEADER}
    return hashlib.sha256(json.dumps([content, checksums], sort_keys=True).encode()).hexdigest()


def restore(agent: Any, saved: Saved) -> None:
    """Give a newly built agent the saved state."""
    try:
        if _decode(saved.state, agent, saved.arrays) is not agent:
            raise ValueError("it holds no agent")
    except _DAMAGE as error:
        raise ValueError(f"the saved state is damaged: {error}") from None


def _state(holder: Any) -> dict[str, Any]:
    transient = {name for base in type(holder).__mro__ for name in vars(base).get("transient", ())}
    return {name: value for name, value in vars(holder).items() if name not in transient}


def _encode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        name = f"{len(arrays)}.npy"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.random.Generator):
        return {"generator": value.bit_generator.state}
    if isinstance(value, list | tuple):
        return {"tuple" if isinstance(value, tuple) else "list": [_encode(item, arrays) for item in value]}
    return {"object": {name: _encode(item, arrays) for name, item in _state(value).items()}}


def _decode(code: Any, blank: Any, arrays: Arrays) -> Any:
    """The value that ``code`` stands for; ``blank`` is what a new agent holds in its place."""
    kind, content = next(iter(code.items())) if isinstance(code, dict) and code else ("plain", code)
    if kind == "object":
        expected = _state(blank)
        if set(content) != set(expected):
            raise ValueError(f"{type(blank).__name__} differs in {sorted(set(content) ^ set(expected))}")
        vars(blank).update({name: _decode(content[name], old, arrays) for name, old in expected.items()})
        return blank
    if kind in ("list", "tuple"):
        blanks = blank if isinstance(blank, list | tuple) else ()
        items = [
            _decode(item, blanks[i] if i < len(blanks) else None, arrays) for i, item in enumerate(content)
        ]
        return tuple(items) if kind == "tuple" else items
    if kind == "generator":
        value: Any = np.random.default_rng()
        value.bit_generator.state = content
    else:
        value = arrays[content] if kind == "array" else content
    if _kind_of(value) != _kind_of(blank) and blank is not None:
        raise ValueError(f"it holds {_kind_of(value)} in place of {_kind_of(blank)}")
    return value


def _kind_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"a {value.ndim}-d array of {value.dtype}"
    return (
        "a number" if isinstance(value, int | float | np.number | np.bool_) else f"a {type(value).__name__}"
    )

"""Digests of what decides a run's result: its settings, this library's code, and the user's."""

import ast
import dis
import hashlib
import importlib.util
import inspect
import json
import pickle
import platform
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_OUR_PACKAGES = ("lowrank_envs", "lowrank_agents")
_REPORTED = ("lowrank-rl", "numpy", "scipy", "numba", "gymnasium")
_NOT_PICKLED = (pickle.PicklingError, AttributeError, TypeError)
_SCALARS = bool | int | float | str | None


def plain(value: Any) -> Any:
    """A setting as JSON holds it. An array or another object stands for its content by a digest."""
    if isinstance(value, dict):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, _SCALARS):
        return value
    return f"{type(value).__name__}{getattr(value, 'shape', '')} {_content(value)[:16]}"


def _content(value: Any) -> str:
    import cloudpickle
    import joblib

    with suppress(*_NOT_PICKLED):
        return joblib.hash(value)
    if isinstance(value, FunctionType) and (own := UsersCode(value).digest):
        return own  # unlike its pickle, this stays the same when a lambda moves down its file
    with suppress(*_NOT_PICKLED):
        return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
    return digest(repr(value))  # a lock or a connection, say


def digest(value: Any) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@cache
def versions(sb3: bool = False) -> dict[str, str]:
    """The versions of Python and of the packages that a run uses."""
    names = (*_REPORTED, "stable-baselines3", "torch") if sb3 else _REPORTED
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}


@cache
def library_code() -> str:
    """A digest of this library's source. A version number would miss the changes between two releases."""
    texts = []
    for package in _OUR_PACKAGES:
        root = Path(importlib.import_module(package).__path__[0])
        files = sorted(root.rglob("*.py"), key=lambda file: file.parts)
        texts += [file.read_text(encoding="utf-8") for file in files]
    return digest(texts)


def class_source(target: type) -> str:
    """A digest of a class's own text; empty for one typed at the prompt."""
    text = _source(target)
    return hashlib.sha256(text.encode()).hexdigest()[:16] if text else ""


class UsersCode:
    """The user's own code that some objects reach: bases, helpers, constants and imported modules.

    The rest of a script is left out, so that asking there for more seeds is no edit of an agent.

    Attributes:
        modules: the names of the user's modules that were reached.
    """

    def __init__(self, *roots: Any) -> None:
        self.modules: set[str] = set()
        self._texts: list[str] = []
        self._seen: dict[int, Any] = {}
        for root in roots:
            self._visit(root)

    @property
    def digest(self) -> str:
        """Changes with any of that code; empty if there is none."""
        return digest(sorted(set(self._texts))) if self._texts else ""

    def _visit(self, thing: Any) -> None:
        if id(thing) in self._seen or isinstance(thing, _SCALARS):
            return
        self._seen[id(thing)] = thing
        if isinstance(thing, list | tuple | dict):
            parts = list(thing.values() if isinstance(thing, dict) else thing)
        elif isinstance(thing, ModuleType):
            parts = self._read_module(thing)
        elif isinstance(thing, type):
            parts = self._read_class(thing)
        elif isinstance(thing, FunctionType):
            parts = [*self._read_function(thing), vars(thing).get("__wrapped__")]
        elif isinstance(thing, property):
            parts = [thing.fget]
        elif isinstance(thing, partial | cached_property):
            parts = [thing.func]
        elif isinstance(thing, staticmethod | classmethod):
            parts = [thing.__func__]
        else:  # an instance, or what a decorator such as numba's made of a function
            parts = [type(thing), inspect.getattr_static(thing, "__wrapped__", None)]
        for part in parts:
            self._visit(part)

    def _read_module(self, module: ModuleType) -> list[Any]:
        if not _is_users(module.__name__):
            return []
        self._add(module.__name__, _source(module))
        return [value for name, value in vars(module).items() if not name.startswith("__")]

    def _read_class(self, target: type) -> list[Any]:
        if not _is_users(target.__module__):
            return []
        text = _source(target)
        constants = {name: value for name, value in vars(target).items() if isinstance(value, _SCALARS)}
        self._add(target.__module__, text or repr(constants))
        self._texts += _assignments(target.__module__, set(re.findall(r"\w+", text)))
        return [*target.__bases__, *vars(target).values()]

    def _read_function(self, function: FunctionType) -> list[Any]:
        if not _is_users(function.__module__):
            return []
        codes = list(_nested(function.__code__))
        self._add(function.__module__, _source(function) or repr([_compiled(code) for code in codes]))
        instructions = [one for code in codes for one in dis.get_instructions(code)]

        def named_by(operation: str) -> set[str]:
            return {one.argval for one in instructions if one.opname == operation}

        values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        values += inspect.getclosurevars(function).nonlocals.values()
        read = named_by("LOAD_GLOBAL") - named_by("STORE_GLOBAL")
        values += [function.__globals__.get(name) for name in sorted(read)]
        self._texts += _assignments(function.__module__, read)
        self._texts.append(repr([value for value in values if isinstance(value, _SCALARS)]))
        for name in filter(_is_users, named_by("IMPORT_NAME")):
            with suppress(ImportError):  # the run will report it
                values.append(importlib.import_module(name))
        return values

    def _add(self, module: str, text: str) -> None:
        self.modules.add(module)
        self._texts.append(text)


def _is_users(module: str | None) -> bool:
    """Whether a module is neither ours, nor Python's, nor installed."""
    package = (module or "").partition(".")[0]
    if not package or package in _OUR_PACKAGES or package in sys.stdlib_module_names:
        return False
    if package == "__main__":
        return True
    if module in sys.modules:
        place = getattr(sys.modules[module], "__file__", None)
    else:
        spec = importlib.util.find_spec(package)
        place = spec and spec.origin
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return place is not None and not place.startswith(installed)


def _source(thing: Any) -> str:
    with suppress(OSError, TypeError):  # what is typed at the prompt has no source
        return inspect.getsource(thing)
    return ""


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _compiled(code: CodeType) -> Any:
    return code.co_code, code.co_names, [value for value in code.co_consts if isinstance(value, _SCALARS)]


def _assignments(module: str, wanted: set[str]) -> list[str]:
    """The statements that set these globals. The value of a list or a dict may change as an agent runs."""
    return [text for names, text in _statements(_source(sys.modules.get(module))) if names & wanted]


@lru_cache(maxsize=64)
def _statements(source: str) -> list[tuple[set[str], str]]:
    """Each assignment at the top of a module, with the names that it binds."""
    found = []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            found.append(
                ({node.id for node in names if isinstance(node.ctx, ast.Store)}, ast.dump(statement))
            )
    return found


def import_from_here(module: str) -> ModuleType:
    """Import a module of the user's. A console script does not search the current folder by itself."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(module)

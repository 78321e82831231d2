"""Digests of settings and of the user's own code, so that an edit is never met with old results.

Two things count. One is the source files of the user's modules. The other is all that an agent or an
environment refers to: the user's classes and functions, and the values that those hold or name. That covers
a ``partial``, a closure and a global. It also covers a script or a notebook, whose file cannot count, since
it holds the call of ``compare`` too, where more seeds are no edit. Installed code is never read.
"""

import gc
import hashlib
import importlib.util
import inspect
import json
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path, PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import joblib
import numpy as np

from ..agent.build import OUR_PACKAGES

_IMPORT = re.compile(r"^\s*(?:from +([\w.]+) +import|import +([\w., ]+))", re.MULTILINE)
_SCALARS = bool | int | float | str | bytes | range | PurePath | np.generic | None
# The installed classes whose objects hold the user's functions or settings.
_CALLABLES = partial | MethodType | property | cached_property | staticmethod | classmethod
_HOLDERS = _CALLABLES | CellType | gym.Env | Namespace | SimpleNamespace
_BEFORE_RUNS: dict[str, str] = {}  # for values as runs in this process left them, the digest that they had


def digest(value: Any) -> str:
    """A short name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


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
    if isinstance(value, bool | int | float | str | None):
        return value
    try:
        content = joblib.hash(value)
    except Exception:  # pickle raises many kinds for a lambda, a lock or a connection
        content = UsersCode(value).digest
    return f"{type(value).__name__}{getattr(value, 'shape', '')} {content[:16]}"


def source_digest(target: type) -> str:
    """A digest of a class's own text; empty for one typed at the prompt."""
    text = _text_of(target)
    return hashlib.sha256(text.encode()).hexdigest()[:16] if text else ""


class UsersCode:
    """The user's code that some objects rest on.

    Attributes:
        is_empty: whether there is none.
        packages: a digest of each of the user's top-level modules and packages among it.
        digest: changes with that code, and with the values that it uses.
    """

    def __init__(self, *roots: Any) -> None:
        is_users = cache(lambda module: _own_files(module or "__main__") is not None)
        things = list(_reachable(roots, is_users))
        own = [one for one in things if isinstance(one, type | FunctionType) and is_users(one.__module__)]
        modules = [one.__module__ or "__main__" for one in own]
        modules += [one.__name__ for one in things if isinstance(one, ModuleType)]
        modules += [name for one in own if isinstance(one, FunctionType) for name in _imports(_text_of(one))]
        self.is_empty = not own
        self.packages = _packages(modules)
        self._roots = roots
        self._found = digest([self.packages, [ascii(one) for one in things if isinstance(one, _SCALARS)]])
        self.digest = _BEFORE_RUNS.get(self._found, self._found)

    def excuse_runs(self) -> None:
        """Take values that have changed since for the runs' work, such as a log that they keep: no edit."""
        after = UsersCode(*self._roots)
        if after.packages == self.packages:
            _BEFORE_RUNS[after._found] = self.digest


def _reachable(roots: Any, is_users: Callable[[str], bool]) -> Iterator[Any]:
    """Everything that the roots refer to, in an order that is the same in every process."""
    seen = {}
    waiting = [roots]
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, _SCALARS):
            yield thing
        elif isinstance(thing, tuple) or id(thing) not in seen:  # equal tuples may or may not be one object
            seen[id(thing)] = thing
            yield thing
            with suppress(Exception):  # an object that cannot be looked into must not stop a comparison
                waiting += _parts(thing, is_users)


def _parts(thing: Any, is_users: Callable[[str], bool]) -> list[Any]:
    """What an object refers to directly."""
    match thing:
        case Mapping():
            return [*thing, *thing.values()]
        case list() | tuple():
            return [len(thing), *thing]
        case set() | frozenset():
            return sorted(repr(item) for item in thing if isinstance(item, _SCALARS | tuple))
        case _ if isinstance(thing, np.ndarray) or type(thing).__module__.startswith("pandas"):
            return [joblib.hash(thing)]
        case type() | FunctionType() if not is_users(thing.__module__):
            return [thing.__qualname__, vars(thing).get("__wrapped__")]
        case type():
            members = [(name, one) for name, one in vars(thing).items() if name[:2] != "__" or callable(one)]
            return [thing.__bases__, members]
        case FunctionType():
            named = [thing.__globals__.get(name) for name in _names(thing.__code__)]
            return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, thing.__closure__, named]
        case CodeType():  # what is typed at a prompt has no text
            return [thing.co_code, thing.co_consts, thing.co_names]
    fields = getattr(thing, "__dict__", {})
    module = type(thing).__module__
    if isinstance(thing, _HOLDERS) or module.startswith(OUR_PACKAGES) or is_users(module):
        return [type(thing), fields, *gc.get_referents(thing)]  # the last has slots, and a holder's content
    return [type(thing), fields.get("__wrapped__")]


def _names(code: CodeType) -> list[str]:
    """The names that a function uses, with those of the functions within it."""
    inner = (name for one in code.co_consts if isinstance(one, CodeType) for name in _names(one))
    return [name for name in (*code.co_names, *inner) if not name.startswith("__")]


def _packages(modules: list[str]) -> dict[str, str]:
    """A digest of the files of each of the user's packages that holds one of the modules, or is imported."""
    texts = {}
    while modules:
        name = modules.pop().partition(".")[0]
        if name not in texts:
            texts[name] = "\n".join(file.read_text("utf-8", "replace") for file in _own_files(name) or [])
            modules += _imports(texts[name])
    return {name: digest(text) for name, text in texts.items() if text}


def _imports(text: str) -> list[str]:
    return [name for found in _IMPORT.findall(text) for name in re.findall(r"(?:^|,) *(\w+)", "".join(found))]


def _own_files(module: str) -> list[Path] | None:
    """The source files of a module's top-level package; None if that is ours, Python's or installed."""
    name = module.partition(".")[0]
    if name in OUR_PACKAGES or name in sys.stdlib_module_names:
        return None
    spec = None
    with suppress(ImportError, ValueError):  # a script or a notebook has none
        spec = importlib.util.find_spec(name)
    if spec is None or name == "__main__":
        return []
    files = []
    for place in map(Path, spec.submodule_search_locations or filter(None, [spec.origin])):
        if {"site-packages", "dist-packages"} & set(place.parts):
            return None
        if place.parent != Path.cwd() and any(place.parent.glob("*.dist-info")):  # as by pip install --target
            return None
        files += [place] if place.is_file() else sorted(place.rglob("*.py"))
    script = Path(getattr(sys.modules["__main__"], "__file__", "")).absolute()
    return [file for file in files if file != script and file.is_file()]


def _text_of(thing: Any) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(thing)
    return ""

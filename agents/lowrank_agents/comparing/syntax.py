"""How a request is written: lists, ``name=value``, the names of modules, and the names of settings."""

import ast
import importlib
import inspect
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_WORDS = {"true": True, "false": False, "none": None}


def split(text: str) -> list[str]:
    """Split at the commas that stand outside brackets."""
    parts = [""]
    depth = 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def value(name: str, text: str) -> Any:
    """A Python literal, or else the text itself. For a setting named ``shape``, 40x60 is a tuple."""
    if re.fullmatch(r"\d+(\s*[x×]\s*\d+)+", text):
        return tuple(map(int, re.split("[x×]", text))) if name == "shape" else text
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text.lower(), text)


def label(name: str, swept: Any) -> str:
    """A swept value as it stands in the results."""
    return "x".join(map(str, swept)) if name == "shape" and isinstance(swept, list) else str(swept)


def assignments(items: Iterable[str]) -> dict[str, str]:
    """The text after ``name=``, by name."""
    found: dict[str, str] = {}
    for item in items:
        name, _, text = (part.strip() for part in item.partition("="))
        if not (name and text):
            raise ValueError(f"expected NAME=VALUE, but got {item!r}")
        if name in found:
            raise ValueError(f"{name} is given twice")
        found[name] = text
    return found


def settings_and_sweep(items: Iterable[str]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """``noise_std=0.1`` is a setting and ``noise_std=0.1,0.5`` a sweep; but ``shape=40,60`` is one shape."""
    settings = {}
    sweep = {}
    for name, text in assignments(items).items():
        values = [value(name, part) for part in split(text)]
        if name == "shape" and all(isinstance(size, int) for size in values):
            values = [tuple(values)]
        if len(values) == 1:
            settings[name] = values[0]
        else:
            sweep[name] = values
    return settings, sweep


def keywords(target: Any) -> set[str]:
    """The settings that a class takes, following ``**settings`` up to the classes that name them."""
    names: set[str] = set()
    for base in getattr(target, "__mro__", ())[:-1]:
        if "__init__" in vars(base):
            own = inspect.signature(vars(base)["__init__"]).parameters.values()
            names |= {one.name for one in own if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}
            if not any(one.kind is one.VAR_KEYWORD for one in own):
                break
    return names - {"self", "env"}


def import_from_here(module: str) -> Any:
    """Import a module of the user's. A console script does not search the current folder by itself."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(module)

"""The small syntax of options: lists, ``name=value`` settings and sweeps."""

import ast
import re
from collections.abc import Iterable
from typing import Any

_WORDS = {"true": True, "false": False, "none": None}


def split(text: str) -> list[str]:
    """Split at the commas that stand outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def value(text: str) -> Any:
    """A Python literal, a shape such as 40x60, or else the text itself."""
    if shape := re.fullmatch(r"(\d+)\s*[x×]\s*(\d+)", text):
        return int(shape[1]), int(shape[2])
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text.lower(), text)


def assignments(items: Iterable[str]) -> dict[str, str]:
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
    settings, sweep = {}, {}
    for name, text in assignments(items).items():
        values = [value(part) for part in split(text)]
        if name == "shape" and all(isinstance(size, int) for size in values):
            values = [tuple(values)]
        if len(values) == 1:
            settings[name] = values[0]
        else:
            sweep[name] = values
    return settings, sweep

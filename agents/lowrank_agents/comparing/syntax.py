"""The small syntax of settings in text: lists, ``name=value``, and the values themselves."""

import ast
import re
from collections.abc import Iterable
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

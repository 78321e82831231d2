"""Options of the form ``NAME=VALUE``."""

from collections.abc import Iterable
from typing import Any

from ..comparing.syntax import assignments, split, value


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

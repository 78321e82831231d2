"""Compilation by numba: cached where a cache can be written, and announced when it has to happen."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which lets loops vectorise; infinity and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}


def compiled(function: Function) -> Function:
    """Compile on the first call. Compiled code checks no bounds: callers pass checked indices."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba found no folder to write to
        return numba.njit(**_OPTIONS)(function)


class _Notice(event.Listener):
    """Says once why a first run pauses. Loading from the cache raises no event."""

    given = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__  # None, for a function made by exec
        if not self.given and str(module).startswith(("lowrank_envs.", "lowrank_agents.")):
            self.given = True
            logging.getLogger("lowrank_rl").warning("lowrank-rl: compiling on first use, a few seconds...")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Notice())

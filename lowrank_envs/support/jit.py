"""Compilation by numba: cached where a cache can be written, and announced when it has to happen."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core import caching, event

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which lets loops vectorise; infinity and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_OPTIONS["no_cfunc_wrapper"] = True  # nothing takes our functions as C pointers, so that is not compiled


def compiled(function: Function) -> Function:
    """Compile on the first call. Compiled code checks no bounds: callers pass checked indices."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # numba found no folder to write to
        dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(caching.FunctionCache):
    """numba's own cache, but that a damaged file or a full disk only costs a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged file can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, code)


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

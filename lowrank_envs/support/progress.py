"""A sign of life from a long fit, in a terminal."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

PATIENCE = 2.0
"""The seconds that a job may take before it shows progress."""


@contextlib.contextmanager
def progress(title: str) -> Iterator[Callable[..., None]]:
    """Gives ``tick(note="")``, to be called after each step of a job of unknown length.

    Past ``PATIENCE``, if standard error is a terminal, one line there shows the step and the time. It is
    cleared at the end.
    """
    start = time.monotonic()
    steps = 0
    width = 0

    def tick(note: str = "") -> None:
        nonlocal steps, width
        steps += 1
        elapsed = time.monotonic() - start
        if elapsed > PATIENCE and sys.stderr is not None and sys.stderr.isatty():
            line = f"{title}: step {steps}, {elapsed:.0f} s  {note}".ljust(width)
            width = len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    try:
        yield tick
    finally:
        if width:
            print(f"\r{' ' * width}\r", end="", file=sys.stderr, flush=True)

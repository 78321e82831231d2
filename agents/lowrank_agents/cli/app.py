"""The ``lowrank`` command. Each command imports what it needs, so that help is instant."""

import io
import sys

import typer

from .compare import compare
from .estimate import estimate
from .plan import plan
from .reproduce import reproduce
from .suggest import suggest

app = typer.Typer(
    help="Bandits and MDPs with hidden low rank: compare agents, or learn from your own tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (compare, estimate, suggest, plan, reproduce):
    app.command()(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a label need not fit the terminal's encoding
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        from ..reporting.terminal import say

        say(f"Error: {str(error) or 'out of memory'}", error=True)
        sys.exit(1)

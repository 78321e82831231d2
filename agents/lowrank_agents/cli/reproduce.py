"""``lowrank reproduce``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .arguments import Jobs


def reproduce(
    out: Annotated[Path, Option(metavar="DIR", help="The folder of results.")] = Path("lowrank-reproduce"),
    seeds: Annotated[int, Option(min=1, help="Instances for each point.")] = 10,
    only: Annotated[str | None, Option(metavar="estimation|bandits|reward-free", help="One part.")] = None,
    jobs: Jobs = None,
) -> None:
    """Measure the rates that the paper proves, with its own algorithms."""
    from ..paper.reproduce import reproduce
    from ..reporting import terminal

    result = reproduce(only, seeds=seeds, out=out, jobs=jobs, progress=True)
    terminal.say(*result.blocks(), f"Wrote {out}")

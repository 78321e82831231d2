"""``lowrank reproduce``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .arguments import Jobs


def reproduce(
    out: Annotated[Path, Option(metavar="DIR")] = Path("lowrank-reproduce"),
    seeds: Annotated[int, Option(min=1, help="Instances for each point.")] = 10,
    only: Annotated[str | None, Option(metavar="estimation|bandits|reward-free", help="One part.")] = None,
    jobs: Jobs = None,
) -> None:
    """Measure the rates that the paper proves, with its own algorithms."""
    from ..paper.claims import SWEEPS
    from ..paper.reproduce import reproduce
    from ..reporting import terminal

    if only not in (None, *SWEEPS):
        raise ValueError(f"unknown part {only!r}: choose from {', '.join(SWEEPS)}")
    terminal.say(*reproduce({only: SWEEPS[only]} if only else SWEEPS, out, seeds, jobs), f"Wrote {out}")

"""``lowrank suggest``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .arguments import Columns, Labels, Log, Rank, Seed, read, spare


def suggest(
    file: Log,
    count: Annotated[int, Option(help="How many entries.")] = 8,
    repeats: Annotated[bool, Option("--repeats", help="Also suggest entries that were tried.")] = False,
    minimise: Annotated[bool, Option("--minimise", "--minimize", help="Lower results are better.")] = False,
    kind: Annotated[str | None, Option(metavar="matrix|rewards", help="[default: detected]")] = None,
    columns: Columns = None,
    labels: Labels = None,
    rank: Rank = None,
    seed: Seed = 0,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write the suggestions as CSV.")] = None,
) -> None:
    """Say which entries to try next, from a log of results or a matrix with blanks for what is untried."""
    from lowrank_envs.tables import RewardLog

    from ..analysis import entries
    from ..reporting import terminal

    table = read(file, kind, columns, labels)
    if not isinstance(table, RewardLog):
        raise ValueError("suggest needs results: a matrix, or a log with the columns row, col and reward")
    spare(file, [out] if out else [])
    terminal.say(*entries.suggest(table, count, repeats, minimise, rank, seed, out))

"""Arguments that several commands share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Log = Annotated[Path, Argument(metavar="FILE", help="CSV or other delimited text, gzip too; .xlsx; .npy.")]
Columns = Annotated[
    list[str] | None,
    Option("--columns", metavar="ROLE=NAME,...", help="The name or number of a log's columns: reward=yield."),
]
Labels = Annotated[
    str | None,
    Option(metavar="both|rows|columns|none", help="The labels that a matrix has. [default: detected]"),
]
Rank = Annotated[int | None, Option(help="[default: chosen from the data]")]
Jobs = Annotated[
    int | None, Option(min=0, help="Worker processes; 0 runs in this one. [default: one for each core]")
]
Folder = Annotated[Path | None, Option(metavar="DIR", help="[default: lowrank-COMMAND-FILE]")]
Seed = Annotated[int, Option(min=0, help="The seed of every random choice.")]


def read(file: Path, kind: str | None, columns: list[str] | None, labels: str | None) -> Any:
    """Read a table and say what it is. A matrix becomes the log of its cells."""
    from lowrank_envs.tables import Matrix, RewardLog, read_table

    from ..reporting import terminal
    from . import options

    # A comma starts a new role only before "role=", so a column's name may hold one.
    roles = options.assignments(part for text in columns or [] for part in re.split(r",(?=\s*\w+=)", text))
    table = read_table(file, kind, roles, labels)
    terminal.say(f"Read {table}.", *table.notes)
    if isinstance(table, Matrix) and not (table.row_labels and table.col_labels):
        terminal.say("Rows and columns that have no labels are numbered from 0.")
    return RewardLog.of(table) if isinstance(table, Matrix) else table


def output_folder(out: Path | None, command: str, file: Path, names: Sequence[str]) -> Path:
    folder = out or Path(f"lowrank-{command}-{file.name.partition('.')[0]}")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder")
    spare(file, [folder / name for name in names])
    return folder


def spare(file: Path, outputs: Sequence[Path]) -> None:
    if any(output.exists() and output.samefile(file) for output in outputs):
        raise ValueError(f"the output would replace {file}: choose another place with --out")

"""Arguments that several commands share."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Log = Annotated[Path, Argument(metavar="FILE", help="CSV or other delimited text, gzip too; .xlsx; .npy.")]
Columns = Annotated[
    list[str] | None,
    Option("--columns", metavar="ROLE=NAME,...", help="The name or number of a log's columns: reward=yield."),
]
Skip = Annotated[
    list[str] | None, Option("--skip", metavar="NAME,...", help="Columns to leave out, by name or number.")
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The name or number of a workbook's sheet. [default: the first]")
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


def reading(
    columns: list[str] | None, labels: str | None, sheet: str | None, skip: list[str] | None
) -> dict[str, Any]:
    """The readers' options. A comma starts a new role only before ``role=``, so a name may hold one."""
    roles: dict[str, list[str]] = {}
    for item in (part for text in columns or [] for part in re.split(r",(?=\s*\w+=)", text)):
        role, _, name = (part.strip() for part in item.partition("="))
        if not (role and name):
            raise ValueError(f"expected ROLE=NAME, but got {item!r}")
        roles.setdefault(role, []).append(name)
    skipped = [name for text in skip or [] for name in text.split(",") if name.strip()]
    return {"columns": roles, "labels": labels, "sheet": sheet, "skip": skipped}


def read(file: Path, kind: str | None, *options: Any, as_log: bool = False) -> Any:
    """Read a table with the options of ``reading``, and say what it is. ``as_log`` gives a ``FactorLog``."""
    from lowrank_envs.tables import Matrix, read_log, read_table

    from ..reporting import terminal

    table = (read_log if as_log else read_table)(file, kind, **reading(*options))
    terminal.say(f"Read {table}.", *table.notes)
    if isinstance(table, Matrix) and not (table.row_labels and table.col_labels):
        terminal.say("Rows and columns that have no labels are numbered from 0.")
    return table


read_results = partial(read, as_log=True)


def output_folder(
    out: Path | None, command: str, file: Path, names: Sequence[str], sheet: str | None = None
) -> Path:
    """The folder for the outputs, once it is certain that they replace nothing of the user's.

    By default it is, say, ``lowrank-estimate-y.2024`` for ``y.2024.csv.gz``.
    """
    from ..reporting import outputs

    stem = re.sub(r"(\.(csv|tsv|txt|xlsx|xlsm|npy))?(\.gz)?$", "", file.name, flags=re.IGNORECASE)
    suffix = "" if sheet is None else "-" + re.sub(r"\W", "_", sheet)
    folder = out or Path(f"lowrank-{command}-{stem}{suffix}")
    if file.exists() and any((folder / name).exists() and file.samefile(folder / name) for name in names):
        raise ValueError(f"the output would replace {file}: choose another place with --out")
    outputs.check(folder, names)
    return folder

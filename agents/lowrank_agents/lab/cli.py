"""The ``lowrank`` command. Each command imports what it needs, so that help is instant."""

import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Bandits and MDPs with hidden low rank: compare agents, or learn from your own tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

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


@app.command()
def compare(
    env: Annotated[
        str,
        Argument(metavar="ENV_ID_OR_FILE", help="An environment's id, or your own matrix of mean rewards."),
    ] = "LowRankBandit-v0",
    agents: Annotated[
        str | None,
        Option(help="Such as sme-ae,ppo,'moss(subset=500)',module:Class. An unknown name lists them all."),
    ] = None,
    steps: Annotated[
        int | None, Option(help="Samples in each run. [default: 20000; 100000 on an MDP]")
    ] = None,
    seeds: Annotated[int, Option(help="Runs of each agent.")] = 5,
    first_seed: int = 0,
    set_: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A setting of the environment; a,b,c sweeps over values."),
    ] = None,
    labels: Labels = None,
    gamma: Annotated[float | None, Option(help="The discount of an MDP. [default: 0.9 on ours]")] = None,
    checkpoints: Annotated[int | None, Option(help="How often each run is scored.")] = None,
    out: Annotated[
        Path, Option(help="The folder of results, to resume from too; {} is a digest of the experiment.")
    ] = Path("lowrank-compare-{}"),
    jobs: Jobs = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
) -> None:
    """Run agents on the same instances at equal sample counts."""
    from . import options, terminal
    from .compare import compare

    settings, sweep = options.settings_and_sweep(set_ or [])
    result = compare(
        env,
        agents,
        steps=steps,
        seeds=range(first_seed, first_seed + seeds),
        settings=settings | ({"labels": labels} if labels else {}),
        sweep=sweep,
        gamma=gamma,
        checkpoints=checkpoints,
        out=out,
        jobs=jobs,
        scheduler=scheduler,
        progress=True,
    )
    terminal.say(*result.blocks(), f"Wrote results.csv, summary.md and curves.png in {result.folder}")
    if result.failures:
        raise ValueError(
            f"{len(result.failures)} run(s) failed; the same command tries them again. "
            f"Details: {result.folder}/runs/failures.txt"
        )


@app.command()
def estimate(
    file: Log,
    kind: Annotated[
        str | None, Option(metavar="matrix|rewards|pairs|trajectory", help="[default: detected]")
    ] = None,
    columns: Columns = None,
    labels: Labels = None,
    rank: Rank = None,
    method: Annotated[str, Option(metavar="refined|spectral", help="spectral is the paper's.")] = "refined",
    seed: Seed = 0,
    out: Folder = None,
) -> None:
    """Estimate a matrix from a reward log, a matrix with blanks, transition pairs or a trajectory."""
    from lowrank_envs.tables import Pairs, RewardLog

    from . import estimate, terminal

    table, out = _read(file, kind, columns, labels), _folder(out, "estimate", file, estimate.OUTPUTS)
    if isinstance(table, RewardLog):
        terminal.say(*estimate.report_rewards(table, out, rank, method, seed))
    elif isinstance(table, Pairs):
        terminal.say(*estimate.report_transitions(table, out, rank, method, seed))
    else:
        raise ValueError("a log with actions is for lowrank plan; --kind pairs ignores the actions")


@app.command()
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

    from . import entries, terminal

    table = _read(file, kind, columns, labels)
    if not isinstance(table, RewardLog):
        raise ValueError("suggest needs results: a matrix, or a log with the columns row, col and reward")
    _spare(file, [out] if out else [])
    terminal.say(*entries.suggest(table, count, repeats, minimise, rank, seed, out))


@app.command()
def plan(
    file: Log,
    gamma: Annotated[float, Option(help="The discount.")] = 0.99,
    pessimism: Annotated[float, Option(help="How much to distrust thin data; 0 trusts it.")] = 1.0,
    columns: Columns = None,
    rank: Rank = None,
    out: Folder = None,
) -> None:
    """Find a policy from a log with the columns state, action, reward and next_state."""
    from . import plan, terminal

    steps, out = _read(file, "steps", columns, None), _folder(out, "plan", file, [plan.OUTPUT])
    terminal.say(*plan.report_plan(steps, out, gamma, pessimism, rank))


@app.command()
def reproduce(
    out: Annotated[Path, Option(metavar="DIR")] = Path("lowrank-reproduce"),
    seeds: Annotated[int, Option(min=1, help="Instances for each point.")] = 10,
    only: Annotated[str | None, Option(metavar="estimation|bandits|reward-free", help="One part.")] = None,
    jobs: Jobs = None,
) -> None:
    """Measure the rates that the paper proves, with its own algorithms."""
    from . import terminal
    from .claims import SWEEPS
    from .reproduce import reproduce

    if only not in (None, *SWEEPS):
        raise ValueError(f"unknown part {only!r}: choose from {', '.join(SWEEPS)}")
    terminal.say(*reproduce({only: SWEEPS[only]} if only else SWEEPS, out, seeds, jobs), f"Wrote {out}")


def _read(file: Path, kind: str | None, columns: list[str] | None, labels: str | None) -> Any:
    """Read a table and say what it is. A matrix becomes the log of its cells."""
    from lowrank_envs.tables import Matrix, RewardLog, read_table

    from . import options, terminal

    # A comma starts a new role only before "role=", so a column's name may hold one.
    roles = options.assignments(part for text in columns or [] for part in re.split(r",(?=\s*\w+=)", text))
    table = read_table(file, kind, roles, labels)
    terminal.say(f"Read {table}.", *table.notes)
    if isinstance(table, Matrix) and not (table.row_labels and table.col_labels):
        terminal.say("Rows and columns that have no labels are numbered from 0.")
    return RewardLog.of(table) if isinstance(table, Matrix) else table


def _folder(out: Path | None, command: str, file: Path, names: Sequence[str]) -> Path:
    folder = out or Path(f"lowrank-{command}-{file.name.partition('.')[0]}")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder")
    _spare(file, [folder / name for name in names])
    return folder


def _spare(file: Path, outputs: Sequence[Path]) -> None:
    if any(output.exists() and output.samefile(file) for output in outputs):
        raise ValueError(f"the output would replace {file}: choose another place with --out")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a label need not fit the terminal's encoding
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        from .terminal import say

        say(f"Error: {str(error) or 'out of memory'}", error=True)
        sys.exit(1)

"""The ``lowrank`` command. Each command imports what it needs, so that help is instant."""

import io
import sys
from pathlib import Path
from typing import Annotated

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
    int | None, Option(help="Worker processes; 0 runs in this one. [default: one for each core]")
]
Seed = Annotated[int, Option(help="The seed of every random choice.")]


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


@app.callback()
def _commands() -> None:
    pass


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

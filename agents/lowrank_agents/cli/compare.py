"""``lowrank compare``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .arguments import Jobs, Labels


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
    from ..comparing.compare import compare
    from ..reporting import terminal
    from . import options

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

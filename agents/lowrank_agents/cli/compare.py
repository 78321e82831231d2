"""``lowrank compare``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .arguments import Columns, Jobs, Labels, Sheet, Skip, reading


def compare(
    env: Annotated[
        str,
        Argument(metavar="ENV_ID_OR_FILE", help="Any environment's id, or your own matrix of mean rewards."),
    ] = "LowRankBandit-v0",
    agents: Annotated[
        str | None,
        Option(help="Such as sme-ae,ppo,'moss(subset=500)',module:Class. An unknown name lists them all."),
    ] = None,
    steps: Annotated[
        int | None,
        Option(help="Samples in each run. [default: 20000 on a bandit, 100000 on an MDP, else 10000]"),
    ] = None,
    seeds: Annotated[int, Option(help="Runs of each agent.")] = 5,
    first_seed: Annotated[int, Option(help="The seeds count up from here.")] = 0,
    set_: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A setting of the environment; a,b,c sweeps over values."),
    ] = None,
    labels: Labels = None,
    columns: Columns = None,
    skip: Skip = None,
    sheet: Sheet = None,
    gamma: Annotated[
        float | None, Option(help="The discount. [default: 0.99; 0.9 on our random MDPs]")
    ] = None,
    checkpoints: Annotated[int | None, Option(help="How often each run is scored.")] = None,
    episodes: Annotated[
        int | None, Option(help="Episodes in each score, without an exact model. [default: 10 or more]")
    ] = None,
    out: Annotated[
        Path, Option(help="The folder of results, to resume from too; {} is a digest of the experiment.")
    ] = Path("lowrank-compare-{}"),
    jobs: Jobs = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
) -> None:
    """Run agents on the same instances at equal sample counts."""
    from ..comparing import syntax
    from ..comparing.compare import RunsFailed, compare
    from ..comparing.folder import FAILURES, REPORTS
    from ..reporting import terminal

    settings, sweep = syntax.settings_and_sweep(set_ or [])
    try:
        result = compare(
            env,
            agents,
            steps=steps,
            seeds=range(first_seed, first_seed + seeds),
            settings=settings,
            sweep=sweep,
            gamma=gamma,
            checkpoints=checkpoints,
            episodes=episodes,
            reading={name: value for name, value in reading(columns, labels, sheet, skip).items() if value},
            out=out,
            jobs=jobs,
            scheduler=scheduler,
            progress=True,
        )
    except RunsFailed as failed:
        result = failed.comparison
    folder = result.folder or out
    written = [name for name in REPORTS if (folder / name).exists()]
    terminal.say(*result.blocks(), f"Wrote {', '.join(written)} in {folder}")
    if result.failures:
        raise ValueError(
            f"{len(result.failures)} run(s) failed; the same command tries them again. "
            f"Details: {folder / FAILURES}"
        )

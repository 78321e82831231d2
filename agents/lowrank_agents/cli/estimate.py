"""``lowrank estimate``."""

from typing import Annotated

from typer import Option

from .arguments import Columns, Folder, Labels, Log, Rank, Seed, output_folder, read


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

    from ..analysis import estimate
    from ..reporting import terminal

    table, out = read(file, kind, columns, labels), output_folder(out, "estimate", file, estimate.OUTPUTS)
    if isinstance(table, RewardLog):
        terminal.say(*estimate.report_rewards(table, out, rank, method, seed))
    elif isinstance(table, Pairs):
        terminal.say(*estimate.report_transitions(table, out, rank, method, seed))
    else:
        raise ValueError("a log with actions is for lowrank plan; --kind pairs ignores the actions")

"""``lowrank plan``."""

from typing import Annotated

from typer import Option

from .arguments import Columns, Folder, Log, Rank, output_folder, read


def plan(
    file: Log,
    gamma: Annotated[float, Option(help="The discount.")] = 0.99,
    pessimism: Annotated[float, Option(help="How much to distrust thin data; 0 trusts it.")] = 1.0,
    columns: Columns = None,
    rank: Rank = None,
    out: Folder = None,
) -> None:
    """Find a policy from a log with the columns state, action, reward and next_state."""
    from ..analysis import plan
    from ..reporting import terminal

    steps, out = read(file, "steps", columns, None), output_folder(out, "plan", file, [plan.OUTPUT])
    terminal.say(*plan.report_plan(steps, out, gamma, pessimism, rank))

"""``lowrank plan``: the best policy that a log of steps supports, by label."""

import math
import os
from pathlib import Path

import numpy as np

from lowrank_envs.tables import Steps, read_table, write_csv

from ..mdps.evaluation.counts import CountedLog
from ..mdps.offline import OfflineRL
from ..reporting import outputs
from ..reporting.terminal import Block, Table, listing, number

OUTPUT = "policy.csv"
_COLUMNS = ("state", "action", "value", "logged_policy_value", "samples_of_action")
_SHOWN_STATES = 10


def report_plan(
    steps: Steps | str | os.PathLike[str],
    out: str | os.PathLike[str],
    gamma: float = 0.99,
    pessimism: float = 1.0,
    rank: int | None = None,
) -> list[Block]:
    """Find a policy from a log of steps, and write it by label to ``policy.csv``.

    Args:
        steps: a file of states, actions and rewards, or what ``read_table`` made of it.
        out: the folder for the output. Only our own earlier one is replaced.
        gamma: the discount. It may be 1 where episodes end.
        pessimism: how much to distrust thin data; 0 trusts it.
        rank: of the transitions; by default, chosen from the data.

    Returns:
        The report, as lines of text and tables.
    """
    table = read_table(steps, "steps") if isinstance(steps, str | os.PathLike) else steps
    if not isinstance(table, Steps):
        raise ValueError(f"a log of steps is needed, but got {table}")
    folder = Path(out)
    outputs.check(folder, [OUTPUT])
    agent = OfflineRL.from_log(table, gamma=gamma, pessimism=pessimism, rank=rank)
    plan = agent.plan()
    visits = agent.visits
    totals = visits.sum(axis=1)
    acted = totals > 0
    logged = np.full(visits.shape, 1 / visits.shape[1])
    logged[acted] = visits[acted] / totals[acted, None]
    values = np.column_stack([agent.evaluate(plan), agent.evaluate(logged)])
    values[~acted] = np.nan
    actions = [table.action_labels[a] if known else "" for a, known in zip(plan.policy, acted, strict=True)]
    samples = visits[np.arange(len(visits)), plan.policy].astype(float)

    busiest = np.argsort(-totals, kind="stable")[: min(_SHOWN_STATES, acted.sum())]
    rows = [[table.labels[s], actions[s], *map(number, values[s]), f"{samples[s]:,.12g}"] for s in busiest]
    blocks = [
        *_comparison(agent),
        "The states seen most, with the model's values, which tend to overrate the plan:",
        Table(["State", "Action", "Value", "Log's policy", "Samples of the action"], rows, 2),
    ]
    ends = agent._learner.experience.terminal
    for fact, states in ("Journeys end", ends), ("The log takes no action", ~acted & ~ends):
        if states.any():
            blocks.append(f"{fact} in {listing(table.labels, states)}, whose lines are blank.")
    lines = zip(table.labels, actions, *values.T.tolist(), samples.tolist(), strict=True)
    with outputs.writing(folder, [OUTPUT]):
        write_csv(folder / OUTPUT, _COLUMNS, lines)
    return [*blocks, f"Wrote {OUTPUT} in {folder}"]


def _comparison(agent: OfflineRL) -> list[Block]:
    """The two intervals give that of the difference by MOVER (Zou and Donner 2008, doi:10.1002/sim.3095)."""
    starts = None
    where = "the start of an episode"
    try:
        has_episodes = agent._starts_seen().sum() >= 2
    except ValueError:
        has_episodes = False
    if not has_episodes:
        starts = agent.visits.sum(axis=1) / agent.visits.sum()
        where = "a logged state, as the log shows no separate episodes"
    plan = agent.policy_value(starts=starts)
    log = CountedLog(agent._learner.experience).logged_value(agent._question(starts))
    gain = plan.estimate - log.estimate
    low = gain - math.hypot(plan.estimate - plan.low, log.high - log.estimate)
    high = gain + math.hypot(plan.high - plan.estimate, log.estimate - log.low)
    figures = {"The plan": plan[:3], "The log's policy": log[:3], "Difference": (gain, low, high)}
    digits = 3 - math.floor(math.log10(max(abs(plan.estimate), abs(log.estimate)) or 1))
    show = f"{{:z,.{max(digits, 0)}f}}".format
    rows = [[name, show(mid), " to ".join(map(show, ends))] for name, (mid, *ends) in figures.items()]
    verdict = "No gain is shown: this log does not tell that the plan beats its own policy."
    if low > 0:
        verdict = f"The plan gains at least {low:.3g} over the log's policy."
    return [
        f"Values at gamma {agent.gamma:g} from {where}. The plan is valued on steps that did not choose it, "
        f"and the log backs {plan.support:.0%} of its steps.",
        Table(["", "Value", "95% interval"], rows, 1),
        verdict,
    ]

"""``lowrank plan``: the best policy that a log of steps supports, by label."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Bools, Floats
from lowrank_envs.tables import Steps, read_table, write_csv

from ..mdps.offline import OfflineRL
from ..reporting import outputs
from ..reporting.terminal import Block, Table, listing, number
from ..transitions.trajectories import find_ends

OUTPUT = "policy.csv"
_COLUMNS = ("state", "action", "value", "pessimistic_value", "logged_policy_value", "samples_of_action")
_SHOWN_STATES = 10
_THIN = 5  # samples of an action, below which the report warns


class _Policy(NamedTuple):
    """For each state: its action's label and samples, its three values, and its steps in the log."""

    actions: list[str]
    support: Floats
    values: Floats
    totals: Floats


def report_plan(
    steps: Steps | str | os.PathLike[str],
    out: str | os.PathLike[str],
    gamma: float = 0.99,
    pessimism: float = 1.0,
    rank: int | None = None,
) -> list[Block]:
    """Find a policy from a log of steps, and write it by label to ``policy.csv``.

    Args:
        steps: a file of states, actions, rewards and next states, or what ``read_table`` made of it.
        out: the folder for the output. Only our own earlier one is replaced.
        gamma: the discount.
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
    ends = _ends(table)
    table = replace(table, terminated=table.terminated | ends[table.next_states])
    policy = _policy(OfflineRL.from_log(table, gamma=gamma, pessimism=pessimism, rank=rank), table)
    lines = zip(table.labels, policy.actions, *policy.values.T.tolist(), policy.support.tolist(), strict=True)
    with outputs.writing(folder, [OUTPUT]):
        write_csv(folder / OUTPUT, _COLUMNS, lines)
    return [*_summary(table, policy, gamma), *_gaps(table, policy, ends), f"Wrote {OUTPUT} in {folder}"]


def _policy(agent: OfflineRL, steps: Steps) -> _Policy:
    """A state in which the log takes no action gets neither an action nor values."""
    plan = agent.plan()
    visits = agent.visits.astype(float)
    totals = visits.sum(axis=1)
    acted = totals > 0
    logged = np.full(visits.shape, 1 / visits.shape[1])
    logged[acted] = visits[acted] / totals[acted, None]
    values = np.column_stack([agent.evaluate(plan), plan.values, agent.evaluate(logged)])
    values[~acted] = np.nan
    actions = [steps.action_labels[a] if known else "" for a, known in zip(plan.policy, acted, strict=True)]
    return _Policy(actions, visits[np.arange(len(visits)), plan.policy], values, totals)


def _summary(steps: Steps, policy: _Policy, gamma: float) -> list[Block]:
    best, _, before = np.average(np.nan_to_num(policy.values), axis=0, weights=policy.totals)
    busiest = np.argsort(-policy.totals, kind="stable")[: min(_SHOWN_STATES, np.count_nonzero(policy.totals))]
    rows = [
        [steps.labels[s], policy.actions[s], *map(number, policy.values[s]), f"{policy.support[s]:,.12g}"]
        for s in busiest
    ]
    return [
        f"At gamma {gamma:g}, the estimated value of a logged state is {best:.4g} on average under the plan, "
        f"and {before:.4g} under the log's own actions. The first is optimistic: this log chose the plan.",
        "The states seen most:",
        Table(
            ["State", "Action", "Value", "Pessimistic value", "Log's policy", "Samples of the action"],
            rows,
            2,
        ),
    ]


def _ends(steps: Steps) -> Bools:
    """The states that are never left, and are marked as ends or reached too often to be anything else."""
    size = len(steps.labels)
    departures = np.bincount(steps.states, steps.weights, size).astype(float)
    arrivals = np.bincount(steps.next_states, steps.weights, size).astype(float)
    unmarked = np.bincount(steps.next_states[~steps.terminated], minlength=size)
    return ((departures == 0) & (unmarked == 0)) | find_ends(departures, arrivals)


def _gaps(steps: Steps, policy: _Policy, ends: Bools) -> list[Block]:
    blocks: list[Block] = []
    idle = policy.totals == 0
    if ends.any():
        blocks.append(f"Journeys end in {listing(steps.labels, ends)}, whose lines are blank.")
    if (idle & ~ends).any():
        blocks.append(
            f"The log takes no action in {listing(steps.labels, idle & ~ends)}, whose lines are blank."
        )
    if thin := np.count_nonzero(~idle & (policy.support < _THIN)):
        blocks.append(f"In {thin:,} state(s) the chosen action has fewer than {_THIN} samples.")
    return blocks

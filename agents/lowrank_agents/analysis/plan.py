"""``lowrank plan``: the best policy that a log of steps supports, by label."""

from pathlib import Path

import numpy as np

from lowrank_envs.tables import Steps, write_csv

from ..mdps.offline import OfflineRL
from ..reporting.terminal import Block, Table, number

OUTPUT = "policy.csv"
_SHOWN_STATES = 10
_THIN = 5


def report_plan(steps: Steps, out: Path, gamma: float, pessimism: float, rank: int | None) -> list[Block]:
    agent = OfflineRL.from_log(steps, gamma=gamma, pessimism=pessimism, rank=rank)
    plan, visits = agent.plan(), agent.visits
    totals, support = visits.sum(axis=1), np.take_along_axis(visits, plan.policy[:, None], 1)[:, 0]
    logged = np.where(totals[:, None] > 0, visits / np.maximum(totals, 1)[:, None], 1 / visits.shape[1])
    values = np.column_stack([agent.evaluate(plan), plan.values, agent.evaluate(logged)])
    shown = np.where(totals[:, None] > 0, values, np.nan).tolist()
    actions = [steps.action_labels[a] if total else "" for a, total in zip(plan.policy, totals, strict=True)]
    write_csv(
        out / OUTPUT,
        ["state", "action", "value", "pessimistic_value", "logged_policy_value", "samples_of_action"],
        ([label, actions[s], *shown[s], support[s]] for s, label in enumerate(steps.labels)),
    )
    best, _, before = np.average(values, axis=0, weights=totals)
    busiest = [s for s in np.argsort(-totals, kind="stable")[:_SHOWN_STATES] if totals[s]]
    blocks: list[Block] = [
        f"At gamma {gamma:g}, the estimated value of a logged state is {best:.4g} on average under the plan, "
        f"and {before:.4g} under the log's own actions. The first is optimistic: this log chose the plan.",
        "The states seen most:",
        Table(
            ["State", "Action", "Value", "Pessimistic value", "Log's policy", "Samples of the action"],
            [[steps.labels[s], actions[s], *map(number, shown[s]), f"{support[s]:,}"] for s in busiest],
            labels=2,
        ),
    ]
    if idle := np.count_nonzero(totals == 0):
        blocks.append(f"The log takes no action in {idle:,} state(s), so their lines are blank.")
    if thin := np.count_nonzero((totals > 0) & (support < _THIN)):
        blocks.append(f"In {thin:,} state(s) the chosen action has fewer than {_THIN} samples.")
    return [*blocks, f"Wrote {OUTPUT} in {out}"]

"""The words and tables of a comparison, for a terminal, Markdown and LaTeX."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from ..reporting.terminal import Block, Table, number
from . import latex
from .folder import VERSION, Experiment, Point, other_versions
from .runs import Record
from .statistics import ENOUGH_SEEDS
from .summary import HIGHER_IS_BETTER, METRICS, at

_SLOPES = "Slopes of the last mean score against the swept value, both on logarithmic axes."


def summary_blocks(experiment: Experiment, summary: pd.DataFrame, slopes: pd.DataFrame) -> list[Block]:
    """A table for each point and metric, and one of the slopes."""
    blocks: list[Block] = []
    for point in experiment.points:
        blocks.append(_heading(experiment, point))
        for metric, _, cells in _tables(experiment, at(summary, point.swept)):
            blocks += [_caption(metric), _table(cells)]
    blocks.append(_legend(experiment, with_difference=True))
    if table := _slopes(slopes):
        blocks += [_SLOPES, table]
    return blocks


def summary_latex(
    experiment: Experiment, summary: pd.DataFrame, slopes: pd.DataFrame, notes: list[str]
) -> str:
    """The same tables, narrow enough for one column of a paper, with the best mean in bold."""
    legend = _legend(experiment, with_difference=False)
    floats = []
    for point in experiment.points:
        for metric, means, cells in _tables(experiment, at(summary, point.swept)):
            best = max(means) if metric in HIGHER_IS_BETTER else min(means)
            bold = {(row, 1) for row, mean in enumerate(means) if mean == best}
            narrow = _table(cells.drop(columns=["Difference", "Seconds"], errors="ignore"))
            caption = " ".join([_caption(metric), _heading(experiment, point), legend, *notes])
            floats.append(latex.table(narrow, caption, bold))
    if table := _slopes(slopes):
        floats.append(latex.table(table, " ".join([_SLOPES, *notes])))
    return "\n".join([latex.PREAMBLE, *floats])


def version_notes(records: Iterable[Record]) -> list[str]:
    """Which agents' runs were made by other code than is installed."""
    agents: dict[str, list[str]] = {}
    for agent, version in other_versions(records).items():
        agents.setdefault(version, []).append(agent)
    return [
        f"The runs of {', '.join(names)} were stored by {version}; the installed version may score otherwise."
        for version, names in agents.items()
    ]


def provenance(experiment: Experiment, records: list[Record]) -> list[Block]:
    """What each agent was told, the settings, the seeds and the versions."""
    told = dict.fromkeys((record["run"]["agent"], listed(record["told"]) or "nothing") for record in records)
    used = dict.fromkeys(" ".join(version) for record in records for version in record["versions"].items())
    settings = "; ".join(listed(point.described["settings"]) or "defaults" for point in experiment.points)
    return [
        "## What each agent was told",
        Table(["Agent", "Settings besides the environment and the seed"], list(told), labels=2),
        "## Record",
        f"Settings: {settings}. Seeds: {', '.join(map(str, experiment.seeds))}.",
        f"Format version {VERSION}; {', '.join(used)}.",
    ]


def listed(settings: Mapping[str, Any]) -> str:
    """Settings as ``name=value, ...``."""
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _heading(experiment: Experiment, point: Point) -> str:
    name = ", ".join(filter(None, [point.described["env"], listed(point.swept)]))
    title = f": {point.title}" if point.title else ""  # format 1 has none
    access = point.described["access"]
    sampled = "" if access == "episodes" else f" by {access} access"
    count = len(experiment.seeds)
    return f"{name}{title}. {experiment.steps:,} samples{sampled}, {count} seed{'s' if count > 1 else ''}."


def _caption(metric: str) -> str:
    return f"{METRICS[metric]}; {'higher' if metric in HIGHER_IS_BETTER else 'lower'} is better."


def _legend(experiment: Experiment, with_difference: bool) -> str:
    sentences = ["Brackets hold 95% intervals."]
    if len(experiment.seeds) < ENOUGH_SEEDS:
        sentences = [f"Fewer than {ENOUGH_SEEDS} seeds give no intervals."]
    if len(experiment.agents) > 1:
        first = experiment.agents[0]
        if with_difference:
            sentences.append(f"Difference: the agent minus {first}, paired by seed.")
        sentences.append(f"Better: its chance of improvement, the share of seeds on which it beats {first}.")
    return " ".join(sentences)


def _tables(experiment: Experiment, summary: Any) -> Iterator[tuple[str, list[float], pd.DataFrame]]:
    """Each metric at one point, with its means, and the text of its cells."""
    first = experiment.agents[0]
    seconds = summary[summary["metric"] == "seconds"].set_index("agent")["mean"]
    for metric, lines in summary[summary["metric"] != "seconds"].groupby("metric", sort=False):
        rows = []
        for line in lines.itertuples():
            is_whole = line.seeds == len(experiment.seeds)
            cells = {
                "Agent": line.agent if is_whole else f"{line.agent} (only {line.seeds} seeds)",
                "Mean": _span(line.mean, line.low, line.high),
                "Median": number(line.median),
            }
            if len(lines) > 1 and lines["agent"].iloc[0] == first:
                is_paired = line.agent != first and pd.notna(line.difference)
                difference = _span(line.difference, line.difference_low, line.difference_high)
                cells["Difference"] = difference if is_paired else ""
                cells["Better"] = f"{line.improvement:.0%}" if is_paired else ""
            rows.append(cells | {"Seconds": number(seconds[line.agent])})
        yield metric, list(lines["mean"]), pd.DataFrame(rows)


def _table(cells: pd.DataFrame) -> Table:
    return Table(list(cells.columns), cells.to_numpy().tolist())


def _slopes(slopes: pd.DataFrame) -> Table | None:
    others = list(slopes.columns[1 : list(slopes.columns).index("agent")])
    rows = []
    for line in slopes[slopes["metric"] != "seconds"].to_dict("records"):
        where = listed({name: line[name] for name in others if pd.notna(line[name])})
        swept = f"{line['swept']}, at {where}" if where else line["swept"]
        slope = _span(line["slope"], line["low"], line["high"], "{:.2f}".format)
        rows.append([swept, line["metric"], line["agent"], slope])
    return Table(["Swept", "Score", "Agent", "Slope"], rows, labels=3) if rows else None


def _span(middle: float, low: float, high: float, shown: Any = number) -> str:
    return f"{shown(middle)} [{shown(low)}, {shown(high)}]" if pd.notna(low) else shown(middle)

"""The data frames of a comparison: every score, their summary, and the slopes of a sweep."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from . import statistics
from .folder import Experiment
from .runs import Record

METRICS = {
    "episode_return": "Episode return",
    "own_gap": "Normalised gap, own reward",
    "latent_gap": "Normalised gap, latent rewards",
    "random_gap": "Normalised gap, random rewards",
    "regret": "Pseudo-regret",
    "recommendation_gap": "Gap of the recommendation",
    "seconds": "Seconds",
}
"""The title of each column of scores, the most telling of each kind of problem first."""

HIGHER_IS_BETTER = {"episode_return"}  # the others are losses, which are never negative
_FIGURES = (
    *("seeds", "mean", "low", "high", "difference", "difference_low", "difference_high"),
    *("median", "median_low", "median_high", "iqm", "improvement", "improvement_low", "improvement_high"),
)
_RESERVED = {"agent", "seed", "samples", "metric", "swept", "slope", *METRICS, *_FIGURES}


def column_of(setting: str) -> str:
    """The column of a swept setting: its own name, unless a table already uses that."""
    return f"env_{setting}" if setting in _RESERVED else setting


def at(frame: pd.DataFrame, values: Mapping[str, str]) -> pd.DataFrame:
    """The lines of a table at which swept settings have these values."""
    for name, value in values.items():
        frame = frame[frame[column_of(name)] == value]
    return frame


def scores_in(results: pd.DataFrame) -> list[str]:
    """The metrics that some line holds, without ``seconds``."""
    return [name for name in METRICS if name != "seconds" and name in results and results[name].notna().any()]


def mean_score(values: Any, metric: str) -> statistics.Estimate:
    """The mean over seeds, with an interval that stays within the scores that are possible."""
    found = statistics.mean(values)
    return found._replace(low=0.0) if found.low < 0 and metric not in HIGHER_IS_BETTER else found


def results_of(experiment: Experiment, records: Iterable[Record]) -> pd.DataFrame:
    """A line for each agent, seed, point of the sweep and checkpoint."""
    lines = []
    for record in records:
        run = record["run"]
        point = experiment.points[experiment.place_of(run)[-1]]
        swept = {column_of(name): value for name, value in point.swept.items()}
        lines += [{"agent": run["agent"], "seed": run["seed"], **swept, **row} for row in record["scores"]]
    scores = [name for name in METRICS if name == "seconds" or any(name in line for line in lines)]
    return pd.DataFrame(lines, columns=["agent", "seed", *_swept_columns(experiment), "samples", *scores])


def summary_of(experiment: Experiment, results: pd.DataFrame) -> pd.DataFrame:
    """The last checkpoint, with a line for each point of the sweep, metric and agent."""
    lines = []
    for point in experiment.points:
        for metric, agents in _last_scores(experiment, at(results, point.swept), ["seed"]):
            for agent, values in agents.items():
                differences = (values - agents.get(experiment.agents[0], np.nan)).dropna()
                gains = differences if metric in HIGHER_IS_BETTER else -differences
                figures = [len(values), *mean_score(values, metric), *statistics.mean(differences)]
                figures += [*statistics.median(values), statistics.interquartile_mean(values)]
                figures += statistics.chance_of_improvement(gains)
                lines.append([*point.swept.values(), agent, metric, *figures])
    return pd.DataFrame(lines, columns=[*_swept_columns(experiment), "agent", "metric", *_FIGURES])


def slopes_of(experiment: Experiment, results: pd.DataFrame) -> pd.DataFrame:
    """A line for each axis, metric and agent that has a slope, from the seeds that have every point."""
    several = experiment.points[0].swept if len(experiment.points[0].swept) > 1 else {}
    lines = []
    for name, others, numbers in axes_of(experiment):
        if not (np.array(list(numbers.values())) > 0).all():
            continue
        where = [others.get(other, np.nan) for other in several]
        for metric, agents in _last_scores(experiment, at(results, others), ["seed", column_of(name)]):
            for agent, values in agents.items():
                table = values.unstack().reindex(columns=list(numbers)).dropna()
                found = statistics.slope(list(numbers.values()), table)
                if math.isfinite(found.value):
                    lines.append([name, *where, agent, metric, *found])
    columns = ["swept", *map(column_of, several), "agent", "metric", "slope", "low", "high"]
    return pd.DataFrame(lines, columns=columns)


def axes_of(experiment: Experiment) -> Iterator[tuple[str, dict[str, str], dict[str, float]]]:
    """Each line of two or more points through the grid of the sweep.

    Yields:
        The setting that varies, the values of the others, and the number that each of its values stands for.
        A shape stands for the sum of its sides. Unless all are distinct numbers, all are NaN.
    """
    grid = [point.swept for point in experiment.points]
    for name in grid[0]:
        numbers = {swept[name]: _number(name, swept[name]) for swept in grid}
        if len(set(filter(math.isfinite, numbers.values()))) < len(numbers):
            numbers = dict.fromkeys(numbers, math.nan)
        for swept in grid:
            if len(numbers) > 1 and swept[name] == grid[0][name]:
                yield name, {other: value for other, value in swept.items() if other != name}, numbers


def _number(name: str, text: str) -> float:
    try:
        return sum(map(float, text.split("x"))) if name == "shape" else float(text)
    except ValueError:
        return math.nan


def _swept_columns(experiment: Experiment) -> list[str]:
    return [column_of(name) for name in experiment.points[0].swept]


def _last_scores(
    experiment: Experiment, results: pd.DataFrame, index: list[str]
) -> Iterator[tuple[str, dict[Any, Any]]]:
    """Each metric at the last checkpoint, with a series for each agent that has it."""
    last = results[results["samples"] == experiment.steps].set_index(index)
    for metric in (*scores_in(last), "seconds"):
        yield metric, dict(list(last.dropna(subset=metric).groupby("agent", sort=False)[metric]))

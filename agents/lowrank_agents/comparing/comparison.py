"""The results of a comparison: tables with bootstrap intervals and paired differences, and their reports."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from lowrank_envs.support.files import atomic_write
from lowrank_envs.tables import write_csv

from ..reporting.terminal import Block, Table, markdown, number
from .folder import VERSION
from .runs import Problem, Record, Run
from .tasks import METRICS

_RESAMPLES = 4000
_ENOUGH_SEEDS = 5


def interval(values: ArrayLike, of: Callable[[Any], Any] = np.asarray) -> tuple[float, float, float]:
    """The mean over seeds, or a function ``of`` it, and its 95% bootstrap interval: NaN for one seed.

    Plain percentiles are too narrow on few seeds. These are taken further out, by as much as Student's t
    exceeds the normal quantile: the expanded percentile interval.
    """
    sample = np.asarray(values, float)
    n = len(sample)
    if n < 2:
        return (float(of(sample[0])) if n else np.nan), np.nan, np.nan
    weights = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), _RESAMPLES)
    tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.025))
    low, high = np.quantile(of(weights @ sample / n), [tail, 1 - tail])
    return float(of(sample.mean(axis=0))), float(low), float(high)


class Comparison:
    """What ``compare`` returns; ``print`` shows its summary.

    Attributes:
        results: a data frame with a line for each agent, seed, point of the sweep and checkpoint.
        failures: the error of each run that failed, by the run's name.
        folder: where the reports are, if they were written.
    """

    def __init__(
        self, runs: Sequence[Run], records: Mapping[str, Record], notes: Sequence[str], folder: Path | None
    ) -> None:
        self.folder, self._notes = folder, notes
        self._runs, self._records = runs, records
        self._problems = list({id(run.problem): run.problem for run in runs}.values())
        self.agents = list(dict.fromkeys(run.agent.label for run in runs))
        self._done = [run for run in runs if "error" not in records[run.key]]
        self._done.sort(key=lambda run: self.agents.index(run.agent.label))
        self.failures = {str(run): records[run.key]["error"] for run in runs if "error" in records[run.key]}
        lines = [
            {"agent": run.agent.label, "seed": run.seed, **run.problem.swept, **scores}
            for run in self._done
            for scores in records[run.key]["scores"]
        ]
        self.metrics = [
            name for name in METRICS if any(name in records[r.key]["scores"][0] for r in self._done)
        ]
        columns = ["agent", "seed", *runs[0].problem.swept, "samples", *self.metrics, "seconds"]
        self.results = pd.DataFrame(lines, columns=columns)

    def by_problem(self, frame: pd.DataFrame) -> Iterator[tuple[Problem, pd.DataFrame]]:
        """The lines of ``results`` or ``summary`` at each point of the sweep."""
        for problem in self._problems:
            chosen = frame
            for name, value in problem.swept.items():
                chosen = chosen[chosen[name] == value]
            yield problem, chosen

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The last checkpoint, with a line for each point of the sweep, agent and metric.

        It holds the mean and its interval, and those of the difference from the first agent, paired by seed.
        """
        lines = []
        for problem, results in self.by_problem(self.results):
            final = results[results["samples"] == self._runs[0].checkpoints[-1]]
            for metric in (*self.metrics, "seconds"):
                table = final.pivot(index="seed", columns="agent", values=metric).reindex(columns=self.agents)
                for agent in table.dropna(axis=1, how="all"):
                    values, paired = table[agent].dropna(), (table[agent] - table[self.agents[0]]).dropna()
                    figures = len(values), *interval(values), *interval(paired)
                    lines.append([*problem.swept.values(), agent, metric, *figures])
        names = ["seeds", "mean", "low", "high", "difference", "difference_low", "difference_high"]
        return pd.DataFrame(lines, columns=[*self._problems[0].swept, "agent", "metric", *names])

    def blocks(self) -> list[Block]:
        """The tables, and the runs that failed."""
        first, seeds = self._runs[0], sorted({run.seed for run in self._runs})
        blocks: list[Block] = []
        for problem, figures in self.by_problem(self.summary):
            swept = "".join(f", {name}={value}" for name, value in problem.swept.items())
            instances = "each with its own instance" if problem.fresh_instances else "on one instance"
            blocks.append(
                f"{problem.spec.id}{swept}: {problem.task(first.seed)}. {first.checkpoints[-1]:,} samples, "
                f"{len(seeds)} seed(s), {instances}. Means and 95% bootstrap intervals; lower is better."
            )
            blocks += self._tables(figures, len(seeds))
        if len(seeds) < _ENOUGH_SEEDS:
            blocks.append(
                f"With fewer than {_ENOUGH_SEEDS} seeds, intervals are too narrow: take them as ranges."
            )
        return blocks + [f"FAILED {name}: {error}" for name, error in self.failures.items()]

    def _tables(self, figures: pd.DataFrame, n_seeds: int) -> list[Block]:
        cells: dict[Any, Any] = {(line.agent, line.metric): line for line in figures.itertuples()}
        agents = [agent for agent in self.agents if (agent, "seconds") in cells]
        means, differences = [], []
        for agent in agents:
            time, lines = cells[agent, "seconds"], [cells.get((agent, metric)) for metric in self.metrics]
            name = agent if time.seeds == n_seeds else f"{agent} (only {time.seeds} seeds)"
            means.append([name, *(_span(line, "mean", "") for line in lines), number(time.mean)])
            if agent != self.agents[0] and self.agents[0] in agents:
                differences.append([name, *(_span(line, "difference", "difference_") for line in lines)])
        titles = [METRICS[metric] for metric in self.metrics]
        blocks: list[Block] = [Table(["Agent", *titles, "Seconds"], means)] if means else []
        if differences:
            blocks.append(
                f"Each agent minus {self.agents[0]}, paired by seed; above 0, {self.agents[0]} is better."
            )
            blocks.append(Table(["Agent", *titles], differences))
        return blocks

    def _provenance(self) -> list[Block]:
        def listed(settings: Mapping[str, Any]) -> str:
            return ", ".join(f"{name}={value}" for name, value in settings.items())

        records = [(run, self._records[run.key]) for run in self._done]
        told = dict.fromkeys(
            (run.agent.label, listed(record["told"]) or "nothing") for run, record in records
        )
        used = dict.fromkeys(f"{name} {v}" for _, record in records for name, v in record["versions"].items())
        settings = "; ".join(
            listed(problem.described["settings"]) or "defaults" for problem in self._problems
        )
        return [
            "## What each agent was told",
            Table(["Agent", "Settings besides the environment and the seed"], list(told), labels=2),
            "## Record",
            f"Settings: {settings}. Seeds: {', '.join(map(str, sorted({run.seed for run in self._runs})))}.",
            f"Format version {VERSION}; {', '.join(used)}.",
        ]

    def __str__(self) -> str:
        return markdown(["# Comparison", *self._notes, *self.blocks(), *self._provenance()])

    def write(self, folder: Path) -> None:
        from .plots import draw_curves

        write_csv(folder / "results.csv", list(self.results.columns), self.results.itertuples(index=False))
        with atomic_write(folder / "summary.md") as file:
            file.write(str(self).encode())
        draw_curves(self, folder / "curves.png")
        traces = [
            f"{run}\n{r['traceback']}" for run in self._runs if "error" in (r := self._records[run.key])
        ]
        (folder / "runs" / "failures.txt").unlink(missing_ok=True)
        if traces:
            with atomic_write(folder / "runs" / "failures.txt") as file:
                file.write("\n".join(traces).encode())


def _span(line: Any, middle: str, prefix: str) -> str:
    if line is None:
        return ""
    mean, low, high = (number(getattr(line, name)) for name in (middle, prefix + "low", prefix + "high"))
    return f"{mean} [{low}, {high}]" if low else mean

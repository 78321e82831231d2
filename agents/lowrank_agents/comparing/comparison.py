"""The results of a comparison, and their reports."""

import os
from functools import cached_property
from pathlib import Path

import pandas as pd

from lowrank_envs.support.files import atomic_write
from lowrank_envs.tables import write_csv

from ..reporting import outputs
from ..reporting.terminal import Block, markdown
from . import report
from .folder import FAILURES, REPORTS, Experiment, other_versions, read_folder
from .runs import Record
from .summary import results_of, scores_in, slopes_of, summary_of


class Comparison:
    """What ``compare`` and ``Comparison.load`` return; ``print`` shows its summary.

    Args:
        experiment: what was asked for.
        records: the finished runs.
        failures: the runs that failed, by name.
        folder: where they are stored, if anywhere.

    Attributes:
        results: a data frame with a line for each agent, seed, point of the sweep and checkpoint.
        agents: their labels. The others are set against the first.
        metrics: the columns of ``results`` that are scores.
        failures: the error of each run that failed, by the run's name.
        folder: where the runs and the reports are, or None.
    """

    def __init__(
        self, experiment: Experiment, records: list[Record], failures: dict[str, Record], folder: Path | None
    ) -> None:
        records = sorted(records, key=lambda record: experiment.place_of(record["run"]))
        self.results = results_of(experiment, records)
        self.agents = experiment.agents
        self.metrics = scores_in(self.results)
        self.failures = {name: failure["error"] for name, failure in failures.items()}
        self.folder = folder
        self._experiment = experiment
        self._records = records
        self._tracebacks = "\n".join(f"{name}\n{failure['traceback']}" for name, failure in failures.items())

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Comparison":
        """Read the finished runs in a folder of this or an earlier release, running and changing nothing.

        Args:
            folder: the ``out`` of a comparison, finished or not.

        Returns:
            The comparison as far as it got.
        """
        path = Path(folder).expanduser()
        return cls(*read_folder(path), failures={}, folder=path)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The last checkpoint, with a line for each point of the sweep, metric and agent.

        Its figures are ``mean``, ``median`` and ``iqm`` (the interquartile mean); and, against the first
        agent and paired by seed, ``difference`` and ``improvement`` (the chance of doing better). ``low`` and
        ``high`` bound the mean at 95%, ``median_low`` and so on the others; too few seeds leave them NaN.
        """
        return summary_of(self._experiment, self.results)

    @cached_property
    def slopes(self) -> pd.DataFrame:
        """The exponent of each last mean score in each swept number: ``slope``, from ``low`` to ``high``."""
        return slopes_of(self._experiment, self.results)

    def blocks(self) -> list[Block]:
        """The summary as text and tables.

        Returns:
            The tables, which runs come from another version, and those that failed.
        """
        return [
            *report.summary_blocks(self._experiment, self.summary, self.slopes),
            *report.version_notes(self._records),
            *(f"FAILED {name}: {error}" for name, error in self.failures.items()),
        ]

    def __str__(self) -> str:
        record = report.provenance(self._experiment, self._records)
        return markdown(["# Comparison", *self._experiment.notes, *self.blocks(), *record])

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write ``results.csv``, the summary in Markdown and LaTeX, and the figures as PNG and PDF.

        Args:
            folder: where they go. Only earlier reports are replaced there, and only if they are unchanged.
        """
        from . import plots

        folder = Path(folder).expanduser()
        notes = report.version_notes(self._records)
        tables = report.summary_latex(self._experiment, self.summary, self.slopes, notes)
        texts = {"summary.md": str(self), "summary.tex": tables, FAILURES: self._tracebacks}
        names = {agent: agent for agent in self.agents}
        for agent, version in other_versions(self._records).items():
            names[agent] += f" ({version.split()[-1]})"
        with outputs.writing(folder, REPORTS):
            write_csv(folder / "results.csv", [*self.results.columns], self.results.itertuples(index=False))
            for name, text in texts.items():
                if text:
                    with atomic_write(folder / name) as file:
                        file.write(text.encode(errors="backslashreplace"))
            plots.draw(plots.curves(self._experiment, self.results), names, folder / "curves")
            plots.draw(plots.sweeps(self._experiment, self.summary, self.slopes), names, folder / "sweep")

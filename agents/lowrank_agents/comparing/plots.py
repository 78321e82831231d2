"""The curves of a comparison."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..reporting.figures import COLOURS, DASHES, figure, log_scale, short
from .tasks import METRICS

if TYPE_CHECKING:
    from .comparison import Comparison

_MAX_PANEL_ROWS = 24


def draw_curves(comparison: "Comparison", path: Path) -> None:
    """A panel for each point of the sweep and each metric: the mean, in its 95% interval."""
    from .comparison import interval

    problems = list(comparison.by_problem(comparison.results))[:_MAX_PANEL_ROWS]
    with figure(path, len(problems), max(1, len(comparison.metrics))) as panels:
        lines = {}
        for row, (problem, results) in zip(panels, problems, strict=True):
            swept = ", ".join(f"{name}={value}" for name, value in problem.swept.items())
            for axes, metric in zip(row, comparison.metrics, strict=False):
                means = []
                for place, agent in enumerate(comparison.agents):
                    groups = (
                        results[results["agent"] == agent].dropna(subset=metric).groupby("samples")[metric]
                    )
                    if not len(groups):
                        continue
                    samples, (mean, low, high) = (
                        list(groups.groups),
                        np.array([interval(g) for _, g in groups]).T,
                    )
                    colour, dash = (
                        COLOURS[place % len(COLOURS)],
                        DASHES[place % len(DASHES)],
                    )
                    (lines[agent],) = axes.plot(samples, mean, dash, color=colour, marker=".", markersize=2)
                    axes.fill_between(samples, low, high, color=colour, alpha=0.12, linewidth=0)
                    means += list(mean)
                axes.set(xlabel="Samples", ylabel=METRICS[metric], title=short(swept or problem.spec.id, 50))
                if means:
                    log_scale(axes, "x")
                    if metric == "regret" and min(means) > 0:
                        log_scale(axes, "y", max(means) / min(means))
                    else:
                        axes.set_ylim(bottom=-0.02 * (max(means) or 1))
        labels = [short(agent, 40) for agent in lines]
        legend = panels[0, 0].figure.legend(
            list(lines.values()),
            ["-"] * len(lines),
            loc="outside lower center",
            ncols=min(len(lines), 4) or 1,
        )
        for text, label in zip(
            legend.get_texts(), labels, strict=True
        ):  # a legend drops labels that start with _
            text.set_text(label)

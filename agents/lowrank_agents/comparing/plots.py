"""The figures of a comparison: scores against samples, and against a swept value.

A PNG shows all panels together. A PDF has one on each page, at the width of one column of a paper.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..reporting import figures
from .folder import Experiment
from .report import listed
from .summary import HIGHER_IS_BETTER, METRICS, at, axes_of, column_of, mean_score, scores_in

_MAX_PANELS = 48  # beyond this a figure is of no use, and slow; results.csv has everything
_PANEL_HEIGHT = 2.4  # inches, without the legend
_LINE_LENGTH = 50  # characters that fit across a column
_MARKERS_A_LINE = 7


class Panel(NamedTuple):
    """One plot.

    Attributes:
        means: the ``mean`` of each ``agent`` at each ``x``, with its interval from ``low`` to ``high``.
        slopes: of the agents that have one.
        names: of the places 0, 1, ... on the x axis, if the swept values are no numbers.
    """

    title: str
    x_label: str
    metric: str
    means: pd.DataFrame
    slopes: dict[str, float]
    names: list[str]


def curves(experiment: Experiment, results: pd.DataFrame) -> Iterator[Panel]:
    """A panel of scores against samples for each point of the sweep and each metric."""
    for point in experiment.points:
        here = at(results, point.swept)
        for metric in scores_in(here):
            groups: Any = here.dropna(subset=metric).groupby(["agent", "samples"], sort=False)[metric]
            lines = [(*place, *mean_score(values, metric)) for place, values in groups]
            means = pd.DataFrame(lines, columns=["agent", "x", "mean", "low", "high"])
            yield Panel(listed(point.swept) or point.described["env"], "Samples", metric, means, {}, [])


def sweeps(experiment: Experiment, summary: pd.DataFrame, slopes: pd.DataFrame) -> Iterator[Panel]:
    """A panel of last scores against the swept value for each axis of the sweep and each metric."""
    for name, others, numbers in axes_of(experiment):
        names = [text for text, number in numbers.items() if math.isnan(number)]
        x = numbers | {text: place for place, text in enumerate(names)}
        x_label = "Sum of the sides" if name == "shape" and not names else name
        title = f"{listed(others) or experiment.points[0].described['env']}, {experiment.steps:,} samples"
        for metric, lines in at(summary[summary["metric"] != "seconds"], others).groupby(
            "metric", sort=False
        ):
            fitted = at(slopes[(slopes["swept"] == name) & (slopes["metric"] == metric)], others)
            means = lines.assign(x=lines[column_of(name)].map(x))
            yield Panel(
                title, x_label, str(metric), means, dict(fitted[["agent", "slope"]].to_numpy()), names
            )


def draw(panels: Iterable[Panel], agents: Mapping[str, str], stem: Path) -> None:
    """Write ``stem.png`` and ``stem.pdf``, if there is a panel. ``agents`` has the shown name of each."""
    chosen = list(itertools.islice(panels, _MAX_PANELS))
    if not chosen:
        return
    sizes = [(figures.COLUMN_WIDTH, _height(_labels(panel, agents))) for panel in chosen]
    with figures.pages(stem.with_suffix(".pdf"), sizes) as pages:
        for axes, panel in zip(pages, chosen, strict=True):
            _draw_panel(axes, panel, agents)
    cols = min(len(chosen), 2)
    with figures.figure(stem.with_suffix(".png"), math.ceil(len(chosen) / cols), cols, max(sizes)) as grid:
        for axes, panel in zip(grid.flat, chosen, strict=False):
            _draw_panel(axes, panel, agents)
        if grid.size > len(chosen):
            grid[-1, -1].remove()


def _labels(panel: Panel, agents: Mapping[str, str]) -> dict[str, str]:
    """The legend's text for each agent in the panel."""
    labels = {}
    for agent in sorted(panel.means["agent"].unique(), key=list(agents).index):
        slope = f", slope {panel.slopes[agent]:.2f}" if agent in panel.slopes else ""
        labels[agent] = figures.short(agents[agent], _LINE_LENGTH - len(slope)) + slope
    return labels


def _columns(labels: dict[str, str]) -> int:
    """Of the legend: two if they fit, with a fifth of the width for the samples of the lines."""
    return 2 if max(map(len, labels.values())) <= 0.4 * _LINE_LENGTH else 1


def _height(labels: dict[str, str]) -> float:
    return _PANEL_HEIGHT + figures.legend_height(math.ceil(len(labels) / _columns(labels)))


def _draw_panel(axes: Any, panel: Panel, agents: Mapping[str, str]) -> None:
    """An agent looks the same in every panel."""
    labels = _labels(panel, agents)
    handles = []
    for agent in labels:
        place = list(agents).index(agent)
        look = figures.look(place)
        line = panel.means[panel.means["agent"] == agent].sort_values("x")
        x, means, low, high = line[["x", "mean", "low", "high"]].to_numpy(float).T
        if panel.names:
            x = x + (place + 1) / (len(agents) + 1) - 0.5  # side by side, with a gap between two names
        if panel.names or len(x) == 1:  # nothing lies between names, and one point has no band
            look["linestyle"] = "none"
            axes.vlines(x, low, high, color=look["color"], linewidth=1)
        else:
            axes.fill_between(x, low, high, color=look["color"], alpha=0.1, linewidth=0)
        stride = 1 if panel.names else math.ceil(len(x) / _MARKERS_A_LINE)
        handles += axes.plot(x, means, markevery=(place % stride, stride), **look)
    axes.set_title(figures.short(panel.title, _LINE_LENGTH))
    axes.set(xlabel=figures.short(panel.x_label), ylabel=METRICS[panel.metric])
    axes.grid(alpha=0.25)
    _scale_x(axes, panel)
    _scale_y(axes, panel)
    figures.legend_below(axes, handles, list(labels.values()), _columns(labels))


def _scale_x(axes: Any, panel: Panel) -> None:
    x = panel.means["x"]
    if panel.names:
        slanted = {"rotation": 30, "ha": "right"} if len("  ".join(panel.names)) > _LINE_LENGTH else {}
        axes.set_xticks(range(len(panel.names)), [figures.short(name, 14) for name in panel.names], **slanted)
        axes.set_xlim(-0.5, len(panel.names) - 0.5)
    elif x.min() > 0:
        figures.log_scale(axes, "x", x.max() / x.min())


def _scale_y(axes: Any, panel: Panel) -> None:
    """The means set the limits: one wide interval should not flatten every curve."""
    means = panel.means["mean"]
    is_logarithmic = (panel.metric == "regret" or panel.slopes) and means.min() >= 0 and means.max() > 0
    if is_logarithmic and means.min() > 0:
        figures.log_scale(axes, "y", 2 * means.max() / means.min())
        axes.set_ylim(means.min() / 1.5, means.max() * 1.5)
    elif is_logarithmic:
        figures.log_scale_with_zero(axes, means[means > 0].min(), means.max() * 1.5)
    else:
        bottom = means.min() if panel.metric in HIGHER_IS_BETTER else 0.0
        spread = means.max() - bottom or abs(bottom) or 1.0
        low = max(np.fmin(panel.means["low"].min(), bottom), bottom - spread / 4)
        high = min(np.fmax(panel.means["high"].max(), means.max()), means.max() + spread / 4)
        axes.set_ylim(low - spread / 25, high + spread / 25)

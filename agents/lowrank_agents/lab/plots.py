"""Figures, drawn without pyplot or a display. Labels are never read as mathematics."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from lowrank_envs.support.checks import Floats
from lowrank_envs.support.files import atomic_write

from .tasks import METRICS
from .terminal import number, printable

if TYPE_CHECKING:
    from .comparison import Comparison

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#8C6D31")
_DASHES = ("-", "--", "-.")  # so that a curve shows through another
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")
_MAX_PANEL_ROWS, _MAX_TICKS = 24, 32
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def figure(
    path: Path, rows: int, cols: int, size: tuple[float, float] = (4.4, 3.4), **grid: Any
) -> Iterator[Any]:
    """A (rows, cols) array of axes, each of that size, saved when the block ends."""
    installed = set(font_manager.get_font_names())
    with (
        mpl.rc_context(_STYLE | {"font.family": [f for f in _FONTS if f in installed]}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = Figure((size[0] * cols, size[1] * rows), layout="constrained")
        yield canvas.subplots(rows, cols, squeeze=False, **grid)
        with atomic_write(path) as file:
            canvas.savefig(file, format="png", dpi=110, bbox_inches="tight")


def log_scale(axes: Any, which: str, span: float = np.inf) -> None:
    """A logarithmic axis with plain numbers; more of them if the data ``span`` a small ratio."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(
        LogLocator(subs=(1,) if span > 50 else (1, 2, 5) if span > 5 else (1, 1.5, 2, 3, 5, 7))
    )
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))
    axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def _tick(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def short(label: str, width: int = 28) -> str:
    text = printable(label)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2) + 1 :]}"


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
                        _DASHES[place % len(_DASHES)],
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


def draw_spectrum(axes: Any, values: Floats, rank: int) -> None:
    places = np.arange(1, len(values) + 1)
    axes.plot(places[:rank], values[:rank], "o", color=COLOURS[0], label=f"kept: rank {rank}")
    axes.plot(places[rank:], values[rank:], "o", color=COLOURS[6], fillstyle="none", label="left out")
    axes.set(title="Spectrum of the data", xlabel="Index", ylabel="Singular value")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()


def draw_matrix(axes: Any, image: Floats, rows: list[str], cols: list[str], logarithmic: bool) -> None:
    """A heat map, with as many labels as fit."""
    top = image.max()
    shown = np.log10(np.maximum(image, top * 1e-4)) if logarithmic else image
    bar = axes.figure.colorbar(axes.imshow(shown, aspect="auto", interpolation="nearest"), ax=axes)
    if logarithmic:
        bar.locator, bar.formatter = MaxNLocator(integer=True), FuncFormatter(lambda x, _: number(10**x))
    for axis, labels, angle in ((axes.yaxis, rows, 0), (axes.xaxis, cols, 90)):
        step = math.ceil(len(labels) / _MAX_TICKS)
        axis.set_ticks(range(0, len(labels), step), [*map(short, labels[::step])], rotation=angle, fontsize=7)

"""Figures, drawn without pyplot or a display. Labels are never read as mathematics."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from lowrank_envs.support.files import atomic_write

from .terminal import printable

COLUMN_WIDTH = 3.3  # inches: one column of a two-column paper
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#8C6D31")
# Their numbers share no factor with that of the colours, so that many lines differ in grey too.
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))
_MARKERS = ("o", "s", "^", "D", "v", "x", "*", "P", "<")
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts, which are the default
}
_DOTS_AN_INCH = 150


@contextmanager
def _styled() -> Iterator[None]:
    installed = set(font_manager.get_font_names())
    family = [font for font in _FONTS if font in installed]
    with mpl.rc_context(_STYLE | {"font.family": family}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def figure(
    path: Path, rows: int, cols: int, size: tuple[float, float] = (4.4, 3.4), **grid: Any
) -> Iterator[Any]:
    """A (rows, cols) array of axes, each of that size in inches, saved as a PNG when the block ends."""
    with _styled():
        canvas = Figure((size[0] * cols, size[1] * rows), layout="constrained")
        yield canvas.subplots(rows, cols, squeeze=False, **grid)
        with atomic_write(path) as file:
            canvas.savefig(file, format="png", dpi=_DOTS_AN_INCH, bbox_inches="tight")


@contextmanager
def pages(path: Path, sizes: Sequence[tuple[float, float]]) -> Iterator[list[Any]]:
    """The axes of a page of each size in inches, saved as a PDF when the block ends."""
    from matplotlib.backends.backend_pdf import PdfPages

    with _styled():
        canvases = [Figure(size, layout="constrained") for size in sizes]
        yield [canvas.subplots() for canvas in canvases]
        with atomic_write(path) as file, PdfPages(file, metadata={"CreationDate": None}) as document:
            for canvas in canvases:
                document.savefig(canvas)


def look(place: int) -> dict[str, Any]:
    """The colour, dashes and marker of the line at this place in a legend."""
    return {
        "color": COLOURS[place % len(COLOURS)],
        "linestyle": _DASHES[place % len(_DASHES)],
        "linewidth": 1.2,
        "marker": _MARKERS[place % len(_MARKERS)],
        "markersize": 4,
        "markerfacecolor": "white" if place % 2 else None,
    }


def legend_below(axes: Any, handles: Sequence[Any], labels: Sequence[str], columns: int = 1) -> None:
    """A legend under the axes and their label, where it hides no data."""
    below = (axes.bbox.y0 - axes.xaxis.get_tightbbox().y0) / axes.figure.dpi
    anchor = axes.transAxes + ScaledTranslation(0, -below, axes.figure.dpi_scale_trans)
    placed = {"loc": "upper center", "bbox_to_anchor": (0.45, 0), "bbox_transform": anchor}
    tight = {"columnspacing": 1.0, "handlelength": 2.8, "handletextpad": 0.5}
    legend = axes.legend(handles, ["-"] * len(labels), ncols=columns, **placed, **tight)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # a legend would drop a label that starts with an underscore


def legend_height(rows: int) -> float:
    """In inches."""
    return rows * _STYLE["legend.fontsize"] * (1 + _STYLE["legend.labelspacing"]) / 72


def log_scale(axes: Any, which: str, span: float = np.inf) -> None:
    """A logarithmic axis with plain numbers; more of them if the data ``span`` a small ratio."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    multiples = (1, 2, 5) if span > 5 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=(1,) if span > 300 else multiples))
    axis.set_major_formatter(_tick)
    axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)


def log_scale_with_zero(axes: Any, least: float, top: float) -> None:
    """A vertical axis that is logarithmic from below the ``least`` positive value, and also shows zero."""
    threshold = 10.0 ** np.floor(np.log10(least))
    axes.set_yscale("symlog", linthresh=threshold, linscale=0.5)
    axes.yaxis.set_major_formatter(_tick)
    axes.set_ylim(-threshold / 5, top)


def _tick(value: float, place: int) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def short(label: str, width: int = 28) -> str:
    """A label that is printable, and cut in the middle to that many characters."""
    text = printable(label)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2) + 1 :]}"

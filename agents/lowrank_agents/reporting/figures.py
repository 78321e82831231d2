"""Figures, drawn without pyplot or a display. Labels are never read as mathematics."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from lowrank_envs.support.files import atomic_write

from .terminal import printable

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#8C6D31")
DASHES = ("-", "--", "-.")  # so that a curve shows through another
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")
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

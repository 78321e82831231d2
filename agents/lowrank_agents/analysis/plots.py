"""Pictures of an estimate."""

import math
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator

from lowrank_envs.support.checks import Floats

from ..reporting.figures import COLOURS, short
from ..reporting.terminal import number

_MAX_TICKS = 32


def draw_spectrum(axes: Any, values: Floats, rank: int) -> None:
    """Singular values, with those within the rank filled."""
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
        bar.locator = MaxNLocator(integer=True)
        bar.formatter = FuncFormatter(lambda exponent, _: number(10**exponent))
    for axis, labels, angle in ((axes.yaxis, rows, 0), (axes.xaxis, cols, 90)):
        step = math.ceil(len(labels) / _MAX_TICKS)
        axis.set_ticks(range(0, len(labels), step), [*map(short, labels[::step])], rotation=angle, fontsize=7)

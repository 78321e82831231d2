"""``lowrank reproduce``: run the sweeps of the paper's claims, fit exponents, and set them beside its own."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats
from lowrank_envs.support.files import atomic_write
from lowrank_envs.tables import write_csv

from ..comparing import workers
from ..comparing.comparison import interval
from ..reporting import figures, terminal
from ..reporting.terminal import Block, Table
from .claims import METHOD, Measured, Sweep

FIRST_SEED = 1000
TOLERANCE = 0.15
"""An exponent this close to the prediction agrees with it: the claims hold up to logarithms."""


class Fit(NamedTuple):
    """One quantity of a sweep, as (seeds, points), and its exponent with a 95% interval over seeds."""

    name: str
    predicted: float
    values: Floats
    exponent: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if not np.isfinite(self.exponent):
            return "no fit: a mean is zero"
        if abs(excess := self.exponent - self.predicted) <= TOLERANCE:
            return "agrees"
        return f"{'below' if excess < 0 else 'above'} by {abs(excess):.2f}"


def fit(name: str, predicted: float, points: Sequence[float], values: Floats) -> Fit:
    """The least-squares slope of the logarithm of the mean on that of the variable."""
    x = np.log(points) - np.log(points).mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        return Fit(name, predicted, values, *interval(values, lambda means: np.log(means) @ x / (x @ x)))


def _measure(job: tuple[Any, ...]) -> Measured:
    measure, argument, point, seed = job
    return measure(seed, **{argument: point})


def reproduce(parts: Mapping[str, Sequence[Sweep]], out: Path, seeds: int, jobs: int | None) -> list[Block]:
    """Write a figure for each part, ``claims.md`` and ``claims.csv``."""
    out.mkdir(parents=True, exist_ok=True)
    chosen = range(FIRST_SEED, FIRST_SEED + seeds)
    sweeps = [sweep for part in parts.values() for sweep in part]
    wanted = [(s.measure, s.argument, point, seed) for s in sweeps for point in s.points for seed in chosen]
    measured = {}
    with closing(workers.locally(_measure, wanted, jobs)) as outcomes:
        for job, outcome in terminal.track(outcomes, "Measurements", len(wanted), 0, True):
            if isinstance(outcome, BaseException):
                raise ValueError(f"{job[0].__name__} failed at {job[1]}={job[2]}: {outcome!r}")
            measured[job] = outcome

    def table(sweep: Sweep, name: str) -> Floats:
        return np.array(
            [
                [measured[sweep.measure, sweep.argument, x, seed][name] for x in sweep.points]
                for seed in chosen
            ]
        )

    rows, lines = [], []
    for part, members in parts.items():
        fits = [
            [fit(name, rate, s.points, table(s, name)) for name, rate in s.predicted.items()] for s in members
        ]
        _draw(out / f"{part}.png", members, fits)
        for sweep, found in ((s, found) for s, group in zip(members, fits, strict=True) for found in group):
            span = f" [{found.low:.2f}, {found.high:.2f}]" if seeds > 1 else ""
            names = [sweep.claim, found.name, sweep.symbol]
            rows.append([*names, f"{found.predicted:.2f}", f"{found.exponent:.2f}{span}", found.verdict])
            lines += [[*names, sweep.points[j], chosen[i], v] for (i, j), v in np.ndenumerate(found.values)]
    blocks: list[Block] = [
        METHOD,
        f"Exponents over {seeds} seed(s), with 95% intervals. "
        f"The predictions are upper bounds and ignore logarithms; within {TOLERANCE} counts as agreeing.",
        Table(["Claim", "Quantity", "In", "Predicted", "Measured", "Verdict"], rows, labels=3),
    ]
    if wrong := [outcome["wrong"] for outcome in measured.values() if "wrong" in outcome]:
        blocks.append(
            f"SME-AE named a wrong entry in {sum(wrong):.0f} of its {len(wrong)} runs at a fixed δ."
        )
    write_csv(out / "claims.csv", ["claim", "quantity", "variable", "at", "seed", "value"], lines)
    with atomic_write(out / "claims.md") as file:
        file.write(terminal.markdown(["# The paper's claims, measured", *blocks]).encode())
    return blocks


def _draw(path: Path, sweeps: Sequence[Sweep], fits: list[list[Fit]]) -> None:
    cols = 3 if len(sweeps) % 3 == 0 else min(2, len(sweeps))
    with figures.figure(path, math.ceil(len(sweeps) / cols), cols, (4.0, 3.3)) as panels:
        panels[0, 0].figure.suptitle("Dots: the mean over seeds. Dashed: the predicted slope.", fontsize=9)
        for axes, sweep, group in zip(panels.flat, sweeps, fits, strict=False):
            x, shown = np.array(sweep.points, float), []
            for found, colour in zip(group, figures.COLOURS, strict=False):
                mean = found.values.mean(axis=0)
                label = f"{found.name}: {found.exponent:.2f}, predicted {found.predicted:.2g}"
                axes.plot(x, mean, "o", color=colour, markersize=4, label=label)
                line = x**found.predicted
                axes.plot(x, line * np.median(mean / line), "--", color=colour, linewidth=1)
                shown += [value for value in mean if value > 0]
            axes.set(title=sweep.claim, xlabel=sweep.symbol)
            figures.log_scale(axes, "x", x[-1] / x[0])
            figures.log_scale(axes, "y", 2 * max(shown) / min(shown))
            axes.set_ylim(min(shown) / 1.6, max(shown) * 1.6)
            axes.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.22))

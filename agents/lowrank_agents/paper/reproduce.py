"""Runs the sweeps of the paper's claims, fits exponents, and sets them beside its own."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lowrank_envs.support import checks
from lowrank_envs.support.files import atomic_write
from lowrank_envs.tables import write_csv

from ..comparing import statistics, workers
from ..comparing.compare import MAX_RUNS
from ..reporting import figures, outputs, terminal
from .claims import METHOD, SWEEPS, Measured, Sweep

FIRST_SEED = 1000  # SME-AE's constants were set on seeds below this one
TOLERANCE = 0.15  # an exponent this close to the prediction agrees with it: claims hold up to logarithms
_OUTPUTS = ("claims.csv", "claims.md", *(f"{part}.png" for part in SWEEPS))
_KEYS = ["claim", "quantity", "variable"]
_Job = tuple[Any, str, float, int]  # a measure, the argument that is varied, its value, and a seed


class Reproduction:
    """What ``reproduce`` returns; ``print`` shows its table.

    Args:
        parts: the sweeps of each part that was measured.
        seeds: the instances of each point.
        measured: what each gave.

    Attributes:
        measurements: a data frame with a line for each claim, quantity, variable, point and seed.
        exponents: one with a line for each claim, quantity and variable: the ``predicted`` exponent, the
            ``measured`` one with its 95% interval from ``low`` to ``high``, and a ``verdict``.
    """

    def __init__(
        self, parts: Mapping[str, Sequence[Sweep]], seeds: Sequence[int], measured: Mapping[_Job, Measured]
    ) -> None:
        self._parts = parts
        self._wrong = [outcome["wrong"] for outcome in measured.values() if "wrong" in outcome]
        lines = []
        rates = []
        for claim, measure, argument, symbol, points, predictions in chain(*parts.values()):
            runs = {(seed, at): measured[measure, argument, at, seed] for seed, at in product(seeds, points)}
            for name, predicted in predictions.items():
                lines += [[claim, name, symbol, at, seed, run[name]] for (seed, at), run in runs.items()]
                slope = statistics.slope(points, [[runs[seed, at][name] for at in points] for seed in seeds])
                rates.append([claim, name, symbol, predicted, *slope, _verdict(slope.value - predicted)])
        self.measurements = pd.DataFrame(lines, columns=[*_KEYS, "at", "seed", "value"])
        columns = [*_KEYS, "predicted", "measured", "low", "high", "verdict"]
        self.exponents = pd.DataFrame(rates, columns=columns)

    def blocks(self) -> list[terminal.Block]:
        """The report as text and tables.

        Returns:
            The method, the exponents, and how often SME-AE was wrong.
        """
        rows = []
        for *names, predicted, measured, low, high, verdict in self.exponents.itertuples(index=False):
            span = f" [{low:.2f}, {high:.2f}]" if pd.notna(low) else ""
            rows.append([*names, f"{predicted:.2f}", f"{measured:.2f}{span}", verdict])
        intervals = ", with 95% intervals" if self.exponents["low"].notna().any() else ""
        blocks: list[terminal.Block] = [
            METHOD,
            f"Exponents over {self.measurements['seed'].nunique()} seed(s){intervals}. The predictions are "
            f"upper bounds and ignore logarithms; within {TOLERANCE} counts as agreeing.",
            terminal.Table(["Claim", "Quantity", "In", "Predicted", "Measured", "Verdict"], rows, labels=3),
        ]
        if wrong := self._wrong:
            blocks.append(f"At a fixed δ, SME-AE was wrong in {sum(wrong):.0f} of its {len(wrong)} runs.")
        return blocks

    def __str__(self) -> str:
        return terminal.markdown(["# The paper's claims, measured", *self.blocks()])

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write ``claims.md``, ``claims.csv`` and a figure for each part.

        Args:
            folder: where they go. Only earlier reports are replaced there, and only if they are unchanged.
        """
        folder = Path(folder).expanduser()
        with outputs.writing(folder, _OUTPUTS):
            lines = self.measurements.itertuples(index=False)
            write_csv(folder / "claims.csv", list(self.measurements.columns), lines)
            with atomic_write(folder / "claims.md") as file:
                file.write(str(self).encode())
            for part, sweeps in self._parts.items():
                cols = 3 if len(sweeps) % 3 == 0 else min(2, len(sweeps))
                grid = math.ceil(len(sweeps) / cols), cols
                with figures.figure(folder / f"{part}.png", *grid, (figures.COLUMN_WIDTH, 2.7)) as panels:
                    title = "Points: the mean over seeds. Dashed: the predicted slope."
                    panels[0, 0].figure.suptitle(title, fontsize=8)
                    for axes, sweep in zip(panels.flat, sweeps, strict=False):
                        self._draw(axes, sweep)

    def _draw(self, axes: Any, sweep: Sweep) -> None:
        """The means of each quantity, and a line of the predicted slope through them."""
        all_means = self.measurements.groupby([*_KEYS, "at"])["value"].mean()
        slopes = self.exponents.set_index(_KEYS)["measured"]
        x = np.array(sweep.points, float)
        handles = []
        labels = []
        for place, (name, predicted) in enumerate(sweep.predicted.items()):
            key = sweep.claim, name, sweep.symbol
            means = all_means[key].to_numpy()
            look = figures.look(place) | {"linestyle": "none"}
            line = x**predicted * np.median(means / x**predicted)
            axes.plot(x, line, "--", color=look["color"], linewidth=1)
            handles += axes.plot(x, means, **look)
            labels.append(f"{name}: {slopes[key]:.2f}, predicted {predicted:.2g}")
        axes.set(title=sweep.claim, xlabel=sweep.symbol, ymargin=0.25)
        figures.log_scale(axes, "x", x[-1] / x[0])
        figures.log_scale(axes, "y", 2 * axes.dataLim.ymax / axes.dataLim.minposy)
        figures.legend_below(axes, handles, labels)


def reproduce(
    only: str | None = None,
    *,
    seeds: int = 10,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> Reproduction:
    """Measure the rates that the paper proves, with its own algorithms.

    Args:
        only: ``"estimation"``, ``"bandits"`` or ``"reward-free"``; by default all three.
        seeds: the instances for each point. Intervals need five.
        out: a folder for the reports.
        jobs: worker processes; one for each core by default, and 0 to run in this process.
        progress: whether to show a bar.

    Returns:
        Every measurement, and the fitted exponents.
    """
    parts = SWEEPS if only is None else {only: SWEEPS[checks.one_of(only, "part", SWEEPS)]}
    chosen = range(FIRST_SEED, FIRST_SEED + checks.whole(seeds, "seeds", 1, MAX_RUNS))
    jobs = None if jobs is None else checks.whole(jobs, "jobs")
    if out is not None:
        outputs.check(Path(out).expanduser(), _OUTPUTS)
    sweeps = chain(*parts.values())
    wanted = [(each.measure, each.argument, *run) for each in sweeps for run in product(each.points, chosen)]
    measured = {}
    with closing(workers.locally(_measure, wanted, jobs)) as outcomes:
        for job, outcome in terminal.track(outcomes, "Measurements", len(wanted), 0, progress):
            if isinstance(outcome, BaseException):
                measure, argument, point, _ = job
                raise ValueError(f"{measure.__name__} failed at {argument}={point}: {outcome!r}")
            measured[job] = outcome
    result = Reproduction(parts, chosen, measured)
    if out is not None:
        result.write(out)
    return result


def _measure(job: _Job) -> Measured:
    measure, argument, point, seed = job
    return measure(seed, **{argument: point})


def _verdict(excess: float) -> str:
    if not np.isfinite(excess):
        return "no fit: a mean is zero"
    side = "below" if excess < 0 else "above"
    return "agrees" if abs(excess) <= TOLERANCE else f"{side} by {abs(excess):.2f}"

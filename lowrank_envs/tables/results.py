"""The one table of results, ``FactorLog``: a line for each run, with its levels and what became of it."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ..support.checks import Floats, Ints, require_memory
from ..support.labels import refuse_ids
from .cells import Status, value
from .columns import Log
from .formats import Origin
from .grid import BLANK, Grid, Labels, quoted
from .matrix import Matrix


@dataclass(frozen=True)
class FactorLog:
    """Runs of an experiment with any number of factors.

    Attributes:
        names: the name of each factor.
        levels: for each factor, its levels as text, tried or not.
        entries: (lines, factors), indices into ``levels``; -1 where a pending line leaves a factor blank.
        rewards: the result of each line; NaN unless its status is ``RESULT``.
        status: the ``Status`` of each line.
        weights: how many results each reward is the mean of.
        lines: the number of each line in the file.
        reward_name: the name of the column of results.
        form: what the file holds: ``"log"``, ``"levels"`` or ``"matrix"``. A matrix has a line for each
            cell that is not untried.
        notes: what the reader left out or assumed.
        origin: the file, for ``add_lines``.
        offered: by the name of a factor, those of its levels that stand on an untried line of a log.
    """

    names: Labels
    levels: tuple[Labels, ...]
    entries: Ints
    rewards: Floats
    status: np.ndarray
    weights: Floats
    lines: Ints
    reward_name: str = "result"
    form: str = "log"
    notes: tuple[str, ...] = ()
    origin: Origin | None = field(default=None, repr=False, compare=False)
    offered: dict[str, Labels] = field(default_factory=dict, repr=False, compare=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of levels of each factor."""
        return tuple(map(len, self.levels))

    @property
    def numbers(self) -> tuple[Floats | None, ...]:
        """For each factor, its levels as numbers; None unless they are distinct numbers."""
        found = (np.array([value(level) for level in levels]) for levels in self.levels)
        return tuple(each if len(set(each[np.isfinite(each)])) == len(each) else None for each in found)

    def __str__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        if self.form == "levels":
            return f"a list of levels of {quoted(list(self.names))}: {shape} combinations"
        results = self.weights[self.status == Status.RESULT].sum()
        grid = f"a {shape} matrix" if len(self.names) == 2 else f"{shape} combinations"
        return f"a reward log of {results:,.12g} results in {grid}"

    def means(self) -> Floats:
        """Average the results of each combination.

        Returns:
            An array of the log's shape, with NaN where a combination has no result.
        """
        size = math.prod(self.shape)
        require_memory(24 * size, f"a dense grid of {size:,} means")
        seen = self.status == Status.RESULT
        flat = np.ravel_multi_index(tuple(self.entries[seen].T), self.shape)
        totals = np.bincount(flat, (self.weights * self.rewards)[seen], size)
        with np.errstate(invalid="ignore"):
            return (totals / np.bincount(flat, self.weights[seen], size)).reshape(self.shape)


def squeezed(log: FactorLog) -> FactorLog:
    """The log without its factors of one level, if that leaves a matrix."""
    kept = [factor for factor, size in enumerate(log.shape) if size > 1]
    if log.names[:2] == ("row", "col") and set(kept) <= {0, 1}:
        kept = [0, 1]
    if len(kept) != 2:
        return log
    names, levels = zip(*((log.names[factor], log.levels[factor]) for factor in kept), strict=True)
    return replace(log, names=names, levels=levels, entries=log.entries[:, kept])


class RewardLog:
    """A ``FactorLog`` of two factors, as the estimators of a matrix take it.

    Attributes:
        rows: the row of each reward, as an index into ``row_labels``.
        cols: its column, as an index into ``col_labels``.
        rewards: the rewards.
        weights: how many results each reward is the mean of; None if each is one.
        row_labels: the name of each row, tried or not.
        col_labels: the name of each column.
        shape: the numbers of rows and columns.
        notes: what the reader left out or assumed.
        whole: the same with the lines that have no result, which ``as_log`` returns.
    """

    def __init__(self, whole: FactorLog) -> None:
        log = squeezed(whole)
        seen = log.status == Status.RESULT
        self.rows, self.cols = log.entries[seen].T.copy()
        self.rewards = log.rewards[seen]
        self.weights = None if (log.weights == 1).all() else log.weights[seen]
        self.row_labels, self.col_labels = log.levels
        self.shape = len(self.row_labels), len(self.col_labels)
        self.notes = log.notes
        self.whole = whole

    def __str__(self) -> str:
        return str(squeezed(self.whole))

    def cell_means(self) -> Matrix:
        """Average the results of each cell.

        Returns:
            The matrix of means, with NaN where a cell has no result.
        """
        notes = *self.notes, f"Each cell is the mean of its results in {self}."
        return Matrix(self.whole.means().reshape(self.shape), self.row_labels, self.col_labels, notes)


def as_log(table: Matrix | RewardLog | FactorLog) -> FactorLog:
    """Any table of rewards as a log of factors.

    Args:
        table: what ``read_table`` returned. Rows and columns without labels are numbered from 0.

    Returns:
        Its lines, with those that failed or are pending.
    """
    if not isinstance(table, Matrix):
        return table.whole if isinstance(table, RewardLog) else table
    m, n = table.values.shape
    status = np.isnan(table.values).astype(np.int8) if table.status is None else table.status
    rows, cols = np.nonzero(status != Status.UNTRIED)
    return FactorLog(
        names=("row", "col"),
        levels=(table.row_labels or tuple(map(str, range(m))), table.col_labels or tuple(map(str, range(n)))),
        entries=np.column_stack([rows, cols]),
        rewards=table.values[rows, cols],
        status=status[rows, cols],
        weights=np.ones(len(rows)),
        lines=rows + 1 if table.origin is None else table.origin.cells.lines[rows],
        form="matrix",
        notes=table.notes,
        origin=table.origin,
    )


def to_factor_log(log: Log, form: str = "log") -> FactorLog:
    """A line that has not been run may leave factors blank. An untried one offers the levels it names."""
    size = len(log.body)
    results = log.cells("reward")
    if "reward" not in log.places:
        results = replace(log.body[:, :1], codes=np.full((size, 1), BLANK))
    hint = ": write the result as a number, failed, pending, or nothing if the run is untried"
    rewards = results.numbers(marks=True, hint=hint)[:, 0]
    status = results.statuses[:, 0]
    counts = log.counts(status == Status.RESULT)
    weights = np.ones(size) if counts is None else counts
    status[weights == 0] = Status.UNTRIED
    rewards[weights == 0] = np.nan
    if "out_of" in log.places:
        rewards /= weights
    places = log.columns("row", "col", "factor")
    names = tuple(log.names[place] or str(log.body.columns[place]) for place in places)
    if len(set(names)) < len(names):
        raise ValueError(f"two factors have the same name, among {quoted(names)}")
    others = rewards[:-1][np.isfinite(rewards[:-1])]  # a last line with labels of its own may be their sum
    if np.count_nonzero(others) > 2 and (log.body.codes[:-1, places] != log.body.codes[-1, places]).all():
        is_total = np.isclose(others.sum(), rewards[-1:], rtol=1e-6, atol=0)
        results[-1:].refuse(is_total, "is the total of the lines above: delete its line")
    entries = np.full((size, len(places)), -1)
    levels = []
    offered = {}
    for name, place, column in zip(names, places, entries.T, strict=True):
        named = (log.body.codes[:, place] != BLANK) | (status == Status.RESULT) | (status == Status.FAILED)
        if not named.any():
            raise ValueError(f"the factor {name!r} has no levels")
        column[named, None], labels = log.labels(log.body[named, [place]], name)
        levels.append(labels)
        offered[name] = tuple(labels[at] for at in np.unique(column[named & (status == Status.UNTRIED)]))
    if len(levels) > 1:
        *_, (second, _), (most, name) = sorted(zip(map(len, levels), names, strict=True))
        refuse_ids(f"column {name!r}", size, (most, second))
    kept = ((entries >= 0).all(axis=1) | (status == Status.PENDING)) & (form == "log")
    runs = entries[kept], rewards[kept], status[kept], weights[kept], log.body.lines[kept]
    notes = _status_notes(results, status) if form == "log" else ()
    reward_name = log.name("reward") or FactorLog.reward_name
    return FactorLog(names, tuple(levels), *runs, reward_name, form, notes, offered=offered)


def to_levels(grid: Grid) -> FactorLog:
    """A column for each factor, with its levels below its name."""
    grid[:1].refuse(~grid[:1].filled, "should be the name of a factor")
    return to_factor_log(Log(grid.body, grid.header, {"factor": list(range(len(grid.columns)))}), "levels")


def _status_notes(results: Grid, status: np.ndarray) -> tuple[str, ...]:
    notes = []
    if untried := np.count_nonzero(status == Status.UNTRIED):
        notes.append(f"{untried:,} line(s) have no reward: only their labels are used.")
    for kind, meaning in ((Status.FAILED, "were tried with no result"), (Status.PENDING, "are under way")):
        if marked := results[status == kind]:
            words = quoted([marked.texts[code] for code in marked.used()])
            notes.append(f"{len(marked):,} run(s) {meaning}: {words}.")
    return tuple(notes)

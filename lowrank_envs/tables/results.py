"""Logs of results: one line for each run, with its factors' levels and what became of it."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..support.checks import Floats, Ints, require_memory
from . import cells
from .cells import Status
from .grid import BLANK, Grid, Labels
from .layout import Origin, quoted
from .log import Log, refuse_ids
from .matrix import Matrix

RESULT_NAME = "result"
"""The name of the column of results, where a file has none yet."""


@dataclass(frozen=True)
class FactorLog:
    """Runs of an experiment with any number of factors.

    Attributes:
        names: the name of each factor.
        levels: for each factor, its levels as text, tried or not.
        entries: (lines, factors), indices into ``levels``.
        rewards: the result of each line; NaN unless its status is ``RESULT``.
        status: the ``Status`` of each line.
        weights: how many results each reward is the mean of.
        lines: the number of each line in the file.
        reward_name: the name of the column of results.
        form: what the file holds: ``"log"``, ``"levels"`` or ``"matrix"``. A matrix has a line for each
            cell that is not untried.
        notes: what the reader left out or assumed.
        origin: the file, for ``add_lines``.
    """

    names: Labels
    levels: tuple[Labels, ...]
    entries: Ints
    rewards: Floats
    status: np.ndarray
    weights: Floats
    lines: Ints
    reward_name: str = RESULT_NAME
    form: str = "log"
    notes: tuple[str, ...] = ()
    origin: Origin | None = field(default=None, repr=False, compare=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of levels of each factor."""
        return tuple(map(len, self.levels))

    @property
    def numbers(self) -> tuple[Floats | None, ...]:
        """For each factor, its levels as numbers; None unless they are distinct numbers."""
        found = (np.array([cells.value(level) for level in levels]) for levels in self.levels)
        return tuple(
            values if np.isfinite(values).all() and len(set(values)) == len(values) else None
            for values in found
        )

    def __str__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        if self.form == "levels":
            return f"a list of levels of {quoted(list(self.names))}: {shape} combinations"
        results = self.weights[self.status == Status.RESULT].sum()
        grid = f"a {shape} matrix" if len(self.names) == 2 else f"{shape} combinations"
        return f"a reward log of {results:,.12g} results in {grid}"


@dataclass(frozen=True)
class RewardLog:
    """Rewards seen at entries of a matrix.

    Attributes:
        rows: the row of each reward, as an index into ``row_labels``.
        cols: its column, as an index into ``col_labels``.
        rewards: the rewards.
        row_labels: the name of each row, tried or not.
        col_labels: the name of each column.
        notes: what the reader left out or assumed.
        weights: how many results each reward is the mean of; None if each is one.
        whole: the same with the lines that have no result, which ``as_log`` returns.
    """

    rows: Ints
    cols: Ints
    rewards: Floats
    row_labels: Labels
    col_labels: Labels
    notes: tuple[str, ...] = ()
    weights: Floats | None = None
    whole: FactorLog | None = field(default=None, repr=False, compare=False)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self.row_labels), len(self.col_labels)

    def __str__(self) -> str:
        results = len(self.rewards) if self.weights is None else self.weights.sum()
        return f"a reward log of {results:,.12g} results in a {self.shape[0]} x {self.shape[1]} matrix"

    @classmethod
    def of(cls, table: "Matrix | FactorLog") -> "RewardLog":
        """Take the results of another table.

        Args:
            table: a matrix, or a log in which two factors vary.

        Returns:
            The log of its measured cells.
        """
        log = as_log(table)
        first, second = matrix_sides(log)
        seen = log.status == Status.RESULT
        entries = log.entries[seen]
        weights = None if (log.weights == 1).all() else log.weights[seen]
        labels = log.levels[first], log.levels[second]
        return cls(entries[:, first], entries[:, second], log.rewards[seen], *labels, log.notes, weights, log)

    def cell_means(self) -> Matrix:
        """Average the results of each cell.

        Returns:
            The matrix of means, with NaN where a cell has no result.
        """
        m, n = self.shape
        require_memory(24 * m * n, f"a dense {m:,} x {n:,} matrix")
        flat = self.rows * n + self.cols
        weights = np.ones(len(flat)) if self.weights is None else self.weights
        with np.errstate(invalid="ignore"):
            means = np.bincount(flat, weights * self.rewards, m * n) / np.bincount(flat, weights, m * n)
        note = f"Each cell is the mean of its results in {self}."
        return Matrix(means.reshape(m, n), self.row_labels, self.col_labels, (*self.notes, note))


def matrix_sides(log: FactorLog) -> list[int]:
    """The factors that make the log a matrix, if there are two: one with a single level does not count."""
    if len(log.shape) == 2:
        return [0, 1]
    if log.names[:2] == ("row", "col") and max(log.shape[2:]) == 1:
        return [0, 1]
    return [factor for factor, size in enumerate(log.shape) if size > 1]


def as_log(table: Matrix | RewardLog | FactorLog) -> FactorLog:
    """Any table of rewards as a log of factors.

    Args:
        table: what ``read_table`` returned. Rows and columns without labels are numbered from 0.

    Returns:
        Its lines, with those that failed or are pending.
    """
    if isinstance(table, FactorLog):
        return table
    if isinstance(table, RewardLog):
        return table.whole or _of_results(table)
    m, n = table.values.shape
    status = np.isnan(table.values).astype(np.int8) if table.status is None else table.status
    rows, cols = np.nonzero(status != Status.UNTRIED)
    levels = table.row_labels or tuple(map(str, range(m))), table.col_labels or tuple(map(str, range(n)))
    lines = np.arange(1, m + 1) if table.origin is None else table.origin.cells.lines
    return FactorLog(
        names=("row", "col"),
        levels=levels,
        entries=np.column_stack([rows, cols]),
        rewards=table.values[rows, cols],
        status=status[rows, cols],
        weights=np.ones(len(rows)),
        lines=lines[rows],
        form="matrix",
        notes=table.notes,
        origin=table.origin,
    )


def _of_results(log: RewardLog) -> FactorLog:
    size = len(log.rewards)
    return FactorLog(
        names=("row", "col"),
        levels=(log.row_labels, log.col_labels),
        entries=np.column_stack([log.rows, log.cols]),
        rewards=log.rewards,
        status=np.full(size, Status.RESULT, np.int8),
        weights=np.ones(size) if log.weights is None else log.weights,
        lines=np.arange(1, size + 1),
        notes=log.notes,
    )


def to_factor_log(log: Log) -> FactorLog:
    """An untried line may leave factors blank: it only offers the levels that it names."""
    rewards, status = _results(log)
    weights = log.counts(status == Status.RESULT)
    if weights is None:
        weights = np.ones(len(status))
    status[weights == 0] = Status.UNTRIED
    rewards[weights == 0] = np.nan
    if "out_of" in log.places:
        rewards /= weights
    places = [place for role in ("row", "col", "factor") for place in log.places.get(role, ())]
    names = tuple(log.names[place] or str(log.body.columns[place]) for place in places)
    if len(set(names)) < len(names):
        raise ValueError(f"two factors have the same name, among {quoted(list(names))}")
    entries = np.full((len(status), len(places)), -1)
    levels = []
    for factor, place in enumerate(places):
        column = log.body.cols([place])
        named = (column.codes[:, 0] != BLANK) | (status != Status.UNTRIED)
        if not named.any():
            raise ValueError(f"the factor {names[factor]!r} has no levels")
        codes, labels = log.labels(column.rows(named), names[factor])
        entries[named, factor] = codes[:, 0]
        levels.append(labels)
    sizes = sorted(map(len, levels))
    if len(sizes) > 1:
        longest = log.body.cols([places[list(map(len, levels)).index(sizes[-1])]])
        refuse_ids(longest, sizes[-1], (sizes[-1], sizes[-2]))
    _refuse_total(log, entries, rewards)
    whole = (entries >= 0).all(axis=1)
    return FactorLog(
        names=names,
        levels=tuple(levels),
        entries=entries[whole],
        rewards=rewards[whole],
        status=status[whole],
        weights=weights[whole],
        lines=log.body.lines[whole],
        reward_name=log.name("reward") if "reward" in log.places else RESULT_NAME,
        notes=_status_notes(log, status),
    )


def _refuse_total(log: Log, entries: Ints, rewards: Floats) -> None:
    """A last line with levels all of its own, and the sum of the other results, is no run."""
    others = rewards[:-1][np.isfinite(rewards[:-1])]
    if np.count_nonzero(others) > 2 and not (entries[:-1] == entries[-1]).any():
        is_total = np.isclose(others.sum(), rewards[-1:], rtol=1e-6, atol=0)
        log.cells("reward").rows([-1]).refuse(is_total, "is the total of the lines above: delete its line")


def to_levels(grid: Grid) -> FactorLog:
    """A column for each factor, with its levels below its name."""
    names = grid.row_text(0)
    grid.rows(slice(1)).refuse(grid.codes[:1] == BLANK, "should be the name of a factor")
    log = to_factor_log(Log(grid.rows(slice(1, None)), names, {"factor": list(range(len(names)))}))
    none = np.zeros(0, np.int64)
    return replace(
        log,
        entries=log.entries[none],
        rewards=log.rewards[none],
        status=log.status[none],
        weights=log.weights[none],
        lines=none,
        form="levels",
        notes=(),
    )


def _results(log: Log) -> tuple[Floats, np.ndarray]:
    if "reward" not in log.places:
        return np.full(len(log.body), np.nan), np.full(len(log.body), Status.UNTRIED, np.int8)
    column = log.cells("reward")
    # With no number beside them, words such as "high" and "low" are results that we cannot use.
    status = column.statuses(any_word=bool(np.isfinite(column.values[column.used()]).any()))
    return column.numbers(status)[:, 0], status[:, 0]


def _status_notes(log: Log, status: np.ndarray) -> tuple[str, ...]:
    notes = []
    if untried := np.count_nonzero(status == Status.UNTRIED):
        notes.append(f"{untried:,} line(s) have no reward: only their labels are used.")
    for kind, meaning in ((Status.FAILED, "were tried with no result"), (Status.PENDING, "are under way")):
        if (status == kind).any():
            marked = log.cells("reward").rows(status == kind)
            words = quoted([marked.texts[code] for code in marked.used()])
            notes.append(f"{len(marked):,} run(s) {meaning}: {words}.")
    return tuple(notes)

"""A grid read as a log: one line for each reward or transition, with columns that play named roles."""

from dataclasses import dataclass, replace

import numpy as np

from ..support.checks import Bools, Floats, Ints, require_memory
from .grid import BLANK, Grid
from .matrix import Matrix

ROLES = {
    "rewards": ("row", "col", "reward"),
    "steps": ("state", "action", "reward", "next_state"),
    "pairs": ("state", "next_state"),
    "trajectory": ("state",),
}
OPTIONAL = {"steps": ("terminated",), "trajectory": ("episode",)}
KINDS = ("matrix", *ROLES)
Labels = tuple[str, ...]


@dataclass(frozen=True)
class RewardLog:
    """Rewards seen at entries of a matrix. ``rows`` and ``cols`` index the labels."""

    rows: Ints
    cols: Ints
    rewards: Floats
    row_labels: Labels
    col_labels: Labels
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_labels), len(self.col_labels)

    def __str__(self) -> str:
        return f"a reward log of {len(self.rewards):,} results in a {self.shape[0]} x {self.shape[1]} matrix"

    @classmethod
    def of(cls, matrix: Matrix) -> "RewardLog":
        """One result for each cell that is not blank. Without labels, rows and columns count from 0."""
        rows, cols = np.nonzero(~np.isnan(matrix.values))
        m, n = matrix.values.shape
        row_labels = matrix.row_labels or tuple(map(str, range(m)))
        col_labels = matrix.col_labels or tuple(map(str, range(n)))
        return cls(rows, cols, matrix.values[rows, cols], row_labels, col_labels, matrix.notes)

    def cell_means(self) -> Matrix:
        m, n = self.shape
        require_memory(24 * m * n, f"a dense {m:,} x {n:,} matrix")
        cells = self.rows * n + self.cols
        with np.errstate(invalid="ignore"):
            means = np.bincount(cells, self.rewards, m * n) / np.bincount(cells, minlength=m * n)
        note = f"Each cell is the mean of its results in {self}."
        return Matrix(means.reshape(m, n), self.row_labels, self.col_labels, (*self.notes, note))


@dataclass(frozen=True)
class Pairs:
    """Transitions between labelled states: separate pairs, or the steps of ``n_trajectories`` paths."""

    states: Ints
    next_states: Ints
    labels: Labels
    n_trajectories: int = 0
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        form = {0: "transition pairs", 1: "a trajectory"}.get(self.n_trajectories)
        form = form or f"{self.n_trajectories:,} trajectories"
        return f"{form}: {len(self.states):,} transitions between {len(self.labels):,} states"


@dataclass(frozen=True)
class Steps:
    """Logged (state, action, reward, next state) steps."""

    states: Ints
    actions: Ints
    rewards: Floats
    next_states: Ints
    terminated: Bools
    labels: Labels
    action_labels: Labels
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        sizes = f"{len(self.labels):,} states and {len(self.action_labels):,} actions"
        return f"a log of {len(self.states):,} steps with {sizes}"


def to_log(body: Grid, kind: str, places: dict[str, int]) -> RewardLog | Pairs | Steps:
    """``places`` gives the column of each role."""
    if not len(body.codes):
        raise ValueError("it has a header but no data")

    def cells(*roles: str) -> Grid:
        return body.cols([places[role] for role in roles])

    if kind == "rewards":
        return _rewards(cells("row"), cells("col"), cells("reward"))
    if kind == "trajectory":
        return _trajectories(cells("state"), cells("episode") if "episode" in places else None)
    ended = np.zeros((len(body.codes), 1))
    if "terminated" in places:
        ended = np.where(cells("terminated").codes == BLANK, 0, cells("terminated").numbers())
        cells("terminated").refuse((ended != 0) & (ended != 1), "should be 0, 1, true or false")
    ends = cells("state", "next_state")
    unnamed = (ends.codes == BLANK) & (ended == 1)  # where an episode ends, the next state does not matter
    moves, labels = _states(replace(ends, codes=np.where(unnamed, ends.codes[:, :1], ends.codes)))
    if kind == "pairs":
        return Pairs(moves[:, 0], moves[:, 1], labels)
    actions, action_labels = cells("action").labels("action")
    _refuse_ids(cells("action"), len(action_labels), (len(labels), len(action_labels)))
    rewards = cells("reward").numbers()
    cells("reward").refuse(np.isnan(rewards), "is not a reward: each step needs one")
    return Steps(
        moves[:, 0], actions[:, 0], rewards[:, 0], moves[:, 1], ended[:, 0] == 1, labels, action_labels
    )


def _rewards(row_cells: Grid, col_cells: Grid, reward_cells: Grid) -> RewardLog:
    rewards = reward_cells.numbers()[:, 0]
    (rows, row_labels), (cols, col_labels) = row_cells.labels("row"), col_cells.labels("col")
    shape = len(row_labels), len(col_labels)
    _refuse_ids(row_cells if shape[0] > shape[1] else col_cells, max(shape), shape)
    seen = ~np.isnan(rewards)
    notes = () if seen.all() else (f"{(~seen).sum():,} line(s) have no reward: only their labels are used.",)
    return RewardLog(rows[seen, 0], cols[seen, 0], rewards[seen], row_labels, col_labels, notes)


def _states(cells: Grid) -> tuple[Ints, Labels]:
    states, labels = cells.labels("state")
    _refuse_ids(cells, len(labels), (len(labels), len(labels)))
    return states, labels


def _trajectories(state_cells: Grid, episode_cells: Grid | None) -> Pairs:
    states, labels = _states(state_cells)
    episodes = (
        np.zeros(len(states), int) if episode_cells is None else episode_cells.labels("episode")[0][:, 0]
    )
    order = np.argsort(episodes, kind="stable")  # the lines of different episodes may be interleaved
    path, joined = states[order, 0], np.diff(episodes[order]) == 0
    if not joined.any():
        raise ValueError("a trajectory needs at least two states")
    return Pairs(path[:-1][joined], path[1:][joined], labels, int(episodes.max()) + 1)


def _refuse_ids(cells: Grid, distinct: int, shape: tuple[int, int]) -> None:
    """Labels that hardly repeat are line ids: nothing can be learned, and the matrix would be huge."""
    if 2 * distinct > len(cells.codes):
        require_memory(
            8 * shape[0] * shape[1],
            f"column {' or '.join(map(str, cells.columns))} looks like unique ids ({distinct:,} labels on "
            f"{len(cells.codes):,} lines): their {shape[0]:,} x {shape[1]:,} matrix",
        )

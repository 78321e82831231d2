"""Logs of transitions: pairs, trajectories, and steps with actions and rewards."""

from dataclasses import dataclass, replace

import numpy as np

from ..support.checks import Bools, Floats, Ints
from . import roles
from .grid import BLANK, Grid, Labels
from .log import Log, refuse_ids
from .times import order_in_time


@dataclass(frozen=True)
class Pairs:
    """Transitions between labelled states: separate pairs, or the steps of trajectories.

    Attributes:
        states: where each transition starts, as an index into ``labels``.
        next_states: where it ends.
        labels: the name of each state.
        n_trajectories: how many trajectories they came from; 0 for separate pairs.
        notes: what the reader left out or assumed.
        weights: how often each transition happened; None if the log has no counts.
    """

    states: Ints
    next_states: Ints
    labels: Labels
    n_trajectories: int = 0
    notes: tuple[str, ...] = ()
    weights: Floats | None = None

    def __str__(self) -> str:
        form = {0: "transition pairs", 1: "a trajectory"}.get(self.n_trajectories)
        form = form or f"{self.n_trajectories:,} trajectories"
        return f"{form}: {_total(self):,.12g} transitions between {len(self.labels):,} states"


@dataclass(frozen=True)
class Steps:
    """Logged (state, action, reward, next state) steps.

    Attributes:
        states: where each step starts, as an index into ``labels``.
        actions: its action, as an index into ``action_labels``.
        rewards: its reward.
        next_states: where it ends.
        terminated: whether it ends its episode. A time limit is no end.
        labels: the name of each state.
        action_labels: the name of each action.
        notes: what the reader left out or assumed.
        weights: how often each step happened; None if the log has no counts.
    """

    states: Ints
    actions: Ints
    rewards: Floats
    next_states: Ints
    terminated: Bools
    labels: Labels
    action_labels: Labels
    notes: tuple[str, ...] = ()
    weights: Floats | None = None

    def __str__(self) -> str:
        sizes = f"{len(self.labels):,} states and {len(self.action_labels):,} actions"
        return f"a log of {_total(self):,.12g} steps with {sizes}"


def _total(moves: Pairs | Steps) -> float:
    return len(moves.states) if moves.weights is None else float(moves.weights.sum())


def to_pairs(log: Log) -> Pairs:
    moves, labels = _states(log, log.cells("state", "next_state"))
    return Pairs(moves[:, 0], moves[:, 1], labels, weights=log.counts())


def to_steps(log: Log) -> Steps:
    ended = _flags(log, "terminated")
    if "terminated" in log.places and "termin" not in roles.plain(log.name("terminated")):
        ended &= ~_flags(log, "truncated")  # `done` is also set at a time limit
    cells = log.cells("state", "next_state")
    # Where an episode ends the next state does not matter, and may be missing.
    states, next_states = cells.codes.T
    unnamed = ended & np.isnan(cells.values[next_states]) & ~np.isin(next_states, states)
    cells = replace(cells, codes=np.column_stack([states, np.where(unnamed, states, next_states)]))
    moves, labels = _states(log, cells)
    actions, action_labels = log.labels(log.cells("action"), "action")
    refuse_ids(log.cells("action"), len(action_labels), (len(labels), len(action_labels)))
    rewards = log.cells("reward").numbers()
    log.cells("reward").refuse(np.isnan(rewards), "is not a reward: each step needs one")
    return Steps(
        moves[:, 0], actions[:, 0], rewards[:, 0], moves[:, 1], ended, labels, action_labels, (), log.counts()
    )


def to_trajectories(log: Log) -> Pairs:
    """The steps within each episode, in order of time. A line with no state breaks its trajectory."""
    cells = log.cells("state")
    known = cells.codes[:, 0] != BLANK
    if not cells.wordy().any():  # among numbers, NA is no label
        known = ~np.isnan(cells.values[cells.codes[:, 0]])
    states = np.full(len(cells), -1)
    found, labels = _states(log, cells.rows(known))
    states[known] = found[:, 0]
    episodes = _episodes(log)
    order = _order(log, episodes)
    path = states[order]
    joined = (np.diff(episodes[order]) == 0) & (path[:-1] >= 0) & (path[1:] >= 0)
    if not joined.any():
        raise ValueError("a trajectory needs at least two states")
    notes = []
    if (np.diff(order)[joined] < 0).any():
        notes.append(f"Put the lines in order of {log.name('time')!r}.")
    if not known.all():
        notes.append(f"{np.count_nonzero(~known):,} line(s) have no state: each breaks its trajectory.")
    return Pairs(path[:-1][joined], path[1:][joined], labels, int(episodes.max()) + 1, tuple(notes))


def _episodes(log: Log) -> Ints:
    """The number of each line's episode. A user's sessions are told apart by both columns."""
    episodes = np.zeros(len(log.body), np.int64)
    for place in log.places.get("episode", ()):
        codes, labels = log.body.cols([place]).labels("episode", verbatim=True)
        episodes = np.unique(episodes * len(labels) + codes[:, 0], return_inverse=True)[1]
    return episodes


def _order(log: Log, episodes: Ints) -> Ints:
    places = log.places.get("time", [])
    orders = [order_in_time(log.body.cols([place]), log.names[place], episodes) for place in places]
    if any(not np.array_equal(order, orders[0]) for order in orders):
        rivals = " and ".join(repr(log.names[place]) for place in places)
        raise ValueError(f"{rivals} put the lines in different orders: choose with --columns time=NAME")
    return orders[0] if orders else np.argsort(episodes, kind="stable")


def _flags(log: Log, role: str) -> Bools:
    if role not in log.places:
        return np.zeros(len(log.body), bool)
    cells = log.cells(role)
    answers = {"yes": 1.0, "no": 0.0, "": 0.0}
    values = cells.values.copy()
    for code in cells.used().tolist():
        values[code] = answers.get(cells.texts[code].lower(), values[code])
    flags = values[cells.codes]
    cells.refuse((flags != 0) & (flags != 1), "should be 0, 1, true or false")
    return flags[:, 0] == 1


def _states(log: Log, cells: Grid) -> tuple[Ints, Labels]:
    if not len(cells):
        raise ValueError("it names no state")
    states, labels = log.labels(cells, "state")
    refuse_ids(cells, len(labels), (len(labels), len(labels)))
    return states, labels

"""Logs of transitions: pairs, trajectories, journeys, and steps with actions and rewards."""

import re
import warnings
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..support.checks import Bools, Floats, Ints
from ..support.labels import refuse_ids
from . import roles
from .columns import Log
from .grid import BLANK, Grid, Labels, quoted

ARROW = re.compile(r"[-=]*>+(?!=)|→")  # parts the states of a journey that is written in one cell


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
        total = len(self.states) if self.weights is None else self.weights.sum()
        return f"{form}: {total:,.12g} transitions between {len(self.labels):,} states"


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
        episodes: the number of each step's episode, if the log tells them apart. The steps then come episode
            by episode, in order of time.
        truncated: whether a time limit cut the episode after the step; None if the log does not say.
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
    episodes: Ints | None = None
    truncated: Bools | None = None

    def __str__(self) -> str:
        sizes = f"{len(self.labels):,} states and {len(self.action_labels):,} actions"
        total = len(self.states) if self.weights is None else self.weights.sum()
        return f"a log of {total:,.12g} steps with {sizes}"


def to_pairs(log: Log) -> Pairs:
    moves, labels = _states(log, log.cells("state", "next_state"))
    return Pairs(moves[:, 0], moves[:, 1], labels, weights=log.counts())


def to_journeys(log: Log) -> Pairs:
    """The moves within cells such as ``ad > mail > buy``."""
    cells = log.cells("path")
    stops = {code: ARROW.split(cells.texts[code]) for code in cells.used().tolist()}
    paths = [stops[code] for code in cells.codes[:, 0].tolist()]
    sizes = [len(path) - 1 for path in paths]
    if not any(sizes):
        raise ValueError(f"{log.name('path')!r} has no journey of two states, such as a > b")
    pairs = (pair for path in paths for pair in pairwise(path))
    grid = Grid.of(zip(cells.lines.repeat(sizes).tolist(), pairs, strict=True))
    moves, labels = _states(log, replace(grid, columns=cells.columns.repeat(2)))
    counts = log.counts()
    return Pairs(moves[:, 0], moves[:, 1], labels, weights=None if counts is None else counts.repeat(sizes))


def to_trajectories(log: Log) -> Pairs:
    """The steps within each episode, in order of time. A line with no state breaks its trajectory."""
    cells = log.cells("state")
    known = (cells.filled if cells.wordy.any() else np.isfinite(cells.values))[:, 0]  # NA is no number
    states = np.full(len(cells), -1)
    states[known, None], labels = _states(log, cells[known])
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


def to_steps(log: Log) -> Steps:
    episodes = None
    if "episode" in log.places or "next_state" not in log.places:
        log, episodes = _by_episode(log)
    cut = _flags(log, "truncated")
    ended = _flags(log, "terminated")
    if "termin" not in roles.plain(log.name("terminated")):
        ended &= ~cut  # `done` is also set at a time limit
    cells = log.cells("state", "next_state")
    kept = np.ones(len(ended), bool)
    notes: list[str] = []
    if episodes is not None and "next_state" not in log.places:
        cells, ended, kept, notes = _next_lines(log, episodes, ended, cut)
    # Where an episode ends the next state does not matter, and may be missing.
    states, next_states = cells.codes.T
    unnamed = ended & np.isnan(cells.values[:, 1]) & ~np.isin(next_states, states[states != BLANK])
    next_states[unnamed] = states[unnamed]
    moves, labels = _states(log, cells[kept])
    log = replace(log, body=log.body[kept])
    actions, action_labels = log.labels(log.cells("action"), "action")
    refuse_ids(f"column {log.name('action')!r}", len(actions), (len(action_labels), len(labels)))
    rewards = log.cells("reward").numbers()
    log.cells("reward").refuse(np.isnan(rewards), "is not a reward: each step needs one")
    columns = moves[:, 0], actions[:, 0], rewards[:, 0], moves[:, 1], ended[kept]
    numbers = None if episodes is None else np.unique(episodes[kept], return_inverse=True)[1]
    truncated = cut[kept] if "truncated" in log.places else None
    return Steps(*columns, labels, action_labels, tuple(notes), log.counts(), numbers, truncated)


def _by_episode(log: Log) -> tuple[Log, Ints]:
    """The steps in order of episode and time, and the episode of each. A new one starts after any end."""
    stops = _flags(log, "terminated") | _flags(log, "truncated")
    episodes = _episodes(log) if "episode" in log.places else np.cumsum(stops) - stops
    try:
        order = _order(log, episodes)
    except ValueError:
        if "next_state" not in log.places:
            raise
        order = np.argsort(episodes, kind="stable")  # each line stands alone, so its time is not needed
    if "episode" not in log.places and (np.diff(order) < 0).any():
        raise ValueError(f"it is not in order of {log.name('time')!r}: sort it, or add a column 'episode'")
    starts = (np.diff(episodes[order]) != 0) | stops[order[:-1]]
    log = replace(log, body=log.body[order])
    if "next_state" not in log.places and "step" in roles.plain(log.name("time")):
        numbers = log.cells("time")[:, :1]
        gaps = np.diff(numbers.numbers()[:, 0])
        skips = ~starts & (gaps > gaps[~starts].min(initial=np.inf))
        numbers[1:].refuse(skips, "follows missing steps: add them, or a column 'next_state'")
    return log, np.append(0, np.cumsum(starts))


def _next_lines(log: Log, episodes: Ints, ended: Bools, cut: Bools) -> tuple[Grid, Bools, Bools, list[str]]:
    """Each state beside that of its episode's next line; the ends; the lines that are whole steps; notes."""
    last = np.diff(episodes, append=-1) != 0
    cells = log.cells("state", "state")
    cells.codes[:, 1] = np.where(last, BLANK, np.roll(cells.codes[:, 0], -1))
    notes = []
    if "terminated" not in log.places:
        ended = last & ~cut
        notes.append("It has no column 'terminated', so each episode is taken to end with its last line.")
    # A last line with no action only says where the step before it led.
    arrivals = last & np.isnan(log.cells("action", "reward").values).all(axis=1)
    ended = ended | (np.roll(ended & arrivals, -1) & ~last)
    unknown = last & ~ended & ~arrivals
    if unknown.any():
        notes.append(f"Left out the last step of {unknown.sum():,} unfinished episode(s): no next state.")
    return cells, ended, ~unknown & ~arrivals, notes


def _flags(log: Log, role: str) -> Bools:
    cells = log.cells(role)
    answers = {"yes": 1.0, "no": 0.0, "": 0.0}
    values = cells.text_values.copy()
    for code in cells.used().tolist():
        values[code] = answers.get(cells.texts[code].lower(), values[code])
    cells.refuse(~np.isin(values[cells.codes], (0, 1)), "should be 0, 1, true or false")
    return values[cells.codes].sum(axis=1) > 0


def _states(log: Log, cells: Grid) -> tuple[Ints, Labels]:
    if not len(cells):
        raise ValueError("it has no transition between known states")
    states, labels = log.labels(cells, "state")
    refuse_ids(f"column {cells.columns[0]}", len(cells), (len(labels), len(labels)))
    return states, labels


def _episodes(log: Log) -> Ints:
    """Each line's episode, numbered as they appear. A user's sessions are told apart by both columns."""
    cells = log.cells("episode")
    cells.refuse(~cells.filled & ("next_state" not in log.places), "names no episode")
    episodes = np.zeros(len(cells), np.int64)
    for codes in cells.codes.T:
        _, first, which = np.unique(episodes * len(cells.texts) + codes, True, True)
        episodes = first.argsort().argsort()[which]
    return episodes


def _order(log: Log, episodes: Ints) -> Ints:
    """The lines, one episode after another and each in order of time. All readings of it must agree."""
    names = quoted([log.names[place] for place in log.columns("time")])
    advice = f"or keep the file's order with --skip {names}"
    filed = np.argsort(episodes, kind="stable")
    joined = np.diff(episodes[filed]) == 0
    orders = []
    for times in (times for place in log.columns("time") for times in _times(log.body[:, [place]], advice)):
        # Lines of equal time keep the file's order, forwards or backwards, if the file has one.
        steps = np.diff(times[filed])[joined]
        direction = 1 if (steps >= 0).all() else -1
        orders.append(np.lexsort((direction * np.arange(len(times)), times, episodes)))
        if (direction * steps < 0).any() and (np.diff(times[orders[-1]])[joined] == 0).any():
            raise ValueError(
                f"{names} repeats and is out of order, as if there were several trajectories: "
                f"name the column that tells them apart with --columns episode=NAME, {advice}"
            )
    if any(not np.array_equal(order, orders[0]) for order in orders):
        if len(log.columns("time")) > 1:
            raise ValueError(f"{names} put the lines in different orders: choose with --columns time=NAME")
        raise ValueError(f"the day or the month may come first in {names}: write 2026-03-30, {advice}")
    return orders[0] if orders else filed


def _times(column: Grid, advice: str) -> list[np.ndarray]:
    """The time of each line, in each way that all can be read: as numbers, ISO dates, day or month first."""
    column.refuse(np.isnan(column.values), f"is no time: fill it in, {advice}")
    if not column.wordy.any():
        return [column.numbers()[:, 0]]
    import pandas as pd

    used, lines = np.unique(column.codes[:, 0], return_inverse=True)
    read = partial(pd.to_datetime, [column.texts[code] for code in used], errors="coerce", utc=True)
    with warnings.catch_warnings(action="ignore"):
        readings: list[Any] = [read(format="ISO8601")]
        if readings[0].hasnans:
            readings = [read(dayfirst=False), read(dayfirst=True)]
    unread = min((reading.isna() for reading in readings), key=np.sum)
    column.refuse(unread[lines], f"is no date like the others: write it as 2026-03-30, {advice}")
    return [reading.asi8[lines] for reading in readings if not reading.hasnans]

"""Trajectories as users hold them, as pairs of states; where they end, and how much their pairs overlap."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.labels import MISSING

from .counts import ENOUGH, pair_keys

_FALSE_ENDS = 0.01  # the most states that chance may be expected to pass off as ends
_FEWEST_ENDINGS = 2  # one is just where a recording stopped
_BARELY_LEFT = 3  # departures, which chance could well have made none
_CLEAR_OF_A_MISS = 10  # times the arrivals for each departure of a state that was barely left


def as_paths(trajectories: Any) -> list[Any]:
    """One sequence of states, a collection of them or the rows of a table, as a list of sequences."""
    if isinstance(trajectories, dict):
        trajectories = list(trajectories.values())
    elif hasattr(trajectories, "ngroups"):  # a column grouped by pandas
        trajectories = [group for _, group in trajectories]
    elif isinstance(trajectories, Iterator):
        trajectories = list(trajectories)
    if not hasattr(trajectories, "__len__") or isinstance(trajectories, str | bytes | set | frozenset):
        raise ValueError(f"a trajectory must be a sequence of states, but got {type(trajectories).__name__}")
    if getattr(trajectories, "ndim", 1) == 2:
        if trajectories.shape[1] == 1:
            return [trajectories.squeeze(1)]
        trajectories = np.asanyarray(trajectories)
    if not len(trajectories) or not np.ndim(next(_present(trajectories), 0)):
        return [trajectories]
    paths = list(_present(trajectories))
    if any(np.ndim(path) != 1 for path in paths):
        raise ValueError("each trajectory must be a sequence of states")
    return paths


def _present(items: Any) -> Iterator[Any]:
    """The items that are not None or NaN, which is how pandas marks a group with no trajectory."""
    return (item for item in items if item is not None and not (isinstance(item, float) and np.isnan(item)))


def joined(paths: list[Ints]) -> Ints:
    """The paths as one, with a missing state between each two."""
    if len(paths) == 1:
        return paths[0]
    ends = np.cumsum([len(path) for path in paths[:-1]])
    return np.insert(np.concatenate(paths), ends, MISSING)


def pairs(path: Ints, lag: int, is_end: Bools | None = None) -> tuple[Ints, Ints]:
    """Each state and the one ``lag`` steps later, unless a missing state lies between them.

    A journey that has reached an end is still there, however many steps later.
    """
    if path.min(initial=0) != MISSING and is_end is None:
        return path[:-lag], path[lag:]
    gaps = np.append(np.flatnonzero(path == MISSING), len(path))
    times = np.flatnonzero(path != MISSING)
    last = gaps[np.searchsorted(gaps, times)] - 1
    kept = times + lag <= last
    if is_end is not None:
        kept |= is_end[path[last]] & (times < last)
    return path[times[kept]], path[np.minimum(times + lag, last)[kept]]


def find_ends(departures: Floats, arrivals: Floats) -> Bools:
    """Whether each state was never left, although it had too many ``arrivals`` for that to be chance.

    If a share h of the visits to another state goes no further, m visits all do so with probability hᵐ, which
    shows how many arrivals are needed. Where some states were only just left, after nearly as many arrivals,
    the data are lopsided, and one that was never left is just the next of that kind.
    """
    left = departures > 0
    stopping = (np.maximum(arrivals - departures, 0) + 0.5) / (np.maximum(arrivals, departures) + 1)
    barely = left & (departures <= _BARELY_LEFT) & (arrivals > _BARELY_LEFT * departures)
    near_miss = (arrivals[barely] / departures[barely]).max(initial=0)
    candidates = ~left & (arrivals >= max(_FEWEST_ENDINGS, _CLEAR_OF_A_MISS * near_miss))
    for enough in np.unique(arrivals[candidates]):
        if enough >= ENOUGH or (stopping[left] ** enough).sum() < _FALSE_ENDS:
            return candidates & (arrivals >= enough)
    return np.zeros(len(departures), bool)


def overlap(states: Ints, next_states: Ints, size: int, lag: int) -> Floats:
    """How many of each row's pairs make one independent sample, from 1 to ``lag``.

    A pair that keeps recurring within ``lag`` steps is one sample for each ``lag`` steps that this lasts.
    """
    keys = pair_keys(states, next_states, size)
    times = np.argsort(keys, kind="stable")
    begins = (np.diff(keys[times], prepend=-1) > 0) | (np.diff(times, prepend=0) >= lag)
    first = times[begins]
    last = times[np.roll(begins, -1)]
    samples = np.bincount(states[first], 1 + (last - first) // lag, size)
    return np.maximum(np.bincount(states, minlength=size), 1) / np.maximum(samples, 1)

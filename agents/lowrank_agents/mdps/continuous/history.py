"""Every step that was observed, with each observation stored once."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints

from .neighbours import Singles

_INSPECTED = 1 << 14  # observations that are enough to tell their bulk, and whether they repeat
_TAIL = 0.01  # the share of readings on each side that may be outliers
_FAR = 3.0  # ranges of the other readings; for normal ones, 16 deviations from the mean
_LEAST_REPEATS = 4  # of an observation on average


def _bulk(values: Any) -> Any:
    """The least and the largest of each column, but for its tails."""
    some = values[:: 1 + len(values) // _INSPECTED]
    tail = int(_TAIL * len(some)) + (len(some) > 20)
    return np.sort(some, axis=0)[[tail, -1 - tail]]


class LoggedSteps(NamedTuple):
    """n steps among m observations of d numbers.

    Attributes:
        origin: (d,), from the first step.
        observations: (m, d), less the origin, so that float32 loses nothing to an offset.
        sources: (n,), the row of ``observations`` that each step left.
        targets: (n,), the row that it reached.
        actions: (n,) numbers, or (n, k) vectors.
        rewards: (n,).
        terminated: (n,).
        truncated: (n,), whether a time limit is known to have cut the episode there.
        allowed: (n, A), the actions that the environment offered.
    """

    origin: Floats
    observations: Singles
    sources: Ints
    targets: Ints
    actions: Any
    rewards: Floats
    terminated: Bools
    truncated: Bools
    allowed: Bools

    def select(self, chosen: Any) -> "LoggedSteps":
        """Some of the steps, by a slice or by indices, among the same observations."""
        return LoggedSteps(self.origin, self.observations, *(column[chosen] for column in self[2:]))

    @property
    def states(self) -> Floats:
        """(n, d), the observation that each step left."""
        return self.origin + self.observations[self.sources]

    @property
    def next_states(self) -> Floats:
        """(n, d), the one that it reached."""
        return self.origin + self.observations[self.targets]

    def without_outliers(self) -> "LoggedSteps":
        """The steps but those with a reading far outside all others, unless their reward is unusual too."""
        low, high = _bulk(self.observations)
        excess = np.maximum(low - self.observations, self.observations - high)
        wild = ((excess > _FAR * (high - low)) & (high > low)).any(axis=1)
        unusual = self.rewards != self.rewards.clip(*_bulk(self.rewards))
        kept = ~(wild[self.sources] | wild[self.targets]) | unusual
        return self.select(kept | ~kept.any())

    def are_indifferent(self) -> bool:
        """Whether all policies have earned alike so far."""
        return not np.ptp(self.rewards) and not (self.terminated.any() and self.rewards[0])

    def are_discrete(self) -> bool:
        """Whether the observations are whole numbers, or repeat exactly."""
        return not (self.observations % 1).any() or self.repeat_exactly()

    def repeat_exactly(self) -> bool:
        """Whether the observations seem to be a finite set."""
        rows = self.observations[-_INSPECTED:]
        return len({row.tobytes() for row in rows}) <= len(rows) / _LEAST_REPEATS

    def episodes(self) -> Ints:
        """(n,), the episode of each step. One begins wherever a step leaves a row that no step reached."""
        roots = np.arange(len(self.observations))
        going = ~(self.terminated | self.truncated)
        roots[self.targets[going]] = self.sources[going]
        while (roots != roots[roots]).any():
            roots = roots[roots]
        return np.unique(roots[self.sources], return_inverse=True)[1]


class History:
    """A log that grows in constant time for each step. Its masks speak of ``n_choices`` actions."""

    saved: ClassVar = {"origin": "origin", "columns": "columns"}
    transient = ("_buffers", "_lengths", "_rows")

    def __init__(self, n_choices: int) -> None:
        self.n_choices = n_choices
        self.origin: Any = None
        self._buffers: dict[str, np.ndarray] = {}
        self._lengths: dict[str, int] = {}
        self._rows: dict[bytes, list[int]] = {}  # where episodes stand, by the observation

    def __len__(self) -> int:
        return self._lengths.get("rewards", 0)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The fields of ``LoggedSteps`` that grow, by name."""
        return {name: buffer[: self._lengths[name]] for name, buffer in self._buffers.items()}

    @columns.setter
    def columns(self, columns: dict[str, np.ndarray]) -> None:
        self._buffers = dict(columns)
        self._lengths = {name: len(column) for name, column in columns.items()}
        self._rows = {}
        if columns:
            steps = self.first()
            for row in np.setdiff1d(steps.targets[~(steps.terminated | steps.truncated)], steps.sources):
                self._rows.setdefault(steps.observations[row].tobytes(), []).append(row)

    def first(self, count: int | None = None) -> LoggedSteps:
        """All steps or the first ``count``, at least one, and the observations up to there."""
        steps = LoggedSteps(self.origin, **self.columns).select(slice(count))
        return steps._replace(observations=steps.observations[: steps.targets[-1] + 1])

    def add(self, samples: Transitions) -> None:
        """Append checked steps."""
        count, size = samples.states.shape
        checks.require_memory((len(self) + count) * (12 * size + 200), f"{len(self) + count:,} steps")
        if self.origin is None:
            first = samples.states[0], samples.next_states[0]  # the smaller, in case one is an outlier
            self.origin = np.where(np.abs(first[0]) <= np.abs(first[1]), *first)
        pairs = np.stack([samples.states, samples.next_states], axis=1) - self.origin
        observations = pairs.reshape(-1, size).astype(np.float32)
        rows, is_new = self._number(observations, samples.terminated | samples.truncated)
        masks = samples.allowed if samples.allowed.size else np.ones((count, self.n_choices), bool)
        outcomes = samples.actions, samples.rewards, samples.terminated, samples.truncated, masks
        columns = observations[is_new], rows[0::2], rows[1::2], *outcomes
        for name, values in zip(LoggedSteps._fields[1:], columns, strict=True):
            start = self._lengths.get(name, 0)
            end = self._lengths[name] = start + len(values)
            buffer = self._buffers.get(name, values[:0])
            if end > len(buffer):
                buffer = self._buffers[name] = np.resize(buffer, (end + end // 2, *values.shape[1:]))
            buffer[start:end] = values

    def _number(self, observations: Singles, ended: Bools) -> tuple[Ints, Bools]:
        """The row of each observation, where sources and targets alternate, and whether the row is new."""
        rows = np.empty(len(observations), np.int64)
        is_new = np.zeros(len(observations), bool)
        length = self._lengths.get("observations", 0)
        for place, observation in enumerate(observations):
            key = observation.tobytes()
            if place % 2 == 0 and key in self._rows:
                rows[place] = self._rows[key].pop()
                if not self._rows[key]:
                    del self._rows[key]
                continue
            if place % 2 and not ended[place // 2]:
                self._rows.setdefault(key, []).append(length)
            rows[place] = length
            is_new[place] = True
            length += 1
        return rows, is_new

"""Bandits whose mean rewards form a matrix, or a grid of factors: pick an entry, or a column for a row."""

import math
import os
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ..base import LowRankEnv
from ..render import PullMap
from ..support import checks, factors
from ..support.checks import Floats, Ints
from ..support.spaces import one_hot_vectors
from . import noise as noises
from .families import draw_loadings
from .reward_matrix import DenseMeans, Means, from_factors

Labels = tuple[str, ...] | None
_OBSERVATION = np.ones(1, np.float32)


class MatrixBandit(LowRankEnv):
    """What both bandits share: the instance, the noise and the regret.

    Args:
        shape: (rows, columns), or the number of levels of each of any number of factors.
        rank: the rank of the random instance; with more than two factors, its CP rank.
        family: ``"gaussian"``, ``"mixture"`` (means in [0, 1]) or ``"homogeneous"``.
        noise: ``"gaussian"``, ``"uniform"`` (bounded), ``"student"`` (heavy tails), ``"lognormal"`` (a
            skewed factor on the mean), ``"bernoulli"`` or ``"poisson"``.
        noise_std: the standard deviation of the noise or, if log-normal, of its logarithm. Bernoulli and
            Poisson noise take theirs from the mean.
        instance_seed: draws the instance; ``reset(seed=...)`` seeds noise only.
        gap: how far the best entry stands above the second, in the homogeneous family.
        means: your own means in place of random ones: an array, a data frame or the path of a table.
        labels: whether that table's first row and column are labels; left out, the file decides.
        render_mode: ``"rgb_array"`` or None. More than two factors are shown folded into a matrix.
    """

    def __init__(
        self,
        shape: tuple[int, ...] = (40, 60),
        rank: int = 2,
        family: str = "gaussian",
        noise: str = "gaussian",
        noise_std: float = 0.1,
        instance_seed: int = 0,
        gap: float | None = None,
        means: ArrayLike | str | os.PathLike[str] | None = None,
        labels: bool | None = None,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        self.noise = checks.one_of(noise, "noise", noises.NOISES)
        self.noise_std = checks.number(noise_std, "noise_std")
        self.row_labels: Labels = None
        self.col_labels: Labels = None
        self.matrix: Means
        if means is None:
            self.shape = factors.checked_shape(shape)
            loadings = draw_loadings(family, self.shape, rank, gap, instance_seed)
            self.matrix = from_factors(*factors.fold(loadings))
        else:
            table, self.row_labels, self.col_labels = _own_means(means, labels)
            self.shape = table.shape
            self.matrix = DenseMeans(table.reshape(factors.folded_shape(self.shape)))
        self.best_mean = float(self.matrix.row_best.max())
        if noise in ("bernoulli", "poisson"):
            noises.require_support(noise, self.matrix.lowest, self.best_mean)
        self.regret = 0.0
        self._episode_regret = 0.0
        self._map = PullMap(self.matrix) if render_mode else None

    @property
    def means(self) -> Floats:
        """The ground truth, read-only."""
        table = self.matrix.to_dense().reshape(self.shape)
        table.flags.writeable = False
        return table

    def _start(self) -> tuple[Any, dict[str, Any]]:
        self._episode_regret = 0.0
        return self._observe(), {"regret": 0.0}

    def _observe(self) -> Any:
        raise NotImplementedError

    def _rewards(self, means: Any, size: tuple[int, ...] | None) -> Any:
        return noises.draw(self._np_random or self.np_random, self.noise, self.noise_std, means, size)

    def _step(self, arm: int, best: float) -> tuple[Any, float, bool, bool, dict[str, float]]:
        if not self.has_reset:
            raise gym.error.ResetNeeded("call reset() before step()")
        mean = self.matrix.of_arm(arm)
        reward = self._rewards(mean, None)
        self.n_samples += 1
        self.regret += best - mean
        self._episode_regret += best - mean
        if self._map is not None:
            self._map.add(*divmod(arm, self.matrix.shape[1]))
        return self._observe(), reward, False, False, {"regret": self._episode_regret}

    def serve(self, arms: Ints, best: Floats | float) -> tuple[Floats, Floats]:
        """Pull checked arms: the core of every batched path.

        Args:
            arms: flat positions in the grid.
            best: the mean, or one for each arm, against which regret is counted.

        Returns:
            The rewards and the regrets.
        """
        means = self.matrix.of_arms(arms)
        regrets = best - means
        self.n_samples += arms.size
        self.regret += regrets.item() if arms.size == 1 else float(regrets.sum())
        if self._map is not None:
            self._map.add(*divmod(arms, self.matrix.shape[1]))
        return self._rewards(means, arms.shape), regrets


class LowRankBandit(MatrixBandit):
    """``LowRankBandit-v0``: action ``np.ravel_multi_index(entry, shape)`` pays that entry's mean, with noise.

    In a matrix, that action is ``row * n + column``.

    Args:
        *args: those of ``MatrixBandit``.
        **settings: the same, by keyword.
    """

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self._n_arms = math.prod(self.shape)
        self.action_space = spaces.Discrete(self._n_arms)
        self.observation_space = spaces.Box(0, 1, (1,), np.float32)

    def step(self, action: Any) -> Any:
        """Play one entry.

        Args:
            action: its flat position.

        Returns:
            The observation, the reward, False, False, and the episode's regret so far in ``info``.
        """
        return self._step(checks.index(action, self._n_arms, "the action"), self.best_mean)

    def pull(self, actions: ArrayLike) -> Floats:
        """The rewards of many actions at once. They count as samples, but not as steps of the episode.

        Args:
            actions: arms, in an array of any shape.

        Returns:
            A reward for each, in that shape.
        """
        return self.serve(checks.indices(actions, self._n_arms, "actions"), self.best_mean)[0]

    def _observe(self) -> Any:
        return _OBSERVATION.copy()


class LowRankContextualBandit(MatrixBandit):
    """``LowRankContextualBandit-v0``: the observation is a uniformly drawn row, and the action a column.

    Regret is measured against the best column of each row.

    Args:
        *args: those of ``MatrixBandit``.
        one_hot: whether the row is observed as a vector.
        **settings: those of ``MatrixBandit``, by keyword.
    """

    def __init__(self, *args: Any, one_hot: bool = False, **settings: Any) -> None:
        super().__init__(*args, **settings)
        m, n = checks.matrix_shape(self.shape)
        checks.whole(m, "the number of rows of a contextual bandit", 2)
        self.one_hot = one_hot
        self.action_space = spaces.Discrete(n)
        self.observation_space = spaces.Box(0, 1, (m,), np.float32) if one_hot else spaces.Discrete(m)
        self._row = 0

    def step(self, action: Any) -> Any:
        """Play one column of the row observed.

        Args:
            action: the column.

        Returns:
            The observation, the reward, False, False, and the episode's regret so far in ``info``.
        """
        n = self.shape[1]
        arm = self._row * n + checks.index(action, n, "the action")
        return self._step(arm, self.matrix.row_best.item(self._row))

    def draw_rows(self, count: int) -> Ints:
        """The rows of the next ``count`` visitors, to be answered with ``pull``.

        Args:
            count: the number of visitors.

        Returns:
            A uniformly drawn row for each.
        """
        return self.np_random.integers(self.shape[0], size=checks.whole(count, "count"))

    def pull(self, actions: ArrayLike, rows: ArrayLike) -> Floats:
        """The rewards of many columns at once, each in its row.

        Args:
            actions: columns, in an array of any shape.
            rows: the row of each, in the same shape.

        Returns:
            A reward for each, in that shape.
        """
        cols = checks.indices(actions, self.shape[1], "actions")
        rows = checks.indices(rows, self.shape[0], "rows")
        if rows.shape != cols.shape:
            raise ValueError(f"actions of shape {cols.shape} do not match rows of shape {rows.shape}")
        return self.serve(rows * self.shape[1] + cols, self.matrix.row_best.take(rows))[0]

    def _observe(self) -> Any:
        self._row = int((self._np_random or self.np_random).random() * self.shape[0])
        return one_hot_vectors(self._row, self.shape[0]) if self.one_hot else self._row


def _own_means(means: Any, labels: bool | None) -> tuple[Floats, Labels, Labels]:
    """A user's matrix and its labels, with each blank cell set to the mean of its column."""
    row_labels = col_labels = None
    if isinstance(means, str | os.PathLike):
        from ..tables import read_matrix

        table = read_matrix(means, labels=labels)
        means = table.values
        row_labels = table.row_labels
        col_labels = table.col_labels
    elif hasattr(means, "columns") and hasattr(means, "index"):
        row_labels = tuple(map(str, means.index))
        col_labels = tuple(map(str, means.columns))
    values = checks.floats(means, "means")
    if values.ndim < 2 or values.size == 0:
        raise ValueError(
            f"means must be a matrix, or a grid of more factors, with an entry, but has shape {values.shape}"
        )
    if values.ndim > 2:
        return checks.finite(values, "means"), None, None
    blank = np.isnan(values)
    checks.finite(np.where(blank, 0.0, values), "means")
    if blank.all(axis=0).any():
        col = int(blank.all(axis=0).argmax())
        name = repr(col_labels[col]) if col_labels else col
        raise ValueError(f"column {name} of means is wholly blank, so it has no mean to fill it with")
    if blank.any():
        values = np.where(blank, np.nanmean(values, axis=0), values)
        warnings.warn(f"{blank.sum()} blank cell(s) of means took their column's mean", stacklevel=2)
    return values, row_labels, col_labels

"""The column to play in a given row, from one sweep of the sampler."""

import numpy as np

from lowrank_envs.support.checks import Bools, Floats, Ints

from ...rewards.gibbs import Sampler
from ..counting import LEARNED_IN_A_BATCH
from .optimism import REPAYMENT, bonus, counted_share, tried_beliefs, untried_beliefs

WHOLE_TABLE = 1 << 14
"""A matrix of up to this many entries is scored whole when visitors come one by one, which is faster."""


class ColumnChooser:
    """Plays the largest index in each row.

    What is learned of a column serves every visitor, but what is learned of a row only that row's. So the
    variance that is due to the column earns a bonus for all the steps left, and the rest for one row's share.
    A column's bonus goes to a few visitors at random, or a batch would spend them all on one column.
    ``visitors`` is how many will be served before the next feedback.
    """

    def __init__(self, sampler: Sampler, rng: np.random.Generator, steps_left: float, visitors: int) -> None:
        self._sampler = sampler
        self._rng = rng
        self._steps_left = steps_left
        self._visitors = visitors
        self._data = sampler.weigh()
        self._used = False
        self._table: Floats | None = None

    def __call__(self, rows: Ints, available: Bools | None) -> Ints:
        m, n = self._sampler.seen.shape
        if self._table is None and (len(rows) > m or (self._used and m * n <= WHOLE_TABLE)):
            self._table = self._indices(np.arange(m))
        self._used = True
        plain, hopeful, quotas = self._indices(rows) if self._table is None else self._table[:, rows]
        tickets = self._rng.random(plain.shape) * max(self._visitors, len(rows))
        indices = np.where(tickets < quotas, hopeful, plain)
        if available is not None:
            indices[~available] = -np.inf
        return indices.argmax(axis=1)

    def _indices(self, rows: Ints) -> Floats:
        """Each entry's index without its column's bonus, with it, and the pulls which that bonus earns."""
        sampler = self._sampler
        m, n = sampler.seen.shape
        smooth, smooth_variances = sampler.moments.along(np.array([rows, rows]), 1)
        means, variances, noises = untried_beliefs(sampler, smooth, smooth_variances)
        noises = noises + np.zeros(means.shape)
        from_columns = np.minimum(sampler.moments.from_columns(rows), smooth_variances)
        shares = counted_share(sampler) * from_columns / variances

        cells = sampler.seen.find(rows[:, None] * n + np.arange(n))
        tried = (cells >= 0) & (cells < len(self._data.counts))
        beliefs = tried_beliefs(sampler, self._data, cells[tried], smooth[tried], smooth_variances[tried])
        means[tried], variances[tried], noises[tried] = beliefs

        of_columns = shares * variances
        column_bonuses = bonus(of_columns, noises, self._steps_left * min(1, REPAYMENT / n))
        row_bonuses = bonus((1 - shares) * variances, noises, self._steps_left / m)
        quotas = 1 + LEARNED_IN_A_BATCH * noises / (of_columns + noises / self._steps_left)
        return np.array([means + row_bonuses, means + np.sqrt(column_bonuses**2 + row_bonuses**2), quotas])

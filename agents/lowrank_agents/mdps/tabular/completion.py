"""A low-rank Q matrix from some of its rows and columns, checked against the entries sampled elsewhere."""

import math
from typing import NamedTuple

import numpy as np

from lowrank_envs.support.checks import Bools, Floats

from ...planning.problem import ROUNDING
from ...spectral.splits import CLEAR
from .pooling import PRECISION, CellSums, ratio

_NOISE_MARGIN = 1.1  # over the largest singular value of pure noise, which is only its expectation
_CONFIRMED_AFTER = 16  # samples that an entry needs to overrule the completion alone


class Completion(NamedTuple):
    """Q, (S, A), and what the entries' own samples say against it.

    Attributes:
        left, right: orthonormal bases of its states, (S, r), and of its actions, (A, r).
        has_failed: whether its error off the anchors is clearly above that of sampling all entries evenly.
        suspects: (S, A), the entries that seem to break the pattern.
    """

    q_values: Floats
    left: Floats
    right: Floats
    has_failed: bool
    suspects: Bools


def complete(backups: CellSums, rows: Bools, cols: Bools, least: int, most: int) -> Completion:
    """All of Q from the sampled backups of its anchor rows and columns, at a rank between these two.

    The rows give a basis of the actions, and each state's weights are fitted to the columns by ridge
    regression. With no anchor sampled whole, an entry has its own mean, or else that of the others.
    """
    seen = backups.counts > 0
    by_row = np.sqrt(backups.counts.min(axis=1) * rows)
    by_col = np.sqrt(backups.counts.min(axis=0) * cols)
    if not (by_row.any() and by_col.any()):
        q_values = np.where(seen, backups.means, backups.means[seen].mean())
        return Completion(q_values, np.empty((len(rows), 0)), np.empty((len(cols), 0)), False, seen & False)
    rows, cols = by_row > 0, by_col > 0
    offset = backups.means[rows].mean()
    across = (backups.means[rows] - offset) * by_row[rows, None]
    down = (backups.means[:, cols] - offset) * by_col[cols]
    right, strengths = _basis(across, backups.noise, least, most)
    left, _ = _basis(down.T, backups.noise, least, most)
    design = right[cols] * by_col[cols, None]
    ridge = ratio(backups.noise * (by_row @ by_row), strengths**2)
    weights = down @ design @ np.linalg.pinv(design.T @ design + np.diag(ridge), PRECISION, hermitian=True)
    q_values, has_failed, suspects = _checked(offset + weights @ right.T, backups, np.outer(~rows, ~cols))
    return Completion(q_values, left, right, has_failed, suspects)


def _checked(completed: Floats, backups: CellSums, off_anchors: Bools) -> tuple[Floats, bool, Bools]:
    """Move each entry toward its own mean by empirical Bayes, and a confirmed outlier all the way."""
    seen = backups.counts > 0
    samples = np.maximum(backups.counts, 1)
    variances = ratio(backups.scatter, backups.counts - 1)
    residuals = seen * (backups.means - completed)
    rounding = (ROUNDING * np.abs(completed).max()) ** 2

    # One sample shows no variance of its own, and may well have twice the pooled one.
    excess = residuals**2 - np.where(samples > 1, variances, 2 * backups.noise) / samples
    excess = excess[seen & off_anchors if (seen & off_anchors).any() else seen]
    misfit = max(excess.mean() - CLEAR * excess.std() / math.sqrt(len(excess)), 0.0)
    own = ratio(misfit, misfit + backups.noise / samples + rounding)

    # Few samples miss rare outcomes, so an entry has at least the variance of its row and of its column.
    by_row, by_col = (ratio(variances.sum(axis), (samples > 1).sum(axis)) for axis in (1, 0))
    largest = np.maximum(np.maximum.outer(by_row, by_col), np.maximum(variances, backups.noise))
    suspects = residuals**2 > 2 * math.log(2 * seen.size) * (largest / samples + rounding)
    own[suspects & (samples >= _CONFIRMED_AFTER)] = 1
    has_failed = misfit > backups.noise / backups.counts.mean() + rounding
    return completed + own * residuals, has_failed, suspects


def _basis(lines: Floats, noise: float, least: int, most: int) -> tuple[Floats, Floats]:
    """The right singular vectors and values that stand above noise of that variance in each entry."""
    _, strengths, directions = np.linalg.svd(lines, full_matrices=False)
    threshold = _NOISE_MARGIN * math.sqrt(noise) * np.sqrt(lines.shape).sum() + ROUNDING * strengths[0]
    rank = np.clip((strengths > threshold).sum(), least, most)
    return directions[:rank].T, strengths[:rank]

"""The Gaussian process fitted to observations, on the scale of the rewards or of their normal scores."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Bools, Floats, Ints

from ...spectral.splits import CLEAR
from ..interface import RewardModel
from ..likelihood import BERNOULLI, Likelihood, clip, variance_function
from ..low_rank import matches
from ..observations import Observations
from ..stacking import Candidate
from .hyperparameters import learn, sample_of
from .kriging import Kriging, Scores, evidence_of_noise
from .levels import LevelCovariance
from .product import ProductCovariance
from .warp import Warp

MOST_EXACT = 2000
"""The cells that are solved exactly, in a fraction of a second. Of more, a sample is."""
_KNOWN = 1000  # imagined repeats, which fix the noise of two-valued rewards at the variance of their mean


class GaussianProcess(RewardModel):
    """The posterior of every entry's mean.

    Args:
        seen: observations, sorted by arm, with at least two cells whose means differ.
        levels: how alike the levels of each factor are.
        likelihood: gives the bounds and, unless ``warped``, how the noise grows with the mean.
        warped: whether to model the normal scores of the rewards.

    Attributes:
        mode: the posterior of the scores, at the likeliest hyperparameters.
    """

    method = "Gaussian process"

    def __init__(
        self, seen: Observations, levels: Sequence[LevelCovariance], likelihood: Likelihood, warped: bool
    ) -> None:
        self.shape = seen.shape
        self.likelihood = likelihood
        self._warped = warped
        self._arms = seen.arms
        self._cells = sample_of(seen.means, MOST_EXACT)
        self._warp = warp = (Warp.normal_scores if warped else Warp.linear)(seen.means)
        ranges = seen.highs - seen.lows
        slopes = (warp.score(seen.highs) - warp.score(seen.lows)) / np.where(ranges, ranges, 1)
        scatters = seen.scatters * slopes**2
        self._all = Scores(seen.levels.T, warp.score(seen.means), seen.counts, scatters.sum(), seen.repeats)
        self._untried = [
            factor.informed & (np.bincount(at, minlength=factor.size) == 0)
            for factor, at in zip(levels, seen.levels, strict=True)
        ]
        kernel = ProductCovariance(levels)
        self._solve(kernel)
        if not (warped or likelihood.even):
            spreads = variance_function(likelihood, self._left_out(np.arange(seen.size)))
            spreads /= seen.means.var() if likelihood.kind == BERNOULLI else spreads.mean()
            self._all = self._all._replace(counts=seen.counts / spreads, scatter=np.sum(scatters / spreads))
            if likelihood.kind == BERNOULLI:
                self._all = self._all._replace(scatter=_KNOWN, repeats=_KNOWN)
            self._solve(kernel)

    @property
    def has_signal(self) -> bool:
        """Whether the evidence is against pure noise. For two-valued rewards it is too rough to tell."""
        gain = self.mode.evidence - evidence_of_noise(self.mode.data)
        return 2 * gain > CLEAR**2 and self.likelihood.kind != BERNOULLI

    @property
    def noise_std(self) -> float:
        """The deviation of a middling reward about its entry's mean."""
        return float(np.ptp(self._warp.expected(np.sqrt(self._noise) * np.array([-1, 1]), 0.0))) / 2

    def candidate(self, cells: Ints) -> Candidate:
        """The process as a member of a stack that is judged on these cells."""
        return Candidate(self._left_out(cells), lambda: self)

    def _left_out(self, cells: Ints) -> Floats:
        """What is predicted for each of these cells without its own results."""
        means, variances = self.mode.left_out()
        at, solved = matches(cells, self._cells)
        scores = np.empty(len(cells))
        scores[at] = means[solved]
        others = np.delete(np.arange(len(cells)), at)
        scores[others] = self._scores(self._arms[cells[others]])
        spreads = np.full(len(cells), variances.mean())
        spreads[at] = variances[solved]
        return clip(self.likelihood, self._warp.expected(scores, spreads))

    def is_extrapolated(self, arms: Ints) -> Bools:
        """Whether each arm has a level with no result, but with a number or descriptors."""
        levels = np.unravel_index(arms, self.shape)
        return np.any([untried[at] for untried, at in zip(self._untried, levels, strict=True)], axis=0)

    def cancelled(self, groups: Ints) -> Floats:
        """The share of its arms' standard errors that cancels in the average of each line of ``groups``."""
        shares = np.empty(len(groups))
        for place, arms in enumerate(groups):
            entries = np.vstack(self._blocks(arms))
            _, variances, explained, offset = self.mode.moments(entries)
            variance = self.mode.covariance(entries, entries).mean() + offset.mean() ** 2
            variance -= np.sum(explained.mean(axis=0) ** 2)
            shares[place] = 1 - np.sqrt(max(variance, 0.0)) / (np.sqrt(variances).mean() or 1.0)
        return shares

    def typical(self, arms: Ints) -> Floats:
        return self._result(self._scores(arms))

    def means(self, arms: Ints) -> Floats:
        is_plain = not self._warped and len(self._cells) == len(self._arms)
        return self.typical(arms) if is_plain else super().means(arms)

    def moments(self, arms: Ints) -> tuple[Floats, Floats]:
        means, low, high = self._with_ends(arms, 1.0)
        return means, ((high - low) / 2) ** 2

    def summary(self, arms: Ints, level: float = 0.95) -> Floats:
        return self._with_ends(arms, stdtrit(self.mode.freedom, (1 + level) / 2))

    @property
    def _noise(self) -> float:
        """σ², on the scale of the scores."""
        return self.mode.scale * self.mode.variances.noise

    def _solve(self, kernel: ProductCovariance) -> None:
        data = self._all.take(self._cells)
        self.mode = Kriging(kernel, learn(kernel, data), data)

    def _with_ends(self, arms: Ints, deviations: float) -> Floats:
        """The means, and the results at so many deviations below and above each entry's score."""
        mean, variance = np.hstack([self.mode.moments(entries)[:2] for entries in self._blocks(arms)])
        variance *= self.mode.scale
        at, cells = matches(arms, self._arms)
        outside = ~np.isin(cells, self._cells)
        # A cell outside the sample that was solved still counts for its own entry.
        shares = outside * variance[at] / (variance[at] + self._noise / self._all.counts[cells])
        mean[at] += shares * (self._all.values[cells] - mean[at])
        variance[at] *= 1 - shares
        estimate = self._result(mean, variance)
        reach = deviations * np.sqrt(variance)
        low = np.minimum(self._result(mean - reach), estimate)
        high = np.maximum(self._result(mean + reach), estimate)
        return np.array([estimate, low, high])

    def _scores(self, arms: Ints) -> Floats:
        return np.hstack([self.mode.means(entries) for entries in self._blocks(arms)])

    def _blocks(self, arms: Ints) -> list[Ints]:
        """The arms' entries, in runs whose covariance with the cells is small enough to build."""
        height = max(factors.BLOCK_ENTRIES // len(self._cells), len(self._cells) // 2)
        entries = np.column_stack(np.unravel_index(arms, self.shape))
        return np.split(entries, range(height, len(arms), height))

    def _result(self, score: Floats, variance: Floats | float = 0.0) -> Floats:
        """The mean result at a score. Noise has to be averaged over too, since the warp bends."""
        return clip(self.likelihood, self._warp.expected(score, variance + self._noise))

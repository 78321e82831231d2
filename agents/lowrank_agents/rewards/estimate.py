"""The estimate that a user holds: a weighted average of models, read by position or by label."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Any, TypeGuard

import numpy as np

from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.labels import MISSING, Labels, lookup

from ..spectral.svd import Decomposed, blockwise_svd, product_svd, truncated_svd
from .gaussian_process.process import GaussianProcess
from .interface import RewardModel
from .likelihood import IDENTITY, Likelihood, clip
from .low_rank import LowRankModel, OwnResults, matches
from .variance_floor import VarianceFloor

_LARGEST_BUILT = 1 << 20  # entries: up to here, the estimate is built to be decomposed


@dataclass(frozen=True, eq=False)
class RewardEstimate(RewardModel, Decomposed):
    """An estimate of an m x n matrix of mean rewards, or of a grid of more factors.

    Attributes:
        shape: the number of rows and of columns, or of the levels of each factor.
        rank: the number of components, besides any offset; at least 1.
        left: that many leading left singular vectors of the estimate, (m, r).
        singular_values: their singular values, (r,).
        right: the right singular vectors, (n, r).
        noise_std: σ, the typical deviation of one reward about its entry's mean.
        residual_std: τ, that of the entries about the low-rank part; 0 unless the data show one.
        likelihood: the kind of reward.
        low_rank: the fit that those describe.
        members: the models that are averaged, each after its weight, the weightiest first.
        has_signal: whether the data show that the entries differ at all.
        process: a Gaussian process that predicts about as well, to choose experiments by; or None.
        extrapolator: the one that alone speaks of a level with no result, by its number or descriptors.
        least_variance: what held-out errors show of how the variance grows with the mean.
        outliers: the arms, ``row * n + column``, at which an extreme reward was kept from swaying others.
        outlier_rewards: those rewards.
        penalised: the arms among them that hold a penalty.
        unfitted: the arms among them that have no other reward, or a penalty. Each keeps its own mean.
        row_labels: the labels of the rows, if they were given as labels.
        col_labels: those of the columns.
        open_ended: whether positions past the shape may exist.
    """

    shape: tuple[int, ...]
    rank: int
    noise_std: float
    residual_std: float
    likelihood: Likelihood = field(repr=False)
    low_rank: LowRankModel = field(repr=False)
    members: tuple[tuple[float, RewardModel], ...] = field(repr=False)
    has_signal: bool = False
    process: GaussianProcess | None = field(default=None, repr=False)
    extrapolator: GaussianProcess | None = field(default=None, repr=False)
    least_variance: VarianceFloor | None = field(default=None, repr=False)
    outliers: Ints = field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    outlier_rewards: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    penalised: Ints = field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    unfitted: OwnResults | None = field(default=None, repr=False)
    row_labels: Labels = field(default=None, repr=False)
    col_labels: Labels = field(default=None, repr=False)
    open_ended: bool = field(default=False, repr=False)

    @property
    def weights(self) -> dict[str, float]:
        """The share of each method in the estimate, the largest first."""
        shares: dict[str, float] = {}
        for weight, model in self.members:
            shares[model.method] = shares.get(model.method, 0.0) + weight
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    @property
    def method(self) -> str:  # type: ignore[override]
        """The name of the method with the largest share."""
        return next(iter(self.weights))

    @property
    def noise(self) -> str:
        """``"gaussian"``, ``"bernoulli"``, ``"poisson"``, ``"skewed"`` or ``"heavy"``."""
        return self.likelihood.name

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that a mean can be. Estimates and intervals stay between them."""
        return self.likelihood.low, self.likelihood.high

    @cached_property
    def best_entry(self) -> tuple[int, ...]:
        """The position of the largest estimate: (row, column)."""
        return tuple(int(level) for level in np.unravel_index(self.top()[0], self.shape))

    def _tie_breaks(self, arms: Ints) -> Floats:
        """Entries that are level at a ceiling are ranked by their low-rank part."""
        return np.sign(self.low_rank.likelihood.unit) * self.low_rank.predictor.means(arms)

    def means(self, arms: Ints) -> Floats:
        return self._with_extremes(arms, self._average(arms, lambda model: model.means(arms)))

    def typical(self, arms: Ints) -> Floats:
        return self._with_extremes(arms, self._average(arms, lambda model: model.typical(arms)))

    def moments(self, arms: Ints) -> tuple[Floats, Floats]:
        def with_error(model: RewardModel) -> Floats:
            means, variances = model.moments(arms)
            return np.array([means, np.sqrt(variances)])

        means, errors = self._average(arms, with_error)
        variances = errors**2
        if self.least_variance is not None:
            variances = np.maximum(variances, self.least_variance.at(arms, means))
        at, which = matches(arms, self.outliers)
        variances[at] += ((self.outlier_rewards[which] - means[at]) / 2) ** 2  # it may be real, or not
        return self._with_extremes(arms, means), variances

    def summary(self, arms: Ints, level: float = 0.95) -> Floats:
        means, low, high = self._average(arms, lambda model: model.summary(arms, level))
        z = NormalDist().inv_cdf((1 + level) / 2)
        if self.least_variance is not None:
            below, above = self.least_variance.reaches(arms, means, z)
            low = np.minimum(low, means - below)
            high = np.maximum(high, means + above)
        at, which = matches(arms, self.outliers)
        low[at] = np.minimum(low[at], self.outlier_rewards[which] - z * self.noise_std)
        high[at] = np.maximum(high[at], self.outlier_rewards[which] + z * self.noise_std)
        return clip(self.likelihood, np.array([self._with_extremes(arms, means), low, high]))

    def averaged(self, groups: Ints, level: float = 0.95) -> Floats:
        """Estimates of averages, with their intervals.

        Args:
            groups: a line of arms for each average.
            level: the share of such intervals that should hold their mean.

        Returns:
            Three lines, as from ``summary``. Errors within a group are taken to agree, which errs on the wide
            side, but for what the ``process`` shows to cancel.
        """
        summary = self.summary(groups.ravel(), level).reshape(3, *groups.shape).mean(axis=2)
        if self.process is not None and groups.shape[1] > 1:
            plain = ~np.isin(groups, self.outliers).any(axis=1)
            summary[1:, plain] -= (summary[1:] - summary[0])[:, plain] * self.process.cancelled(groups[plain])
        return summary

    def predict(self, rows: Any, cols: Any = None, *more: Any) -> Floats:
        """Estimate mean rewards. A row or a column that was never seen is taken as a typical one.

        Args:
            rows: positions or labels, in any shape.
            cols: the same for columns; it is broadcast against ``rows``.
            *more: the positions in further factors.

        Returns:
            The estimate at each entry.
        """
        return self._at((rows, cols, *more), lambda model, arms: model.means(arms))

    def stderr(self, rows: Any, cols: Any = None, *more: Any) -> Floats:
        """The standard errors of those estimates. A new reward varies by ``noise_std`` besides.

        Args:
            rows: as for ``predict``.
            cols: as for ``predict``.
            *more: as for ``predict``.

        Returns:
            The standard error at each entry.
        """
        return self._at((rows, cols, *more), lambda model, arms: model.stderrs(arms))

    def interval(self, rows: Any, cols: Any = None, *more: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Intervals for mean rewards. They stay within ``bounds``, and lean away from a near one.

        Args:
            rows: as for ``predict``.
            cols: as for ``predict``.
            *more: as for ``predict``. In a matrix, a third argument is the level.
            level: the share of such intervals that should hold their mean.

        Returns:
            The low ends and the high ends.
        """
        if len(self.shape) == 2 and len(more) == 1:
            return self.interval(rows, cols, level=more[0])
        level = checks.number(level, "level", high=1, strict=True)
        _, low, high = self._at((rows, cols, *more), lambda model, arms: model.summary(arms, level))
        return low, high

    def to_dense(self) -> Floats:
        """Build every estimate.

        Returns:
            An array of that ``shape``.
        """
        size = math.prod(self.shape)
        checks.require_memory(8 * size, f"a dense {' x '.join(f'{side:,}' for side in self.shape)} estimate")
        dense = np.empty(size)
        for arms in self.arm_blocks():
            dense[arms[0] : arms[-1] + 1] = self.means(arms)
        return dense.reshape(self.shape)

    def _average(self, arms: Ints, read: Callable[[RewardModel], Floats]) -> Floats:
        """The weighted average of what ``read`` gives for each model, with a column for each arm."""
        parts = [read(model) for _, model in self.members]
        average = parts[0]
        if len(parts) > 1:
            average = np.tensordot([weight for weight, _ in self.members], parts, 1)
        # Leave-one-out errors do not show which model predicts a level that has no result.
        if self.extrapolator is not None and (new := self.extrapolator.is_extrapolated(arms)).any():
            average = np.where(new, read(self.extrapolator), average)
        return average

    def _with_extremes(self, arms: Ints, means: Floats) -> Floats:
        if self.unfitted is not None:
            at, which = matches(arms, self.unfitted.arms)
            means[at] = self.unfitted.means[which]
        return clip(self.likelihood, means)

    def _at(self, given: tuple[Any, ...], read: Callable[[RewardModel, Ints], Floats]) -> Floats:
        """What ``read`` gives at a user's entries. The low-rank fit alone speaks of a label never seen."""
        given = given[:1] if given[1] is None else given
        if len(given) != len(self.shape):
            raise ValueError(f"an entry has {len(self.shape)} factor(s), but {len(given)} are given")
        levels = np.broadcast_arrays(*(self._codes(factor, values) for factor, values in enumerate(given)))
        flat = np.reshape(levels, (len(levels), levels[0].size))
        values = read(self, np.ravel_multi_index(tuple(flat), self.shape, mode="clip"))
        unseen = np.flatnonzero(flat.min(axis=0) == MISSING)
        if len(unseen):
            wider = self.low_rank.with_unseen()
            values[..., unseen] = read(
                wider, np.ravel_multi_index(tuple(flat[:, unseen]), wider.shape, "wrap")
            )
        return values.reshape(values.shape[:-1] + levels[0].shape)[()]

    def _codes(self, factor: int, values: Any) -> Ints:
        size = self.shape[factor]
        if len(self.shape) != 2:
            return lookup(values, None, size, f"the levels of factor {factor}")
        labels = (self.row_labels, self.col_labels)[factor]
        limit = factors.MAX_ARMS if self.open_ended and labels is None else size
        codes = lookup(values, labels, limit, ("rows", "cols")[factor], unknown=True)
        return np.where(codes < size, codes, MISSING)

    def _decompose(self) -> tuple[Floats, Floats, Floats]:
        """Of a large estimate that is linear, before its bounds and its entries' own results."""
        shape = factors.folded_shape(self.shape)
        rank = min(self.rank, *shape)
        if math.prod(shape) <= _LARGEST_BUILT:
            return truncated_svd(self.to_dense().reshape(shape), rank)
        linear = [(weight, model.predictor.mean) for weight, model in self.members if _is_linear(model)]
        if len(linear) == len(self.members):
            left = np.hstack([weight * pair[0] for weight, pair in linear])
            return product_svd(left, np.hstack([pair[1] for _, pair in linear]), rank)
        return blockwise_svd(
            lambda: (self.means(arms).reshape(-1, shape[1]) for arms in self.arm_blocks()), shape, rank
        )


def _is_linear(model: RewardModel) -> TypeGuard[Any]:
    return isinstance(model, LowRankModel) and len(model.shape) == 2 and model.likelihood.link == IDENTITY


def estimate_of(model: LowRankModel, rank: int | None) -> RewardEstimate:
    """The estimate that is this one fit, with the rank given or else its own."""
    noise, residual = np.sqrt(model.variances).tolist()
    residual *= model.has_residual
    members = ((1.0, model),)
    return RewardEstimate(model.shape, rank or model.rank, noise, residual, model.likelihood, model, members)

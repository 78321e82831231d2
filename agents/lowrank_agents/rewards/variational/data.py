"""The cells that are fitted, a fit, and its errors at those cells."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.threads import BLOCK, blockwise

from ..likelihood import IDENTITY, Likelihood, averaged, outlier_weight
from ..low_rank import MatrixPredictor, Predictor
from ..observations import Observations
from ..priors import units_of
from ..residual import Variances, cell_weight
from ..settings import FitSettings
from .design import Design
from .interactions import Interaction
from .levels import Levels
from .predictors import predictor, roughly
from .variances import SMALLEST_VARIANCE, VarianceModel


class Fit(NamedTuple):
    """The levels of each factor, the likelihood, and σ² and τ² times the ``dispersion``.

    Where some levels are noisier than others, ``scales`` holds the factor by which each multiplies V.
    """

    sides: tuple[Levels, ...]
    likelihood: Likelihood
    variances: Variances
    scales: tuple[Floats, ...] = ()
    interactions: tuple[Interaction, ...] = ()
    dispersion: float = 1.0

    @property
    def rank(self) -> int:
        return self.sides[0].mean.shape[1] - 1

    @property
    def plain(self) -> bool:
        """Whether a cell's working value and weight are the same whatever the predictor."""
        likelihood = self.likelihood
        return likelihood.link == IDENTITY and likelihood.even and not (likelihood.heavy or self.scales)


class Errors(NamedTuple):
    """A fit at some cells. ``slope`` and ``spread`` are plain numbers where all cells share them."""

    fit: Fit
    counts: Floats
    means: Floats
    scatters: Floats
    freedoms: Floats  # of the scatters
    predictor: Floats
    variance: Floats  # of the predictor
    fitted: Floats
    slope: Floats  # of the link
    spread: Floats  # V at the fitted mean, times the levels' scales

    @property
    def squared(self) -> Floats:
        """The expected square of each cell's error, over V."""
        return ((self.means - self.fitted) ** 2 + self.slope**2 * self.variance) / self.spread

    @property
    def standardised(self) -> Floats:
        """Each cell's sum of squared standardised errors. It should be about 1 + ``freedoms``."""
        between = self.squared * cell_weight(self.counts, *self.fit.variances)
        return between + self.scatters / self.fit.variances.noise / self.spread

    @property
    def robust_weights(self) -> Any:
        """The factor by which heavy tails raise or lower each cell's weight."""
        if not self.fit.likelihood.heavy:
            return 1.0
        return outlier_weight(self.fit.likelihood, self.standardised, 1 + self.freedoms)

    @property
    def precisions(self) -> Floats:
        """The inverse variance of each cell's mean about the fitted one."""
        return cell_weight(self.counts, *self.fit.variances) * (self.robust_weights / self.spread)

    @property
    def leverages(self) -> Floats:
        """How far each cell pulls the fit toward itself. They add up to the number of fitted parameters."""
        return self.precisions * self.slope**2 * self.variance

    def linearised(self) -> tuple[Floats, Floats]:
        """Each cell's weight, and the gradient of its log-likelihood in the predictor."""
        precisions = self.precisions * self.slope
        weights = precisions * self.slope
        gradients = precisions * (self.means - self.fitted)
        if self.fit.likelihood.heavy:  # Student noise carries less information than its weights say
            weights *= 1 - 2 / (self.fit.likelihood.freedom + self.freedoms + 3)
        if (
            self.fit.likelihood.link != IDENTITY
        ):  # no cell may move its own predictor by more than 1 in a step
            weights += np.maximum(np.abs(gradients) - 1 / (self.variance + SMALLEST_VARIANCE), 0.0)
        return weights, gradients


class Data:
    """Observations that are sorted by arm, with their places and the likelihood of their variances.

    Of very many cells, a ``sample`` judges each fit, so ``Errors`` are always those of the sample.
    """

    def __init__(
        self, seen: Observations, likelihood: Likelihood, settings: FitSettings, is_sample: bool = False
    ) -> None:
        self.seen = seen
        self.likelihood = likelihood  # what the values alone show
        self.settings = settings
        self.large = seen.size > BLOCK and not is_sample
        self.design = Design(seen.shape, seen.levels)
        self.units = units_of(seen, settings.noise_std)
        self.sampled = spaced(seen.size, BLOCK)
        if self.large:  # only repeats tell noise from residual, and it takes many to rule out a small one
            repeated = np.flatnonzero(seen.counts > 1)
            self.sampled = np.union1d(self.sampled, repeated[spaced(len(repeated), 4 * BLOCK)])
            self._sample = Data(seen.take(self.sampled), likelihood, settings, is_sample=True)
            self.variances: VarianceModel = self._sample.variances
        else:
            self.variances = VarianceModel(seen, likelihood, settings.noise_std)

    @property
    def sample(self) -> "Data":
        """All cells or, of very many, enough to give σ to a fraction of a percent."""
        return self._sample if self.large else self

    def errors(self, fit: Fit) -> Errors:
        """The fit at the sample."""
        return self.sample._errors(fit, self._predictor(fit), slice(None))

    def each(self, errors: Errors, function: Callable[[Errors], tuple[Any, ...]]) -> tuple[Any, ...]:
        """``function`` of that fit's errors at all cells, and not at the sample alone."""
        if not self.large:
            return function(errors)
        eta = self._predictor(errors.fit)
        return blockwise(lambda at: function(self._errors(errors.fit, eta, at)), self.seen.size)

    def _predictor(self, fit: Fit) -> Predictor:
        eta = predictor(fit.sides, fit.interactions)
        if isinstance(eta, MatrixPredictor) and self.seen.size > self.design.step:
            return roughly(eta, self.design.seen)
        return eta

    def _errors(self, fit: Fit, eta: Predictor, at: slice) -> Errors:
        seen = self.seen
        moments = eta.means(seen.arms[at]), eta.variances(seen.arms[at])
        fitted, slope, spread = averaged(fit.likelihood, *moments)
        spread *= math.prod(
            scales.take(own[at]) for scales, own in zip(fit.scales, seen.levels, strict=False)
        )
        cells = seen.counts[at], seen.means[at], seen.scatters[at], seen.freedoms(at)
        return Errors(fit, *cells, *moments, fitted, slope, spread)


def spaced(size: int, most: int) -> Ints:
    """At most so many positions, one at random from each run. A fixed one might keep to the same columns."""
    step = max(math.ceil(size / most), 1)
    return step * np.arange(size // step) + np.random.default_rng(0).integers(step, size=size // step)

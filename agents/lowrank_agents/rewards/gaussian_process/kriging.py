"""The exact posterior of the Gaussian process for one value of its hyperparameters."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from lowrank_envs.support.checks import Floats, Ints

from ..residual import cell_variance
from .product import ProductCovariance


class Scores(NamedTuple):
    """Cells on the scale that the process models. Arrays have one item for each cell.

    Attributes:
        entries: (cells, factors).
        values: the mean of each cell's results.
        counts: how many results that is, divided by the likelihood's variance function there.
        scatter: the sum of squares within cells, divided likewise.
        repeats: its degrees of freedom.
    """

    entries: Ints
    values: Floats
    counts: Floats
    scatter: float
    repeats: int

    def take(self, cells: Ints) -> "Scores":
        """Some of the cells, with all that is known of the noise."""
        return self._replace(
            entries=self.entries[cells], values=self.values[cells], counts=self.counts[cells]
        )


class Conditional(NamedTuple):
    """The posterior of some entries' means.

    Attributes:
        mean: the posterior mean of each.
        variance: its variance.
        explained: (entries, cells). Its Gram matrix is the covariance that the data have removed.
        offset: its outer product is the covariance that the unknown offset adds.
    """

    mean: Floats
    variance: Floats
    explained: Floats
    offset: Floats


class Kriging:
    """Kriging, with a flat prior on the offset and on the logarithm of the covariance's scale s².

    Args:
        kernel: the covariance function.
        hyper: its hyperparameters.
        data: at least two cells whose values differ.

    Attributes:
        variances: σ² and τ², as multiples of ``scale``.
        scale: the estimate of s².
        freedom: its degrees of freedom.
        evidence: the restricted log-likelihood, with s² integrated out.
    """

    def __init__(self, kernel: ProductCovariance, hyper: Floats, data: Scores) -> None:
        self.kernel = kernel
        self.hyper = hyper
        self.data = data
        self.variances = kernel.variances(hyper)
        covariance = kernel.between(hyper, data.entries, data.entries)
        covariance.flat[:: len(covariance) + 1] += cell_variance(data.counts, *self.variances)
        self._lower = cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
        ones, values = self._whiten(np.array([np.ones(len(data.values)), data.values]))
        self._information = float(ones @ ones)
        self._ones = ones
        self._offset = float(ones @ values) / self._information
        self._errors = values - self._offset * ones
        self.freedom = len(values) - 1 + data.repeats
        self.scale = (self._errors @ self._errors + data.scatter / self.variances.noise) / self.freedom
        volume = 2 * np.log(self._lower.diagonal()).sum() + math.log(self._information)
        volume += data.repeats * math.log(self.variances.noise)
        self.evidence = float(-(volume + self.freedom * math.log(self.scale)) / 2)

    @cached_property
    def precision(self) -> Floats:
        """P: the inverse of the cells' covariance, with the offset projected out."""
        inverse = lapack.dpotri(self._lower, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        sums = inverse.sum(axis=1)
        inverse -= np.outer(sums, sums / self._information)
        return inverse

    @cached_property
    def weights(self) -> Floats:
        """P·values. A posterior mean is the offset plus the covariance with the cells times these."""
        return solve_triangular(self._lower, self._errors, lower=True, trans="T", check_finite=False)

    def covariance(self, first: Ints, second: Ints) -> Floats:
        """The prior covariance of the means of two lists of entries, residual included, over s²."""
        covariance = self.kernel.between(self.hyper, first, second)
        shape = [factor.size for factor in self.kernel.factors]
        arms = [np.ravel_multi_index(tuple(entries.T), shape) for entries in (first, second)]
        covariance[np.equal.outer(*arms)] += self.variances.residual
        return covariance

    def means(self, entries: Ints) -> Floats:
        """The posterior mean alone, at a cost that is linear in the cells."""
        return self._offset + self.covariance(entries, self.data.entries) @ self.weights

    def moments(self, entries: Ints) -> Conditional:
        """The posterior at these entries. All but the mean is in units of s²."""
        explained = self._whiten(self.covariance(entries, self.data.entries))
        offset = (1 - explained @ self._ones) / math.sqrt(self._information)
        prior = self.kernel.diagonal(self.hyper, entries) + self.variances.residual
        variance = prior - np.einsum("ij,ij->i", explained, explained) + offset**2
        mean = self._offset + explained @ self._errors
        return Conditional(mean, np.maximum(variance, 0.0), explained, offset)

    def left_out(self) -> tuple[Floats, Floats]:
        """The mean and variance of each cell's value, given all the other cells."""
        diagonal = self.precision.diagonal()
        return self.data.values - self.weights / diagonal, self.scale / diagonal

    def _whiten(self, lines: Floats) -> Floats:
        return solve_triangular(self._lower, lines.T, lower=True, overwrite_b=True, check_finite=False).T


def evidence_of_noise(data: Scores) -> float:
    """``Kriging.evidence`` if every entry has the same mean."""
    errors = data.values - np.average(data.values, weights=data.counts)
    freedom = len(errors) - 1 + data.repeats
    scale = (data.counts @ errors**2 + data.scatter) / freedom
    volume = math.log(data.counts.sum()) - np.log(data.counts).sum()
    return float(-(volume + freedom * math.log(scale)) / 2)

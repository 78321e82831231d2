"""Smooth functions by ridge regression on random Fourier features, refined by local experts.

    f(z) = w(region of z)·[cos(2π·Ωz), z],    where the last item of z is 1

Rahimi and Recht (2007), "Random Features for Large-Scale Kernel Machines". All regions share the features and
each has its own weights, so a prediction costs the same however much data there is.
"""

from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Floats
from lowrank_envs.support.jit import compiled

from ...spectral.features import ridge
from .constants import NEGLIGIBLE, SUBSAMPLE
from .neighbours import Singles, argmin, k_means, singles, squared_distances

_FEATURES = 160  # more than a polynomial of order four has terms in five dimensions
_LOG_SPREAD = 0.3  # of the wavelengths, so that some suit each output
_OVERLAP = 225  # an expert also learns from so many samples beyond its region, which hides the seams
_MOST_REGIONS = 128  # each has as many samples as there are features, at least
_SCALES = (0.5, 1.0, 2.0)  # of the frequencies, tried alike for all inputs
_SHAPED_SCALES = (1.0, 1.6)  # tried with each input's frequencies following its slopes
_COSINE = tuple(np.array([-21.27889987, 58.91037662, -85.2955782, 64.93058564, -19.73903375, 0.9999994], "f"))

MOST_SAMPLES = 2 * _MOST_REGIONS * _FEATURES  # more would add time and hardly any accuracy


class Regression(NamedTuple):
    """A function of p inputs with q outputs. The first d inputs choose the region.

    Attributes:
        frequencies: (p, D), in turns.
        centres: (d, R), of the regions.
        weights: (R, q, D + p).
    """

    frequencies: Singles
    centres: Singles
    weights: Singles

    def __call__(self, inputs: Any) -> Floats:
        """(n, q), the function at (n, p) inputs."""
        outputs = np.empty((len(inputs), self.weights.shape[1]), np.float32)
        predict(*self, singles(inputs), outputs, np.empty(sum(self.weights.shape), np.float32))
        return outputs.astype(float)


@compiled
def predict(frequencies: Any, centres: Any, weights: Any, inputs: Any, outputs: Any, terms: Singles) -> None:
    """Write the ``outputs`` of a ``Regression``. ``terms`` is room for its features, or its regions."""
    size, count = frequencies.shape
    for row in range(len(inputs)):
        squared_distances(centres, inputs[row], terms, len(weights))
        region = argmin(terms, len(weights))
        for k in range(count):
            terms[k] = 0.0
        for axis in range(size):
            coordinate = inputs[row, axis]
            for k in range(count):
                terms[k] += coordinate * frequencies[axis, k]
        for k in range(count):  # the cosine to within 3e-6, by a polynomial: the library's does not vectorise
            offset = terms[k] - np.floor(terms[k] + np.float32(0.5))
            value = np.float32(0.0)
            for coefficient in _COSINE:
                value = value * offset * offset + coefficient
            terms[k] = value
        for output in range(weights.shape[1]):
            total = np.float32(0.0)
            for k in range(count):
                total += weights[region, output, k] * terms[k]
            for axis in range(size):
                total += weights[region, output, count + axis] * inputs[row, axis]
            outputs[row, output] = total


def with_one(*parts: Any) -> Floats:
    """These (n, ·) inputs side by side, and the constant that a ``Regression`` takes last."""
    return np.column_stack([*parts, np.ones(len(parts[0]))])


def regress(inputs: Floats, targets: Floats, n_placing: int, rng: np.random.Generator) -> Regression:
    """Fit (n, q) targets, with the frequencies and the ridges chosen by marginal likelihood.

    The (n, p) inputs come in random order, and are of about unit scale. The first ``n_placing`` of them say
    where a sample lies.
    """
    frequencies = _choose_frequencies(inputs[:SUBSAMPLE], targets[:SUBSAMPLE], rng)
    terms = _terms(frequencies, inputs)
    shared = _free_linear(terms, targets)[0]
    residuals = targets - terms @ shared
    places = inputs[:, :n_placing]
    centres = k_means(places, places[: np.clip(len(places) // _FEATURES, 1, _MOST_REGIONS)])[0]
    weights = np.tile(shared.T, (len(centres), 1, 1))
    if len(centres) > 1:
        distances = (centres**2).sum(axis=1, keepdims=True) - 2 * centres @ places.T
        for expert, beyond in zip(weights, distances - distances.min(axis=0), strict=True):
            members = beyond.argsort()[: (beyond == 0).sum() + _OVERLAP]
            expert += ridge(terms[members], residuals[members])[0].T
    return Regression(singles(frequencies), singles(centres.T), singles(weights))


def _terms(frequencies: Floats, inputs: Floats, wave: Any = np.cos) -> Floats:
    return np.hstack([wave(singles(2 * np.pi * inputs @ frequencies)), inputs])


def _free_linear(terms: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """As ``ridge``, with a ridge on the cosines alone."""
    linear = terms[:, _FEATURES:]
    means = targets.mean(axis=0)
    both = np.column_stack([terms[:, :_FEATURES], targets - means])
    slopes = np.linalg.solve(linear.T @ linear + NEGLIGIBLE * np.eye(linear.shape[1]), linear.T @ both)
    cosines, rest = np.split(both - linear @ slopes, [_FEATURES], axis=1)
    weights, errors = ridge(cosines, rest, linear.shape[1])
    linear_weights = slopes[:, _FEATURES:] - slopes[:, :_FEATURES] @ weights
    linear_weights[-1] += means
    return np.vstack([weights, linear_weights]), errors


def _choose_frequencies(inputs: Floats, targets: Floats, rng: np.random.Generator) -> Floats:
    """Alike for all inputs, or higher for those along which the function bends. The last row has phases."""
    size = inputs.shape[1] - 1
    lengths = np.exp(_LOG_SPREAD * rng.standard_normal(_FEATURES)) * 2 * np.pi * np.sqrt(size)
    directions = rng.standard_normal((size, _FEATURES)) / lengths
    phases = rng.random(_FEATURES)
    targets = targets / (targets.std(axis=0) + 1e-12)

    def attempt(scales: Any) -> tuple[float, Any, Floats, Floats]:
        frequencies = np.vstack([directions * scales, phases])
        weights, errors = _free_linear(_terms(frequencies, inputs), targets)
        return np.log(errors + NEGLIGIBLE).sum(), scales, weights[:_FEATURES], frequencies

    trials = [attempt(scale) for scale in _SCALES]
    _, scale, weights, frequencies = min(trials, key=lambda trial: trial[0])
    sines = _terms(frequencies, inputs, np.sin)[:, :_FEATURES]
    slopes = np.array([[np.mean((sines @ (weights * row[:, None])) ** 2)] for row in frequencies[:-1]])
    if slopes.any():
        shape = scale * np.sqrt(size * (slopes / slopes.sum() + 1e-3))
        trials += [attempt(factor * shape) for factor in _SHAPED_SCALES]
    return min(trials, key=lambda trial: trial[0])[-1]

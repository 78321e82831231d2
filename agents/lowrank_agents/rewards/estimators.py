"""Estimators of mean rewards from noisy entries: the paper's (Model I) and the refined default."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lowrank_envs.support import checks, factors
from lowrank_envs.support.labels import encode

from ..spectral.rewards import fit_rewards
from ..spectral.svd import product_svd
from .estimate import RewardEstimate, estimate_of
from .kinds import checked_settings
from .likelihood import GAUSSIAN, Likelihood
from .low_rank import LowRankModel, MatrixPredictor, total
from .observations import Observations
from .refined import refined
from .residual import Variances
from .settings import FitSettings

METHODS = ("refined", "spectral")
_BYTES_FOR_EACH_LEVEL = 200  # before any component is added
_SPECTRAL_SIGNAL = 3.0  # times its own error: how much the paper's estimate varies by chance, at most


def estimate_rewards(
    rows: Any,
    cols: Any,
    rewards: Any,
    shape: tuple[int, int] | None = None,
    rank: int | None = None,
    method: str = "refined",
    noise_std: float | None = None,
    *,
    noise: str | None = None,
    bounds: tuple[float | None, float | None] | None = None,
    weights: Any = None,
) -> RewardEstimate:
    """Estimate the matrix M from samples ``rewards[t] = M[rows[t], cols[t]] + noise``.

    A sample is left out if any of its values is masked.

    Args:
        rows: positions, or labels: text, dates, a categorical, or large ids.
        cols: the same for columns.
        rewards: finite numbers.
        shape: (m, n); left out, the smallest that holds the samples.
        rank: the most components to fit; left out, it is chosen from the data.
        method: ``"refined"`` averages several models by their held-out errors, under any sampling.
            ``"spectral"`` is the paper's estimator, for uniform sampling: the best approximation of that rank
            to the matrix (mn/T)·(sum of the rewards seen at each entry).
        noise_std: the deviation of the noise; left out, it is estimated.
        noise: ``"gaussian"``, ``"bernoulli"``, ``"poisson"``, ``"skewed"`` or ``"heavy"``; left out, it is
            learned.
        bounds: (low, high), the range of the means, with None for an open end; left out, it is learned.
        weights: the number of results behind each reward, which is their mean; left out, one.

    Returns:
        The estimate.
    """
    sizes = (None, None) if shape is None else checks.matrix_shape(shape)
    rows, cols, rewards, weights = _unmasked(rows, cols, rewards, weights)
    (rows,), m, row_labels = encode(rows, size=sizes[0], name="rows", spare=True)
    (cols,), n, col_labels = encode(cols, size=sizes[1], name="cols", spare=True)
    rewards = checks.rewards(rewards).ravel()
    checks.same_length(rows=rows, cols=cols, rewards=rewards)
    if weights is not None:
        counts = checks.indices(weights, 2**53, "weights").ravel()
        checks.same_length(rewards=rewards, weights=counts)
        rows, cols, rewards, weights = (column[counts > 0] for column in (rows, cols, rewards, 1.0 * counts))
    if not len(rewards):
        raise ValueError("there are no samples to estimate from")
    settings = _checked((m, n), method, FitSettings(rank, noise_std, noise, bounds))  # type: ignore[arg-type]
    if method == "spectral" and settings.rank is not None:
        estimate = _spectral((rows, cols, rewards, weights), (m, n), settings)
    else:
        estimate = _estimated(Observations.of((m, n), rows * n + cols, rewards, weights), method, settings)
    return replace(estimate, row_labels=row_labels, col_labels=col_labels, open_ended=shape is None)


def estimate_observations(
    seen: Observations,
    rank: int | None = None,
    method: str = "refined",
    noise_std: float | None = None,
    **others: Any,
) -> RewardEstimate:
    """``estimate_rewards`` on counted samples over any number of factors. ``others`` are ``FitSettings``."""
    if not seen.total:
        raise ValueError("there are no samples to estimate from")
    settings = _checked(seen.shape, method, FitSettings(rank, noise_std, **others))
    return _estimated(seen.sorted(), method, settings)


def _checked(shape: tuple[int, ...], method: str, settings: FitSettings) -> FitSettings:
    checks.one_of(method, "method", METHODS)
    checks.require_memory(_BYTES_FOR_EACH_LEVEL * sum(shape), f"an estimate of shape {shape}")
    noise, bounds = checked_settings(settings.noise, settings.bounds)
    if method == "spectral" and (len(shape) != 2 or noise not in (None, "gaussian")):
        raise ValueError(
            "method='spectral' is the paper's estimator: it takes a matrix, and no kind of noise"
        )
    return settings._replace(
        rank=None if settings.rank is None else factors.checked_rank(settings.rank, shape),
        noise_std=None if settings.noise_std is None else checks.number(settings.noise_std, "noise_std"),
        noise=noise,
        bounds=bounds,
    )


def _unmasked(*columns: Any) -> list[Any]:
    """The columns without the samples that any of them masks."""
    masks = [np.ma.getmaskarray(column).ravel() for column in columns if np.ma.isMaskedArray(column)]
    if not masks or len({np.size(column) for column in columns if column is not None}) > 1:
        return list(columns)
    kept = ~np.any(masks, axis=0)
    flat = (
        column if column is None or hasattr(column, "isna") else np.asarray(column).ravel()
        for column in columns
    )
    return [None if column is None else column[kept] for column in flat]


def _estimated(seen: Observations, method: str, settings: FitSettings) -> RewardEstimate:
    if method == "refined":
        return refined(seen, settings)
    if settings.rank is None:
        guide = refined(seen, settings._replace(noise="gaussian", quick=True))
        predictor = guide.low_rank.predictor
        assert isinstance(predictor, MatrixPredictor)
        # The paper has no offset term, so an offset that stands above the noise takes one more component.
        next_value = product_svd(*predictor.mean, guide.rank + 1)[1][guide.rank :]
        offset_counts = np.sum(next_value**2) > total(predictor.variance)
        rank = min(guide.rank + int(offset_counts), *seen.shape)
        settings = settings._replace(rank=rank, noise_std=guide.noise_std)
    return _spectral((*seen.levels, seen.means, seen.counts), seen.shape, settings)


def _spectral(samples: Any, shape: tuple[int, ...], settings: FitSettings) -> RewardEstimate:
    rank = settings.rank or 1
    mean, variance, noise_std = fit_rewards(samples, shape, rank, settings.noise_std)
    likelihood = Likelihood(GAUSSIAN, *settings.bounds or ())
    predictor = MatrixPredictor(mean, variance)
    model = LowRankModel(shape, "spectral", likelihood, predictor, Variances(noise_std**2, 0.0))
    variation = np.sum(product_svd(*mean, rank)[1] ** 2) - total(mean) ** 2 / math.prod(shape)
    return replace(estimate_of(model, rank), has_signal=bool(variation > _SPECTRAL_SIGNAL * total(variance)))

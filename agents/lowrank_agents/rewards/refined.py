"""The default estimator: several models of the rewards, stacked by their leave-one-out errors.

The models are the overall mean, an additive model, interactions as random effects, low-rank fits, and
Gaussian processes. Where rewards have a bound or a background, fits are also made through a link.
"""

import math
from dataclasses import replace

import numpy as np

from lowrank_envs.support.checks import Floats
from lowrank_envs.support.progress import progress
from lowrank_envs.support.threads import all_cores, blockwise

from ..spectral.splits import CLEAR, z_score
from . import kinds, links, outliers
from .estimate import RewardEstimate, estimate_of
from .gaussian_process.hyperparameters import MOST_CELLS
from .gaussian_process.levels import LevelCovariance
from .gaussian_process.process import MOST_EXACT, GaussianProcess
from .likelihood import BERNOULLI, POISSON, Likelihood
from .low_rank import LowRankModel, OwnResults
from .observations import Observations
from .priors import units_of
from .residual import Variances, cell_weight
from .settings import FitSettings
from .stacking import Candidate, beats, stacking_weights
from .variance_floor import variance_floor
from .variational import models
from .variational.data import Data
from .variational.levels import flat
from .variational.predictors import predictor

RULE_OF_THREE = 3.0
"""If none of T trials succeeds, the rate is below 3/T with 95% confidence."""
RESULTS_A_LEVEL = 2
"""With fewer, loadings cannot be estimated."""
OUTDONE = 0.7
"""A process still guides the picks, which it weighs jointly, until the stack errs by this share of it."""


def refined(seen: Observations, settings: FitSettings) -> RewardEstimate:
    """The estimate, with penalties and outliers set aside. It keeps ``seen``, which is sorted by arm."""
    with progress("Fitting the rewards") as tick, all_cores():
        settings = settings._replace(tick=tick)
        if settings.quick or settings.noise_std is not None or settings.noise not in (None, "heavy"):
            return _stacked(seen, settings)[0]
        penalised = outliers.penalties(seen, settings.sign)
        rest = seen.take(np.flatnonzero(~penalised)) if penalised.any() else seen
        estimate, found = _without_outliers(rest, settings)
    cells = seen.arms.searchsorted(rest.arms[found.cells])
    flagged = np.union1d(cells, np.flatnonzero(penalised))
    rewards = (seen.lows if settings.sign > 0 else seen.highs)[flagged]
    rewards[flagged.searchsorted(cells)] = found.rewards
    alone = flagged[penalised[flagged] | (seen.counts[flagged] == 1)]
    unfitted = OwnResults(seen.arms[alone], seen.counts[alone], seen.means[alone])
    ends = np.append(estimate.bounds, [] if settings.bounds else unfitted.means)
    return replace(
        estimate,
        likelihood=estimate.likelihood._replace(low=float(ends.min()), high=float(ends.max())),
        outliers=seen.arms[flagged],
        outlier_rewards=rewards,
        penalised=seen.arms[penalised],
        unfitted=unfitted,
    )


def additive(seen: Observations) -> LowRankModel:
    """The baseline of an offset and a random effect for each level, with Gaussian noise."""
    likelihood = kinds.from_values(seen, "gaussian")
    if seen.flat:
        return _constant(seen, likelihood, FitSettings())
    return models.effects(Data(seen.sorted(), likelihood, FitSettings()), likelihood).model()


def _without_outliers(seen: Observations, settings: FitSettings) -> tuple[RewardEstimate, outliers.Outliers]:
    """An outlier bends a fit toward itself, so rewards are judged by a fit that lacks the doubtful ones.

    Those are doubtful first by their size, and then by how far that fit misses them.
    """
    fits: dict[bytes, tuple[RewardEstimate, Floats]] = {}

    def without(left: outliers.Outliers) -> tuple[RewardEstimate, Floats]:
        """The estimate, and what it expects of every cell: of one with a single reward, without that."""
        key = left.cells.tobytes()
        if key not in fits:
            rest = seen.without(*left)
            estimate, left_out = _stacked(rest, settings)
            (expected,) = blockwise(lambda at: (estimate.typical(seen.arms[at]),), seen.size)
            if len(left_out) == rest.size:
                single = rest.counts == 1
                expected[seen.arms.searchsorted(rest.arms[single])] = left_out[single]
            fits[key] = estimate, expected
        return fits[key]

    suspects, doubtful = outliers.find(seen)
    for _ in range(2):
        estimate, expected = without(doubtful)
        found, doubtful = outliers.find(seen, expected, suspects, light=estimate.noise != "heavy")
        if not len(doubtful.cells):
            break
    errors = estimate.stderrs(seen.arms[found.cells])
    kept = outliers.is_surprising(found, expected, errors) | np.isin(found.cells, suspects.cells)
    found = outliers.Outliers(found.cells[kept], found.rewards[kept])
    return without(found)[0], found


def _stacked(seen: Observations, settings: FitSettings) -> tuple[RewardEstimate, Floats]:
    """The estimate, and its leave-one-out predictions of the cells, or of a sample of very many."""
    likelihood = kinds.from_values(seen, settings.noise, settings.bounds)
    if seen.flat:
        return estimate_of(_constant(seen, likelihood, settings), settings.rank), seen.means
    if likelihood.kind == BERNOULLI:
        settings = settings._replace(noise="bernoulli", noise_std=None)
    if not (settings.quick or settings.bounds):
        likelihood = links.with_edges(likelihood, seen)
    data = Data(seen, likelihood, settings)
    sample = data.sample.seen
    if settings.quick:
        return estimate_of(models.low_rank(data, likelihood)[0].model(), settings.rank), sample.means
    processes = _processes(seen, likelihood, settings)
    fits, simpler = _fits(data, bool(processes))
    main = min(fits, key=lambda fit: np.sum((fit.left_out - sample.means) ** 2)).model()
    candidates = [models.mean(data), *fits, *simpler, *(each.candidate(data.sampled) for each in processes)]
    predictions = np.array([candidate.left_out for candidate in candidates])
    errors = (predictions - sample.means) * np.sqrt(cell_weight(sample.counts, *main.variances))
    weights = stacking_weights(errors)
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    estimate = replace(
        estimate_of(main, settings.rank),
        members=tuple((float(weights[at]), candidates[at].model()) for at in order),
        has_signal=main.has_residual or beats(weights @ errors, errors[0]),
    )
    if processes:
        estimate = _with_processes(estimate, seen, processes, errors[-len(processes) :], weights @ errors)
    if settings.noise_std is not None:
        estimate = replace(estimate, noise_std=settings.noise_std)
    elif likelihood.kind != BERNOULLI and seen.size > 1 and not data.large:
        estimate = replace(estimate, least_variance=variance_floor(seen, main, weights @ predictions))
    return estimate, weights @ predictions


def _fits(data: Data, exact: bool) -> tuple[list[Candidate], list[Candidate]]:
    """The variational fits whose rank and noise may describe the estimate, and simpler ones."""
    seen = data.seen
    likelihood = data.likelihood
    settings = data.settings
    canonical = []
    curved = []
    if settings.noise not in ("gaussian", "heavy"):
        canonical = links.canonical(likelihood, seen)
        curved = links.curved(likelihood, seen, 1 + links.MARGIN)  # or products of large effects overshoot
    if settings.learns_noise:
        curved = [links.fit_for_link(each, data.units.centre) for each in curved]
    interactions = _factors(seen) > 2 and settings.rank is None
    if exact and len(seen.shape) != 2:
        curved = []  # the process of normal scores does that job, and sooner
        if not _has_loadings(seen):
            return [models.effects(data, each, interactions) for each in canonical or [likelihood]], []
    straight, *simpler = models.low_rank(data, likelihood)
    simpler += [models.effects(data, each, interactions) for each in canonical + [likelihood] * interactions]
    return [straight, *(models.low_rank(data, each)[0] for each in curved)], simpler


def _processes(seen: Observations, likelihood: Likelihood, settings: FitSettings) -> list[GaussianProcess]:
    """Gaussian processes of the normal scores and of the rewards.

    On unrelated levels the effects and interactions are their leading terms, and in a matrix their only ones.
    So they are left out once they would be slow, and would have no more to add.
    """
    levels = settings.levels or [LevelCovariance(size) for size in seen.shape]
    is_few = seen.size <= 2 * MOST_EXACT if _factors(seen) > 2 else seen.total <= MOST_CELLS
    is_wanted = is_few or any(factor.informed for factor in levels)
    if not is_wanted or settings.rank is not None or settings.noise_std is not None or not np.ptp(seen.means):
        return []
    likelihood = kinds.from_repeats(seen, settings.noise, settings.bounds)
    plain = GaussianProcess(seen, levels, likelihood, warped=False)
    # Many repeats show the noise in the rewards' own units, which a warp would distort.
    if settings.noise == "gaussian" or likelihood.kind in (BERNOULLI, POISSON) or seen.repeats > seen.size:
        return [plain]
    return [GaussianProcess(seen, levels, likelihood, warped=True), plain]


def _with_processes(
    estimate: RewardEstimate,
    seen: Observations,
    processes: list[GaussianProcess],
    errors: Floats,
    stacked: Floats,
) -> RewardEstimate:
    """With what only the processes give, by their leave-one-out ``errors`` and the ``stacked`` ones."""
    sizes = np.linalg.norm(errors, axis=1)
    choice = int(z_score(np.abs(errors[0]) - np.abs(errors[-1])) > CLEAR)  # scores guide picks best
    is_outdone = np.linalg.norm(stacked) < OUTDONE * sizes[choice] and _has_loadings(seen)
    weightiest = estimate.members[0][1]
    return replace(
        estimate,
        process=None if is_outdone or seen.size > MOST_EXACT else processes[choice],
        extrapolator=processes[int(sizes.argmin())],
        has_signal=estimate.has_signal or processes[0].has_signal,
        noise_std=weightiest.noise_std if isinstance(weightiest, GaussianProcess) else estimate.noise_std,
    )


def _factors(seen: Observations) -> int:
    return sum(size > 1 for size in seen.shape)


def _has_loadings(seen: Observations) -> bool:
    return seen.total >= RESULTS_A_LEVEL * sum(seen.shape)


def _constant(seen: Observations, likelihood: Likelihood, settings: FitSettings) -> LowRankModel:
    """All rewards are equal. If they could have been otherwise, their number bounds how often."""
    variance = math.inf if seen.total == 1 else units_of(seen, settings.noise_std).variance / seen.total
    if likelihood.kind == BERNOULLI or settings.noise == "poisson":
        event = likelihood.high - likelihood.low if likelihood.kind == BERNOULLI else seen.lowest or 1.0
        variance = (RULE_OF_THREE * event / seen.total) ** 2
    constant = predictor(flat(seen.shape, seen.lowest), (), variance)
    noise = Variances((settings.noise_std or 0.0) ** 2, 0.0)
    return LowRankModel(seen.shape, models.MEAN, likelihood, constant, noise)

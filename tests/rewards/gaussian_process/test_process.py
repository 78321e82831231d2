"""The Gaussian process against the textbook formulas, and its decisions on data whose truth is known."""

import numpy as np
import pytest

from lowrank_agents.rewards.estimators import estimate_observations
from lowrank_agents.rewards.gaussian_process import hyperparameters as learn
from lowrank_agents.rewards.gaussian_process.kriging import Kriging, Scores
from lowrank_agents.rewards.gaussian_process.levels import LevelCovariance
from lowrank_agents.rewards.gaussian_process.process import GaussianProcess
from lowrank_agents.rewards.gaussian_process.product import ProductCovariance
from lowrank_agents.rewards.kinds import from_values
from lowrank_agents.rewards.observations import Observations

SHAPE = (8, 6, 5)
GRID = np.indices(SHAPE).reshape(3, -1).T


@pytest.fixture
def solution():
    rng = np.random.default_rng(0)
    descriptors = rng.normal(size=(8, 3))
    descriptors[2] = np.nan
    kernel = ProductCovariance(
        [LevelCovariance(8, None, descriptors), LevelCovariance(6, 10.0 * np.arange(6)), LevelCovariance(5)]
    )
    data = Scores(rng.permutation(GRID)[:30], rng.normal(size=30), rng.integers(1, 4, 30) * 1.0, 7.0, 25)
    return Kriging(kernel, kernel.prior_mean + rng.normal(size=len(kernel.prior_mean)), data)


def test_moments_are_those_of_a_gaussian_process_with_a_wide_offset(solution):
    data = solution.data
    seen = solution.covariance(data.entries, data.entries) + np.diag(solution.variances.noise / data.counts)
    cross = solution.covariance(GRID, data.entries) + 1e6
    gain = np.linalg.solve(seen + 1e6, cross.T).T
    variance = solution.covariance(GRID, GRID).diagonal() + 1e6 - (gain * cross).sum(axis=1)
    moments = solution.moments(GRID)
    assert moments.mean == pytest.approx(gain @ data.values, abs=1e-4)
    assert moments.variance == pytest.approx(variance, abs=1e-4)
    assert solution.means(GRID) == pytest.approx(moments.mean)


def test_held_out_means_are_those_of_a_fit_to_the_rest(solution):
    rest = Kriging(solution.kernel, solution.hyper, solution.data.take(np.arange(1, 30)))
    assert solution.left_out()[0][:1] == pytest.approx(rest.means(solution.data.entries[:1]))


def test_the_gradient_is_the_slope_of_the_evidence(solution):
    steps = 1e-6 * np.eye(len(solution.hyper))
    nudged = [Kriging(solution.kernel, solution.hyper + step, solution.data).evidence for step in steps]
    gradient, information = learn._score(solution)
    assert gradient == pytest.approx((np.array(nudged) - solution.evidence) / 1e-6, abs=1e-3)
    assert np.linalg.eigvalsh(information).min() > -1e-6


def table(rng):
    """Products of positive effects, as yields are."""
    return np.einsum("a,b,c->abc", *(rng.uniform(1, 4.6, size) for size in SHAPE)).ravel()


def process(arms, results):
    seen = Observations.of(SHAPE, arms, results)
    return GaussianProcess(seen, [LevelCovariance(size) for size in SHAPE], from_values(seen), warped=True)


def fitted(arms, results):
    return estimate_observations(Observations.of(SHAPE, arms, results))


@pytest.mark.parametrize("repeats", [1, 3])
def test_intervals_cover_and_halved_ones_do_not(repeats):
    inside = []
    inside_half = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        means = table(rng)
        arms = rng.permutation(len(means))[:40].repeat(repeats)
        estimate, low, high = process(arms, means[arms] + rng.normal(0, 2, len(arms))).summary(
            np.arange(len(GRID))
        )
        inside.append((low <= means) & (means <= high))
        inside_half.append((low + estimate <= 2 * means) & (2 * means <= high + estimate))
    assert 0.9 < np.mean(inside) < 0.995
    assert np.mean(inside_half) < 0.87


def test_an_additive_table_is_recovered_exactly_from_few_entries():
    rng = np.random.default_rng(0)
    means = sum(rng.exponential(size=size)[GRID[:, at]] for at, size in enumerate(SHAPE)) + 1e6
    arms = rng.permutation(len(means))[:60]
    assert fitted(arms, means[arms]).summary(np.arange(len(GRID)))[0] == pytest.approx(
        means, abs=0.02 * means.std()
    )


def test_noise_is_no_signal_and_a_table_is_one():
    rng = np.random.default_rng(0)
    arms = rng.permutation(len(GRID))[:60]
    assert sum(process(arms, rng.normal(size=60)).has_signal for _ in range(40)) <= 4
    assert fitted(arms, table(rng)[arms] + rng.normal(0, 10, 60)).has_signal


@pytest.mark.parametrize(("quantile", "factor"), [(0.05, 10), (0.6, 10), (0.9, 0.1)])
def test_a_slip_of_the_decimal_point_is_found_and_does_no_harm(quantile, factor):
    rng = np.random.default_rng(1)
    means = table(rng)
    arms = rng.permutation(len(means))[:120]
    results = means[arms] + rng.normal(0, 1, 120)
    clean = fitted(arms, results)
    slip = np.argsort(results)[int(quantile * 120)]
    results[slip] *= factor
    dirty = fitted(arms, results)
    assert (clean.outliers.tolist(), dirty.outliers.tolist()) == ([], [arms[slip]])
    errors = [np.std(np.delete(each.to_dense().ravel() - means, arms[slip])) for each in (clean, dirty)]
    assert errors[1] < 1.1 * errors[0]


def test_the_best_of_a_skewed_table_is_no_outlier_and_a_lone_hit_keeps_its_entry():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        arms = rng.permutation(len(GRID))[:80]
        assert not fitted(arms, table(rng)[arms] ** 3).outliers.size
    background = rng.uniform(0, 2, 80)
    background[0] = 70
    lone = fitted(arms, background)
    assert lone.outliers.tolist() == lone.top().tolist() == [arms[0]]
    assert np.sort(lone.to_dense().ravel())[-2:] == pytest.approx([1, 70], abs=1)


def test_a_slip_is_outvoted_by_its_own_duplicate():
    rng = np.random.default_rng(0)
    means = table(rng)
    arms = np.argsort(means)[rng.permutation(np.arange(100, 240))[:50]].repeat(2)
    results = means[arms] + rng.normal(0, 1, 100)
    results[0] += 500
    posterior = fitted(arms, results)
    assert posterior.outliers.tolist() == [arms[0]]
    assert posterior.summary(arms[:1])[0] == pytest.approx(means[arms[:1]], abs=3)

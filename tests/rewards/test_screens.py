"""Screens that are mostly background, extreme results, and numeric levels."""

import numpy as np
import pytest
from scipy.special import expit

from lowrank_agents import estimate_rewards
from lowrank_agents.rewards.estimators import estimate_observations
from lowrank_agents.rewards.gaussian_process.levels import LevelCovariance
from lowrank_agents.rewards.observations import Observations
from lowrank_agents.rewards.refined import additive
from lowrank_agents.rewards.stacking import stacking_weights


def screen(shape, seed=0):
    """Arms in random order and their results: a few per cent are hits, and a fifth read exactly 0."""
    rng = np.random.default_rng(seed)
    score = sum(np.ix_(*(rng.standard_normal(size) for size in shape)))
    score = score + 0.7 * rng.standard_normal(shape[-2:])
    score = (score - score.mean()).ravel() / score.std()
    background = rng.exponential(0.005, score.size) * (rng.random(score.size) > 0.2)
    results = 5 * expit(5 * (score - 2.3)) * rng.lognormal(0, 0.2, score.size) + background
    arms = rng.permutation(score.size)
    return arms, results[arms]


def fitted(shape, arms, results, **settings):
    return estimate_observations(Observations.of(shape, arms, results), **settings)


@pytest.mark.parametrize(("shape", "sizes"), [((200, 200), (1500, 5000)), ((12, 12, 12, 12), (500, 4500))])
def test_rare_hits_beat_an_additive_fit_keep_their_mean_and_gain_from_more_results(shape, sizes):
    arms, results = screen(shape)
    errors = []
    for size in sizes:
        seen = Observations.of(shape, arms[:size], results[:size])
        guesses = estimate_observations(seen).means(arms[-5000:])
        errors.append(np.linalg.norm(guesses - results[-5000:]))
        assert errors[-1] < 0.95 * np.linalg.norm(additive(seen).means(arms[-5000:]) - results[-5000:])
        assert guesses.mean() == pytest.approx(results[:size].mean(), rel=0.3)
        assert guesses.max() < 1.2 * results[:size].max()
    assert errors[1] < 0.9 * errors[0]


def test_hits_by_chance_are_not_chased():
    arms, results = screen((12, 12, 12))
    np.random.default_rng(0).shuffle(results)
    guesses = fitted((12, 12, 12), arms[:400], results[:400]).means(arms[400:])
    assert np.linalg.norm(guesses - results[400:]) < 1.01 * np.linalg.norm(
        results[:400].mean() - results[400:]
    )


def test_the_order_of_many_levels_changes_nothing():
    arms, results = screen((90, 80))
    rows, cols = np.divmod(arms[:1500], 80)
    p, q = (np.random.default_rng(1).permutation(size) for size in (90, 80))
    before = estimate_rewards(rows, cols, results[:1500], (90, 80)).to_dense()
    after = estimate_rewards(p[rows], q[cols], results[:1500], (90, 80)).to_dense()
    np.testing.assert_allclose(after[np.ix_(p, q)], before, atol=1e-6)


def test_the_intervals_of_the_best_untried_hold_with_mostly_zeros_and_halved_ones_do_not():
    shape = (7, 5, 4)
    reaches = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        live = [(rng.permutation(size) < size / 2) * rng.uniform(0.5, 1, size) for size in shape]
        means = 100 * np.einsum("a,b,c->abc", *live).ravel()
        tried, untried = np.split(rng.permutation(means.size), [28])
        summary = fitted(shape, tried, means[tried]).summary(untried)
        for at in np.argsort(-summary[0])[:3]:
            estimate, low, high = summary[:, at]
            error = means[untried[at]] - estimate
            reaches.append(error / ((high if error > 0 else low) - estimate))
    assert np.mean(np.array(reaches) <= 1) >= 0.9
    assert np.mean(np.array(reaches) <= 0.5) < 0.9


def test_passes_by_chance_are_no_signal_and_promise_nothing():
    signals = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        tried, untried = np.split(rng.permutation(140), [30])
        estimate = fitted((7, 5, 4), tried, 1.0 * (rng.permutation(30) < 3))
        assert estimate.summary(untried)[1].max() <= 0.1
        signals += estimate.has_signal
    assert signals <= 1


@pytest.mark.parametrize(("penalty", "sign"), [(9999, -1), (1e10, -1), (-9999, 1)])
def test_penalties_keep_their_entries_and_leave_the_others_alone(penalty, sign):
    rng = np.random.default_rng(0)
    losses = sum(np.ix_(*(rng.random(size) for size in (6, 3, 4)))).ravel()
    arms = rng.permutation(72)[:35]
    diverged = arms >= 60
    estimate = fitted((6, 3, 4), arms, np.where(diverged, penalty, losses[arms]), sign=sign)
    assert estimate.penalised.tolist() == estimate.outliers.tolist() == sorted(arms[diverged])
    assert (estimate.means(arms[diverged]) == penalty).all()
    np.testing.assert_allclose(estimate.means(np.arange(60)), losses[:60], atol=0.02)
    assert not fitted((6, 3, 4), arms, np.where(diverged, penalty, losses[arms]), sign=-sign).penalised.size


@pytest.mark.parametrize("response", [lambda dose: dose, lambda dose: 20 * np.log(dose)])
def test_an_untried_dose_follows_the_spacing_as_it_is_or_in_logarithms(response):
    doses = np.array([50.0, 1, 4, 100, 2, 3])
    means = (response(doses)[:, None] + [0, 2, 4, 6]).ravel()
    untried = np.arange(8, 12)
    arms = np.delete(np.arange(24), untried)
    results = np.random.default_rng(0).normal(means[arms], 0.3)
    estimate = fitted((6, 4), arms, results, levels=[LevelCovariance(6, doses), LevelCovariance(4)])
    np.testing.assert_allclose(estimate.means(untried), means[untried], atol=1)


def test_errors_cancel_in_an_average_over_a_block():
    rng = np.random.default_rng(0)
    means = rng.standard_normal((8, 1)) + rng.standard_normal(12) + 0.5 * rng.standard_normal((8, 12))
    arms = rng.permutation(96)[:60]
    estimate = fitted((8, 12), arms, means.flat[arms])
    _, low, high = estimate.averaged(np.arange(96).reshape(8, 12))
    _, lows, highs = estimate.summary(np.arange(96))
    assert np.mean((low < means.mean(axis=1)) & (means.mean(axis=1) < high)) > 0.8
    assert np.mean(high - low) < 0.6 * np.mean(highs - lows)


def test_stacking_shares_the_weight_by_precision_and_drops_a_poor_model():
    errors = np.random.default_rng(0).standard_normal((3, 4000)) * [[1], [2], [10]]
    assert stacking_weights(errors) == pytest.approx([0.8, 0.2, 0], abs=0.02)


def test_one_huge_result_in_a_long_tail_does_not_make_the_fit_worse_than_the_mean():
    rng = np.random.default_rng(0)
    means = np.outer(rng.lognormal(0, 1.2, 60), rng.lognormal(0, 0.5, 30)).ravel()
    tried, untried = np.split(rng.permutation(means.size), [400])
    results = means[tried] * rng.lognormal(0, 0.7, 400)
    results[results.argmax()] *= 15
    estimate = fitted((60, 30), tried, results)
    assert estimate.outlier_rewards.tolist() == [results.max()]
    assert np.linalg.norm(estimate.means(untried) - means[untried]) < 0.7 * np.sqrt(1400) * means.std()


def test_no_one_cell_vouches_for_a_model():
    errors = np.random.default_rng(0).standard_normal((2, 200)) * [[1], [5]]
    errors[:, 0] = 500, 0
    assert stacking_weights(errors)[0] > 0.9

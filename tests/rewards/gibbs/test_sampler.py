"""The sampler of the reward model, what is read from it, and the search of a grid."""

import math

import numpy as np
import pytest

from lowrank_agents.rewards import search
from lowrank_agents.rewards.gibbs import Posterior, Sampler, Stated
from lowrank_agents.rewards.likelihood import IDENTITY
from lowrank_agents.rewards.observations import Observations
from lowrank_envs import LowRankBandit


def sampled(count, seed=0, **problem):
    env = LowRankBandit(instance_seed=seed, **problem)
    env.reset(seed=seed)
    rng = np.random.default_rng(seed)
    sampler = Sampler(Observations(env.shape), None, Stated())
    arms = rng.integers(math.prod(env.shape), size=count)
    sampler.seen.add(arms, env.pull(arms))
    return env.means.ravel(), sampler, rng


@pytest.mark.parametrize("problem", [{}, {"shape": (12, 14, 16)}], ids=["matrix", "three factors"])
def test_intervals_cover(problem):
    errors = []
    for seed in range(4):
        truth, sampler, rng = sampled(3000, seed, **problem)
        means, variances = Posterior(sampler, rng, 100).moments(np.arange(len(truth)))
        errors.append(np.abs(means - truth) / np.sqrt(variances))
    assert 0.94 < np.mean(np.array(errors) < 1.96) < 0.995
    assert np.mean(np.array(errors) < 1.96 * 0.6) < 0.94  # a planted error


def test_every_way_of_reading_agrees():
    _, sampler, rng = sampled(500, shape=(5, 6, 7))
    posterior = Posterior(sampler, rng, 20)
    arms = np.arange(210)
    means = posterior.means(arms)
    np.testing.assert_allclose(posterior.typical(arms), means, atol=1e-12)
    assert posterior.top(5).tolist() == np.argsort(-means)[:5].tolist()
    _, shortfalls, _ = posterior.rivals(3, 0.1, 0)
    assert (np.sign(shortfalls) == np.sign(means[3] + 0.1 - means)).all()


def test_moments_are_those_of_independent_draws_of_the_levels():
    _, sampler, rng = sampled(60, shape=(3, 4, 5))
    sampler.advance(rng)
    normal = rng.standard_normal((*sampler.vectors.shape, 20_000))
    vectors = sampler.centres[..., None] + np.tril(sampler.roots).swapaxes(1, 2) @ normal
    entry = np.array([[2], [1], [4]])
    chosen = vectors[entry[:, 0] + sampler.starts[:-1]]
    values = sampler.offset + chosen[:, 0].sum(axis=0) + chosen[:, 1:].prod(axis=0).sum(axis=0)
    mean, variance = sampler.moments.at(entry)
    assert mean.item() == pytest.approx(values.mean(), abs=0.03 * values.std())
    assert variance.item() == pytest.approx(values.var(), rel=0.06)
    np.testing.assert_allclose(np.array(sampler.moments.along(entry, 1))[:, :, 1], [mean, variance])


def test_components_are_added_on_need_and_a_residual_is_noticed():
    _, sampler, rng = sampled(12_000, shape=(60, 60), rank=6)
    assert not Posterior(sampler, rng).rejected
    assert 6 <= sampler.rank <= 8
    _, sampler, rng = sampled(3000, means=np.random.default_rng(0).standard_normal((40, 40)))
    assert Posterior(sampler, rng).rejected


@pytest.mark.parametrize(
    ("problem", "kind"),
    [
        ({}, "gaussian"),
        ({"family": "mixture", "noise": "bernoulli"}, "bernoulli"),
        ({"means": 20 * LowRankBandit((10, 12), family="mixture").means ** 2, "noise": "poisson"}, "poisson"),
        ({"noise": "student"}, "heavy"),
    ],
)
def test_the_kind_of_reward_comes_from_the_model(problem, kind):
    truth, sampler, rng = sampled(3000, **{"shape": (10, 12)} | problem)
    posterior = Posterior(sampler, rng)
    means, variances = posterior.moments(np.arange(120))
    assert posterior.likelihood.name == kind
    assert posterior.likelihood.low <= means.min() <= means.max() <= posterior.likelihood.high
    assert np.mean(np.abs(means - truth) < 1.96 * np.sqrt(variances)) > 0.88


@pytest.mark.parametrize("sign", [1, -1])
def test_multiplied_effects_get_a_log_link_and_added_ones_do_not(sign):
    logs = LowRankBandit((30, 30)).means * 6
    truth, sampler, rng = sampled(1500, means=sign * np.exp(logs), noise="lognormal", noise_std=0.2)
    means, variances = Posterior(sampler, rng).moments(np.arange(900))
    assert np.median(np.abs(means / truth - 1)) < 0.08
    assert np.mean(np.abs(means - truth) < 1.96 * np.sqrt(variances)) > 0.88
    _, sampler, rng = sampled(1500, means=sign * (logs + 7), noise_std=0.2)
    assert Posterior(sampler, rng).likelihood.link == IDENTITY


@pytest.mark.parametrize("shape", [(6, 7, 8), (10,) * 8, (3000, 2000)])
def test_the_search_finds_the_best_open_entry(shape):
    rng = np.random.default_rng(0)
    effects = [rng.random(size) for size in shape]

    def score(entries, factor):
        others = sum(effects[f][levels] for f, levels in enumerate(entries) if f != factor)
        return others[:, None] + effects[factor]

    best = np.ravel_multi_index([effect.argmax() for effect in effects], shape)
    assert search.search(rng, shape, score, np.empty(0, np.int64))[0][0] == best
    arms, scores = search.search(rng, shape, score, np.empty(0, np.int64), closed=np.array([best]))
    step_down = min(np.diff(np.sort(effect))[-1] for effect in effects)
    assert best not in arms
    assert scores[0] == pytest.approx(sum(effect.max() for effect in effects) - step_down)

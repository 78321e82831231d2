"""LowRankThompson: its regret beside simple rules, its batches, and its settings."""

import numpy as np
import pytest

from lowrank_agents import MOSS, LowRankThompson
from lowrank_agents.bandits.regret.batches import CROWDED
from lowrank_agents.bandits.regret.optimism import bonus, crowding
from lowrank_envs import LowRankBandit, LowRankContextualBandit


def regret(agent, env, steps, seeds=1, **settings):
    before = env.regret
    for seed in range(seeds):
        agent(env, seed=seed, **settings).learn(steps)
    return (env.regret - before) / seeds


@pytest.mark.parametrize(
    ("problem", "gain"),
    [
        ({}, 4),
        ({"means": 1e6 + 100 * LowRankBandit().means, "noise_std": 10}, 4),
        ({"noise_std": 0}, 4),
        ({"shape": (80, 80), "rank": 7}, 2),
        ({"family": "mixture", "noise": "bernoulli", "noise_std": 0.5}, 3),
        ({"noise": "student"}, 4),
        ({"means": 5 * LowRankBandit(family="mixture").means, "noise": "poisson", "noise_std": 2}, 2),
    ],
    ids=["default", "other units", "no noise", "rank 7", "binary", "outliers", "counts"],
)
def test_told_nothing_it_beats_moss(problem, gain):
    env = LowRankBandit(**problem)
    moss = regret(MOSS, env, 6000, noise_std=env.noise_std, horizon=6000)
    assert gain * regret(LowRankThompson, env, 6000) < moss


def test_under_a_ceiling_it_beats_moss_on_a_subset():
    rng = np.random.default_rng(0)
    scores = rng.normal(0.75, 0.14, (300, 1)) + rng.normal(0, 0.06, 150) + rng.normal(0, 0.06, (300, 150))
    env = LowRankBandit(means=np.minimum(scores, 1), noise_std=0.05)
    moss = regret(MOSS, env, 5000, noise_std=0.05, horizon=5000, subset=283)
    assert 1.2 * regret(LowRankThompson, env, 5000, seeds=3, horizon=5000) < moss


def test_it_finds_the_few_best_rows_of_a_tall_table():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(240, 1))
    effects[[17, 130]] = effects.max() + 1
    env = LowRankBandit(means=effects - 0.3 * rng.random((240, 40)), noise_std=0.3)
    moss = regret(MOSS, env, 10_000, seeds=3, noise_std=0.3, horizon=10_000, subset=400)
    assert 1.2 * regret(LowRankThompson, env, 10_000, seeds=3, horizon=10_000) < moss


@pytest.mark.parametrize("power", [1, -1], ids=["rates", "negated durations"])
def test_rewards_over_orders_of_magnitude_need_no_logarithms(power):
    linked = 0
    linear = 0
    for seed in range(5):
        rng = np.random.default_rng(seed)
        logs = rng.normal(0, 1.5, (60, 1)) + rng.normal(size=(60, 2)) @ rng.normal(0, 0.7, (2, 40))
        means = power * np.exp(power * logs)
        env = LowRankBandit(means=means / np.ptp(means), noise="lognormal", noise_std=0.3)
        linked += regret(LowRankThompson, env, 5000, horizon=5000)
        linear += regret(LowRankThompson, env, 5000, horizon=5000, noise="gaussian")
    assert 1.5 * linked < linear


def test_a_reward_outside_the_links_range_is_taken():
    agent = LowRankThompson(shape=(20, 20), seed=0)
    rows, columns = np.divmod(np.arange(400), 20)
    agent.tell(columns, np.exp(rows / 3 + columns / 3), rows=rows)
    agent.ask(rows=[0])
    agent.tell([0, 3], [-5.0, 1e8], rows=[0, 0])
    assert agent.ask(rows=[0]) in range(20)
    assert np.isfinite(agent._sampler.vectors).all()


@pytest.mark.parametrize(("noise_std", "uniform"), [(0.5, True), (0.05, False)])
def test_the_first_stage_lasts_as_long_as_the_noise_requires(noise_std, uniform):
    env = LowRankBandit(noise_std=noise_std)
    LowRankThompson(env, horizon=10**5, seed=0).learn(300)
    assert (env.regret / 300 > 0.85 * (env.best_mean - env.means.mean())) == uniform


def test_regret_flattens_without_low_rank():
    env = LowRankBandit(means=np.random.default_rng(0).standard_normal((15, 20)), noise_std=0.5)
    agent = LowRankThompson(env, rank=1, seed=0).learn(10_000)
    first = env.regret
    agent.learn(10_000)
    assert env.regret - first < 0.2 * first


def test_a_short_horizon_explores_less_and_a_passed_one_goes_on():
    env = LowRankBandit((100, 100), rank=3)
    assert regret(LowRankThompson, env, 500, horizon=500) < 0.8 * regret(
        LowRankThompson, env, 500, horizon=10**6
    )
    assert env.means[LowRankThompson(env, horizon=50, seed=0).learn(8000).best_entry] > env.best_mean - 0.05


def test_three_factors_beat_the_same_folded_into_a_matrix():
    env = LowRankBandit((20, 20, 20), rank=3)
    folded = LowRankBandit(means=env.means.reshape(20, 400))
    assert 1.5 * regret(LowRankThompson, env, 5000, seeds=2) < regret(LowRankThompson, folded, 5000, seeds=2)


def test_it_climbs_a_grid_too_large_to_list():
    agent = LowRankThompson(shape=(10,) * 8, seed=0)
    rng = np.random.default_rng(0)
    for _ in range(6):
        arms = agent.ask(50)
        agent.tell(arms, np.sum(np.unravel_index(arms, agent.shape), axis=0) + rng.normal(0, 1, 50))
    assert sum(agent.best_entry) >= 70


def test_it_shares_what_it_learns_between_rows():
    env = LowRankContextualBandit((60, 60))
    assert 2.5 * regret(LowRankThompson, env, 6000) < regret(MOSS, env, 6000, noise_std=0.1, horizon=6000)


def test_rare_visitors_get_the_best_column_overall():
    effects = np.linspace(-0.4, 0.4, 20)
    env = LowRankContextualBandit(means=np.tile(effects, (1000, 1)), noise_std=0.5)
    alone = LowRankBandit(means=effects[None], noise_std=0.5)
    blind = regret(MOSS, alone, 5000, seeds=3, noise_std=0.5, horizon=5000)
    assert regret(LowRankThompson, env, 5000, seeds=3, horizon=5000) < 1.5 * blind


def test_batches_are_diverse_and_fresh_ones_are_untried():
    env = LowRankBandit()
    found = 0
    for seed in range(5):
        env.reset(seed=seed)
        agent = LowRankThompson(shape=(40, 60), seed=seed)
        tried = []
        for _ in range(4):
            batch = agent.ask(96, fresh=True).tolist()
            agent.tell(batch, env.pull(batch))
            tried += batch
            assert len(set(agent.ask(96))) >= 48
        assert len(set(tried)) == 4 * 96
        found += env.means.argmax() in tried
    assert found >= 4  # random batches would find it in one run of six
    with pytest.raises(ValueError, match="LowRankThompson does"):
        MOSS(shape=(40, 60)).ask(5, fresh=True)
    with pytest.raises(ValueError, match="only 2016 entries are untried"):
        agent.ask(2017, fresh=True)
    assert sorted([*tried, *agent.ask(2016, fresh=True)]) == list(range(2400))


@pytest.mark.parametrize("shape", [(40, 60), (3, 4, 5)])
def test_a_few_rewards_decide_the_recommendation(shape):
    agent = LowRankThompson(shape=shape, seed=0)
    agent.tell([3, 29, 47], [0.0, 10.0, 1.0])
    assert agent.best_entry == np.unravel_index(29, shape)


def test_rewards_that_the_stated_noise_cannot_give_are_refused():
    agent = LowRankThompson(shape=(4, 5), noise="bernoulli", seed=0)
    agent.tell(np.arange(20), np.arange(20) % 2)
    with pytest.raises(ValueError, match="two values"):
        agent.tell([0], [7.0])
    assert agent.samples_seen == 20
    assert len(agent.ask(5)) == 5


@pytest.mark.parametrize("settings", [{"horizon": 0}, {"noise": "pink"}, {"bounds": (1, 0)}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        LowRankThompson(shape=(4, 5), **settings)


def test_a_ceiling_is_crowded_and_a_gaussian_tail_is_not():
    draws = np.random.default_rng(0).standard_normal((50, 400))
    assert max(crowding(means) for means in draws) < CROWDED
    assert min(crowding(means) for means in np.minimum(draws, 1.5)) > CROWDED


def test_the_bonus_grows_with_the_steps_left_and_ends_with_them():
    last, few, many = (bonus(np.ones(1), 1.0, steps).item() for steps in (1, 1000, 10**6))
    assert 0 == last < few < many

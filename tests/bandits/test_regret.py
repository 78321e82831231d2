import math

import numpy as np
import pytest

from lowrank_agents import (
    ESTR,
    LRB,
    MOSS,
    UCB,
    EnsembleSampling,
    ExploreThenCommit,
    LowRankThompson,
    RandomPlay,
)
from lowrank_agents.rewards.posterior import Posterior, Sampler
from lowrank_envs import LowRankBandit, LowRankContextualBandit


def regret(agent, env, steps, **settings):
    before = env.regret
    agent(env, seed=0, **settings).learn(steps)
    return env.regret - before


@pytest.mark.parametrize(
    ("problem", "gain"),
    [
        ({}, 4),
        ({"means": 1e6 + 100 * LowRankBandit().means, "noise_std": 10}, 4),
        ({"noise_std": 0}, 4),
        ({"shape": (80, 80), "rank": 7}, 2),
        ({"family": "mixture", "noise": "bernoulli", "noise_std": 0.5}, 1.5),
    ],
    ids=["default", "other units", "no noise", "rank 7", "binary"],
)
def test_thompson_told_nothing_beats_moss(problem, gain):
    env = LowRankBandit(**problem)
    moss = regret(MOSS, env, 10_000, noise_std=env.noise_std, horizon=10_000)
    assert gain * regret(LowRankThompson, env, 10_000) < moss


def test_thompson_regret_flattens_without_low_rank():
    env = LowRankBandit(means=np.random.default_rng(0).standard_normal((15, 20)), noise_std=0.5)
    agent = LowRankThompson(env, rank=1, seed=0).learn(10_000)
    first = env.regret
    agent.learn(10_000)
    assert env.regret - first < 0.2 * first


def test_thompson_shares_what_it_learns_between_rows():
    env = LowRankContextualBandit((60, 60))
    assert 2.5 * regret(LowRankThompson, env, 10_000) < regret(
        MOSS, env, 10_000, noise_std=0.1, horizon=10_000
    )


def test_batches_are_diverse_and_fresh_ones_are_untried():
    env, agent = LowRankBandit(), LowRankThompson(shape=(40, 60), seed=0)
    env.reset(seed=0)
    tried = []
    for _ in range(4):
        batch = agent.ask(96, fresh=True).tolist()
        agent.tell(batch, env.pull(batch))
        tried += batch
        assert len(set(agent.ask(96))) >= 48
    assert len(set(tried)) == 4 * 96
    assert env.means.argmax() in tried
    with pytest.raises(ValueError, match="only 2016 entries are untried"):
        agent.ask(2017, fresh=True)


def test_the_samplers_intervals_cover():
    inside, rng = [], np.random.default_rng(0)
    for seed in range(4):
        env, chain = LowRankBandit(instance_seed=seed), Sampler((40, 60))
        env.reset(seed=seed)
        arms = rng.integers(2400, size=3000)
        chain.seen.add(arms, env.pull(arms))
        (block,) = Posterior(chain, rng, 100).blocks()
        inside.append(np.abs(block.means - env.means.ravel()) / np.sqrt(block.variances))
    assert 0.94 < np.mean(np.array(inside) < 1.96) < 0.995
    assert np.mean(np.array(inside) < 1.96 * 0.6) < 0.94  # a planted error


@pytest.mark.parametrize("rival", [ESTR, LRB, EnsembleSampling])
def test_published_rivals_use_the_low_rank(rival):
    env = LowRankBandit((80, 80))
    assert regret(rival, env, 10_000, rank=2, noise_std=0.1) < 0.6 * regret(MOSS, env, 10_000, noise_std=0.1)


@pytest.mark.parametrize("method", ["refined", "spectral"])
def test_explore_then_commit_explores_for_the_papers_length(method):
    env, length = LowRankBandit(), math.ceil(50_000 ** (2 / 3) * 100 ** (1 / 3))
    agent = ExploreThenCommit(env, method=method, seed=0).learn(50_000)
    gaps = env.best_mean - env.means
    assert agent.exploration_length == length
    assert gaps[agent.best_entry] < (0.02 if method == "refined" else 0.5)
    assert env.regret == pytest.approx(
        length * gaps.mean() + (50_000 - length) * gaps[agent.best_entry], rel=0.02
    )
    with pytest.raises(ValueError, match="horizon"):
        ExploreThenCommit(shape=(4, 4)).ask()


def test_moss_plays_its_stated_index():
    env, agent = LowRankBandit((3, 4), noise_std=0.5), MOSS(shape=(3, 4), noise_std=0.5, horizon=600, seed=0)
    env.reset(seed=0)
    counts, sums = np.zeros(12), np.zeros(12)
    while agent.num_timesteps < 600:
        arms = agent.ask()
        if counts.all():
            index = sums / counts + 0.5 * np.sqrt(2 * np.maximum(0, np.log(600 / (12 * counts))) / counts)
            assert arms.tolist() == [index.argmax()]
        rewards = env.pull(arms)
        agent.tell(arms, rewards)
        counts[arms] += 1
        sums[arms] += rewards


@pytest.mark.parametrize("baseline", [UCB, MOSS, RandomPlay])
def test_a_subset_keeps_to_its_arms(baseline):
    agent = baseline(shape=(50_000, 50_000), subset=7, seed=0)
    subset = set(agent.ask(500).tolist())
    agent.tell([0, 1], [9.0, 9.0])
    agent.tell(2, 9.0)
    assert len(subset) == 7
    assert set(agent.ask(500).tolist()) == subset

"""The rules that ignore the matrix, the published rivals, and explore-then-commit."""

import math

import numpy as np
import pytest
from scipy import stats

from lowrank_agents import (
    ESTR,
    LRB,
    MOSS,
    UCB,
    EnsembleSampling,
    ExploreThenCommit,
    RandomPlay,
    ThompsonSampling,
)
from lowrank_agents.bandits.baselines import gaussian_thompson
from lowrank_envs import LowRankBandit


@pytest.mark.parametrize("rival", [ESTR, LRB, EnsembleSampling])
def test_published_rivals_use_the_low_rank(rival):
    env = LowRankBandit((80, 80))
    rival(env, rank=2, noise_std=0.1, seed=0).learn(8000)
    one_pull_of_each = (env.best_mean - env.means).sum()
    assert env.regret < 0.6 * one_pull_of_each


@pytest.mark.parametrize("method", ["refined", "spectral"])
def test_explore_then_commit_explores_for_the_papers_length(method):
    env = LowRankBandit()
    length = math.ceil(50_000 ** (2 / 3) * 100 ** (1 / 3))
    agent = ExploreThenCommit(env, method=method, seed=0).learn(50_000)
    gaps = env.best_mean - env.means
    assert agent.exploration_length == length
    assert gaps[agent.best_entry] < (0.02 if method == "refined" else 0.5)
    assert env.regret == pytest.approx(
        length * gaps.mean() + (50_000 - length) * gaps[agent.best_entry], rel=0.02
    )
    with pytest.raises(ValueError, match="horizon"):
        ExploreThenCommit(shape=(4, 4)).ask()


@pytest.mark.parametrize("optimism", [1.0, 0.5])
def test_moss_plays_its_stated_index(optimism):
    env = LowRankBandit((3, 4), noise_std=0.5)
    env.reset(seed=0)
    agent = MOSS(shape=(3, 4), noise_std=0.5, horizon=600, optimism=optimism, seed=0)
    counts = np.zeros(12)
    sums = np.zeros(12)
    while agent.num_timesteps < 600:
        arms = agent.ask()
        if counts.all():
            bonus = 0.5 * np.sqrt(2 * np.maximum(0, np.log(600 / (12 * counts))) / counts)
            assert arms.tolist() == [(sums / counts + optimism * bonus).argmax()]
        rewards = env.pull(arms)
        agent.tell(arms, rewards)
        counts[arms] += 1
        sums[arms] += rewards


def test_a_batch_counts_its_own_pulls():
    agent = UCB(shape=(1, 3), noise_std=1, optimism=0.5, seed=0)
    means = np.array([0.0, 0.3, 0.5])
    agent.tell([0, 1, 2], means)
    counts = np.ones(3)
    for arm in agent.ask(40):
        assert arm == (means + 0.5 * np.sqrt(2 * math.log(4) / counts)).argmax()
        counts[arm] += 1


@pytest.mark.parametrize("contenders", [12, 1], ids=["usual", "often none passes"])
def test_thompson_sampling_picks_as_a_draw_for_every_arm_would(contenders, monkeypatch):
    monkeypatch.setattr(gaussian_thompson, "CONTENDERS", contenders)
    rng = np.random.default_rng(0)
    means = np.sort(rng.standard_normal(600))
    counts = rng.integers(1, 4, 600)
    agent = ThompsonSampling(shape=(20, 30), noise_std=1, seed=0)
    agent.tell(np.arange(600).repeat(counts), means.repeat(counts))
    agent.ask(1)
    agent.tell([500], [5.0])  # changes an arm after the threshold was set
    means[500] += (5 - means[500]) / (counts[500] + 1)
    counts[500] += 1
    edges = [0, 500, 501, 540, 570, 585, 595, 598, 599, 600]
    picked = np.histogram(agent.ask(4000), edges)[0]

    def p_value(noise_std):
        winners = (means + noise_std * rng.standard_normal((4000, 600)) / np.sqrt(counts)).argmax(axis=1)
        return stats.chi2_contingency([picked, np.histogram(winners, edges)[0]]).pvalue

    assert p_value(1.0) > 0.01
    assert p_value(0.85) < 0.01  # a planted error


@pytest.mark.parametrize("baseline", [UCB, MOSS, RandomPlay, ThompsonSampling])
def test_a_subset_keeps_to_its_arms(baseline):
    agent = baseline(shape=(50_000, 50_000), subset=7, seed=0)
    subset = set(agent.ask(500).tolist())
    agent.tell([0, 1], [9.0, 9.0])
    agent.tell(2, 9.0)
    assert len(subset) == 7
    assert set(agent.ask(500).tolist()) == subset
    agent.tell(list(subset), np.arange(7))
    assert set(agent.ask(500).tolist()) <= subset


@pytest.mark.parametrize("baseline", [UCB, MOSS, RandomPlay, ThompsonSampling])
def test_a_grid_too_large_to_list(baseline):
    agent = baseline(shape=(10,) * 8, seed=0)
    first = agent.ask(96)
    agent.tell(first, np.arange(96))
    assert len({*first, *agent.ask(96)}) == 192
    assert agent.best_entry == np.unravel_index(first[-1], agent.shape)


def test_a_record_that_stands_out_beats_a_longer_one_and_a_lucky_pull():
    agent = UCB(shape=(2, 2), noise_std=1, seed=0)
    agent.tell([0] * 1000 + [1] * 20 + [2], [0.0] * 1000 + [2.0] * 20 + [2.5])
    assert agent.best_entry == (0, 1)

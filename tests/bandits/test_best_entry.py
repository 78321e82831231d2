import math

import numpy as np
import pytest

from lowrank_agents import LUCB, SMEAE, LowRankLUCB
from lowrank_envs import LowRankBandit

searchers = pytest.mark.parametrize("agent", [SMEAE, LowRankLUCB, LUCB])


def share_wrong(agent, budget=10**7):
    wrong = []
    for seed in range(20):
        env = LowRankBandit((12, 15), family="homogeneous", gap=0.08, noise_std=0.3, instance_seed=seed)
        found = agent(env, epsilon=0.05, seed=seed).identify(budget).best_entry
        wrong.append(env.means[found] < env.best_mean - 0.05)
    return np.mean(wrong)


@searchers
def test_error_rate(agent):
    assert share_wrong(agent) <= 0.05
    assert share_wrong(agent, budget=300) > 0.05  # a planted error: stopping too early


@searchers
@pytest.mark.parametrize("epsilon", [None, 0.1])
def test_ties_stop_and_learn_then_commits(agent, epsilon):
    env = LowRankBandit(means=np.outer([1, 1, 0.2, 1], [0.1, 1, 1, 0.5, 1]))
    search = agent(env, epsilon=epsilon, seed=0).identify(10**6)
    assert search.done
    assert search.stopping_time == search.num_timesteps == env.n_samples
    before = env.regret
    search.learn(5000)
    assert env.regret == before


@searchers
def test_a_spent_budget_is_not_done(agent):
    search = agent(LowRankBandit(), seed=0).identify(max_samples=123)
    assert (search.done, search.stopping_time, search.num_timesteps) == (False, None, 123)
    with pytest.raises(ValueError, match="delta"):
        agent(shape=(3, 3), delta=1)


@pytest.mark.parametrize("agent", [SMEAE, LowRankLUCB])
def test_equal_rewards_so_far_are_no_proof_that_all_are_equal(agent):
    means = np.zeros((40, 40))
    means[7, 9] = 1
    search = agent(LowRankBandit(means=means, noise_std=0), epsilon=0.1, seed=1).identify(10**6)
    assert search.best_entry == (7, 9)


@searchers
def test_a_constant_matrix_without_noise_stops(agent):
    assert agent(LowRankBandit(means=np.full((5, 6), 2.0), noise_std=0), seed=0).identify(10**6).done


def test_published_sme_ae_follows_algorithm_1():
    env = LowRankBandit((6, 8), family="homogeneous", gap=0.1)
    agent, candidates = SMEAE(shape=(6, 8), rank=2, constant=0.01, seed=0), np.arange(48)
    env.reset(seed=0)
    for epoch in range(1, 9):
        size = 2 ** (2 * epoch + 4) * 14
        arms = agent.ask(math.ceil(0.01 * size * math.log(size * epoch**2 / 0.05) ** 3))
        rewards = env.pull(arms)
        agent.tell(arms[:-1], rewards[:-1])
        assert agent.epoch == epoch
        agent.tell(arms[-1], rewards[-1])
        u, s, vt = np.linalg.svd(np.bincount(arms, rewards, 48).reshape(6, 8) * 48 / len(arms))
        values = (u[:, :2] * s[:2] @ vt[:2]).flat[candidates]
        candidates = candidates[values.max() - values <= 2.0 ** -(epoch + 2)]
        assert (agent.n_candidates, agent.done) == (len(candidates), len(candidates) == 1)
        if agent.done:
            break
    assert agent.best_entry == divmod(env.means.argmax(), 8)


def test_a_long_epoch_comes_in_chunks_and_a_horizon_sets_delta():
    assert len(SMEAE(shape=(50, 50), constant=1).ask()) == 1 << 16
    assert SMEAE(shape=(5, 5), horizon=1000).delta == pytest.approx(1e-6)


def test_adaptive_search_needs_fewer_samples_and_ranks_the_top():
    env = LowRankBandit((50, 50), noise_std=0.5)
    search = LowRankLUCB(env, rank=2, epsilon=0.05, seed=0).identify()
    assert 3 * search.stopping_time < LUCB(env, epsilon=0.05, noise_std=0.5, seed=0).identify().stopping_time
    assert search.rests_on == "the low-rank model"
    top = search.top(5)
    assert top[0][:2] == search.best_entry
    assert [entry.mean for entry in top] == sorted((entry.mean for entry in top), reverse=True)
    assert sum(entry.low < env.means[entry.row, entry.column] < entry.high for entry in top) >= 4


def test_certify_finds_a_spike_that_the_model_cannot():
    means = LowRankBandit((40, 40)).means.copy()
    spike = divmod(int(np.abs(means).argmin()), 40)
    means[spike] = 1.5
    env = LowRankBandit(means=means)
    assert LowRankLUCB(env, certify=False, seed=0).identify().best_entry != spike
    certified = LowRankLUCB(env, seed=0).identify()
    assert certified.best_entry == spike
    assert "no model" in certified.rests_on

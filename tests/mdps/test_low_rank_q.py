import copy

import gymnasium as gym
import numpy as np
import pytest

from lowrank_agents import LowRankQ, normalised_gap, solve
from lowrank_envs import GenerativeAccess, LowRankMDP, OutcomeTable, RewardFree


def instance(**settings):
    return GenerativeAccess(LowRankMDP(80, 120, 3, "shared", **settings))


def error(agent, env):
    return np.abs(
        agent.q_values - solve(env.unwrapped.kernel, env.unwrapped.rewards, agent.gamma).q_values
    ).max()


@pytest.mark.parametrize("rank", [None, 3])
def test_anchors_beat_every_entry_with_a_fifth_of_the_samples(rank):
    env, other = instance(noise_std=0.3), instance(noise_std=0.3)
    agent = LowRankQ(env, rank=rank, seed=0).learn(200_001)
    assert error(agent, env) < error(LowRankQ(other, anchors=False, seed=0).learn(1_000_000), other)
    assert agent.num_timesteps == env.n_samples == agent.visits.sum() == 200_001
    assert agent.visits.min() > 0 and np.mean(agent.visits > 4) < 0.6
    actions, _ = agent.predict(np.arange(80))
    assert normalised_gap(env.unwrapped.kernel, env.unwrapped.rewards, actions, 0.9) < 0.1


def test_shifting_and_scaling_rewards_shifts_and_scales_q():
    rewards = instance().unwrapped.rewards
    plain, moved = (
        LowRankQ(instance(rewards=r), seed=0).learn(20_000).q_values for r in (rewards, 50 * rewards - 300)
    )
    assert np.allclose(moved, 50 * plain - 3000, atol=0.5)


def test_it_samples_everything_when_q_has_full_rank():
    env = instance(rewards=np.random.default_rng(0).random((80, 120)))
    agent = LowRankQ(env, seed=0).learn(400_000)
    assert not agent.anchors and error(agent, env) < 0.02


@pytest.mark.parametrize("noise_std", [0.0, 0.3])
def test_an_outlying_entry_off_the_anchors_is_found(noise_std):
    rewards = instance().unwrapped.rewards.copy()
    rewards[41, 77] += 2
    env = instance(rewards=rewards, noise_std=noise_std)
    agent = LowRankQ(env, seed=0).learn(400_000)
    assert agent.anchors and agent.policy[41] == 77 and error(agent, env) < 0.4


def test_the_anchors_widen_where_only_the_anchors_are_of_low_rank():
    first = LowRankQ(instance(), seed=0).learn(5000).visits >= 4
    rewards = instance().unwrapped.rewards + 0.3 * ~first * np.random.default_rng(0).standard_normal(
        first.shape
    )
    env = instance(rewards=rewards)
    agent = LowRankQ(env, rank=3, seed=0).learn(200_000)
    every_entry = LowRankQ(instance(rewards=rewards), anchors=False, seed=0).learn(200_000)
    assert not agent.anchors and error(agent, env) < 1.3 * error(every_entry, env)


def test_termination_is_respected():
    env = GenerativeAccess(gym.make("FrozenLake-v1", is_slippery=False))
    kernel, rewards, continuing = OutcomeTable(env).to_arrays()
    exact = solve(kernel, rewards, 0.9, continuing=continuing).q_values
    assert np.allclose(LowRankQ(env, seed=0).learn(64).q_values, exact, atol=1e-3)


@pytest.mark.parametrize("samples", [0, 1, 900, 5000])
def test_zero_rewards_and_few_samples_give_an_answer(samples):
    assert not LowRankQ(instance(rewards=np.zeros(80)), seed=0).learn(samples).q_values.any()


def test_a_loaded_agent_goes_on_exactly_and_looking_changes_nothing(tmp_path):
    env = instance(noise_std=0.1)
    agent = LowRankQ(env, gamma=0.8, seed=0).learn(5000)
    agent.save(tmp_path / "agent")
    loaded = LowRankQ.load(tmp_path / "agent", copy.deepcopy(env))
    assert agent.policy.shape == (80,)
    assert np.array_equal(agent.learn(9000).q_values, loaded.learn(9000).q_values)


def test_refusals():
    for env, cause in ((LowRankMDP(), "needs GenerativeAccess"), (RewardFree(instance()), "RewardFree")):
        with pytest.raises(ValueError, match=cause):
            LowRankQ(env)
    for settings in ({"gamma": 1}, {"rank": 81}):
        with pytest.raises(ValueError, match=next(iter(settings))):
            LowRankQ(instance(), **settings)

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TransformReward

from lowrank_envs import ForwardAccess, GenerativeAccess, OutcomeTable, RewardFree

POLICY = np.arange(200) % 4


def mdp(**settings):
    env = gym.make("LowRankMDP-v0", **settings)
    env.reset(seed=0)
    return env


def same(first, second):
    return all(map(np.array_equal, first, second))


@pytest.mark.parametrize("name", ["LowRankMDP-v0", "FrozenLake8x8-v1"])
def test_queries_are_seeded_counted_and_leave_the_episode_alone(name):
    queried, plain = GenerativeAccess(gym.make(name)), gym.make(name)
    queried.reset(seed=0), plain.reset(seed=0)
    first = queried.sample(np.full(50, 9), 1)
    assert [queried.step(1) for _ in range(3)] == [plain.step(1) for _ in range(3)]
    assert queried.n_samples == 53
    assert not same(first, GenerativeAccess(queried.env).sample(np.full(50, 9), 1))
    queried.reset(seed=0)
    assert same(first, queried.sample([9] * 50, [1] * 50))


def test_queries_broadcast_and_take_narrow_integers():
    env = GenerativeAccess(mdp(rewards=np.arange(800).reshape(200, 4)))
    next_states, rewards = env.sample(np.uint8([[199], [3]]), np.int8([0, 3]))
    assert next_states.shape == (2, 2) and rewards.tolist() == [[796, 799], [12, 15]]
    assert env.unwrapped.n_samples == 4


def test_refused_requests_change_nothing():
    env = ForwardAccess(GenerativeAccess(mdp()))
    twin = copy.deepcopy(env)
    for method, arguments, cause in [
        (env.env.sample, ([200], [0]), "states must be in the range"),
        (env.env.sample, ([0], [-1]), "actions must be in the range"),
        (env.env.sample, ([0, 1], [0, 1, 2]), "shape"),
        (env.rollout, (POLICY + 1, 5), "policy's actions"),
        (env.rollout, (POLICY[1:], 5), "a policy must be"),
        (env.rollout, (np.ones((200, 4)), 5), "state 0 sums to 4"),
        (env.rollout, (POLICY, -1), "number of steps"),
        (env.rollout, (POLICY, 10**12), "GB of memory"),
    ]:
        with pytest.raises(ValueError, match=cause):
            method(*arguments)
    assert env.unwrapped.n_samples == 0 and same(env.rollout(POLICY, 9), twin.rollout(POLICY, 9))


@pytest.mark.parametrize(
    ("wrapper", "make", "cause"),
    [
        (GenerativeAccess, lambda: gym.make("CartPole-v1"), "cannot give generative access"),
        (GenerativeAccess, lambda: gym.make("LowRankBandit-v0"), "cannot give generative access"),
        (GenerativeAccess, lambda: TransformReward(mdp(), abs), "bypass the wrapper TransformReward"),
        (ForwardAccess, lambda: gym.make("CartPole-v1"), "DiscretizeObservation"),
        (RewardFree, lambda: gym.make_vec("LowRankMDP-v0"), "one Gymnasium environment"),
    ],
)
def test_access_that_cannot_be_given_is_refused(wrapper, make, cause):
    with pytest.raises(ValueError, match=cause):
        wrapper(make())


def test_a_toy_text_table_sums_repeated_states_and_tells_termination():
    env = GenerativeAccess(gym.make("FrozenLake-v1"))
    env.reset(seed=0)
    assert np.mean(env.sample(np.zeros(9000, int), 0)[0] == 0) == pytest.approx(2 / 3, abs=0.015)
    last = env.query(np.full(100, 14), 2)
    assert np.array_equal(last.terminated, last.next_states == 15) and np.array_equal(
        last.rewards, last.terminated
    )
    kernel, rewards, continuing = OutcomeTable(env).to_arrays()
    assert [kernel[0, 0, 0], rewards[14, 2], continuing[14, 2]] == pytest.approx([2 / 3, 1 / 3, 2 / 3])
    assert kernel[2, 14, [10, 14, 15]] == pytest.approx([0.5, 0.5, 0])


@pytest.mark.parametrize(
    "settings",
    [{}, {"family": "sticky"}, {"transitions": [np.roll(np.eye(200), 1, axis=1)] * 4}],
    ids=["mixture", "sticky", "ring"],
)
def test_a_rollout_is_the_unbroken_trajectory_that_step_gives(settings):
    env, stepped = ForwardAccess(mdp(**settings)), mdp(**settings).unwrapped
    first, second = env.rollout(POLICY, 9000), env.rollout(POLICY.tolist(), 700)
    visited = [stepped.step(POLICY[stepped.state])[0] for _ in range(9700)]
    assert [*first.next_states, *second.next_states] == visited
    assert np.array_equal(first.states[1:], first.next_states[:-1]) and second.states[0] == visited[8999]
    assert not first.truncated.any() and np.array_equal(first.actions, POLICY[first.states])
    assert env.n_samples == env.unwrapped.n_samples == 9700
    assert env.step(0)[:2] == stepped.step(0)[:2] and len(env.rollout(POLICY, 0).states) == 0


@pytest.mark.parametrize("wrap", [lambda env: env, RecordEpisodeStatistics], ids=["batched", "stepped"])
def test_a_random_policy_is_followed(wrap):
    path = ForwardAccess(wrap(mdp(n_states=2, rank=2))).rollout([[0.2, 0, 0.8, 0], [0, 1, 0, 0]], 8000)
    assert set(path.actions[path.states == 1]) == {1} and set(path.actions[path.states == 0]) == {0, 2}
    assert np.mean(path.actions[path.states == 0] == 2) == pytest.approx(0.8, abs=0.03)


def test_a_reward_wrapper_is_never_bypassed():
    env = ForwardAccess(TransformReward(mdp(one_hot=True, max_episode_steps=10), lambda reward: 7.0))
    path = env.rollout(POLICY, 25)
    assert (
        set(path.rewards) == {7}
        and np.flatnonzero(path.truncated).tolist() == [9, 19]
        and env.n_samples == 25
    )


def test_methods_are_reached_under_a_monitor():
    env = RecordEpisodeStatistics(GenerativeAccess(mdp()))
    assert not hasattr(env, "sample") and len(env.get_wrapper_attr("sample")([0, 1], 0)[0]) == 2


def test_reward_free_hides_rewards_on_every_path_and_in_any_order():
    def rewarding():
        return mdp(rewards=np.ones(200), noise_std=1)

    rewards = [
        RewardFree(rewarding()).step(0)[1],
        GenerativeAccess(RewardFree(rewarding())).sample([0, 1], 0)[1],
        RewardFree(GenerativeAccess(rewarding())).sample([0, 1], 0)[1],
        RewardFree(GenerativeAccess(rewarding())).get_wrapper_attr("query")(0, 0).rewards,
        ForwardAccess(RewardFree(rewarding())).rollout(POLICY, 5).rewards,
        ForwardAccess(RecordEpisodeStatistics(RewardFree(rewarding()))).rollout(POLICY, 5).rewards,
        RewardFree(ForwardAccess(rewarding())).get_wrapper_attr("rollout")(POLICY, 5).rewards,
        RewardFree(gym.make("LowRankBandit-v0")).get_wrapper_attr("pull")([0, 1]),
    ]
    assert not np.hstack(rewards).any()
    assert not hasattr(RewardFree(rewarding()), "sample")


@pytest.mark.parametrize("name", ["LowRankMDP-v0", "FrozenLake-v1"])
def test_pickled_wrappers_go_on_identically(name):
    env = ForwardAccess(GenerativeAccess(gym.make(name)))
    policy = np.full((env.observation_space.n, 4), 0.25)
    env.rollout(policy, 3)
    twin = pickle.loads(pickle.dumps(env))
    assert same(env.rollout(policy, 50), twin.rollout(policy, 50))
    assert same(env.env.sample([1] * 50, 1), twin.env.sample([1] * 50, 1))

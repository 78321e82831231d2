import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from scipy.linalg import hadamard

LOCK = "LowRankLock-v0"


def decode(observations, depth):
    """The hidden states, the levels and the noise."""
    size = observations.shape[-1]
    plain = np.atleast_2d(observations) @ hadamard(size) / size
    states = plain[:, :3].argmax(axis=1)
    levels = plain[:, 3 : 4 + depth].argmax(axis=1)
    return states, levels, plain - np.eye(size)[states] - np.eye(size)[3 + levels]


@pytest.mark.parametrize(("depth", "size"), [(1, 8), (10, 16), (12, 16), (13, 32), (100, 128)])
def test_the_combination_opens_it(depth, size):
    env = gym.make(LOCK, depth=depth)
    observation, _ = env.reset(seed=0)
    assert observation.shape == (size,)
    for level in range(depth):
        (state,), (shown,), _ = decode(observation, depth)
        assert shown == level
        observation, reward, terminated, truncated, _ = env.step(env.unwrapped.combination[level, state])
        assert (reward, terminated, truncated) == (level == depth - 1, level == depth - 1, False)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_the_laws_of_moves_rewards_and_noise():
    env = gym.make_vec(LOCK, 4000, depth=3, n_actions=4, noise_std=0.05)
    states, _, noise = decode(env.reset(seed=0)[0], 3)
    assert states.mean() == pytest.approx(0.5, abs=0.03)
    assert np.cov(noise.T) == pytest.approx(0.05**2 * np.eye(8), abs=2e-4)
    wrong = np.arange(4000) % 2 == 1
    observations, rewards, *_ = env.step((env.combination[0, states] + wrong) % 4)
    after = decode(observations, 3)[0]
    assert (after[wrong] == 2).all()
    assert after[~wrong & (states == 0)].mean() == pytest.approx(0.5, abs=0.05)
    assert set(rewards[wrong]) == {0, 0.1}
    assert rewards[wrong].mean() == pytest.approx(0.05, abs=0.004)
    assert not rewards[~wrong].any()
    for action in (0, 1):
        observations, rewards, *_ = env.step(np.full(4000, action))
        assert (decode(observations, 3)[0][wrong] == 2).all()
        assert not rewards[wrong].any()


@pytest.mark.parametrize("limit", [None, 2, 3, 5])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_lanes_end_episodes_as_gymnasium_s_own(mode, limit):
    def run(env):
        env.reset(seed=0)
        seen = []
        for _ in range(9):
            observations, _, terminated, truncated, info = env.step(np.zeros(2, int))
            last = np.stack(info["final_obs"]) if "final_obs" in info else observations
            seen.append([*decode(observations, 3)[1], *decode(last, 3)[1], *terminated, *truncated])
            if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
                env.reset(options={"reset_mask": terminated | truncated})
        return seen

    settings = {"depth": 3} | ({"max_episode_steps": limit} if limit else {})
    ours = gym.make_vec(LOCK, 2, autoreset_mode=mode, **settings)
    assert run(ours) == run(gym.make_vec(LOCK, 2, "sync", {"autoreset_mode": mode}, **settings))


@pytest.mark.parametrize("setting", [{"depth": 0}, {"depth": 10**6}, {"n_actions": 1}, {"noise_std": -1}])
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        gym.make(LOCK, **setting)

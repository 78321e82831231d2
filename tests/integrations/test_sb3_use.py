"""Stable-Baselines3 on our environments, and its tools on our agents."""

import gymnasium as gym
import pytest

from lowrank_agents import LowRankRL, LowRankThompson, solve

sb3 = pytest.importorskip("stable_baselines3")
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.monitor import Monitor  # noqa: E402

PAYING = [[1, 0], [0, 1]]  # the action that matches the observation pays
MDP = {"n_states": 2, "n_actions": 2, "rank": 2, "rewards": PAYING}
TASKS = {
    "bandit": ("LowRankBandit-v0", {"means": [[0, 0, 1]], "noise_std": 0}),
    "contextual": ("LowRankContextualBandit-v0", {"means": PAYING, "noise_std": 0}),
    "mdp": ("LowRankMDP-v0", MDP),
    "one-hot": ("LowRankMDP-v0", MDP | {"one_hot": True}),
}
tasks = pytest.mark.parametrize(("name", "settings"), TASKS.values(), ids=TASKS)


def score(model, name, settings):
    envs = make_vec_env(name, 2, seed=0, env_kwargs=settings | {"max_episode_steps": 10})
    return evaluate_policy(model, envs, 2)[0]


@tasks
@pytest.mark.parametrize(
    ("algorithm", "options"), [("PPO", {"n_steps": 64}), ("DQN", {"learning_starts": 32})], ids=["PPO", "DQN"]
)
def test_it_trains_unchanged(name, settings, algorithm, options):
    env = gym.make(name, **settings)
    model = getattr(sb3, algorithm)("MlpPolicy", env, 0.01, gamma=0, seed=0, device="cpu", **options).learn(
        192
    )
    assert score(model, name, settings) == 10 and env.unwrapped.n_samples == 192


@tasks
def test_our_agents_learn_under_a_monitor_and_are_evaluated(name, settings):
    env = Monitor(gym.make(name, **settings))
    agent = (LowRankRL if "MDP" in name else LowRankThompson)(env, seed=0).learn(300)
    assert score(agent, name, settings) == 10 and env.get_total_steps() == 300
    if "MDP" in name:
        assert score(solve(env.unwrapped.kernel, PAYING), name, settings) == 10


def test_a_monitor_logs_the_episode_s_regret():
    env = Monitor(
        gym.make("LowRankBandit-v0", means=[[0, 2]], max_episode_steps=3), info_keywords=("regret",)
    )
    env.reset(seed=0)
    assert [env.step(0) for _ in range(3)][-1][4]["episode"]["regret"] == 6

"""Environments without an exact model, or with one that may not be trusted."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import WrapperSpec
from gymnasium.envs.toy_text import FrozenLakeEnv

from lowrank_agents import compare
from lowrank_agents.comparing import zoo
from lowrank_agents.comparing.sb3 import SB3Agent

SMALL = {"steps": 100, "seeds": 1, "checkpoints": 2, "jobs": 0}
CORRIDOR = {"desc": ["SFG"], "is_slippery": False}


class Countdown(gym.Env):
    """Pays the action at each of ``length`` steps, and notes every step in ``log``."""

    observation_space = gym.spaces.Dict({"left": gym.spaces.Discrete(100, start=-1)})
    action_space = gym.spaces.Discrete(3, start=1)

    def __init__(self, length=4, log=None):
        self.length = length
        self.log = [] if log is None else log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length
        return {"left": self.left}, {}

    def step(self, action):
        self.left -= 1
        self.log.append(self)
        return {"left": self.left}, float(action), self.left == 0, False, {}


class Two:
    """Plays action 2, which is also FrozenLake's move to the right."""

    def __init__(self, env):
        self.env = env

    def learn(self, steps):
        self.env.reset()
        while True:
            if any(self.env.step(2)[2:4]):
                self.env.reset()

    def predict(self, observations, deterministic):
        return np.full(len(observations["left"] if isinstance(observations, dict) else observations), 2), None


def test_episodes_are_separate_and_count_as_no_samples():
    log = []
    learners = []

    class Noted(Two):
        def learn(self, steps):
            learners.append(self.env.unwrapped)
            super().learn(steps)

    result = compare(lambda: Countdown(log=log), [Noted], episodes=13, **SMALL)
    assert result.results[["samples", "episode_return"]].to_numpy().tolist() == [[1, 8], [100, 8]]
    assert (log.count(learners[0]), len(log)) == (100, 100 + 2 * 13 * 4)


@pytest.mark.parametrize(("env", "settings"), [(Countdown, {"length": 5}), (Countdown(5), {})])
def test_a_class_or_an_instance_serves_as_an_id_does(env, settings):
    summary = compare(env, ["random", Two], settings=settings, **SMALL).summary.query("metric != 'seconds'")
    assert summary["mean"].tolist() == pytest.approx([10, 10], abs=0.5)


def test_a_higher_return_is_an_improvement():
    class One(Two):
        def predict(self, observations, deterministic):
            return super().predict(observations, deterministic)[0] - 1, None

    result = compare(Countdown, [One, Two], episodes=1, **SMALL)
    line = result.summary.query("agent == 'Two' and metric == 'episode_return'")
    assert line[["difference", "improvement"]].to_numpy().tolist() == [[4, 1]]
    assert "higher is better" in str(result)


def test_an_episode_that_never_ends_is_cut(monkeypatch):
    monkeypatch.setattr("lowrank_agents.comparing.tasks.LONGEST_EPISODE", 3)
    result = compare(Countdown, [Two], episodes=1, **SMALL)
    assert (result.results["episode_return"] == 6).all()
    assert "of at most 3 steps" in str(result)


def test_a_recurrent_agent_gets_its_state_back():
    class Counting(Two):
        def predict(self, observations, state=None, episode_start=None, deterministic=False):
            state = np.ones(len(observations["left"]), int) if state is None else np.minimum(state + 1, 3)
            return state, state

    assert (compare(Countdown, [Counting], episodes=2, **SMALL).results["episode_return"] == 9).all()


def test_a_reward_wrapper_that_the_id_registers_is_kept(monkeypatch):
    negated = WrapperSpec(
        "Negated", "gymnasium.wrappers:TransformReward", {"func": lambda reward: -3 * reward}
    )
    spec = gym.envs.registration.EnvSpec(
        "Negated-v0", FrozenLakeEnv, kwargs=CORRIDOR, additional_wrappers=(negated,)
    )
    monkeypatch.setitem(gym.registry, spec.id, spec)
    result = compare(spec.id, [Two], episodes=1, **SMALL)
    assert result.metrics == ["episode_return"]
    assert (result.results["episode_return"] == -3).all()
    assert "the wrapper TransformReward" in str(result)


def test_a_bandit_under_a_reward_wrapper_is_scored_by_what_it_pays():
    def negated():
        env = gym.make("LowRankBandit-v0", means=[[1, 2, 3]], noise_std=0, max_episode_steps=10)
        return gym.wrappers.TransformReward(env, lambda reward: -reward)

    assert compare(negated, "greedy", episodes=1, **SMALL).results["episode_return"].iloc[-1] == -10


def test_a_table_that_step_does_not_follow_is_not_trusted():
    class Taxed(FrozenLakeEnv):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward - 0.25, *rest

    result = compare(lambda: Taxed(**CORRIDOR), [Two], episodes=1, **SMALL)
    assert result.results["episode_return"].tolist() == [0.5, 0.5]
    with pytest.raises(ValueError, match="no agent for this environment"):
        compare(lambda: Taxed(**CORRIDOR), "spectral-explorer", **SMALL)


def test_a_random_map_belongs_to_the_seed():
    maps = []

    def lake():
        env = gym.wrappers.ClipReward(gym.make("FrozenLake-v1", map_name=None), 0, 1)
        maps.append(env.unwrapped.desc.tobytes())
        return env

    for seed in (3, 4, 3):
        compare(lake, [Two, "random"], episodes=2, **SMALL | {"seeds": [seed]})
    first, second, third = (set(part) for part in np.reshape(maps, (3, -1)))
    assert len(first) == len(second) == 1
    assert first == third != second


def test_the_command_takes_a_map_by_its_name(lowrank):
    line = "compare FrozenLake-v1 --set map_name=8x8 --agents random --steps 9"
    code, printed = lowrank(f"{line} --seeds 1 --checkpoints 1 --jobs 0")
    assert (code, "an MDP of 64 states" in printed) == (0, True)


def test_sb3_gets_the_zoos_settings_and_any_spaces():
    pytest.importorskip("stable_baselines3")
    tiny = SMALL | {"steps": 12, "checkpoints": 1, "episodes": 1}
    text = str(compare("Pendulum-v1", "sac,ppo,ppo(zoo=false)", **tiny))
    assert "| sac | gamma=0.99, learning_rate=0.001 |" in text
    assert "| ppo | gamma=0.9, n_envs=4," in text
    assert "| ppo(zoo=False) | gamma=0.99 |" in text
    assert compare("Blackjack-v1", "dqn", **tiny).results["episode_return"].item() in (-1, 0, 1)
    assert 4 <= compare(Countdown, "a2c", **tiny).results["episode_return"].item() <= 12


def test_schedules_fall_and_observations_are_normalised_as_in_the_zoo():
    pytest.importorskip("stable_baselines3")
    settings = zoo.tuned("A2C", "Pendulum-v1").settings
    agent = SB3Agent("A2C", lambda: gym.make("Pendulum-v1"), 0, settings).learn(64)
    assert agent.model.n_envs == 8
    assert agent.model.lr_schedule(0.5) == pytest.approx(0.00035)
    lanes = agent.model.get_env()
    normalised = lanes.reset()
    expected = agent.model.predict(normalised, deterministic=True)[0]
    assert agent.predict(lanes.get_original_obs(), deterministic=True)[0] == pytest.approx(expected)
    assert agent.model.predict(lanes.get_original_obs(), deterministic=True)[0] != pytest.approx(expected)

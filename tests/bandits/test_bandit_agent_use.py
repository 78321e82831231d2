"""What every bandit agent promises of ask, tell and the environments that it runs on."""

import inspect
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import lowrank_agents as agents
from lowrank_envs import LowRankBandit

PER_ROW = [
    agents.LowRankThompson,
    agents.UCB,
    agents.MOSS,
    agents.ThompsonSampling,
    agents.Greedy,
    agents.RandomPlay,
]
WHOLE = [agents.SMEAE, agents.LowRankLUCB, agents.LUCB, agents.ESTR, agents.LRB, agents.EnsembleSampling]
ALL = {agent.__name__: agent for agent in PER_ROW + WHOLE} | {
    "ETC": partial(agents.ExploreThenCommit, horizon=2000)
}
every_agent = pytest.mark.parametrize("make", ALL.values(), ids=ALL)
per_row = pytest.mark.parametrize("make", PER_ROW)


def bandit(name="LowRankBandit-v0", **settings):
    env = gym.make(name, **{"shape": (8, 10)} | settings)
    env.reset(seed=1)
    return env


class Foreign(gym.Env):
    """Another party's bandit, whose actions start at 5 and whose every step ends the episode."""

    action_space, observation_space = gym.spaces.Discrete(6, start=5), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 0, float(action == 9) + self.np_random.normal(0, 0.1), True, False, {}


@every_agent
def test_learn_decides_as_ask_and_tell_do_on_every_path(make):
    batched, stepped, live = bandit(), gym.Wrapper(bandit()), bandit()
    make(batched, seed=0).learn(1500)
    make(stepped, seed=0).learn(1500)
    agent = make(shape=(8, 10), seed=0)
    while agent.num_timesteps < 1500:
        actions = agent.ask()[: 1500 - agent.num_timesteps]
        agent.tell(actions, live.unwrapped.pull(actions))
    assert batched.unwrapped.regret == live.unwrapped.regret == pytest.approx(stepped.unwrapped.regret)


@every_agent
@pytest.mark.parametrize(
    ("shape", "best"), [((2, 5), (1, 3)), ((5, 2), (3, 0)), ((1, 4), (0, 2)), ((1, 1), (0, 0))]
)
def test_odd_shapes_and_rewards_far_from_the_unit_interval(make, shape, best):
    means = np.full(shape, -3.2)
    means[best] = 100
    assert make(bandit(means=means), seed=0).learn(1500).best_entry == best


@every_agent
def test_the_signature_names_every_argument(make):
    first, *others = inspect.signature(make).parameters.values()
    assert first.name == "env"
    assert {other.kind for other in others} == {inspect.Parameter.KEYWORD_ONLY}
    assert {other.name for other in others} >= {"shape", "noise_std", "seed"}


@every_agent
def test_rewards_that_are_all_zero(make):
    agent = make(bandit(means=np.zeros((3, 4)), noise_std=0), seed=0).learn(600)
    assert agent.best_entry in np.ndindex(3, 4)


@every_agent
def test_a_reward_wrapper_is_obeyed(make):
    env = gym.wrappers.TransformReward(bandit(means=[[0, 1, 2], [3, -4, 5]]), lambda reward: -reward)
    assert make(env, seed=0).learn(1000).best_entry == (1, 1)


@every_agent
def test_another_partys_bandit(make):
    agent = make(Foreign(), shape=(2, 3), seed=0).learn(1000)
    assert agent.best_entry == (1, 1)
    assert agent.predict(np.zeros(3, int), deterministic=True)[0].tolist() == [9, 9, 9]
    with pytest.raises(ValueError, match="shape="):
        make(Foreign())
    with pytest.raises(ValueError, match="8 arms, but the environment has 6"):
        make(Foreign(), shape=(2, 4))


@every_agent
def test_feedback_that_was_never_asked_for_is_used(make):
    env, agent = LowRankBandit((8, 10)), make(shape=(8, 10), seed=0)
    env.reset(seed=0)
    assert len(agent.ask(96)) == 96
    actions = np.random.default_rng(0).integers(80, size=20_000).astype(np.uint8)
    agent.tell(actions, env.pull(actions))
    agent.tell([], [])
    assert agent.num_timesteps == 20_000
    assert env.means[agent.best_entry] > env.best_mean - 0.03
    assert [len(agent.ask(count)) for count in (1, 96, 1000)] == [1, 96, 1000]
    assert 0 < len(agent.ask()) <= 1 << 16


@every_agent
def test_a_refused_tell_changes_nothing(make):
    agent, twin = (make(bandit(), seed=0).learn(300) for _ in range(2))
    for actions, rewards, message in [
        ([0, 1], [1.0, np.nan], "NaN"),
        ([0], [np.inf], "finite"),
        ([0], [1e200], "at most"),
        ([0, 80], [1.0, 1.0], "range 0 to 79"),
        ([-1], [1.0], "range"),
        ([0, 1], [1.0], "lengths"),
        ([0], ["much"], "real numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            agent.tell(actions, rewards)
    assert agent.num_timesteps == 300
    np.testing.assert_array_equal(agent.ask(50), twin.ask(50))


@every_agent
def test_looking_at_the_recommendation_changes_no_decision(make):
    agent, twin = (make(bandit(), seed=0).learn(100) for _ in range(2))
    assert agent.best_entry == agent.best_entry
    np.testing.assert_array_equal(agent.learn(200).ask(50), twin.learn(200).ask(50))


@per_row
@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_contextual_bandit(make, wrap):
    env = bandit("LowRankContextualBandit-v0", noise_std=0.02)
    columns, _ = make(wrap(env), seed=0).learn(2000).predict(np.arange(8), deterministic=True)
    means = env.unwrapped.means
    assert (means[np.arange(8), columns] > means.max(axis=1) - 0.05).all()


@per_row
def test_rows_without_an_environment(make):
    agent, rows = make(shape=(3, 4), seed=0), np.arange(3)
    for _ in range(100):
        columns = agent.ask(rows=rows)
        agent.tell(columns, 1.0 * (columns == rows + 1), rows=rows)
    assert agent.predict(rows, deterministic=True)[0].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="rows="):
        agent.tell([0], [1.0])


@pytest.mark.parametrize("make", WHOLE)
def test_agents_of_whole_entries_refuse_rows(make):
    with pytest.raises(ValueError, match="LowRankThompson"):
        make(bandit("LowRankContextualBandit-v0"))


@pytest.mark.parametrize("make", [agents.LowRankThompson, agents.SMEAE, agents.LowRankLUCB])
def test_bad_settings_are_named(make):
    for settings, message in [
        ({"rank": 9}, "rank"),
        ({"noise_std": -1}, "noise_std"),
        ({"seed": -1}, "seed"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(shape=(8, 10), **settings)
    with pytest.raises(ValueError, match="GB"):
        make(shape=(10**6, 10**6))
    with pytest.raises(ValueError, match="no environment"):
        make(shape=(8, 10)).learn(10)


@every_agent
def test_a_mask_gives_the_best_allowed_arm(make):
    agent = make(shape=(2, 3), seed=0)
    arms = np.arange(6).repeat(60)
    agent.tell(arms, np.random.default_rng(0).normal(np.array([0, 1, 2, 3, 5, 4])[arms], 0.1))
    masks = np.array([[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 1], [1, 1, 1, 0, 0, 0]], bool)
    observations = np.ones((3, 1), np.float32)
    assert agent.predict(observations, deterministic=True, action_masks=masks)[0].tolist() == [4, 5, 2]
    assert agent.predict(observations, action_masks=masks[2])[0].max() <= 2


@per_row
def test_a_mask_gives_the_best_allowed_column(make):
    agent = make(shape=(2, 3), seed=0)
    rows, columns = np.divmod(np.arange(6).repeat(10), 3)
    agent.tell(columns, np.where(rows, columns, -columns), rows=rows)
    masks = np.array([[0, 1, 1], [1, 1, 0]], bool)
    assert agent.predict([0, 1], deterministic=True, action_masks=masks)[0].tolist() == [1, 1]
    assert agent.predict([0, 1], action_masks=[False, False, True])[0].tolist() == [2, 2]

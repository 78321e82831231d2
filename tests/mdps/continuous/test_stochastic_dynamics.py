"""Random next states, dirty readings, and what the agents say of their own models."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit, TransformObservation

from lowrank_agents import LowRankRL, OfflineRL, OptimisticExplorer
from lowrank_agents.mdps.continuous.noisy_model import NoiseTree, censored


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_default_finds_the_rank_of_a_mixture_and_its_value():
    env = gym.make("LowRankVectorMDP-v0", instance_seed=1)
    agent = OfflineRL(env, gamma=0.9, seed=1).learn(3000)
    assert "spectral estimator on features\nrank: 4\nheld-out error" in agent.summary()
    assert env.unwrapped.normalised_gap(lambda states: agent.predict(states)[0]) < 0.04
    # The standard error of the value is about 0.25.
    starts = [env.reset(seed=seed)[0] for seed in range(300)]
    assert (agent.features(starts) @ agent.plan().values).mean() == pytest.approx(
        env.unwrapped.value(), abs=0.5
    )


def test_the_spectral_method_takes_a_rank():
    agent = LowRankRL("LowRankVectorMDP-v0", method="spectral", rank=2, seed=0).learn(100)
    assert "rank: 2\n" in agent.summary()


def test_an_offer_is_taken_only_above_the_reservation_price(rng):
    offers = rng.random((1500, 1))
    accepted = rng.integers(2, size=1500)
    after = np.where(accepted[:, None], offers, rng.random((1500, 1)))
    paid = np.where(accepted, offers[:, 0], -0.02)
    agent = OfflineRL.from_arrays(offers, accepted, paid, after, accepted == 1, gamma=1, rank=100, seed=0)
    assert agent.predict([[0.3], [0.76], [0.84]])[0].tolist() == [0, 0, 1]  # (1 − p)²/2 = 0.02 at p = 0.8
    assert agent.features([0.3]) @ agent.plan().values == pytest.approx(0.8, abs=0.02)


def test_a_rare_fall_is_avoided_though_the_mean_step_is_safe(rng):
    heights = rng.uniform(0, 2, 2500)
    moves = rng.integers(2, size=2500)
    after = np.minimum(heights + 0.2 * moves - 0.1 - 0.8 * (rng.random(2500) < 0.05), 2)
    paid = np.where(after < 0, -100, -heights)
    agent = OfflineRL.from_arrays(
        heights[:, None], moves, paid, after[:, None], after < 0, gamma=0.9, rank=100, seed=0
    )
    assert agent.predict([[0.5], [0.75], [1.6]])[0].tolist() == [1, 1, 0]


def test_whole_numbers_share_what_they_learn(rng):
    stock = rng.integers(-10, 20, size=2000)
    orders = rng.integers(8, size=2000)
    after = np.clip(stock + orders - rng.poisson(3, 2000), -10, 19)
    space = Box(-10, 19, (1,), np.int64)
    agent = OfflineRL.from_arrays(
        stock[:, None], orders, -np.abs(after), after[:, None], observation_space=space, gamma=0.9, seed=0
    )
    levels = np.arange(-3, 3)
    assert "noise" in agent.summary()
    assert np.abs(agent.predict(levels[:, None])[0] + levels - 3).max() <= 1  # up to the median demand


def test_noise_differs_by_action_and_keeps_its_mean_at_a_wall(rng):
    inputs = np.column_stack([rng.normal(size=2000), rng.integers(2, size=2000)]).astype(np.float32)
    noise = NoiseTree(inputs, (rng.normal(size=2000) * (0.1 + inputs[:, 1]))[:, None].astype(np.float32))
    shifts, chances = noise.outcomes(np.float32([[0, 0], [0, 1]]))
    assert np.sqrt((chances * shifts[..., 0] ** 2).sum(axis=1)) == pytest.approx([0.1, 1.1], rel=0.1)
    cut = censored(shifts, chances, np.float32(-0.5), np.float32(9))[..., 0]
    assert cut.min() == -0.5
    assert (chances * cut).sum(axis=1) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("glitch", [0, 300])
def test_an_outlier_and_coordinates_of_noise_change_nothing(rng, glitch):
    places = rng.uniform(-1, 1, 800)
    moves = rng.integers(2, size=800)
    before, after = (
        np.column_stack([x, rng.normal(size=(800, 20))]) for x in (places, 0.9 * places + 0.2 * moves - 0.1)
    )
    before[glitch, 0] = -1e9
    agent = OfflineRL.from_arrays(before, moves, -(places**2), after, gamma=0.9, rank=100, seed=0)
    assert "deterministic" in agent.summary()
    probes = before[1:200][np.abs(places[1:200]) > 0.2]
    assert np.array_equal(agent.predict(probes)[0], probes[:, 0] < 0)


def test_a_reading_too_large_to_hold_is_refused_and_learning_goes_on():
    clock = itertools.count()
    env = TransformObservation(
        gym.make("CartPole-v1"),
        lambda seen: seen * np.float64(1e39 if next(clock) == 50 else 1),
        Box(-np.inf, np.inf, (4,), float),
    )
    agent = LowRankRL(env, seed=0)
    with pytest.raises(ValueError, match="must lie within"):
        agent.learn(80)
    assert np.isfinite(agent.learn(40).plan().values).all()


def test_a_box_that_is_one_hot_only_at_first_keeps_its_steps():
    clock = itertools.count()
    env = TransformObservation(
        gym.make("FrozenLake-v1", is_slippery=False),
        lambda state: np.append(np.arange(16) == state, next(clock) > 1400).astype(np.float32),
        Box(0, 1, (17,)),
    )
    agent = LowRankRL(env, seed=0).learn(1500)
    assert agent.visits.sum() == agent.num_timesteps == 1500
    assert agent.features(np.eye(17)[0]) @ agent.plan().values == pytest.approx(0.99**5, abs=0.02)


class Corridor(gym.Env):
    """The far door opens only for an agent that has paused on its way, which the observation may hide."""

    observation_space = Box(0, 9, (2,))
    action_space = Discrete(2)

    def __init__(self, shown):
        self.shown = shown

    def reset(self, *, seed=None, options=None):
        self.place = self.key = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.key |= self.place == 1 and not action
        self.place = min(self.place + action, 4 if self.key else 3)
        done = self.place == 4
        return np.float32([self.place, self.key * self.shown]), float(done), bool(done), False, {}


def test_learn_warns_when_the_observation_is_not_the_state(recwarn):
    LowRankRL(TimeLimit(Corridor(shown=True), 30), seed=0).learn(1500)
    assert not recwarn
    with pytest.warns(UserWarning, match="not the whole state"):
        agent = LowRankRL(TimeLimit(Corridor(shown=False), 30), seed=0).learn(1500)
    assert "realised return" in agent.summary()


def test_an_explorer_plans_for_a_coordinate_that_only_the_reward_needs(rng):
    agent = OptimisticExplorer(observation_space=Box(-9, 9, (2,)), action_space=Discrete(2), rank=100, seed=0)
    before = rng.normal(size=(800, 2))
    agent.tell(
        before, rng.integers(2, size=800), None, np.column_stack([0.9 * before[:, 0], rng.normal(size=800)])
    )
    plan = agent.plan(lambda seen, action: seen[:, 1] * action, 0.9)
    assert plan.predict([[0, -1], [0, 1]])[0].tolist() == [0, 1]
    assert plan.predict([[0, -1], [0, 1]], action_masks=[True, False])[0].tolist() == [0, 0]
    with pytest.raises(ValueError, match="one for each observation"):
        plan.predict([[0, -1], [0, 1]], action_masks=np.ones((3, 2)))


def test_no_discount_needs_an_ending():
    with pytest.raises(ValueError, match="episodes that end"):
        LowRankRL("Pendulum-v1", gamma=1, seed=0).learn(50).plan()


def test_a_wall_under_noise_gives_no_shortcut_where_an_action_was_not_tried(rng):
    places = rng.random((2000, 2)) ** [2, 1]
    moves = rng.integers(4, size=2000)
    places[:700, 0] = 0
    moves[(places[:, 1] > 0.5) & (places[:, 0] < 0.5)] = 2
    after = places + 0.05 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])[moves]
    after[:, 0] = after[:, 0].clip(0)
    after[:, 1] -= 0.25 * (rng.random(2000) < 0.1)
    agent = OfflineRL.from_arrays(places, moves, after[:, 0], after, rank=300, seed=0)
    reached = agent.features([[0, 1], [0, 1], [0.2, 1], [0.2, 1]], [1, 3, 1, 3]) @ agent.landmarks
    assert reached[:, 0] == pytest.approx([0, 0, 0.15, 0.2], abs=0.005)


def test_a_bounce_that_the_regression_cannot_follow_is_no_noise(rng):
    before = rng.uniform(-1, 1, (900, 2))
    after = before + 0.05 * before[:, ::-1] * [1, -1]
    after[(before[:, 0] < -0.9) & (before[:, 1] < -0.4), 1] = 0
    agent = OfflineRL.from_arrays(before, np.zeros(900, int), before[:, 0], after, rank=100, seed=0)
    assert "deterministic" in agent.summary()

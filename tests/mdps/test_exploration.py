"""Deep exploration in any units, the use of look-alike states, and no harm where there are none."""

import gymnasium as gym
import numpy as np
import pytest

from lowrank_agents import (
    PSRL,
    UCBVI,
    LowRankRL,
    OfflineRL,
    OptimisticExplorer,
    QLearning,
    RMax,
    evaluate,
    normalised_gap,
    solve,
)
from lowrank_envs import LowRankMDP

RIVER = {"family": "river", "rank": 12}
SEA = {"family": "deep-sea", "side": 12}
ROOMS = {"family": "rooms", "side": 9, "ends": "terminated"}


class Foreign(gym.Env):
    """A classic family behind ``step()``, with its actions shuffled in each state.

    The last state's large reward becomes ``far``; then all rewards are multiplied by ``unit`` and moved by
    ``shift``. With ``ends``, a return to the start terminates or truncates, in one further state.
    """

    def __init__(self, seed=0, far=1.0, unit=1.0, shift=0.0, ends=None, **settings):
        truth = LowRankMDP(instance_seed=seed, **settings)
        size, n_actions = truth.rewards.shape
        order = np.random.default_rng(seed).permuted(np.tile(np.arange(n_actions), (size, 1)), axis=1)
        self.kernel = truth.kernel.to_dense()[order.T, np.arange(size)]
        rewards = np.take_along_axis(truth.rewards, order, axis=1)
        self.rewards = np.where(rewards > 0.5, far, rewards) * unit + shift
        self.is_last = np.zeros(size, bool)
        if ends:
            self.is_last[-settings["side"] if settings["family"] == "deep-sea" else -1 :] = True
        self.ends = ends
        self.cumulative = self.kernel.cumsum(axis=2)
        self.observation_space = gym.spaces.Discrete(size + bool(ends))
        self.action_space = gym.spaces.Discrete(n_actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.state, {}

    def step(self, action):
        reward = self.rewards[self.state, action]
        if self.is_last[self.state]:
            return len(self.rewards), reward, self.ends == "terminated", self.ends == "truncated", {}
        chances = self.cumulative[action, self.state]
        self.state = int(np.searchsorted(chances, self.np_random.random() * chances[-1], side="right"))
        return self.state, reward, False, False, {}

    def value(self, policy=None):
        """From the start, of a policy or of the best."""
        problem = (self.kernel, self.rewards)
        continuing = 1.0 * ~self.is_last
        if policy is None:
            return solve(*problem, continuing=continuing).values[0]
        return evaluate(*problem, policy[: len(self.rewards)], continuing=continuing)[0]

    def share(self, policy):
        """Of the way from the value of random actions to the optimal one."""
        chance = self.value(np.full(self.rewards.shape, 1 / self.action_space.n))
        return (self.value(policy) - chance) / (self.value() - chance)


@pytest.mark.parametrize(
    "settings",
    [
        RIVER | {"far": 1e6},
        RIVER | {"far": 0.02, "unit": 1e-8},
        RIVER | {"shift": -100},
        RIVER | {"ends": "terminated", "far": 100},
        SEA | {"ends": "truncated"},
        SEA | {"ends": "terminated", "shift": -1, "far": 1e4},
    ],
    ids=str,
)
def test_the_far_reward_is_found_whatever_its_size_and_units(settings):
    env = Foreign(**settings)
    assert env.share(LowRankRL(env, seed=0).learn(1500).policy) > 0.9


def test_dithering_does_not_find_it():
    env = Foreign(**RIVER)
    assert env.share(QLearning(env, seed=0).learn(1500).policy) < 0.1


@pytest.mark.parametrize("kind", [PSRL, UCBVI, RMax])
@pytest.mark.parametrize("settings", [RIVER, SEA | {"ends": "terminated"}], ids=["river", "deep-sea"])
def test_the_baselines_find_it_too(kind, settings):
    env = Foreign(**settings)
    assert env.share(kind(env, seed=0).learn(2500).policy) > 0.9


def test_once_it_has_explored_it_mostly_earns():
    env = gym.make("LowRankMDP-v0", family="river")
    agent = LowRankRL(env, method="counts", seed=0).learn(20_000)
    assert 0.005 < agent.visits[:, 0].sum() / 20_000 < 0.1


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"family": "river", "rank": 12, "n_states": 1200}, 2000),
        ({"family": "deep-sea", "side": 6, "n_states": 720}, 1800),
    ],
    ids=["river", "deep-sea"],
)
def test_look_alikes_share_their_visits(settings, steps):
    def gap(kind):
        env = gym.make("LowRankMDP-v0", **settings)
        truth = env.unwrapped
        policy = kind(env, seed=0).learn(steps).policy
        return normalised_gap(truth.kernel, truth.rewards, policy, initial=truth.initial)

    assert gap(LowRankRL) < 0.1 < gap(UCBVI)


def test_rewards_of_low_rank_are_completed():
    def gap(method):
        env = gym.make("LowRankMDP-v0", family="shared", n_states=40, n_actions=40, rank=2)
        policy = LowRankRL(env, gamma=0.5, method=method, seed=0).learn(400).policy
        return normalised_gap(env.unwrapped.kernel, env.unwrapped.rewards, policy, 0.5)

    assert gap("refined") < 0.5 * gap("counts")


@pytest.mark.parametrize("kind", [LowRankRL, OfflineRL, OptimisticExplorer])
def test_in_rooms_a_plan_is_as_good_as_that_of_counts_and_as_it_says(kind):
    def planned(method):
        env = Foreign(**ROOMS)
        agent = kind(gym.wrappers.TimeLimit(env, 500), method=method, seed=0).learn(2500)
        plan = agent.plan() if agent.needs_rewards else agent.plan(np.vstack([env.rewards, np.zeros(4)]))
        return plan.values[0], env.value(plan.policy)

    stated, true = planned("refined")
    assert true > 0.95 * planned("counts")[1] > 0.6
    assert stated < 1.1 * true


def test_an_untried_action_is_no_short_cut():
    """In a corridor, the guess that action 1 leads anywhere would beat walking."""
    explorer = OptimisticExplorer(n_states=30, n_actions=2)
    states = np.arange(30)
    explorer.tell(states, 0 * states, None, np.minimum(states + 1, 29))
    plan = explorer.plan(states == 29, 0.9)
    assert not plan.policy.any() and plan.values[0] == pytest.approx(10 * 0.9**29)

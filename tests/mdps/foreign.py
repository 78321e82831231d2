"""The classic problems as another party might write them, and the exact worth of a policy in them."""

import gymnasium as gym
import numpy as np

from lowrank_agents import evaluate, solve
from lowrank_envs import LowRankMDP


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

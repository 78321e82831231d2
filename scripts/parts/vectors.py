"""The MDP agents on vector observations: mixtures, stochastic tasks, control, dirty readings and speed."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation
from scipy import sparse
from scipy.spatial import KDTree

from lowrank_agents import LowRankRL, OfflineRL

from . import Figure, median, part, processor_time, stochastic_tasks

CONTROL = {"CartPole-v1": 5000, "MountainCar-v0": 5000, "Pendulum-v1": 4000, "Acrobot-v1": 10_000}
"""The steps that each task is given."""

NEIGHBOURS = (30, 100)


def greedy(agent):
    return lambda observations: agent.predict(observations, deterministic=True)[0]


def mean_return(policy, name, episodes, seed=1, **settings):
    """On the starts that the seed gives."""
    lanes = gym.make_vec(name, episodes, **settings)
    observations = lanes.reset(seed=seed)[0]
    actions = lanes.action_space.sample()
    totals = np.zeros(episodes)
    live = np.ones(episodes, bool)
    while live.any():
        actions[live] = policy(observations[live])
        observations, rewards, terminated, truncated, _ = lanes.step(actions)
        totals += live * rewards
        live &= ~(terminated | truncated)
    return float(totals.mean())


class Recorded(gym.Wrapper):
    """Keeps the steps, so that a rival can learn from the same ones."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = []

    def reset(self, **settings):
        self.observation, info = self.env.reset(**settings)
        return self.observation, info

    def step(self, action):
        reached, reward, terminated, truncated, info = self.env.step(action)
        self.steps.append((self.observation, action, reward, reached, terminated))
        self.observation = reached
        return reached, reward, terminated, truncated, info

    def columns(self):
        return [np.array(column) for column in zip(*self.steps, strict=True)]


def random_steps(env, count, seed):
    env = Recorded(env)
    env.reset(seed=seed)
    for action in np.random.default_rng(seed).integers(env.action_space.n, size=count):
        if any(env.step(action)[2:4]):
            env.reset()
    return env.columns()


def nearest_neighbours(columns, k, gamma=0.99, sweeps=400):
    """The policy of kernel-based RL (Ormoneit and Sen 2002), with the k nearest steps of each action."""
    states, actions, rewards, reached, ended = columns
    scale = states.std(axis=0)
    taken = [np.flatnonzero(actions == action) for action in range(actions.max() + 1)]
    trees = [KDTree(states[rows] / scale) for rows in taken]

    def averages(observations):
        for rows, tree in zip(taken, trees, strict=True):
            size = min(k, len(rows))
            near = rows[tree.query(observations / scale, size)[1]].ravel()
            entries = np.full(len(near), 1 / size), near, np.arange(0, len(near) + 1, size)
            yield sparse.csr_array(entries, shape=(len(observations), len(states)))

    distinct, places = np.unique(reached, axis=0, return_inverse=True)
    kernels = list(averages(distinct))
    backups = rewards
    for _ in range(sweeps):
        values = np.max([kernel @ backups for kernel in kernels], axis=0)
        backups = rewards + gamma * ~ended * values[places.ravel()]
    return lambda observations: np.argmax([kernel @ backups for kernel in averages(observations)], axis=0)


def _mixture(seed, n_dims, n_actions):
    return gym.make(
        "lowrank_envs:LowRankVectorMDP-v0", n_dims=n_dims, n_actions=n_actions, instance_seed=seed
    )


@part(4, {"2 dimensions": Figure(median("2d"), at_most=0.04), "8": Figure(median("8d"), at_most=0.1)})
def mixture(seed):
    """The default agent's normalised gap after 4,000 steps, and whether it took the spectral estimator."""
    results = {}
    for n_dims, n_actions in (2, 3), (8, 6):
        env = _mixture(seed, n_dims, n_actions)
        agent = LowRankRL(env, seed=seed).learn(4000)
        results[f"{n_dims}d"] = env.unwrapped.normalised_gap(greedy(agent))
        results[f"{n_dims}d spectral"] = "spectral" in agent.summary()
    return results


@part(12, slow=True)
def truncation(seed):
    """Gaps from the same 4,000 random steps, with and without the truncation; and neighbours' from 16,000."""
    results = {}
    for n_dims, n_actions in (2, 3), (8, 6):
        env = _mixture(seed, n_dims, n_actions)
        gap = env.unwrapped.normalised_gap
        many = random_steps(env, 16_000, seed)
        few = [column[:4000] for column in many]
        for name, rank in ("spectral", None), ("untruncated", 101):
            agent = OfflineRL.from_arrays(*few, method="spectral", rank=rank, pessimism=0, seed=seed)
            results[f"{n_dims}d {name}"] = gap(greedy(agent))
        for columns, k in itertools.product((few, many), NEIGHBOURS):
            policy = nearest_neighbours(columns, k, gamma=0.9, sweeps=10)
            results[f"{n_dims}d {k} neighbours of {len(columns[0])}"] = gap(policy)
    return results


def _stochastic(seed, rivals):
    results = {}
    for name, task in stochastic_tasks.TASKS.items():
        returns = partial(
            stochastic_tasks.returns, task, episodes=1000 if name in ("selling", "cliff") else 200
        )
        env = Recorded(stochastic_tasks.make(name))
        agent = LowRankRL(env, seed=seed).learn(5000)
        rule = returns(stochastic_tasks.batched(task.rule)).mean()
        results[name] = returns(greedy(agent)).mean()
        results[f"{name} over the rule"] = (results[name] - rule) / abs(rule)
        if rivals:
            starts = [env.reset(seed=start)[0] for start in range(200)]
            stated = (agent.features(starts) @ agent.plan().values).mean()
            results[f"{name} stated over true"] = stated / returns(greedy(agent), gamma=0.99).mean()
            for k in NEIGHBOURS:
                results[f"{name} {k} neighbours"] = returns(nearest_neighbours(env.columns(), k)).mean()
    return results


_NEAR_THE_RULE = {
    name: Figure(median(f"{name} over the rule"), at_least=-0.05) for name in stochastic_tasks.TASKS
}


@part(1, _NEAR_THE_RULE)
def stochastic(seed):
    """The return after 5,000 steps, and its excess over that of the one-line rule on the same episodes."""
    return _stochastic(seed, rivals=False)


@part(5, _NEAR_THE_RULE, slow=True)
def stochastic_rivals(seed):
    """The same, with the stated value over the true one, and nearest neighbours on the agent's own steps."""
    return _stochastic(seed, rivals=True)


@part(1)
def control(seed):
    """The mean return of 50 episodes within each task's steps, and the seconds of learning and planning."""
    results = {}
    for name, steps in CONTROL.items():
        start = time.process_time()
        agent = LowRankRL(name, seed=seed).learn(steps)
        agent.plan()
        results[f"{name} seconds"] = time.process_time() - start
        results[name] = mean_return(greedy(agent), name, 50)
    return results


@part(1, {name: Figure(median(name), at_least=475) for name in ("one outlier", "20 of noise")})
def dirty(seed):
    """CartPole after 5,000 steps with one reading of −9999, and with 20 more coordinates of pure noise."""
    rng = np.random.default_rng(seed)
    clock = itertools.count()

    def glitch(observation):
        return np.where((np.arange(4) == 2) & (next(clock) == 700), -9999.0, observation)

    def pad(observations):
        return np.concatenate([observations, rng.normal(size=(*observations.shape[:-1], 20))], axis=-1)

    def policy(change, size):
        env = TransformObservation(gym.make("CartPole-v1"), change, Box(-np.inf, np.inf, (size,), np.float64))
        return greedy(LowRankRL(env, seed=seed).learn(5000))

    padded = policy(pad, 24)
    return {
        "one outlier": mean_return(policy(glitch, 4), "CartPole-v1", 20),
        "20 of noise": mean_return(lambda observations: padded(pad(observations)), "CartPole-v1", 20),
    }


def _lock(seed, depth, checks):
    name = "lowrank_envs:LowRankLock-v0"
    agent = LowRankRL(gym.make(name, depth=depth), seed=seed)
    start = time.process_time()
    results = {}
    for episodes in checks:
        agent.learn(depth * episodes - agent.num_timesteps)
        results[f"{episodes} episodes"] = mean_return(greedy(agent), name, 100, depth=depth)
    return results | {"seconds": time.process_time() - start}


@part(1)
def lock(seed):
    """The return on the lock of depth 10."""
    return _lock(seed, 10, (300, 2000))


@part(1, slow=True)
def lock_25(seed):
    """The same at depth 25."""
    return _lock(seed, 25, (750, 1500))


@part(1, slow=True)
def lock_100(seed):
    """The same at depth 100."""
    return _lock(seed, 100, (4000, 5000))


@part(1, slow=True)
def lander(seed):
    """LunarLander after 10,000 steps, which needs gymnasium[box2d]. It is solved at 200."""
    agent = LowRankRL("LunarLander-v3", seed=seed).learn(10_000)
    return {"return": mean_return(greedy(agent), "LunarLander-v3", 20)}


@part(1, {"one": Figure(median("one"), at_most=1), "256": Figure(median("256"), at_most=35)}, timed=True)
def decisions(seed):
    """The time of ``predict`` over PPO's, on one observation and on 256: geometric means over three tasks."""
    from stable_baselines3 import PPO

    def times(policy, observations):
        singly = processor_time(lambda: [policy(observation) for observation in observations])
        return np.array([singly, processor_time(lambda: [policy(observations) for _ in range(10)])])

    ratios = []
    for name in "CartPole-v1", "Pendulum-v1", "Acrobot-v1":
        env = Recorded(gym.make(name))
        ours = greedy(LowRankRL(env, seed=seed).learn(4000))
        observations = env.columns()[0][-256:]
        theirs = greedy(PPO("MlpPolicy", name, device="cpu"))
        ratios.append(times(ours, observations) / times(theirs, observations))
    return dict(zip(("one", "256"), np.exp(np.log(ratios).mean(axis=0)), strict=True))


@part(1, timed=True, slow=True)
def first_use(seed):
    """Processor seconds of 300 steps of CartPole and a decision, with no compiled code and then with it."""
    program = (
        "import time; from lowrank_agents import LowRankRL; start = time.process_time();"
        f"LowRankRL('CartPole-v1', seed={seed}).learn(300).predict([0, 0, 0, 0]);"
        "print(time.process_time() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:
        run = partial(subprocess.check_output, env=os.environ | {"NUMBA_CACHE_DIR": cache}, cwd=cache)
        return {name: float(run([sys.executable, "-c", program])) for name in ("first", "second")}


@part(seeds=9)
def lsvi_ucb(seed):
    """The normalised gap of LSVIUCB after 4,000 steps of the mixture, told the true features."""
    from lowrank_agents import LSVIUCB

    gaps = {}
    for n_dims, n_actions in ((2, 3), (8, 6)):
        env = gym.make(
            "lowrank_envs:LowRankVectorMDP-v0", n_dims=n_dims, n_actions=n_actions, instance_seed=seed
        )
        agent = LSVIUCB(env, features=env.unwrapped.features, gamma=0.9, seed=seed).learn(4000)
        gaps[f"{n_dims} dimensions"] = env.unwrapped.normalised_gap(greedy(agent))
    return gaps

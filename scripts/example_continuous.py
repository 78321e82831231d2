"""Continuous states: LowRankRL on CartPole through Gymnasium's discretising wrapper, beside plain counts."""

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import DiscretizeObservation, TransformObservation

from harness import FRESH, main, over, report
from lowrank_agents import LowRankRL

BUDGETS = (5_000, 20_000, 50_000)


def make():
    """Bins need finite bounds, so the velocities are clipped first. That gives 6⁴ = 1,296 states."""
    high = np.array([2.4, 2.0, 0.21, 2.0], np.float32)
    env = TransformObservation(
        gym.make("CartPole-v1"), lambda x: x.clip(-high, high), gym.spaces.Box(-high, high)
    )
    return DiscretizeObservation(env, bins=6)


def episode_return(agent, env, seed):
    observation, _ = env.reset(seed=seed)
    total, ended = 0.0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(int(agent.predict(observation)[0]))
        total, ended = total + reward, terminated or truncated
    return total


def returns(seed, method):
    agent, trial, means = LowRankRL(make(), method=method, seed=seed), make(), []
    for budget in BUDGETS:
        agent.learn(budget - agent.num_timesteps)
        means.append(np.mean([episode_return(agent, trial, episode) for episode in range(10)]))
    return means


def cartpole():
    """The mean return of the learned policy, out of 500, over 10 seeds."""
    for method in ("refined", "counts"):
        runs = np.array(over(returns, range(FRESH, FRESH + 10), method))
        for budget, scores in zip(BUDGETS, runs.T, strict=True):
            error = scores.std(ddof=1) / np.sqrt(len(scores))
            report(f"{method}, {budget:,} steps (standard error {error:.0f})", scores.mean())


if __name__ == "__main__":
    main(cartpole)

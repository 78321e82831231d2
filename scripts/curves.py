"""Learning curves on Gymnasium's tasks, of our agent and of Stable-Baselines3's, kept on disk run by run."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from lowrank_agents import LowRankRL

FOLDER = Path(os.environ.get("LOWRANK_RESULTS", "out/curves"))
"""Delete a run's file to measure it again."""

OURS = "LowRankRL"
EPISODES = 100
SCREEN = 10  # episodes; the full number is played only if these come near the return sought
NEAR = 0.1
CHECKS = [round(250 * 2 ** (third / 3)) for third in range(37)]


class Task(NamedTuple):
    """An environment, the mean return sought, and the steps within which our agent should have it."""

    name: str
    goal: float
    budget: int
    settings: tuple = ()

    def make(self):
        return gym.make(self.name, **dict(self.settings))

    @property
    def label(self):
        return "-".join([self.name.rpartition(":")[2], *(f"{key}{value}" for key, value in self.settings)])


class Point(NamedTuple):
    """A policy after so many steps and seconds of CPU, which do not count its evaluation."""

    steps: int
    seconds: float
    mean: float
    episodes: int


def mean_return(agent, task, episodes, seed):
    lanes = gym.make_vec(task.name, episodes, **dict(task.settings))
    observations = lanes.reset(seed=seed)[0]
    lanes.action_space.seed(seed)
    actions = lanes.action_space.sample()
    totals = np.zeros(episodes)
    live = np.ones(episodes, bool)
    while live.any():
        actions[live] = agent.predict(observations[live], deterministic=True)[0]
        observations, rewards, terminated, truncated, _ = lanes.step(actions)
        totals += live * rewards
        live &= ~(terminated | truncated)
    return float(totals.mean())


def check(agent, task, steps, seconds, episodes=None):
    if episodes is None:
        screened = mean_return(agent, task, SCREEN, seed=steps)
        if screened < task.goal - NEAR * abs(task.goal):
            return Point(steps, seconds, screened, SCREEN)
        episodes = EPISODES
    return Point(steps, seconds, mean_return(agent, task, episodes, seed=steps + SCREEN), episodes)


def first_reach(curve, task):
    """The first point at which the full number of episodes has the return sought, or None."""
    return next((point for point in curve if point.episodes == EPISODES and point.mean >= task.goal), None)


def our_curve(task, seed, checks, in_full, episodes=EPISODES):
    """Checked at ``checks`` until it first has the return, and at ``in_full`` in any case."""
    agent = LowRankRL(task.make(), seed=seed)
    curve = []
    learning = 0.0
    for steps in sorted({*in_full, *(steps for steps in checks if steps < max(in_full))}):
        if steps in in_full or not first_reach(curve, task):
            start = time.process_time()
            agent.learn(steps - agent.num_timesteps)
            learning += time.process_time() - start
            start = time.process_time()
            agent.plan()
            seconds = learning + time.process_time() - start
            curve.append(check(agent, task, steps, seconds, episodes if steps in in_full else None))
    return curve


def their_curve(algorithm, task, seed, checks, limit):
    """With RL Zoo's settings where it has any, until it first has the return or has taken ``limit`` steps."""
    from lowrank_agents.comparing.sb3 import SB3Agent
    from lowrank_agents.comparing.zoo import tuned

    steps, settings = tuned(algorithm, task.name) or (limit, {})
    agent = SB3Agent(algorithm, task.make, seed, settings)
    last = min(steps, limit)
    waiting = [*(due for due in checks if 1000 <= due < last), last]
    curve = []
    start = time.process_time()

    def watch(*_):
        nonlocal start
        if agent.model.num_timesteps >= waiting[0]:
            paused = time.process_time()
            curve.append(check(agent, task, agent.model.num_timesteps, paused - start))
            waiting.pop(0)
            start += time.process_time() - paused
        return bool(waiting) and not first_reach(curve, task)

    agent.learn(steps, callback=watch)
    return curve


def stored(name, task, seed, measure):
    """The curve from its file, or else measured and written there."""
    path = FOLDER / f"{task.label}-{name}-{seed}.json"
    if not path.exists():
        curve = measure()
        FOLDER.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(curve))
    return [Point(*point) for point in json.loads(path.read_text())]

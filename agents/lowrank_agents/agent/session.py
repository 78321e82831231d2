"""One call of ``learn``: the loop that passes samples from the collector to the agent, and who watches it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lowrank_envs.record import Transitions
from lowrank_envs.support.interrupts import Deferred, waiting

from .callbacks import Callbacks
from .collect import Collector


@dataclass
class Session:
    """Requests are served whole, unless a callback must see each step.

    Attributes:
        agent: the learner.
        budget: the samples to take, unless ``finished()`` or a callback ends the session sooner.
        progress_bar: whether to show one.
        callbacks: called after each step.
        log_interval: the episodes between two entries of the log, or None for no log.
    """

    agent: Any
    budget: int
    progress_bar: bool
    finished: Callable[[], bool] = lambda: False
    callbacks: Callbacks = field(default_factory=Callbacks)
    log_interval: int | None = None

    def __post_init__(self) -> None:
        self._collector: Collector = self.agent._require_collector()
        self._logged_episodes = self._collector.stepper.n_episodes
        self._began = time.perf_counter()
        self._taken = 0
        self._rewards_sum = 0.0
        self._rewards_count = 0
        self._stopped = False

    def run(self) -> None:
        """Take the samples that are still to be taken."""
        agent = self.agent
        budget = self.budget
        self._collector.watched = bool(self.callbacks) or self.log_interval is not None
        self.callbacks.start(agent, agent.num_timesteps + budget)
        with _progress(type(agent).__name__, budget, self.progress_bar) as show, Deferred() as ctrl_c:
            while self._taken < budget and not (self._stopped or self.finished()):
                if self.callbacks:
                    self._step_by_step(budget - self._taken)
                else:
                    self._whole(budget - self._taken)
                show(self._taken)
                ctrl_c.deliver()
        if self.log_interval is not None and self._rewards_count:
            self.write_log()
        self.callbacks.announce("on_training_end")

    def _whole(self, limit: int) -> None:
        request = self.agent._request()
        try:
            samples = self._collector.collect(request, limit)
        except BaseException:  # the steps before a refused reading, or a crash, still count
            if (earlier := self._collector.salvage(request, limit)) is not None:
                self._take(earlier)
            raise
        self._take(samples)

    def _step_by_step(self, limit: int) -> None:
        collector = self._collector
        self.callbacks.announce("on_rollout_start")
        for samples in collector.step_by_step(self.agent._request(), limit):
            self._take(samples)
            latest = {"actions": samples.actions, "rewards": samples.rewards} | collector.stepper.latest()
            self._stopped = not self.callbacks.step(_NO_EPISODE | latest)
            if self._stopped or waiting():
                return
        self.callbacks.announce("on_rollout_end")

    def _take(self, samples: Transitions) -> None:
        self.agent._record(samples)
        self._taken += len(samples.actions)
        if self.log_interval is not None:
            self._rewards_sum += samples.rewards.sum()
            self._rewards_count += len(samples.rewards)
            if self._collector.stepper.n_episodes >= self._logged_episodes + self.log_interval:
                self.write_log()

    def write_log(self) -> None:
        """Write an entry of the log, under the names that Stable-Baselines3 uses."""
        logger = self.agent.logger
        stepper = self._collector.stepper
        elapsed = time.perf_counter() - self._began
        if stepper.episodes:
            for key, name in ("r", "rollout/ep_rew_mean"), ("l", "rollout/ep_len_mean"):
                logger.record(name, float(np.mean([episode[key] for episode in stepper.episodes])))
        if self._rewards_count:
            logger.record("rollout/reward_mean", float(self._rewards_sum / self._rewards_count))
        logger.record("time/episodes", stepper.n_episodes, exclude="tensorboard")
        logger.record("time/fps", int(self._taken / elapsed))
        logger.record("time/time_elapsed", int(elapsed), exclude="tensorboard")
        logger.record("time/total_timesteps", self.agent.num_timesteps, exclude="tensorboard")
        logger.dump(self.agent.num_timesteps)
        self._logged_episodes = stepper.n_episodes
        self._rewards_sum = 0.0
        self._rewards_count = 0


_NO_EPISODE = {"dones": np.zeros(1, bool), "infos": [{}]}
"""What a callback is shown of a sample that is no step of an episode, as under generative access."""


@contextmanager
def _progress(title: str, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    if not shown:
        yield lambda taken: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task(title, total=total)
        yield lambda taken: progress.update(task, completed=taken)

"""Reward-free exploration that steers toward the pairs sampled least."""

from typing import Any

import numpy as np

from lowrank_envs.support.checks import Ints

from ..collect import Queries, Request
from .base import CHUNK
from .model import Explorer
from .steering import SteeringAgent

_GAMMA = 0.99  # it looks about 100 steps ahead


class OptimisticExplorer(SteeringAgent, Explorer):
    """Follows the plan that is best for the reward 1/(N(s, a) + 1), N being the samples so far.

    It works on one continuing trajectory and on episodes. Under ``GenerativeAccess`` nothing is hard to
    reach, so it samples every pair in turn. ``plan`` serves any reward, discounted or with a horizon.

    Args:
        rank: of each action's kernel; by default, chosen from the data.
        method: ``"refined"``, ``"spectral"`` (the paper's estimator) or ``"counts"``.
    """

    trust = 0.1  # a fit smooths away the rare moves that lead somewhere new

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        rank: int | None = None,
        method: str = "refined",
        seed: int | None = None,
    ) -> None:
        super().__init__(env, n_states, n_actions, rank, method, seed)

    def _request(self) -> Request:
        if self._collector is None or not self._collector.generative:
            return super()._request()
        pairs = (
            self.num_timesteps + np.arange(min(max(self.num_timesteps, 1024), CHUNK))
        ) % self.behaviour.size
        return Queries(*np.divmod(pairs, self.shape[1]))

    def _steer(self) -> None:
        self._follow(0.0, 1 / (self._experience.visits + 1), _GAMMA, restart=True)

    def _act(self, observation: Any, deterministic: bool) -> Ints:
        return self._draw(self.behaviour, observation, deterministic)

"""The floor of a comparison on any environment."""

import copy
from typing import Any, Self

from gymnasium.vector import utils as batches

from .tasks.episodes import batch_of


class RandomActions:
    """Draws every action uniformly from the action space, while it learns and when it is scored.

    Args:
        env: any Gymnasium environment.
        seed: of the actions.
    """

    def __init__(self, env: Any, seed: int) -> None:
        self._env = env
        self._seen = batches.batch_space(env.observation_space)
        self._actions = copy.deepcopy(env.action_space)
        self._actions.seed(seed)

    def learn(self, total_timesteps: int) -> Self:
        """Take that many steps."""
        self._env.reset()
        for _ in range(total_timesteps):
            _, _, terminated, truncated, _ = self._env.step(self._actions.sample())
            if terminated or truncated:
                self._env.reset()
        return self

    def predict(self, observations: Any, deterministic: bool = False) -> tuple[Any, None]:
        """A batch of actions for a batch of observations."""
        actions = [self._actions.sample() for _ in batches.iterate(self._seen, observations)]
        return batch_of(self._actions, actions), None

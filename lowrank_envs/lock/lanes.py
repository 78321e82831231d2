"""The lock's native vector environment."""

from typing import Any

from gymnasium.vector import AutoresetMode

from ..vector import BatchLanes
from .env import LowRankLock


class LockLanes(BatchLanes):
    """``LowRankLock-v0`` in lanes.

    Args:
        num_envs: the number of lanes. They share one combination and one random stream.
        max_episode_steps: where episodes are truncated; by default, they run to the last level.
        autoreset_mode: a ``gymnasium.vector.AutoresetMode``, or its value.
        settings: those of the single environment.
    """

    single = LowRankLock

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **settings: Any,
    ) -> None:
        super().__init__(num_envs, max_episode_steps, autoreset_mode, **settings)
        # All episodes have one length, so the lanes' clock ends them, and ``step`` says in which way.
        self._terminates = self.depth <= self._limit
        self._truncates = self.depth >= self._limit
        self._limit = min(self._limit, self.depth)

    def step(self, actions: Any) -> Any:
        """Take every lane down one level.

        Args:
            actions: one for each lane.

        Returns:
            Observations, rewards, terminations, truncations and ``info``, as Gymnasium lays them out.
        """
        observations, rewards, _, ended, info = super().step(actions)
        return observations, rewards, ended & self._terminates, ended & self._truncates, info

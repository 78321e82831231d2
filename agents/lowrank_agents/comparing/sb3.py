"""Stable-Baselines3's algorithms, built from settings in RL Zoo's notation. Only this module loads torch."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Self

import gymnasium as gym
from gymnasium.vector import utils as batches

_FALLING = "lin_"
_SCHEDULED = ("learning_rate", "clip_range", "clip_range_vf")


class SB3Agent:
    """An algorithm of Stable-Baselines3 whose ``predict`` takes the environment's own observations.

    Args:
        algorithm: a class, or the name of one of Stable-Baselines3's.
        make_env: makes one copy of the environment at each call.
        seed: of the algorithm and of the copies.
        settings: the algorithm's arguments, and the Zoo's ``n_envs``, ``normalize`` and ``"lin_x"``.

    Attributes:
        model: the algorithm itself.
    """

    def __init__(
        self, algorithm: str | type, make_env: Callable[[], Any], seed: int, settings: Mapping[str, Any]
    ) -> None:
        import stable_baselines3
        import torch
        from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

        torch.set_num_threads(1)
        arguments = copy.deepcopy(dict(settings))  # an algorithm writes into its policy_kwargs
        copies = [make_env() for _ in range(arguments.pop("n_envs", 1))]
        self._seen = copies[0].observation_space
        self._flattens = _needs_flattening(self._seen)
        if self._flattens:
            copies = [gym.wrappers.FlattenObservation(env) for env in copies]
        lanes = DummyVecEnv([lambda env=env: env for env in copies])
        self._normaliser = None
        if arguments.pop("normalize", False):
            lanes = self._normaliser = VecNormalize(lanes, gamma=arguments.get("gamma", 0.99))
        for name in _SCHEDULED:
            if isinstance(arguments.get(name), str):
                arguments[name] = _falling(float(arguments[name].removeprefix(_FALLING)))
        by_name = isinstance(self._seen, gym.spaces.Dict) and not self._flattens
        arguments.setdefault("policy", "MultiInputPolicy" if by_name else "MlpPolicy")
        arguments.setdefault("device", "cpu")
        build = getattr(stable_baselines3, algorithm) if isinstance(algorithm, str) else algorithm
        self.model = build(env=lanes, seed=seed, **arguments)

    def learn(self, total_timesteps: int, **options: Any) -> Self:
        """Train, with every schedule spread over ``total_timesteps``; ``options`` go to the model."""
        self.model.learn(total_timesteps, **options)
        return self

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        """The model's actions and state, for a batch of observations, neither normalised nor flattened."""
        if self._flattens:
            batch = batches.iterate(batches.batch_space(self._seen), observation)
            observation = [gym.spaces.flatten(self._seen, one) for one in batch]
        if self._normaliser is not None:
            observation = self._normaliser.normalize_obs(observation)
        return self.model.predict(observation, state, episode_start, deterministic)


def _falling(first: float) -> Callable[[float], float]:
    return lambda share_left: first * max(share_left, 0.0)


def _needs_flattening(space: gym.Space[Any]) -> bool:
    """Stable-Baselines3 takes no tuples, no nested spaces and no states that count from other than zero."""
    if isinstance(space, gym.spaces.Dict):
        return any(isinstance(part, gym.spaces.Dict) or _needs_flattening(part) for part in space.values())
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        return bool(space.start.any())
    return isinstance(space, gym.spaces.Tuple)

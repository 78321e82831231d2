"""Plans for vector observations: what they aim at, and what all of them offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats

from ...planning import solve
from .model import FiniteModel, Forecast, Reward

SEEKING_GAMMA = 0.99  # the search for novelty looks about 100 steps ahead
LONG_GAMMA = 0.999  # stands for a discount of one wherever a plan must exist though episodes may not end
_BATCH = 256  # observations that are searched from at once, which bounds the memory


class Aim(NamedTuple):
    """What a plan is for.

    Attributes:
        gamma: the discount.
        horizon: the steps to plan for, or None for no end.
        reward: in place of the learned one.
        pessimism: how far it avoids what has been seen only a little.
        seeks: whether it ignores rewards, and makes for whatever has been seen least.
    """

    gamma: float
    horizon: int | None = None
    reward: Reward | None = None
    pessimism: float = 0.0
    seeks: bool = False

    @property
    def foresight(self) -> float:
        """About how many steps matter."""
        return min(self.horizon or np.inf, 1 / (1 - min(self.gamma, LONG_GAMMA)))


class VectorPlan(ABC):
    """The best policy in a finite model of vector observations. An agent's ``plan`` makes it.

    Args:
        model: what the plan is made in.
        aim: what it is for.
        hold: the steps that one move of the model lasts.

    Attributes:
        landmarks: (K, d), the observations that stand for all others.
        hold: as given.
        values: (K,), at the landmarks. With a horizon, this and the next two have a leading axis of moves.
        q_values: (K, A), for each of the model's actions.
        policy: (K,), the best of those actions.
        horizon: the steps planned for, or None.
    """

    def __init__(self, model: FiniteModel, aim: Aim, hold: int) -> None:
        self._aim = aim
        self._spaces = model.choices.spaces
        self._model = model
        self.landmarks = model.landmarks.copy()
        self.hold = hold
        self.horizon = aim.horizon
        self._discount = aim.gamma**hold
        self._paid = model.reward_range if aim.reward is None else aim.reward(*model.pairs(model.landmarks))
        paid = np.append(self._paid, 0) if model.can_end or aim.horizon else self._paid
        worst = paid.min() * aim.foresight - (np.ptp(paid) or abs(paid[0]) or 1.0)
        self._beyond = 1.0 if aim.seeks else worst  # the value of leaving the model

    def _solve(self, mdp: Forecast) -> None:
        kernel, rewards, continuing = mdp.by_action(len(self._model.choices))
        moves = self.horizon and -(-self.horizon // self.hold)
        allowed = self._model.allowed
        plan = solve(kernel, rewards, self._discount, horizon=moves, continuing=continuing, allowed=allowed)
        self.values = plan.values
        self.q_values = plan.q_values
        self.policy = plan.policy

    def _values_with(self, steps_left: Any) -> Floats:
        """(K,), with so many steps to go."""
        if self.horizon is None:
            return self.values
        return self.values[-steps_left // self.hold] * (steps_left > 0)

    def values_at(self, observations: Floats) -> Floats:
        """Interpolate the values; with a horizon, those of the first step.

        Args:
            observations: (n, d) flat vectors.

        Returns:
            The value of each.
        """
        return self._model.place(observations).mix(self._values_with(self.horizon))

    @abstractmethod
    def choose(self, observations: Floats, allowed: Bools | None, rng: Any = None, step: int = 0) -> Any:
        """Choose actions as an agent numbers them.

        Args:
            observations: (n, d) checked, flat vectors.
            allowed: (n, A) flags of the actions on offer; or None for those at the nearest landmark.
            rng: a generator that breaks ties, given while learning.
            step: of the episode, if the plan has a horizon.

        Returns:
            n numbers, or n flat vectors.
        """

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: ArrayLike | None = None,
        *,
        step: int = 0,
    ) -> tuple[Any, Any]:
        """Choose actions, as an algorithm of Stable-Baselines3 does.

        Args:
            observation: one, or a batch.
            state: handed back unchanged.
            episode_start: not used.
            deterministic: not used: a plan always is.
            action_masks: flags of the actions allowed, for all observations or for each.
            step: of the episode, if the plan has a horizon.

        Returns:
            An action for each observation, in the environment's own form, and ``state``.
        """
        step = 0 if self.horizon is None else checks.index(step, self.horizon, "step")
        masks = self._spaces.mask(observation, action_masks)
        actions = in_batches(self.choose, self._spaces.vectors(observation), masks, None, step)
        return np.asarray(self._spaces.to_env(actions))[()], state


def in_batches(choose: Callable[..., Any], vectors: Floats, allowed: Any, *rest: Any) -> Any:
    """Call ``choose`` as ``VectorPlan.choose``, for one vector or many, with one mask, many or none."""
    rows = vectors.reshape(-1, vectors.shape[-1])
    if allowed is not None:
        allowed = np.broadcast_to(np.asarray(allowed, bool), (len(rows), np.shape(allowed)[-1]))
    if len(rows) <= _BATCH:
        actions = choose(rows, allowed, *rest)
    else:
        halves = np.array_split(rows, 2), [None, None] if allowed is None else np.array_split(allowed, 2)
        actions = np.concatenate([in_batches(choose, *half, *rest) for half in zip(*halves, strict=True)])
    return actions.reshape(vectors.shape[:-1] + actions.shape[1:])

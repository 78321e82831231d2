"""What every model of vector observations offers: P(x′ | x, a) = Σₖ φₖ(x, a)·μₖ(x′), on K landmarks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Bools, Floats

from .choices import Choices
from .history import LoggedSteps
from .neighbours import Place

Reward = Callable[[Floats, Any], Floats]  # from (n, d) observations and their actions to n rewards


class Forecast(NamedTuple):
    """What follows n pairs of an observation and an action.

    Attributes:
        kernel: (n, K), sparse or dense: the distribution of the next landmark, if the episode goes on.
        rewards: (n,).
        continuing: (n,), the chance that it does.
    """

    kernel: Any
    rewards: Floats
    continuing: Floats

    def backups(self, values: Floats, gamma: float) -> Floats:
        """(n,), r + γ·E V(x′), for the landmarks' values."""
        return self.rewards + gamma * self.continuing * (self.kernel @ values)

    def by_action(self, n_choices: int) -> tuple[list[Any], Floats, Floats]:
        """A kernel for each action, and two (K, A) tables, where row k·A + a is landmark k with choice a."""
        kernels = [self.kernel[choice::n_choices] for choice in range(n_choices)]
        return kernels, self.rewards.reshape(-1, n_choices), self.continuing.reshape(-1, n_choices).clip(0, 1)


class FiniteModel(ABC):
    """K landmarks that stand for all observations.

    Each kind is made from the steps, the spaces, the most landmarks (None for its default) and a generator.

    Attributes:
        description: the kind of model, in words.
        choices: the A actions of the model.
        landmarks: (K, d), in the observations' units.
        visits: (K, A), the steps taken nearest to each landmark.
        allowed: (K, A), the actions on offer there.
        reward_range: the least and the largest reward seen.
        can_end: whether any episode has terminated.
    """

    description: ClassVar[str]
    choices: Choices
    landmarks: Floats
    visits: Floats
    allowed: Bools
    reward_range: Floats
    can_end: bool

    @property
    def rank(self) -> int:
        """Of the transition kernel, at most."""
        return len(self.visits)

    @cached_property
    def mdp(self) -> Forecast:
        """One step from each landmark with each choice, in the rows k·A + a."""
        return self.forecast(*self.pairs(self.landmarks))

    def pairs(self, observations: Floats) -> tuple[Floats, Any]:
        """Each observation with each choice, in the rows n·A + a."""
        rows, choices = np.divmod(np.arange(len(observations) * len(self.choices)), len(self.choices))
        return observations[rows], self.choices.actions[choices]

    @abstractmethod
    def extend(self, steps: LoggedSteps) -> None:
        """Count, at little cost, those of these steps that come after the ones counted so far."""

    @abstractmethod
    def place(self, observations: Floats) -> Place:
        """Observations as mixtures of landmarks."""

    @abstractmethod
    def forecast(self, observations: Floats, actions: Any) -> Forecast:
        """What follows each action, a number or a flat vector, at its observation."""

    @abstractmethod
    def distrust(self, pessimism: float) -> Floats:
        """(K, A), the chance with which a plan for the rewards takes each pair to leave the model."""

    @abstractmethod
    def novelty(self) -> Floats:
        """(K, A), from zero to one: how much each pair is worth exploring."""


def unfamiliarity(samples: Floats) -> Floats:
    """The chance with which a move is taken to leave the model, given the samples that back it."""
    return 1 / (1 + samples) ** 2

"""The finite set of actions that plans choose from, and the numbers by which a model knows an action."""

import itertools
from typing import Any

import numpy as np

from lowrank_envs.support.checks import Bools, Ints
from lowrank_envs.support.spaces import Spaces

from .neighbours import Index, Singles, singles

MOST_ACTIONS = 100  # each is an input of the step model and a branch of every search
MOST_ACTION_DIMENSIONS = 3  # of a Box, whose grid grows threefold with each


class Choices:
    """Discrete actions, or a grid on a ``Box``: 3 levels a side, or 5 or 9 if that gives ``most`` or fewer.

    Attributes:
        continuous: whether actions are a ``Box``.
        codes: (A, c), each choice as a one-hot vector, or as a point of the cube from -1 to 1.
        actions: each choice as a number, or as a flat vector.
    """

    def __init__(self, spaces: Spaces, most: int = 0) -> None:
        self.spaces = spaces
        self.continuous = not spaces.n_actions
        if spaces.n_actions > MOST_ACTIONS:
            raise ValueError(
                f"with vector observations there may be up to {MOST_ACTIONS} actions, but there are "
                f"{spaces.n_actions:,}: use Stable-Baselines3's PPO"
            )
        self.codes = self._grid(spaces, most) if self.continuous else singles(np.eye(spaces.n_actions))
        self.actions = self.decode(self.codes)

    def _grid(self, spaces: Spaces, most: int) -> Singles:
        low, high = spaces.action_bounds
        if len(low) > MOST_ACTION_DIMENSIONS:
            raise ValueError(
                f"a Box action may have up to {MOST_ACTION_DIMENSIONS} dimensions, but has {len(low)}: "
                "use Stable-Baselines3's SAC"
            )
        if not np.isfinite([low, high]).all():
            raise ValueError(
                f"a Box action needs finite bounds, but is {spaces.action_space}: give it some with "
                "gymnasium.wrappers.TransformAction"
            )
        self._whole = spaces.action_space.dtype.kind != "f"
        self._middle = (low + high) / 2
        self._radius = (high - low) / 2
        count = max((count for count in (5, 9) if count ** len(low) <= most), default=3)
        levels = sorted(np.linspace(-1, 1, count), key=abs)  # the middle comes first, so that it wins a tie
        return singles(list(itertools.product(levels, repeat=len(low))))

    def __len__(self) -> int:
        return len(self.codes)

    def encode(self, actions: Any) -> Singles:
        """The code (n, c) of each of n actions. One outside a ``Box`` counts as on its edge."""
        if not self.continuous:
            return self.codes[actions]
        return singles(np.clip((actions - self._middle) / np.where(self._radius > 0, self._radius, 1), -1, 1))

    def decode(self, codes: Any) -> Any:
        """The action of each code: a number, or a flat vector."""
        if not self.continuous:
            return codes.argmax(axis=-1)
        actions = self._middle + self._radius * codes
        return np.rint(actions) if self._whole else actions

    def indices(self, actions: Any) -> Ints:
        """The choice that is nearest to each of n actions."""
        return Index(self.codes).labels(self.encode(actions)) if self.continuous else actions

    def draw(self, rng: np.random.Generator, count: int, allowed: Bools | None) -> Any:
        """``count`` uniformly random actions, among those of the (count, A) flags ``allowed`` if given."""
        if self.continuous:
            return self.decode(rng.uniform(-1, 1, (count, self.codes.shape[1])))
        lots = rng.random((count, len(self)))
        return (lots if allowed is None else lots + allowed).argmax(axis=1)

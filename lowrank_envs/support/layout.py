"""A Gymnasium space as a flat row of numbers, and as plain data that a file can hold."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from .checks import Floats

_LEAVES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


def leaves(space: Any) -> list[Any]:
    """The spaces that a ``Tuple`` or a ``Dict`` is made of, in order; or the space itself."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [leaf for part in parts for leaf in leaves(part)]
    return [space]


def is_numeric(space: Any) -> bool:
    """Whether every value of the space is a fixed number of numbers."""
    return all(isinstance(leaf, _LEAVES) for leaf in leaves(space))


def is_finite(space: Any) -> bool:
    """Whether the space is made of discrete ones."""
    return is_numeric(space) and not any(isinstance(leaf, spaces.Box) for leaf in leaves(space))


def bounds(space: Any) -> tuple[Floats, Floats]:
    """The least and the largest value of each number in a row."""
    pairs = [_leaf_bounds(leaf) for leaf in leaves(space)]
    low = np.concatenate([np.ravel(low) for low, _ in pairs], dtype=np.float64)
    high = np.concatenate([np.ravel(high) for _, high in pairs], dtype=np.float64)
    return low, high


def _leaf_bounds(leaf: Any) -> tuple[Any, Any]:
    if isinstance(leaf, spaces.Box):
        return leaf.low, leaf.high
    if isinstance(leaf, spaces.MultiBinary):
        return np.zeros(leaf.shape), np.ones(leaf.shape)
    sizes = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return leaf.start, leaf.start + sizes - 1


def rows(space: Any, values: Any) -> np.ndarray:
    """One value of the space as a row, or a batch of k values as k rows.

    A batch of a ``Tuple`` is a tuple of batches, as vector environments give it, or a list of its values.
    """
    if isinstance(space, spaces.Dict) and isinstance(values, dict):
        return np.concatenate([rows(part, values[key]) for key, part in space.items()], axis=-1)
    if isinstance(space, spaces.Tuple) and isinstance(values, tuple) and len(values) == len(space):
        return np.concatenate([rows(*pair) for pair in zip(space, values, strict=True)], axis=-1)
    shape = space.shape
    if shape is None:
        if isinstance(values, list) and values and isinstance(values[0], tuple | dict):
            return np.stack([rows(space, value) for value in values])
        shape = (sum(math.prod(leaf.shape) for leaf in leaves(space)),)
    array = np.asarray(values)
    batch = array.ndim - len(shape)
    if batch < 0 or array.shape[batch:] != shape:
        raise ValueError(f"values of {space} are needed, but got an array of shape {array.shape}")
    return array.reshape(*array.shape[:batch], math.prod(shape))


def describe(space: Any) -> list[Any]:
    """The space as plain data, from which ``build`` makes it again."""
    if isinstance(space, spaces.Discrete):
        return ["Discrete", int(space.n), int(space.start)]
    if isinstance(space, spaces.MultiDiscrete):
        return ["MultiDiscrete", space.nvec, space.start]
    if isinstance(space, spaces.MultiBinary):
        return ["MultiBinary", list(space.shape)]
    if isinstance(space, spaces.Box):
        return ["Box", space.low, space.high]
    if isinstance(space, spaces.Tuple):
        return ["Tuple", [describe(part) for part in space]]
    if isinstance(space, spaces.Dict):
        return ["Dict", [(key, describe(part)) for key, part in space.items()]]
    return ["Space"]  # a bandit may observe anything, since nothing is read from it


def build(description: list[Any]) -> Any:
    """The space that ``describe`` described."""
    match description:
        case ["Discrete", size, start]:
            return spaces.Discrete(size, start=start)
        case ["MultiDiscrete", sizes, starts]:
            return spaces.MultiDiscrete(sizes, sizes.dtype, start=starts)
        case ["MultiBinary", shape]:
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case ["Box", low, high]:
            return spaces.Box(low, high, low.shape, low.dtype)
        case ["Tuple", parts]:
            return spaces.Tuple([build(part) for part in parts])
        case ["Dict", parts]:
            return spaces.Dict([(key, build(part)) for key, part in parts])
    return spaces.Space()

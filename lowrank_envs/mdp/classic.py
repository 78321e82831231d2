"""Three classic problems of exploration, as small tables. Where the original ends, ours returns to the start.

State 0 is the start of each. A cell of a grid has the number row · side + column.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..support.checks import Floats, Ints

_SMALL_REWARD = 0.005  # of RiverSwim, for resting at the near bank
_COST_OF_THE_DIVE = 0.01  # of deep sea, for going right all the way
_SLIP = 0.2  # of the rooms: the chance that a move is replaced by a random one
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left


class Classic(NamedTuple):
    """One sparse S x S matrix for each action, and the rewards (S, A)."""

    transitions: list[csr_array]
    rewards: Floats


def river(length: int) -> Classic:
    """RiverSwim (Strehl and Littman 2008). Action 0 drifts left; action 1 swims right, against the current.

    It pays 0.005 for action 0 in the first state, and 1 for action 1 in the last.
    """
    states = np.arange(length)
    back = np.maximum(states - 1, 0)
    ahead = np.minimum(states + 1, length - 1)
    chances = np.tile([0.05, 0.6, 0.35], (length, 1))
    chances[0] = [0.0, 0.4, 0.6]
    chances[-1] = [0.4, 0.6, 0.0]
    drift = _matrix(back[:, None], 1.0)
    swim = _matrix(np.column_stack([back, states, ahead]), chances)
    rewards = np.zeros((length, 2))
    rewards[0, 0] = _SMALL_REWARD
    rewards[-1, 1] = 1.0
    return Classic([drift, swim], rewards)


def deep_sea(rng: np.random.Generator, side: int) -> Classic:
    """Deep sea (Osband et al. 2020): each step goes one row down, and one column left or right.

    Which action goes right is drawn for each state. That costs 0.01/side, and pays 1 in the last corner.
    """
    rows, cols = np.divmod(np.arange(side * side), side)
    goes_right = rng.integers(2, size=side * side)[:, None] == np.arange(2)
    next_cols = np.clip(cols[:, None] + np.where(goes_right, 1, -1), 0, side - 1)
    targets = (rows[:, None] + 1) * side + next_cols
    targets[rows == side - 1] = 0
    rewards = np.where(goes_right, -_COST_OF_THE_DIVE / side, 0.0)
    rewards[-1] += goes_right[-1]
    return Classic([_matrix(targets[:, [action]], 1.0) for action in range(2)], rewards)


def rooms(side: int) -> Classic:
    """Four rooms: a wall along the middle row and column, with a door halfway along each of their four arms.

    The actions go up, right, down and left. The cells of the walls are states that are never entered.
    Any action in the bottom right corner pays 1 and returns to the start.
    """
    middle = side // 2
    doors = [middle // 2, (middle + side) // 2]
    is_wall = np.zeros((side, side), bool)
    is_wall[middle, :] = True
    is_wall[:, middle] = True
    is_wall[middle, doors] = False
    is_wall[doors, middle] = False

    states = np.arange(side * side)
    rows, cols = np.divmod(states, side)
    targets = np.empty((len(states), len(_MOVES)), np.int64)
    for move, (down, right) in enumerate(_MOVES):
        neighbours = np.clip(rows + down, 0, side - 1) * side + np.clip(cols + right, 0, side - 1)
        targets[:, move] = np.where(is_wall.flat[neighbours], states, neighbours)
    targets[-1] = 0
    chances = (1 - _SLIP) * np.eye(len(_MOVES)) + _SLIP / len(_MOVES)
    rewards = np.zeros(targets.shape)
    rewards[-1] = 1.0
    return Classic([_matrix(targets, of_action) for of_action in chances], rewards)


def _matrix(targets: Ints, chances: Floats | float) -> csr_array:
    """The S x S matrix in which state s moves to ``targets[s, k]`` with ``chances[s, k]``."""
    size, width = targets.shape
    origins = np.repeat(np.arange(size), width)
    values = np.broadcast_to(chances, targets.shape).ravel()
    return csr_array((values, (origins, targets.ravel())), shape=(size, size))

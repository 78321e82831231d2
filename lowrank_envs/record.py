"""The one record in which samples travel, from any environment and on any path."""

from typing import NamedTuple

import numpy as np

from .support.checks import Bools, Floats, Ints

_NO_STATES: Ints = np.empty(0, np.int64)
_NO_FLAGS: Bools = np.empty(0, np.bool_)


class Transitions(NamedTuple):
    """Arrays with one item for each sample. States and actions count from zero.

    A bandit fills ``actions`` and ``rewards`` only; a contextual bandit adds its rows as ``states``.
    """

    actions: Ints
    rewards: Floats
    states: Ints = _NO_STATES
    next_states: Ints = _NO_STATES
    terminated: Bools = _NO_FLAGS
    truncated: Bools = _NO_FLAGS

"""The one record in which samples travel, from any environment and on any path."""

from typing import Any, NamedTuple

import numpy as np

from .support.checks import Bools, Floats, Ints

_NO_STATES: Ints = np.empty(0, np.int64)
_NO_FLAGS: Bools = np.empty(0, np.bool_)


class Transitions(NamedTuple):
    """Arrays with one item for each sample.

    A bandit fills ``actions`` and ``rewards`` only; a contextual bandit adds its rows as ``states``.

    Attributes:
        actions: counted from zero; or a row for each, where they are a ``Box``.
        rewards: what each action paid.
        states: counted from zero; or a row for each, where they are vectors.
        next_states: where each action led, before any reset.
        terminated: whether the episode ended there.
        truncated: whether a time limit cut it there.
        allowed: (n, A), the actions that ``info["action_mask"]`` allowed in each state; empty with no mask.
        next_allowed: the same for each next state.
    """

    actions: Any
    rewards: Floats
    states: Any = _NO_STATES
    next_states: Any = _NO_STATES
    terminated: Bools = _NO_FLAGS
    truncated: Bools = _NO_FLAGS
    allowed: Bools = _NO_FLAGS
    next_allowed: Bools = _NO_FLAGS

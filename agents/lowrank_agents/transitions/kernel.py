"""One estimate of the transitions of all actions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lowrank_envs.support.checks import Floats

from .counts import TransitionCounts
from .estimate import TransitionEstimate
from .estimators import from_counts


@dataclass(frozen=True, eq=False)
class KernelEstimate:
    """The estimated law of the next state, for each state and action.

    Attributes:
        estimates: one for each action, as ``solve`` takes them. Shared next-state laws are one array.
        shared: what the actions have in common: ``"nothing"``, ``"laws"``, ``"rows"`` or ``"both"``.
        worth: (S, A), the samples that each row is worth given the model; at least its own.
        memberships: (S, K), each state's weights on the latent states; None unless they serve all actions.
        warm_start: plain values and arrays that make the next ``estimate_kernel`` cheap.
    """

    estimates: tuple[TransitionEstimate, ...] = field(repr=False)
    shared: str
    worth: Floats = field(repr=False)
    memberships: Floats | None = field(default=None, repr=False)
    warm_start: dict[str, Any] | None = field(default=None, repr=False)


def estimate_kernel(
    counts: TransitionCounts,
    rank: int | None = None,
    method: str = "refined",
    warm_start: dict[str, Any] | None = None,
) -> KernelEstimate:
    """The kernel of an MDP from its counted transitions and checked settings."""
    estimates = tuple(from_counts(counts.matrix(action), rank, method) for action in range(counts.n_actions))
    return KernelEstimate(estimates, "nothing", np.transpose([each.visits for each in estimates]))

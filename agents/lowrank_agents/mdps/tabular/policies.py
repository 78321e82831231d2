"""From action values to a policy, and from a policy to actions."""

import numpy as np

from lowrank_envs.support.checks import Floats, Ints

from .pooling import PRECISION

_TEMPERATURE = 0.3  # of a policy that explores, in units of its best action's extra bonus


def soft_greedy(q_values: Floats, temperature: Floats | float = 0.0) -> Floats:
    """The (S, A) policy ∝ exp(Q / temperature). At zero, the best actions share the probability equally."""
    best = q_values.max(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        chances = np.exp((q_values - best) / (temperature + PRECISION * np.abs(best) + np.finfo(float).tiny))
    return chances / chances.sum(axis=1, keepdims=True)


def hedged_policy(q_values: Floats, bonus: Floats) -> Floats:
    """A policy to hold for a batch. It spreads where the best action owes its lead to a bonus, (S, A).

    A greedy one would circle on a few pairs long after it has learned them.
    """
    best = q_values.argmax(axis=1, keepdims=True)
    lead = np.take_along_axis(bonus, best, axis=1) - bonus.min(axis=1, keepdims=True)
    return soft_greedy(q_values, _TEMPERATURE * lead)


def draw_actions(chances: Floats, rng: np.random.Generator | None) -> Ints:
    """An action for each distribution along the last axis: drawn with ``rng``, or else the likeliest."""
    if rng is not None:
        chances = chances / rng.standard_exponential(chances.shape)
    return chances.argmax(axis=-1)

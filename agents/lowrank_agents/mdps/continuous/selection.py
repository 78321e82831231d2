"""Choosing the kind of model, by its error in predicting values on held-out steps.

Each candidate is fitted to the other steps, and planned in. Each then predicts the backups r + γ·V(x′) of the
held-out steps, for the values V of every candidate's plan. This is the loss of Farahmand, Barreto and
Nikovski (2017), "Value-Aware Loss Function for Model-based Reinforcement Learning", used as a test.
"""

from typing import Any

import numpy as np

from lowrank_envs.support import layout
from lowrank_envs.support.checks import Floats
from lowrank_envs.support.spaces import Spaces

from ...spectral.splits import CLEAR, HELD_SHARE, held_out, z_score
from .clusters import ClusterModel
from .constants import SUBSAMPLE
from .deterministic_model import DeterministicModel
from .history import LoggedSteps
from .model import FiniteModel
from .noisy_model import NoisyModel
from .plan import SEEKING_GAMMA, Aim
from .planner import make_plan
from .spectral_model import SpectralModel

LEAST_STEPS = 10  # with fewer, none is held out
_LONGEST_GROUP = 0.05  # of the steps
_MOST_COVERED = 6  # dimensions; in more, landmarks cannot fill the space that jumps lead into


def choose_kind(steps: LoggedSteps, spaces: Spaces, most: int | None, gamma: float, seed: int) -> Any:
    """The class of ``FiniteModel`` that suits the steps, with up to ``most`` landmarks."""
    discrete = steps.are_discrete()
    if layout.is_finite(spaces.observation_space) or (discrete and steps.are_indifferent()):
        return ClusterModel  # while there are no values to test, counts explore every pair
    if len(steps.rewards) < LEAST_STEPS:
        return DeterministicModel
    training, held = split(steps, seed)
    rng = np.random.default_rng(seed)
    few = training.select(rng.permutation(len(training.rewards))[: 2 * SUBSAMPLE])
    mean_step = DeterministicModel(few, spaces, most, rng)
    noisy = mean_step.leaves_noise()
    jumps = mean_step.jumps()
    covered = not jumps or mean_step.points.shape[1] <= _MOST_COVERED
    if covered and not (noisy or discrete):
        return DeterministicModel
    counts = ClusterModel(training, spaces, most, rng)
    samples = counts.samples_of(held)
    seen = samples > 0
    countable = seen.mean() > 1 / 2
    if (countable and discrete and not noisy) or (steps.repeat_exactly() and not covered):
        return ClusterModel
    suited = {NoisyModel: noisy and covered, SpectralModel: noisy and not steps.repeat_exactly()}
    rivals: list[Any] = [kind(training, spaces, most, rng) for kind in suited if suited[kind]] or [mean_step]
    if len(rivals) == 1 and not countable:
        return type(rivals[0])
    errors = backup_errors([*rivals, counts] if countable else rivals, held, gamma)
    # A small bias that one step hardly shows adds up over many short ones, so there a tie goes to the step.
    best = int(len(rivals) > 1 and z_score(errors[0] - errors[1]) > CLEAR * (not jumps))
    # Exact counts answer for the pairs that they lack too. Clusters under noise claim that an offset from a
    # centre says nothing, and only that is tested: their errors are taken net of the sampling error.
    own = errors[-1] / max(seen.mean(), 1 / 2) if discrete else errors[-1] * samples / (samples + 1)
    if countable and (errors[best] - own)[seen].sum() >= 0:
        return ClusterModel
    return type(rivals[best])


def split(steps: LoggedSteps, seed: int) -> tuple[LoggedSteps, LoggedSteps]:
    """The steps to fit, and those to hold out: whole episodes, if there are enough."""
    count = len(steps.rewards)
    groups = steps.episodes()
    if np.bincount(groups).max() > _LONGEST_GROUP * count:
        groups = np.arange(count)
    held = held_out(groups.max() + 1, seed, min(HELD_SHARE, 2 * SUBSAMPLE / count))[groups]
    return steps.select(~held), steps.select(held).without_outliers()


def backup_errors(models: list[FiniteModel], held: LoggedSteps, gamma: float) -> Floats:
    """(models, n), the squared error on each held-out step, as a share of the variance of the backups.

    While the rewards favour no policy, the values are those of exploring.
    """
    aim = Aim(min(gamma, SEEKING_GAMMA), seeks=not np.ptp(models[0].reward_range) and held.are_indifferent())
    forecasts = [model.forecast(held.states, held.actions) for model in models]
    errors = np.zeros((len(models), len(held.rewards)))
    for judge in models:
        plan = make_plan(judge, aim)
        backups = held.rewards + aim.gamma * ~held.terminated * plan.values_at(held.next_states)
        for row, model, forecast in zip(errors, models, forecasts, strict=True):
            predicted = forecast.backups(plan.values_at(model.landmarks), aim.gamma)
            row += (predicted - backups) ** 2 / (backups.var() or 1.0) / len(models)
    return errors

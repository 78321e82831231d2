"""From an environment's id or a file, settings and a sweep, to checked problems that carry their data."""

import inspect
import itertools
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from lowrank_envs.support import checks
from lowrank_envs.tables import Matrix, RewardLog, read_table

from .roster import parameters
from .runs import Problem, digest, plain
from .tasks import ACCESS, MDP

_OWN_INSTANCE = {"instance_seed", "means", "transitions"}
_DRAWN = {
    "means": {"shape", "rank", "family", "gap"},
    "transitions": {"n_states", "n_actions", "rank", "family"},
}


def problems_of(
    env: Any, settings: Mapping[str, Any], sweep: Mapping[str, Iterable[Any]], gamma: float | None, seed: int
) -> tuple[list[Problem], list[str]]:
    """A problem for each point of the sweep, and what the user should know about their files."""
    if not (isinstance(env, str) and _is_id(env)):
        if isinstance(env, gym.Env):
            raise ValueError("each run makes its own environment: give an id and settings, not an instance")
        env, settings = "LowRankBandit-v0", {**settings, "means": env}
    spec = _spec(env)
    axes = {name: list(values) for name, values in sweep.items()}
    for name, values in axes.items():
        if name in settings or not values or len({digest(plain(value)) for value in values}) < len(values):
            raise ValueError(f"the sweep over {name} needs distinct values, and no fixed setting beside it")
    creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    takes: set[str] = parameters(creator) if inspect.isclass(creator) else set()
    if gamma is not None and checks.number(gamma, "gamma", 0, 1) == 1:
        raise ValueError("gamma must be below 1, or values are infinite")
    problems, notes = [], []
    for point in itertools.product(*axes.values()):
        swept = dict(zip(axes, point, strict=True))
        given = {**settings, **swept}
        access = checks.one_of(given.pop("access", "episodes"), "access", ACCESS)
        _check_names(spec, given, takes)
        if given.get("means") is not None:
            given["means"], read = _own_means(given["means"], given.pop("labels", None))
            notes += [note for note in read if note not in notes]
        fresh = "instance_seed" in takes and not _OWN_INSTANCE & {*given, *spec.kwargs}
        labels = {
            name: "x".join(map(str, v)) if name == "shape" else str(plain(v)) for name, v in swept.items()
        }
        problem = Problem(spec, given, labels, fresh, access, gamma)
        try:
            task = problem.task(seed)
        except (TypeError, KeyError, gym.error.Error) as error:
            raise ValueError(f"{spec.id} refuses these settings: {error}") from None
        if not isinstance(task, MDP) and access != "episodes":
            raise ValueError("access is a setting for the explorers of an MDP")
        problems.append(problem)
    return problems, notes


def _is_id(text: str) -> bool:
    path = Path(text)
    return not (path.is_file() or (path.suffix and ":" not in path.suffix))


def _spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            __import__(module)
        return gym.spec(name)
    except (ImportError, gym.error.Error) as error:
        raise ValueError(f"{env_id!r} is neither a file nor an environment's id: {error}") from None


def _check_names(spec: EnvSpec, given: dict[str, Any], takes: set[str]) -> None:
    if takes and (unknown := set(given) - takes - {"max_episode_steps"}):
        raise ValueError(f"{spec.id} has no setting {min(unknown)!r}: it takes {', '.join(sorted(takes))}")
    for own, drawn in _DRAWN.items():
        if given.get(own) is not None and (unused := drawn & set(given)):
            raise ValueError(
                f"{min(unused)} describes a random instance, and has no effect on your own {own}"
            )


def _own_means(means: Any, labels: Any) -> tuple[np.ndarray, list[str]]:
    """The matrix with its blanks filled, read once, so that no worker needs the file."""
    notes = []
    if isinstance(means, str | os.PathLike):
        table = read_table(means, labels=labels)
        notes.append(f"Read {table}.")
        if isinstance(table, RewardLog):
            notes += _doubts(table)
            table = table.cell_means()
        if not isinstance(table, Matrix):
            raise ValueError(f"{means}: a matrix of rewards is needed, but it holds {table}")
        means, notes = table.values, [*notes, *table.notes]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        bandit: Any = gym.make("LowRankBandit-v0", means=means).unwrapped
    return np.array(bandit.means, order="C"), [*notes, *(f"{warning.message}." for warning in caught)]


def _doubts(log: RewardLog) -> list[str]:
    from ..rewards.estimators import estimate_rewards

    if estimate_rewards(log.rows, log.cols, log.rewards, log.shape).has_signal:
        return []
    return ["This log has almost no signal: its cell means, taken as the truth here, are mostly noise."]

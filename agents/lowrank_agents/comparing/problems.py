"""From an environment or a file, settings and a sweep, to checked problems that carry their data."""

import copy
import itertools
import os
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import joblib
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from lowrank_envs.access.layers import layers_of
from lowrank_envs.bandit.envs import LowRankBandit
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats
from lowrank_envs.tables import FactorLog, Matrix, RewardLog, read_table

from . import syntax
from .exact import OURS, choose_task
from .fingerprints import UsersCode, digest, plain, source_digest
from .tasks import ACCESS, Kind, Task

NOISE_SHARE = 0.1  # of the range of the means: on means from 0 to 1, the noise of a random bandit
_ROLLOUT_STEPS = 100  # enough to show most changes of rewards or dynamics, and quick on any simulator
_FIX_THE_INSTANCE = {"instance_seed", "means", "transitions"}
_DRAWN = {
    "means": {"shape", "rank", "family", "gap"},
    "transitions": {"n_states", "n_actions", "rank", "family", "side", "stay"},
}


class EnvSource(NamedTuple):
    """Where environments come from.

    Attributes:
        name: for reports.
        make: takes the settings, and returns an environment.
        creator: the class or function that ``make`` calls, or the environment that it copies.
        fixed: what decides the environment besides the code of ``creator`` and the settings.
    """

    name: str
    make: Callable[..., Any]
    creator: Any
    fixed: dict[str, Any]


class EnvProblem:
    """An environment at one point of the sweep. Its instance depends on the seed and on nothing else.

    Attributes:
        swept: the swept values, as text.
        notes: what the user should know about it.
        code: what it has of the user's code, as that was before any environment was made.
    """

    def __init__(
        self,
        source: EnvSource,
        settings: dict[str, Any],
        access: str,
        swept: dict[str, str],
        notes: list[str],
    ) -> None:
        self.source = source
        self.settings = settings
        self.access = access
        self.swept = swept
        self.notes = notes
        self.code = UsersCode(source.creator, source.fixed, settings)
        is_fixed = _FIX_THE_INSTANCE & {*settings, *source.fixed}
        self._draws_instances = "instance_seed" in syntax.keywords(source.creator) and not is_fixed

    def prepare(self, seed: int, gamma: float | None, episodes: int | None) -> None:
        """Choose how to score from one seed's instance, and refuse settings that do not fit."""
        name = self.source.name
        self.gamma = gamma
        self.episodes = episodes
        self.described = {"env": name, "settings": plain(self.settings), "access": self.access}
        self.described |= {"gamma": gamma} if episodes is None else {"gamma": gamma, "episodes": episodes}
        try:
            env = self.make(seed)
        except (TypeError, KeyError, AssertionError, gym.error.Error) as error:
            raise ValueError(f"{name} cannot be made with these settings: {error}") from None
        with closing(env):
            self.task_class, self.kind, objection = choose_task(env, gamma)
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self.n_factors = len(env.unwrapped.shape) if self.kind is Kind.BANDIT else 2
        self.objection = f" ({objection})" if objection else ""
        if objection:
            self.notes.append(f"{name} is scored by episodes, not by its model{self.objection}.")
        if self.access != "episodes" and self.kind is not Kind.MDP:
            raise ValueError(f"access is a setting for a finite MDP with an exact model{self.objection}")
        with closing(self.task(seed)) as task:
            self.title = f"{task}, a new instance for each seed" if self._draws_instances else str(task)

    def make(self, seed: int) -> Any:
        """A copy of the seed's instance, reset. Copies are alike even where making one draws at random."""
        settings = self.settings | ({"instance_seed": seed} if self._draws_instances else {})
        with seeded_globals(seed):
            env = self.source.make(**settings)
            if not isinstance(env, gym.Env):
                raise ValueError(f"{self.source.name} must make one Gymnasium environment, not {env!r}")
            env.reset(seed=seed)
        return env

    def task(self, seed: int) -> Task:
        """The seed's instance, ready to be learned and scored."""
        return self.task_class(partial(self.make, seed), seed, self.gamma, self.episodes)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the user's code, and with what the environment does, wherever that comes from."""
        layers, steps = self._rollout()
        is_repeatable = steps == self._rollout()[1]
        return digest([self.code.digest, layers, is_repeatable and steps])

    def _rollout(self) -> tuple[list[Any], list[str]]:
        """Digests of the user's classes in the environment, and of a few seeded steps of random play."""
        steps = []
        with closing(self.make(0)) as env, seeded_globals(0):
            codes = {type(layer): UsersCode(type(layer)) for layer in layers_of(env)}
            layers = [code.packages or source_digest(one) for one, code in codes.items() if not code.is_empty]
            actions = copy.deepcopy(env.action_space)
            actions.seed(0)
            for _ in range(_ROLLOUT_STEPS):
                with suppress(Exception):  # an environment may refuse an action that is not legal now
                    observation, reward, terminated, truncated, _ = env.step(actions.sample())
                    if terminated or truncated:
                        env.reset()
                    steps.append(f"{float(reward):.6g} {bool(terminated)} {bool(truncated)}")
                    steps.append(joblib.hash(np.asarray(observation)))
        return layers, steps


def problems_of(
    env: Any,
    settings: Mapping[str, Any],
    sweep: Mapping[str, Iterable[Any]],
    reading: Mapping[str, Any],
    scale_noise: bool,
) -> list[EnvProblem]:
    """A problem for each point of the sweep. ``scale_noise`` gives the user's means noise in their units."""
    if not (_is_id(env) or callable(env) or isinstance(env, gym.Env | EnvSpec)):
        settings = {**settings, "means": env}
        env = "LowRankBandit-v0"
    source = _source(env)
    is_ours = isinstance(source.creator, type) and issubclass(source.creator, tuple(OURS))
    axes = {name: list(values) for name, values in sweep.items()}
    for name, values in axes.items():
        if name in settings or not values or len({digest(plain(value)) for value in values}) < len(values):
            raise ValueError(f"the sweep over {name} needs distinct values, and no fixed setting beside it")
    problems = []
    for point in itertools.product(*axes.values()):
        swept = dict(zip(axes, point, strict=True))
        given = {**settings, **swept}
        access = checks.one_of(given.pop("access", "episodes"), "access", ACCESS)
        notes: list[str] = []
        if is_ours:
            _check_names(source, given)
        if is_ours and given.get("means") is not None:
            labelled = {"labels": given.pop("labels")} if "labels" in given else {}
            given["means"], notes = _own_means(given["means"], {**reading, **labelled})
            if scale_noise and has_default_noise(source.fixed | given):
                given["noise_std"] = NOISE_SHARE * float(np.ptp(given["means"]))
                notes.append("The noise is a tenth of the range of the means; noise_std sets another.")
        elif reading:
            raise ValueError(f"{min(reading)} is an option for a file of mean rewards")
        labels = {name: syntax.label(name, plain(value)) for name, value in swept.items()}
        problems.append(EnvProblem(source, given, access, labels, notes))
    return problems


def _is_id(env: Any) -> bool:
    if not isinstance(env, str):
        return False
    path = Path(env)
    looks_like_a_file = path.suffix and ":" not in path.suffix and env not in gym.registry
    return not (path.is_file() or looks_like_a_file)


def _source(env: Any) -> EnvSource:
    if isinstance(env, gym.Env):
        name = env.spec.id if env.spec else type(env.unwrapped).__name__
        return EnvSource(name, partial(_copy, env), env, {})
    if callable(env):
        return EnvSource(getattr(env, "__name__", type(env).__name__), env, env, {})
    try:
        if isinstance(env, str) and ":" in env:
            syntax.import_from_here(env.rpartition(":")[0])
        spec = env if isinstance(env, EnvSpec) else gym.spec(env.rpartition(":")[2])
        entry = spec.entry_point
        creator = load_env_creator(entry) if isinstance(entry, str) else entry
    except (ImportError, gym.error.Error) as error:
        raise ValueError(f"{env!r} is neither a file nor an environment that loads: {error}") from None
    wrappers = [(load_env_creator(one.entry_point), one.kwargs) for one in spec.additional_wrappers]
    fixed = {"max_episode_steps": spec.max_episode_steps, "wrappers": wrappers} | spec.kwargs
    return EnvSource(spec.id, partial(gym.make, spec), creator, fixed)


def _copy(env: Any, **settings: Any) -> Any:
    if settings:
        raise TypeError("it is already made; give its id, or a function that makes it")
    return copy.deepcopy(env)


def _check_names(source: EnvSource, given: dict[str, Any]) -> None:
    takes = sorted(syntax.keywords(source.creator))
    if unknown := set(given) - {*takes, "max_episode_steps"}:
        raise ValueError(f"{source.name} has no setting {min(unknown)!r}: it takes {', '.join(takes)}")
    for own, drawn in _DRAWN.items():
        if given.get(own) is not None and (unused := drawn & set(given)):
            raise ValueError(f"{min(unused)} describes a random instance, and has no effect on your {own}")


def _own_means(means: Any, reading: Mapping[str, Any]) -> tuple[Floats, list[str]]:
    """The means as an array without blanks, so that no worker needs a file; and notes on them."""
    means, notes = _read_means(means, reading) if isinstance(means, str | os.PathLike) else (means, [])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        means = np.array(LowRankBandit(means=means).means, order="C")
    return means, [*notes, *(f"{warning.message}." for warning in caught)]


def has_default_noise(settings: Mapping[str, Any]) -> bool:
    """Whether a bandit's noise is in the rewards' units, and its size is not given."""
    is_added = settings.get("noise", "gaussian") in ("gaussian", "uniform", "student")
    return is_added and "noise_std" not in settings


def _read_means(path: Any, reading: Mapping[str, Any]) -> tuple[Floats, list[str]]:
    table = read_table(path, **reading)
    notes = [f"Read {table}."]
    if isinstance(table, RewardLog):
        from ..rewards.estimators import estimate_rewards

        if not estimate_rewards(table.rows, table.cols, table.rewards, table.shape).has_signal:
            notes.append("This log has almost no signal: its cell means, the truth here, are mostly noise.")
        table = table.cell_means()
    if isinstance(table, Matrix):
        return table.values, [*notes, *table.notes]
    if not (isinstance(table, FactorLog) and len(table.shape) > 2):
        raise ValueError(f"{path}: a matrix of rewards is needed, but it holds {table}")
    means = table.means()
    if missing := np.count_nonzero(np.isnan(means)):
        raise ValueError(f"{path}: {missing:,} of its {means.size:,} combinations have no result, so no mean")
    return means, [*notes, *table.notes]


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed all that other parties' code draws from unasked, and put it back afterwards.

    That includes the entropy of a NumPy generator made without a seed, which is how FrozenLake draws a map.
    """
    entropy = np.random.bit_generator
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        random.seed(seed)
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        undo.callback(setattr, entropy, "randbits", vars(entropy)["randbits"])
        vars(entropy)["randbits"] = random.Random(f"entropy {seed}").getrandbits
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield

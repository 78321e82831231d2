"""The agents that can be compared, by name or as ``module:Class``, and what each is told."""

import copy
import importlib
import importlib.util
import inspect
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gymnasium import spaces
from gymnasium.vector import utils as batches

from lowrank_envs.support.spaces import Spaces

from ..agent.base import Agent
from . import syntax, zoo
from .fingerprints import UsersCode, plain, source_digest
from .problems import EnvProblem
from .tasks import Kind, batch_of

_SUBSET_PER_ROOT_STEP = 4  # MOSS on 4√T random arms: the strongest simple rule where arms outnumber steps
_BANDIT = (Kind.BANDIT,)
_ANY_BANDIT = (Kind.BANDIT, Kind.CONTEXTUAL)
_EXACT = (Kind.MDP,)
_SEQUENTIAL = (Kind.MDP, Kind.VECTOR_MDP, Kind.ENVIRONMENT)


class Registration(NamedTuple):
    """A public class, the kinds of problem that it fits, and the facts that it is ``told``.

    This library's own agents get no facts; their rivals get all that help.
    """

    name: str
    kinds: tuple[Kind, ...]
    told: tuple[str, ...] = ()
    method: str | None = None
    access: str | None = None


REGISTRY = {
    "lowrank-thompson": Registration("LowRankThompson", _ANY_BANDIT),
    "lowrank-lucb": Registration("LowRankLUCB", _BANDIT),
    "sme-ae": Registration("SMEAE", _BANDIT),
    "etc": Registration("ExploreThenCommit", _BANDIT),
    "random": Registration("RandomPlay", tuple(Kind)),
    "greedy": Registration("Greedy", _ANY_BANDIT),
    "ucb": Registration("UCB", _ANY_BANDIT, ("noise_std",)),
    "moss": Registration("MOSS", _ANY_BANDIT, ("noise_std",)),
    "moss-subset": Registration("MOSS", _BANDIT, ("noise_std", "subset")),
    "thompson": Registration("ThompsonSampling", _ANY_BANDIT, ("noise_std",)),
    "lucb": Registration("LUCB", _BANDIT, ("noise_std",)),
    "estr": Registration("ESTR", _BANDIT, ("noise_std", "rank")),
    "lrb": Registration("LRB", _BANDIT, ("noise_std", "rank")),
    "ensemble": Registration("EnsembleSampling", _BANDIT, ("noise_std", "rank")),
    "spectral-explorer": Registration("SpectralExplorer", _EXACT),
    "paper-explorer": Registration("SpectralExplorer", _EXACT, ("rank",), method="spectral"),
    "counts-explorer": Registration("SpectralExplorer", _EXACT, method="counts"),
    "optimistic-explorer": Registration("OptimisticExplorer", _EXACT),
    "rf-express": Registration("RFExpress", _EXACT),
    "lowrank-rl": Registration("LowRankRL", _SEQUENTIAL),
    "counts-rl": Registration("LowRankRL", _SEQUENTIAL, method="counts"),
    "lsvi-ucb": Registration("LSVIUCB", (Kind.VECTOR_MDP,), ("features",)),
    "lowrank-q": Registration("LowRankQ", _EXACT, access="generative"),
    "q-learning": Registration("QLearning", _SEQUENTIAL),
    "psrl": Registration("PSRL", _SEQUENTIAL),
    "ucbvi": Registration("UCBVI", _SEQUENTIAL),
    "r-max": Registration("RMax", _SEQUENTIAL),
}

_DISCOUNTED = {"LowRankQ", "QLearning", "PSRL", "UCBVI", "RMax", "LSVIUCB"}  # these need gamma below 1
_OPTIMISM = {"MOSS": 0.7, "UCB": 0.3}
"""Factors on the published bonuses, which explore more than pays; see the benchmarks of regret."""

_ANY_ACTIONS = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
SB3: dict[str, Any] = {"ppo": _ANY_ACTIONS, "a2c": _ANY_ACTIONS, "dqn": spaces.Discrete, "sac": spaces.Box}
"""Stable-Baselines3's algorithms, each with the action spaces that it takes."""

_SB3_ON_BANDITS: dict[str, Any] = {
    "ppo": {"learning_rate": 0.003, "n_steps": 256},
    "dqn": {"learning_rate": 0.001, "exploration_final_eps": 0.01},
}
"""The best of a few settings tried, which at least halve the regret of that library's defaults."""

NAMES = (*REGISTRY, *SB3)
DEFAULT_AGENTS = {
    Kind.BANDIT: "lowrank-thompson,sme-ae,etc,moss,moss-subset,thompson,random",
    Kind.CONTEXTUAL: "lowrank-thompson,moss,thompson,ucb,random",
    Kind.MDP: "spectral-explorer,paper-explorer,counts-explorer,optimistic-explorer,lowrank-rl,q-learning",
    Kind.VECTOR_MDP: "lowrank-rl,lsvi-ucb,random",
    Kind.ENVIRONMENT: "lowrank-rl,random",
}


@dataclass
class Contender:
    """An agent as it was asked for.

    Attributes:
        label: its name in the results.
        target: its class, or the name of one of Stable-Baselines3's, which is imported only where it runs.
        settings: what the user or the registry chose.
        tuned: a rival's best settings, where they are not its class's defaults.
        told: the facts that it gets besides the discount and the horizon.
        access: the access that it cannot do without, if any.
        source: a digest of the text of a user's class.
        notes: what a reader of the results should know about it.
    """

    label: str
    target: Any
    settings: dict[str, Any]
    tuned: dict[str, Any] = field(default_factory=dict)
    told: tuple[str, ...] = ()
    access: str | None = None
    source: str = ""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        bases = getattr(self.target, "__mro__", ())
        self.is_sb3 = not bases or any(base.__module__.startswith("stable_baselines3.") for base in bases)
        self.is_ours = not self.is_sb3 and Agent in bases
        self.is_explorer = not self.is_sb3 and _plans_for_rewards(self.target)
        self.code = UsersCode(self.target, self.settings)

    def settings_for(self, problem: EnvProblem, facts: Mapping[str, Any], steps: int) -> dict[str, Any]:
        """Every argument but the environment and the seed."""
        if self.is_sb3:
            return {"gamma": facts["gamma"]} | self.settings
        if problem.kind in _ANY_BANDIT:  # an MDP agent's horizon is that of an episode
            subset = min(int(problem.action_space.n), math.ceil(_SUBSET_PER_ROOT_STEP * math.sqrt(steps)))
            facts = {**facts, "subset": subset, "horizon": steps}
        known = syntax.keywords(self.target) & set(facts)
        told = {name: facts[name] for name in (*self.told, "gamma", "horizon") if name in known}
        return told | self.tuned | self.settings

    def build(self, env: Any, seed: int, settings: dict[str, Any]) -> Any:
        """The agent itself, unless it is Stable-Baselines3's."""
        seeding = {"seed": seed} if "seed" in syntax.keywords(self.target) else {}
        return self.target(env, **seeding, **settings)


def _plans_for_rewards(target: type) -> bool:
    """Whether a class has ``plan(rewards, ...)``. An agent that learns rewards plans with no argument."""
    plan = getattr(target, "plan", None)
    match list(inspect.signature(plan).parameters.values()) if callable(plan) else []:
        case [_, first, *_] if first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD):
            return first.default is first.empty or first.name == "rewards"
    return False


class RandomActions:
    """The agent ``random`` on any environment but a bandit: it is uniform, even when it is scored."""

    def __init__(self, env: Any, seed: int) -> None:
        self._env = env
        self._seen = batches.batch_space(env.observation_space)
        self._actions = copy.deepcopy(env.action_space)
        self._actions.seed(seed)

    def learn(self, total_timesteps: int) -> None:
        self._env.reset()
        for _ in range(total_timesteps):
            _, _, terminated, truncated, _ = self._env.step(self._actions.sample())
            if terminated or truncated:
                self._env.reset()

    def predict(self, observations: Any, deterministic: bool = False) -> tuple[Any, None]:
        actions = [self._actions.sample() for _ in batches.iterate(self._seen, observations)]
        return batch_of(self._actions, actions), None


def contenders_of(agents: str | Sequence[Any] | None, problems: Sequence[EnvProblem]) -> list[Contender]:
    """The agents that ``agents`` stands for, in any form that ``compare`` takes, checked on each problem."""
    if agents is None:
        kinds = {problem.kind for problem in problems}
        usual = DEFAULT_AGENTS[kinds.pop() if len(kinds) == 1 else Kind.ENVIRONMENT].split(",")
        agents = [name for name in usual if not any(_obstacle(name, problem) for problem in problems)]
    specs = syntax.split(agents) if isinstance(agents, str) else agents
    contenders = [_contender(spec, problems) for spec in specs]
    labels = [agent.label for agent in contenders]
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"agents must be one or more, each named once, but got {labels}")
    return contenders


def _contender(spec: Any, problems: Sequence[EnvProblem]) -> Contender:
    """From a name or a class, with any settings in brackets or in a pair."""
    spec, settings = spec if isinstance(spec, tuple) else (spec, {})
    if isinstance(spec, str) and (call := re.fullmatch(r"(.*?)\((.*)\)", spec.strip())):
        texts = syntax.assignments(syntax.split(call[2]))
        settings = {name: syntax.value(name, text) for name, text in texts.items()} | settings
        spec = call[1]
    if not isinstance(spec, str | type):
        raise ValueError(f"an agent is given by its name or its class, not as {spec!r}")
    if "seed" in settings:
        raise ValueError("an agent's seed is that of the run: choose with seeds")
    # An address in memory would differ from one process to the next.
    shown = [f"{key}={plain(value) if ' at 0x' in str(value) else value}" for key, value in settings.items()]
    suffix = f"({', '.join(shown)})" if shown else ""
    if isinstance(spec, type):
        return _own(spec.__name__ + suffix, spec, settings, problems)
    if ":" in spec:
        return _own(spec.strip() + suffix, spec.strip(), settings, problems)
    name = _known(spec.strip())
    for problem in problems:
        if obstacle := _obstacle(name, problem, "gamma" in settings):
            fitting = ", ".join(other for other in NAMES if not _obstacle(other, problem))
            raise ValueError(f"{name} is no agent for {obstacle}: choose from {fitting}")
    return (_sb3 if name in SB3 else _registered)(name + suffix, name, dict(settings), problems)


def _known(name: str) -> str:
    """Names ignore case and hyphens, and the name of a class stands for its first entry."""
    spellings = {entry.name.lower(): key for key, entry in reversed(REGISTRY.items())}
    spellings |= {key.replace("-", ""): key for key in NAMES}
    if (bare := re.sub("[-_]", "", name.lower())) not in spellings:
        raise ValueError(f"unknown agent {name!r}: choose from {', '.join(NAMES)}, or give module:Class")
    return spellings[bare]


def _obstacle(name: str, problem: EnvProblem, has_own_gamma: bool = False) -> str:
    """What a named agent cannot handle in a problem; empty if it fits."""
    if name in SB3:
        return "" if isinstance(problem.action_space, SB3[name]) else f"the actions {problem.action_space}"
    if problem.kind not in REGISTRY[name].kinds:
        return f"this {problem.kind}{problem.objection}"
    if problem.gamma == 1 and REGISTRY[name].name in _DISCOUNTED and not has_own_gamma:
        return "gamma 1"
    target = _class_of(name, problem)
    if problem.n_factors > 2 and not target.any_factors:
        return f"a bandit of {problem.n_factors} factors"
    if problem.kind in _SEQUENTIAL and not getattr(target, "takes_vectors", True):
        is_finite = Spaces(problem.observation_space, problem.action_space).tabular
        return "" if is_finite else "continuous observations or actions"
    return ""


def _class_of(name: str, problem: EnvProblem) -> Any:
    if name == "random" and problem.kind not in _ANY_BANDIT:
        return RandomActions
    return getattr(importlib.import_module("lowrank_agents"), REGISTRY[name].name)


def _registered(label: str, name: str, settings: dict[str, Any], problems: Sequence[EnvProblem]) -> Contender:
    entry = REGISTRY[name]
    target = _class_of(name, problems[0])
    takes = sorted(syntax.keywords(target) - {"seed"})
    if unknown := set(settings) - set(takes):
        raise ValueError(f"{name} has no setting {min(unknown)!r}: it takes {', '.join(takes) or 'none'}")
    method = {"method": entry.method} if entry.method else {}
    tuned = {"optimism": _OPTIMISM[entry.name]} if entry.name in _OPTIMISM else {}
    agent = Contender(label, target, method | settings, tuned, entry.told, entry.access)
    if "features" in entry.told and "features" not in settings:
        agent.notes.append(f"{label} is told the true features, which the other agents must learn.")
    if (access := entry.access) and any(problem.access != access for problem in problems):
        agent.notes.append(f"{name} has {access} access, which it needs; access={access} gives it to all.")
    return agent


def _sb3(label: str, name: str, settings: dict[str, Any], problems: Sequence[EnvProblem]) -> Contender:
    if importlib.util.find_spec("stable_baselines3") is None:
        raise ValueError(f"{name} needs the extra lowrank-rl[sb3]: pip install stable-baselines3")
    problem = problems[0]
    defaults = _SB3_ON_BANDITS.get(name, {}) if problem.kind in _ANY_BANDIT else {}
    notes = []
    if settings.pop("zoo", True) and (tuned := zoo.tuned(name.upper(), problem.source.name)):
        defaults = tuned.settings
        if problem.gamma is not None:
            defaults.pop("gamma", None)
        notes.append(f"{label} has RL Zoo's settings, which were tuned for {tuned.steps:,} steps.")
    return Contender(label, name.upper(), defaults | settings, notes=notes)


def _own(label: str, target: Any, settings: dict[str, Any], problems: Sequence[EnvProblem]) -> Contender:
    if isinstance(target, str):
        module, _, name = target.partition(":")
        try:
            target = getattr(syntax.import_from_here(module), name)
        except Exception as error:
            raise ValueError(f"{label} cannot be imported: {type(error).__name__}: {error}") from None
    if not isinstance(target, type):
        raise ValueError(f"the agent {label} must be a class")
    agent = Contender(label, target, settings, source=source_digest(target))
    planned = agent.is_explorer and all(problem.kind is Kind.MDP for problem in problems)
    if not (hasattr(target, "learn") and (planned or hasattr(target, "predict"))):
        raise ValueError(
            f"the agent {label} must be a class with the methods learn and predict, "
            "or, on an MDP with an exact model, learn and plan"
        )
    return agent

"""The agents that can be compared, by name or as ``module:Class``, and what each is told."""

import hashlib
import importlib
import importlib.util
import inspect
import math
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..cli import options

BANDIT, ANY_BANDIT, MDP = ("bandit",), ("bandit", "contextual bandit"), ("MDP",)


class Entry(NamedTuple):
    """``told`` lists the facts that it gets. Our own agents get none; their rivals get all that help."""

    name: str
    kinds: tuple[str, ...]
    told: tuple[str, ...] = ()
    method: str | None = None


ROSTER = {
    "lowrank-thompson": Entry("LowRankThompson", ANY_BANDIT),
    "lowrank-lucb": Entry("LowRankLUCB", BANDIT),
    "sme-ae": Entry("SMEAE", BANDIT),
    "etc": Entry("ExploreThenCommit", BANDIT),
    "random": Entry("RandomPlay", ANY_BANDIT),
    "greedy": Entry("Greedy", ANY_BANDIT),
    "ucb": Entry("UCB", ANY_BANDIT, ("noise_std",)),
    "moss": Entry("MOSS", ANY_BANDIT, ("noise_std",)),
    "moss-subset": Entry("MOSS", BANDIT, ("noise_std", "subset")),
    "thompson": Entry("ThompsonSampling", ANY_BANDIT, ("noise_std",)),
    "lucb": Entry("LUCB", BANDIT, ("noise_std",)),
    "estr": Entry("ESTR", BANDIT, ("noise_std", "rank")),
    "lrb": Entry("LRB", BANDIT, ("noise_std", "rank")),
    "ensemble": Entry("EnsembleSampling", BANDIT, ("noise_std", "rank")),
    "spectral-explorer": Entry("SpectralExplorer", MDP),
    "paper-explorer": Entry("SpectralExplorer", MDP, ("rank",), "spectral"),
    "counts-explorer": Entry("SpectralExplorer", MDP, (), "counts"),
    "optimistic-explorer": Entry("OptimisticExplorer", MDP),
    "rf-express": Entry("RFExpress", MDP),
    "lowrank-rl": Entry("LowRankRL", MDP),
    "counts-rl": Entry("LowRankRL", MDP, (), "counts"),
    "q-learning": Entry("QLearning", MDP),
}
SB3: dict[str, dict[str, Any]] = {
    "ppo": {"learning_rate": 0.003, "n_steps": 256},
    "a2c": {},
    "dqn": {"learning_rate": 0.001, "exploration_final_eps": 0.01},
}
"""The best of a few settings on bandits, where they at least halve the regret of the library's defaults."""

NAMES = (*ROSTER, *SB3)


@dataclass(frozen=True)
class Contender:
    """An agent as it was asked for. ``source`` is a digest of a user's code, so that an edit is noticed."""

    label: str
    target: Any  # a class, or the name of one of Stable-Baselines3's, which is imported only where it runs
    settings: dict[str, Any] = field(default_factory=dict)
    told: tuple[str, ...] = ()
    source: str = ""

    @property
    def is_sb3(self) -> bool:
        return isinstance(self.target, str) or any(
            base.__module__.startswith("stable_baselines3.") for base in self.target.__mro__
        )

    def settings_for(self, facts: dict[str, Any], steps: int, n_actions: int) -> dict[str, Any]:
        """Everything but the environment and the seed."""
        if self.is_sb3:
            return {"policy": "MlpPolicy", "gamma": facts["gamma"]} | self.settings
        takes = parameters(self.target)
        offered = facts | {"subset": min(n_actions, math.ceil(4 * steps**0.5))}
        told = {name: offered[name] for name in (*self.told, "gamma") if name in offered and name in takes}
        if "horizon" in takes and "noise_std" in facts:  # an MDP agent's horizon is that of an episode
            told["horizon"] = steps
        return told | self.settings

    def build(self, env: Any, seed: int, settings: dict[str, Any]) -> Any:
        if not self.is_sb3:
            return self.target(
                env, **({"seed": seed} if "seed" in parameters(self.target) else {}), **settings
            )
        import stable_baselines3
        import torch

        torch.set_num_threads(1)
        algorithm = getattr(stable_baselines3, self.target) if isinstance(self.target, str) else self.target
        return algorithm(env=env, seed=seed, **{"device": "cpu"} | settings)


def parameters(target: type) -> set[str]:
    """The keywords that a constructor takes, following ``**settings`` up to the classes that name them."""
    names: set[str] = set()
    for base in target.__mro__[:-1]:
        if "__init__" in vars(base):
            own = inspect.signature(vars(base)["__init__"]).parameters.values()
            names |= {p.name for p in own if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
            if not any(p.kind is p.VAR_KEYWORD for p in own):
                break
    return names - {"self", "env"}


def contender(spec: Any, kind: str) -> Contender:
    """The agent that ``spec`` stands for, in any form that ``compare`` takes."""
    spec, settings = spec if isinstance(spec, tuple) else (spec, {})
    if isinstance(spec, str) and (call := re.fullmatch(r"(.*?)\((.*)\)", spec.strip())):
        given = options.assignments(options.split(call[2]))
        spec, settings = call[1], {name: options.value(text) for name, text in given.items()} | settings
    if not isinstance(spec, str | type):
        raise ValueError(f"an agent is given by its name or its class, not as {spec!r}")
    if "seed" in settings:
        raise ValueError("an agent's seed is that of the run: choose with seeds")
    name = spec.strip() if isinstance(spec, str) else spec.__name__
    suffix = f"({', '.join(f'{key}={value}' for key, value in settings.items())})" if settings else ""
    if isinstance(spec, type) or ":" in name:
        target = spec if isinstance(spec, type) else _imported(name)
        return Contender(name + suffix, target, settings, source=_digest(target))
    name = _known(name)
    if name in SB3:
        if importlib.util.find_spec("stable_baselines3") is None:
            raise ValueError(f"{name} needs the extra lowrank-rl[sb3]: pip install stable-baselines3")
        return Contender(name + suffix, name.upper(), (SB3[name] if kind in ANY_BANDIT else {}) | settings)
    entry = ROSTER[name]
    if kind not in entry.kinds:
        fitting = [other for other in NAMES if other in SB3 or kind in ROSTER[other].kinds]
        raise ValueError(f"{name} is no agent for this {kind}: choose from {', '.join(fitting)}")
    target = getattr(importlib.import_module("lowrank_agents"), entry.name)
    if unknown := set(settings) - parameters(target):
        known = ", ".join(sorted(parameters(target) - {"seed"}))
        raise ValueError(f"{name} has no setting {min(unknown)!r}: it takes {known}")
    return Contender(
        name + suffix, target, ({"method": entry.method} if entry.method else {}) | settings, entry.told
    )


def _known(name: str) -> str:
    """Names ignore case and hyphens, and the name of a class stands for its first entry."""
    spellings = {entry.name.lower(): key for key, entry in reversed(ROSTER.items())}
    spellings |= {key.replace("-", ""): key for key in NAMES}
    if (plain := re.sub("[-_]", "", name.lower())) not in spellings:
        raise ValueError(f"unknown agent {name!r}: choose from {', '.join(NAMES)}, or give module:Class")
    return spellings[plain]


def _imported(name: str) -> type:
    module, _, attribute = name.partition(":")
    if str(Path.cwd()) not in sys.path:  # a console script does not search the current folder
        sys.path.insert(0, str(Path.cwd()))
    try:
        target = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise ValueError(f"the agent {name} cannot be imported: {type(error).__name__}: {error}") from None
    if not (isinstance(target, type) and hasattr(target, "learn")):
        raise ValueError(f"the agent {name} must be a class with the methods learn and predict")
    return target


def _digest(target: type) -> str:
    try:
        return hashlib.sha256(inspect.getsource(target).encode()).hexdigest()[:16]
    except (OSError, TypeError):  # a class typed at the prompt has no source
        return ""

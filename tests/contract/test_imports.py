"""Imports run one way, and light entry points stay light."""

import ast
import graphlib
import importlib.util
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import lowrank_agents
import lowrank_envs

LAYERS = [
    ["cli"],
    ["paper", "analysis"],
    ["comparing", "campaign"],
    ["bandits", "mdps"],
    ["agent"],
    ["rewards", "transitions", "planning"],
    ["spectral", "reporting"],
]
"""Of ``lowrank_agents``. A folder imports from itself, from those below it, and from ``lowrank_envs``."""

DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
FILES = {
    ".".join(file.relative_to(root.parent).with_suffix("").parts): file
    for root in (Path(package.__file__).parent for package in (lowrank_envs, lowrank_agents))
    for file in root.rglob("*.py")
}


def imports():
    for module, file in FILES.items():
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(relative, module.rpartition(".")[0])
                yield from ((module, f"{base}.{alias.name}") for alias in node.names)


IMPORTS = list(imports())


def allowed(module, name):
    package, folder, *_ = module.split(".")
    other_package, other, *_ = f"{name}.".split(".")
    if package == "lowrank_envs":
        return other_package != "lowrank_agents" and (folder != "support" or other == "support")
    return other_package == "lowrank_envs" or folder == other or DEPTH[folder] < DEPTH.get(other, -1)


def test_imports_run_one_way():
    ours = [(module, name) for module, name in IMPORTS if name.startswith("lowrank_")]
    assert [pair for pair in ours if not allowed(*pair)] == []


def test_there_is_no_cycle():
    needs = defaultdict(set)
    for module, name in IMPORTS:
        parent = name.rpartition(".")[0]
        candidates = [name, f"{name}.__init__", parent, f"{parent}.__init__"]
        needs[module].update([candidate for candidate in candidates if candidate in FILES][:1])
    assert set(graphlib.TopologicalSorter(needs).static_order()) <= set(FILES)


def test_torch_is_imported_only_for_stable_baselines3():
    heavy = ("torch", "stable_baselines3")
    users = {module.split(".")[1] for module, name in IMPORTS if name.split(".")[0] in heavy}
    assert users == {"comparing", "agent"}


@pytest.mark.parametrize("module", ["lowrank_envs", "lowrank_agents", "lowrank_agents.cli.app"])
def test_importing_loads_nothing_heavy(module):
    heavy = {"numba", "scipy", "pandas", "matplotlib", "torch"}
    code = f"import sys, {module}; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_no_name_stands_for_two_classes():
    """Migrations of saved agents find their classes by name."""
    trees = [ast.parse(file.read_text(encoding="utf-8")) for file in FILES.values()]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []

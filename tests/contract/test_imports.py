"""Imports run one way, and light entry points stay light."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import lowrank_agents
import lowrank_envs

SUPPORT, A = ("lowrank_envs.support",), "lowrank_agents."
CORE = (*SUPPORT, "lowrank_envs.record", A + "base", A + "collect", A + "spectral")
MAY_IMPORT = {
    "lowrank_envs.support": (),
    "lowrank_envs": (),
    A + "spectral": SUPPORT,
    A + "planning": (*SUPPORT, "lowrank_envs.kernel"),
    A + "storage": SUPPORT,
    A + "collect": ("lowrank_envs",),
    A + "base": (*CORE, A + "storage"),
    A + "bandits": CORE,
    A + "mdps": (*CORE, A + "planning", "lowrank_envs.kernel", "lowrank_envs.tables"),
    A + "lab": ("lowrank_envs", "lowrank_agents"),
}


def within(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def imports():
    for package in (lowrank_envs, lowrank_agents):
        root = Path(package.__file__).parent
        for file in root.rglob("*.py"):
            parts = file.relative_to(root.parent).with_suffix("").parts
            for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import):
                    yield from ((".".join(parts), alias.name) for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    base = importlib.util.resolve_name(
                        "." * node.level + (node.module or ""), ".".join(parts[:-1])
                    )
                    yield from ((".".join(parts), f"{base}.{alias.name}") for alias in node.names)


def test_imports_run_one_way():
    wrong = []
    for module, name in imports():
        if name.startswith("lowrank_"):
            layer = next(layer for layer in MAY_IMPORT if within(module, [layer]))
            if not within(name, (layer, *MAY_IMPORT[layer])):
                wrong.append((module, name))
    assert wrong == []


def test_only_the_lab_imports_torch():
    users = {module for module, name in imports() if within(name, ["torch", "stable_baselines3"])}
    assert users
    assert all(within(module, [A + "lab"]) for module in users)


@pytest.mark.parametrize("module", ["lowrank_envs", "lowrank_agents", "lowrank_agents.cli.app"])
def test_importing_loads_nothing_heavy(module):
    heavy = {"numba", "scipy", "pandas", "matplotlib", "torch"}
    code = f"import sys, {module}; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []

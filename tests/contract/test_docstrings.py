"""Every public name documents its arguments and its result, from which the reference is made."""

import inspect
import re

import gymnasium as gym
import pytest

import lowrank_agents
import lowrank_envs
from lowrank_envs import tables

PUBLIC = {
    name: getattr(package, name)
    for package in (lowrank_agents, lowrank_envs, tables)
    for name in package.__all__
}
FIXED_BY_GYMNASIUM = set(dir(gym.Env))


def faults(name, function, text):
    if not text:
        return [f"{name} has no docstring"]
    signature = inspect.signature(function)
    described = ", ".join(re.findall(r"^\s+([\w*, ]+):", text, re.MULTILINE))
    wanted = [word for word in signature.parameters if word not in ("self", "cls")]
    found = [f"{name}({word})" for word in wanted if not re.search(rf"\b{word}\b", described)]
    gives = inspect.isroutine(function) and signature.return_annotation not in (None, "None")
    if gives and not re.search(r"^(Returns|Yields):", text, re.MULTILINE):
        found.append(f"{name} has no Returns")
    return found


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if callable(item)])
def test_arguments_and_result_are_described(name):
    item = PUBLIC[name]
    if not inspect.isclass(item):
        assert faults(name, item, inspect.getdoc(item)) == []
        return
    ours = [base for base in item.__mro__ if base.__module__.startswith("lowrank_")]
    found = []
    if any("__init__" in vars(base) or hasattr(base, "_fields") for base in ours):
        found += faults(name, item, "\n".join(inspect.getdoc(base) or "" for base in ours))
    for member in {member for base in ours for member in vars(base)} - FIXED_BY_GYMNASIUM:
        value = getattr(item, member, None)
        if not member.startswith("_") and (inspect.isfunction(value) or inspect.ismethod(value)):
            found += faults(f"{name}.{member}", value, inspect.getdoc(value))
    assert found == []

"""An edit to the user's agent or environment is never met with stored results."""

import dataclasses
import functools
import os
import sys

import gymnasium as gym
import pytest

from lowrank_agents import compare
from lowrank_agents.comparing.fingerprints import UsersCode

SMALL = {"steps": 10, "seeds": 1, "checkpoints": 1, "episodes": 1, "jobs": 0}
PRIZES = {"late": 1.0}
AGENT = """
from arms import BEST

LOG = []
OFFSETS = {"first": 0}

def choose():
    import later
    LOG.append(1)
    return BEST + sum([OFFSETS[name] for name in ["first"]]) + later.MORE

class Mine:
    def __init__(self, env):
        self.env = env
    def learn(self, steps):
        self.env.reset()
        for _ in range(steps): self.env.step(0)
    def predict(self, observations, deterministic):
        return [choose()], None
"""
EDITS = [
    ("arms", "BEST = 1"),
    ("later", "MORE = 1"),
    ("mine", AGENT.replace("step(0)", "step(1)")),
    ("mine", AGENT.replace('"first": 0', '"first": 1')),
]


class Corridor(gym.Env):
    """Pays ``pay`` at each step, and a prize at the last, which lies beyond a short rollout."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, pay=0.0, prize=0.0):
        self.pay = pay
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 150
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, self.pay if self.left else self.prize * PRIZES["late"], not self.left, False, {}


def in_a_partial(value, *_):
    return functools.partial(Corridor, prize=value)


def in_a_closure(value, *_):
    config = {"prize": value}
    return lambda: Corridor(**config)


def in_a_global(value, monkeypatch, _):
    monkeypatch.setitem(PRIZES, "late", value)
    return lambda: Corridor(prize=1)


def in_a_data_file(value, _, folder):
    (folder / "pay.txt").write_text(str(value / 149))
    return lambda: Corridor(float((folder / "pay.txt").read_text()))


def in_an_instance(value, *_):
    return gym.wrappers.TransformReward(Corridor(prize=1), lambda reward: value * reward)


@pytest.mark.parametrize("maker", [in_a_partial, in_a_closure, in_a_global, in_a_data_file, in_an_instance])
def test_an_environment_that_pays_more_is_another_experiment(maker, tmp_path, monkeypatch):
    def results(value, out):
        return compare(maker(value, monkeypatch, tmp_path), "random", out=tmp_path / out, **SMALL).results

    assert results(1.0, "out").equals(results(1.0, "out"))
    with pytest.raises(ValueError, match=r"another experiment.*has changed"):
        results(5.0, "out")
    assert [results(value, "{}")["episode_return"].item() for value in (1.0, 5.0)] == pytest.approx([1, 5])


def test_an_environment_that_ignores_its_seed_can_be_resumed(tmp_path):
    def noisy():
        return Corridor(int.from_bytes(os.urandom(3)))

    first, second = (compare(noisy, "random", out=tmp_path, **SMALL).results for _ in range(2))
    assert first.equals(second)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_to_an_agents_modules_is_another_experiment(edit, tmp_path, write_module):
    call = {"env": Corridor, "agents": "mine:Mine", "out": tmp_path / "out", **SMALL}
    for name, text in {"arms": "BEST = 0", "later": "MORE = 0", "mine": AGENT}.items():
        write_module(name, text)
    first = compare(**call).results
    assert compare(**call).results.equals(first)  # though the runs have filled LOG
    write_module("unrelated", "")
    assert compare(**call).results.equals(first)
    write_module(*edit)
    with pytest.raises(ValueError, match=r"another experiment.*code"):
        compare(**call)


def test_in_a_script_or_a_notebook_only_what_the_agent_uses_counts(write_module):
    write_module("arms", "BEST = 0")

    def digest(text):
        names = {"__name__": "__main__"}
        exec(text, names)
        return UsersCode(names["Mine"]).digest

    assert digest(AGENT) == digest(f"SEEDS = 9\n{AGENT}\ndef plot(): pass")
    edited = [AGENT, f"{AGENT}\nBEST = 1", *(text for name, text in EDITS if name == "mine")]
    assert len(set(map(digest, edited))) == len(edited)


@pytest.mark.parametrize("folder", ["lib/site-packages", "target"])
def test_packages_that_come_by_another_path_are_not_read(folder, tmp_path, monkeypatch):
    (tmp_path / folder / "vendored-1.0.dist-info").mkdir(parents=True)
    (tmp_path / folder / "vendored.py").write_text("class Base: pass")
    monkeypatch.syspath_prepend(tmp_path / folder)
    assert UsersCode(__import__("vendored").Base).is_empty
    del sys.modules["vendored"]


@pytest.mark.parametrize("slots", [False, True])
def test_the_fields_of_a_configuration_count(slots):
    @dataclasses.dataclass(slots=slots)
    class Config:
        rate: float

    assert UsersCode(Config(0.1)).digest == UsersCode(Config(0.1)).digest != UsersCode(Config(0.2)).digest


def test_a_long_chain_of_values_is_no_recursion():
    chains = [functools.reduce(lambda inner, _: [inner], range(5000), end) for end in (0, 1)]
    assert UsersCode(chains[0]).digest != UsersCode(chains[1]).digest

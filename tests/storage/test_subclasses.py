"""A user's subclass saves with no code of its own: each attribute comes back whole, or is refused by name."""

import dataclasses
import random
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from agent_cases import SAVED, bandit
from lowrank_agents import UCB, BanditAgent


class RoundRobin(BanditAgent):
    def __init__(self, env=None, **settings):
        super().__init__(env, **settings)
        self.totals = np.zeros(self.n_arms)
        self.extra = None

    def _choose(self, count):
        return (self.num_timesteps + np.arange(count or self.n_arms)) % self.n_arms

    def _observe(self, arms, rewards):
        np.add.at(self.totals, arms, rewards)

    def _best_arm(self):
        return self.totals.argmax()


@dataclasses.dataclass
class Tracker:
    calls: int = 0


Pair = namedtuple("Pair", "first second")


class Equipped(UCB):
    transient = ("window",)

    def __init__(self, env=None, *, scale=1.0, **settings):
        super().__init__(env, **settings)
        self.scale = scale
        self.tracker = Tracker()
        self.trackers = {"a": Tracker()}
        self.pair = Pair(0, Tracker())
        self.schedule = lambda t: scale / t
        self.generator = "a name that the format uses too"
        self.window = object()


def reloaded(agent, tmp_path):
    agent.save(tmp_path / "agent")
    return type(agent).load(tmp_path / "agent")


WHOLE = [
    Counter({3: 2, (1, "a"): 1}),
    {1: [2.5, None], "array": {"object": True}},
    defaultdict(list, {np.int64(4): [1]}),
    OrderedDict(b=1, a=2),
    deque([1, 2], maxlen=3),
    {1, 2},
    frozenset({"a"}),
    np.float32(0.1),
    float("inf"),
    2**80,
]


@pytest.mark.parametrize("value", WHOLE, ids=repr)
def test_a_value_comes_back_with_its_type(value, tmp_path):
    agent = RoundRobin(bandit()).learn(50)
    agent.extra = value
    agent.set_later = value
    loaded = reloaded(agent, tmp_path)
    assert repr(loaded.extra) == repr(loaded.set_later) == repr(value)
    assert loaded.best_entry == agent.best_entry


def test_a_generator_of_any_kind_goes_on(tmp_path):
    agent = RoundRobin(shape=(2, 2))
    agent.extra = np.random.Generator(np.random.MT19937(1))
    assert reloaded(agent, tmp_path).extra.random() == agent.extra.random()


REFUSED = [
    Tracker(3),
    [Tracker(3)],
    Pair(1, 2),
    {Path(): 1},
    random.Random(0),
    np.array([{}]),
    np.ma.masked_array([1, 2], [0, 1]),
    pd.Series([1.0]),
    defaultdict(lambda: 7),
    type("Own", (dict,), {})(a=1),
    len,
    b"bytes",
]


@pytest.mark.parametrize("value", REFUSED, ids=lambda value: type(value).__name__)
def test_what_would_not_come_back_is_refused_by_name(value, tmp_path):
    agent = RoundRobin(shape=(2, 2))
    agent.extra = value
    with pytest.raises(ValueError, match=r"RoundRobin\.extra"):
        agent.save(tmp_path / "agent")
    assert list(tmp_path.iterdir()) == []


def test_a_loop_is_refused(tmp_path):
    agent = RoundRobin(shape=(2, 2))
    agent.extra = [agent]
    with pytest.raises(ValueError, match=r"RoundRobin\.extra"):
        agent.save(tmp_path / "agent")


def test_objects_that_the_constructor_builds_are_filled(tmp_path):
    agent = Equipped(bandit(), scale=3.0).learn(30)
    agent.tracker.calls = 1
    agent.trackers["a"].calls = 2
    agent.pair = Pair(5, Tracker(4))
    loaded = reloaded(agent, tmp_path)
    assert (loaded.tracker, loaded.trackers, loaded.pair) == (agent.tracker, agent.trackers, agent.pair)
    assert (loaded.schedule(2), loaded.generator) == (1.5, agent.generator)


@pytest.mark.parametrize(("name", "value"), [("schedule", lambda t: 0), ("tracker", Pair(1, 2))])
def test_an_object_that_replaced_the_constructors_is_refused(name, value, tmp_path):
    agent = Equipped(shape=(2, 2))
    setattr(agent, name, value)
    with pytest.raises(ValueError, match=rf"Equipped\.{name}"):
        agent.save(tmp_path / "agent")


def test_a_subclass_saved_in_format_1_opens():
    loaded = RoundRobin.load(SAVED / "subclass_v1.zip", bandit())
    assert (loaded.num_timesteps, loaded.extra) == (48, [1, "two"])
    assert np.abs(loaded.totals / 2 - bandit().unwrapped.means.ravel()).max() < 0.3
    assert loaded.learn(24).num_timesteps == 72

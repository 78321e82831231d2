"""What a comparison measures, and how it reports it."""

import importlib.util
import random
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from lowrank_agents import MOSS, compare
from lowrank_agents.cli import options
from lowrank_agents.comparing.comparison import interval
from lowrank_agents.comparing.roster import ROSTER
from lowrank_agents.reporting.terminal import markdown

MEANS = np.array([[0.0, 1.0, 2.0], [5.0, 4.0, 3.0]])
SMALL = {"steps": 200, "seeds": 2, "checkpoints": 2, "jobs": 0}


class Fixed:
    """Another party's agent, which plays one action and ignores its budget."""

    def __init__(self, env, action=0, extra=1000):
        self.env, self.action, self.extra = env, action, extra

    def learn(self, steps):
        self.env.reset()
        for _ in range(steps + self.extra):
            self.env.step(self.action)

    def predict(self, observations, deterministic=False):
        return np.full(len(observations), self.action), None


class Cheat(Fixed):
    def learn(self, steps):
        self.env.unwrapped.pull([0, 1])
        super().learn(steps)


def final(result, agent, metric):
    return result.summary.set_index(["agent", "metric"]).loc[agent, metric]


def test_scores_are_exact_and_taken_at_equal_sample_counts():
    result = compare(MEANS, [(Fixed, {"action": 3}), (Fixed, {"action": 1})], **SMALL)
    lines = result.results[result.results["agent"] == "Fixed(action=1)"]
    assert (
        lines[["samples", "regret", "recommendation_gap"]].to_numpy().tolist()
        == [[2, 8, 4], [200, 800, 4]] * 2
    )
    assert final(result, "Fixed(action=3)", "regret")["mean"] == 0
    assert final(result, "Fixed(action=1)", "regret")["difference_low"] == pytest.approx(800)


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_contextual_recommendation_is_scored_in_every_row(one_hot):
    settings = {"means": MEANS, "one_hot": one_hot}
    result = compare("LowRankContextualBandit-v0", [Fixed, "moss"], settings=settings, **SMALL)
    assert [final(result, agent, "recommendation_gap")["mean"] for agent in ("Fixed", "moss")] == [1, 0]


def test_a_run_is_the_agent_on_the_instance_of_its_seed():
    result = compare(agents="moss", settings={"shape": (4, 5)}, steps=300, seeds=[7], checkpoints=1, jobs=0)
    env = gym.make("LowRankBandit-v0", shape=(4, 5), instance_seed=7)
    env.reset(seed=7)
    MOSS(env, noise_std=0.1, horizon=300, seed=7).learn(300)
    assert result.results["regret"].item() == env.unwrapped.regret
    assert "| moss | noise_std=0.1, horizon=300 |" in str(result)


def test_an_mdp_policy_is_scored_by_its_normalised_gap():
    settings = {"transitions": np.ones((2, 1, 1)), "rewards": [[0.0, 1.0]]}
    result = compare("LowRankMDP-v0", [Fixed, (Fixed, {"action": 1})], settings=settings, **SMALL)
    assert result.summary.query("metric == 'own_gap'")["mean"].tolist() == pytest.approx([2, 0])


@pytest.mark.parametrize(
    ("env", "kind", "settings"),
    [
        ("LowRankBandit-v0", "bandit", {"shape": (4, 5)}),
        ("LowRankContextualBandit-v0", "contextual bandit", {"shape": (4, 5)}),
        ("LowRankMDP-v0", "MDP", {"n_states": 8, "n_actions": 2, "rank": 2}),
        ("FrozenLake-v1", "MDP", {}),
    ],
)
def test_every_named_agent_runs(env, kind, settings):
    names = [name for name, entry in ROSTER.items() if kind in entry.kinds]
    result = compare(env, names, settings=settings, **SMALL | {"seeds": 1})
    assert result.failures == {}
    assert result.results["samples"].tolist() == [2, 200] * len(names)
    if kind == "MDP":
        revealed = set(result.results.dropna(subset="random_gap")["agent"])
        assert revealed == {name for name in names if "explorer" in name or name == "rf-express"}


def test_sb3_is_stopped_at_the_budget_and_leaves_global_generators_alone():
    pytest.importorskip("stable_baselines3")
    before = random.getstate()
    agents = ["ppo(n_steps=64,n_epochs=1)", "stable_baselines3:A2C", "dqn"]
    result = compare(MEANS, agents, steps=130, seeds=1, checkpoints=2, jobs=0)
    assert result.failures == {}
    assert result.results["samples"].tolist() == [1, 130] * 3
    assert str(result).count("gamma=0") == 3
    assert random.getstate() == before


def test_samples_that_escape_the_count_fail_the_run():
    result = compare(MEANS, [Cheat, (Fixed, {"extra": -1}), "random"], **SMALL | {"seeds": 1})
    assert "only 2 were counted" in result.failures["Cheat, seed 0"]
    assert "returned after 199 calls" in result.failures["Fixed(extra=-1), seed 0"]
    assert set(result.results["agent"]) == {"random"}


def test_intervals_cover_the_mean_and_reject_a_wrong_one():
    bounds = np.array([interval(sample)[1:] for sample in np.random.default_rng(0).normal(size=(300, 10))])
    covers = [np.mean((bounds[:, 0] <= mean) & (mean <= bounds[:, 1])) for mean in (0, 1)]
    assert 0.92 <= covers[0] <= 0.98
    assert covers[1] < 0.3


def test_the_syntax_of_settings():
    items = ["shape=4,5", "noise_std=0.1,1e-2", "family=mixture", "one_hot=true", "a=2x3,(4, 5)"]
    assert options.settings_and_sweep(items) == (
        {"shape": (4, 5), "family": "mixture", "one_hot": True},
        {"noise_std": [0.1, 0.01], "a": [(2, 3), (4, 5)]},
    )


def test_text_is_no_markdown():
    assert markdown(["<b>*x*</b> [a](b) $c$ |\n"]) == "\\<b>\\*x\\*\\</b> [a]\\(b) \\$c\\$ \\|\\\\n\n"


def test_the_command_sweeps_over_a_file_and_writes_its_reports(lowrank, tmp_path):
    (tmp_path / "yields.csv").write_text(",a,b\nx,10,\ny,30,70\n")
    code, printed = lowrank(
        "compare yields.csv --set noise_std=0,5 --agents MOSS,random --steps 100 --jobs 0"
    )
    assert code == 0
    assert "a 2 x 2 matrix" in printed
    assert "1 blank cell(s) of means took" in printed
    (folder,) = tmp_path.glob("lowrank-compare-*")
    results = pd.read_csv(folder / "results.csv")
    assert set(results.groupby(["agent", "seed", "noise_std"])["samples"].max()) == {100}
    assert len(results.query("samples == 100")) == 2 * 5 * 2
    assert f"numpy {np.__version__}" in (folder / "summary.md").read_text()
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--agents mos", "unknown agent 'mos': choose from lowrank-thompson"),
        ("--agents rf-express", "no agent for this bandit"),
        ("--agents moss(sub=3)", "moss has no setting 'sub'"),
        ("--agents moss,moss", "named once"),
        ("--agents nowhere:Agent", "cannot be imported"),
        ("--agents ppo", "lowrank-rl[sb3]: pip install stable-baselines3"),
        ("--set rank=99", "the rank of a 40 x 60 matrix"),
        ("--set noise=bernoulli", "means in [0, 1]"),
        ("--set colour=red", "no setting 'colour'"),
        ("--set rank", "NAME=VALUE"),
        ("--set rank=1,1", "distinct values"),
        ("--set shape=1000000x1000000", "8,000 GB"),
        ("--steps 0", "steps must be"),
        ("--seeds 0", "seeds must be"),
        ("missing.csv", "no such file"),
        ("Nothing-v0", "neither a file nor an environment"),
        ("CartPole-v1", "no ground truth"),
        ("LowRankMDP-v0 --gamma 1", "below 1"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(line, message, lowrank, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    assert importlib.util.find_spec("stable_baselines3") is None
    code, printed = lowrank(f"compare {line}")
    assert code == 1
    assert message in printed
    assert list(tmp_path.iterdir()) == []

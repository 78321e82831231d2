"""What a comparison measures."""

import importlib.util
import random
import sys

import gymnasium as gym
import numba
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

from lowrank_agents import MOSS, compare
from lowrank_agents.comparing import syntax
from lowrank_agents.comparing.compare import RunsFailed
from lowrank_agents.comparing.registry import REGISTRY

MEANS = np.array([[0.0, 1.0, 2.0], [5.0, 4.0, 3.0]])
SMALL = {"steps": 200, "seeds": 2, "checkpoints": 2, "jobs": 0}
ONE_STATE = {"transitions": np.ones((2, 1, 1)), "rewards": [[0.0, 1.0]]}


class Fixed:
    """Another party's agent, which plays one action and ignores its budget."""

    def __init__(self, env, action=0, extra=1000):
        self.env = env
        self.action = action
        self.extra = extra

    def learn(self, steps):
        self.env.reset()
        for _ in range(steps + self.extra):
            if any(self.env.step(self.action)[2:4]):
                self.env.reset()

    def predict(self, observations, deterministic=False):
        return np.full(len(observations), self.action), None


class Cheat(Fixed):
    def learn(self, steps):
        self.env.unwrapped.step(0)
        super().learn(steps)


def final(result, agent, metric):
    return result.summary.set_index(["agent", "metric"]).loc[agent, metric]


def test_scores_are_exact_and_taken_at_equal_sample_counts():
    result = compare(MEANS, [(Fixed, {"action": 3}), (Fixed, {"action": 1})], **SMALL)
    lines = result.results.query("agent == 'Fixed(action=1)'")[["samples", "regret", "recommendation_gap"]]
    assert lines.to_numpy().tolist() == [[2, 8, 4], [200, 800, 4]] * 2
    assert final(result, "Fixed(action=3)", "regret")["mean"] == 0
    assert final(result, "Fixed(action=1)", "regret")["difference"] == 800


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_contextual_recommendation_is_scored_in_every_row(one_hot):
    settings = {"means": MEANS, "one_hot": one_hot}
    result = compare("LowRankContextualBandit-v0", [Fixed, "moss"], settings=settings, **SMALL)
    assert [final(result, agent, "recommendation_gap")["mean"] for agent in ("Fixed", "moss")] == [1, 0]


def test_a_run_is_the_agent_on_the_instance_of_its_seed():
    result = compare(agents="moss", settings={"shape": (4, 5)}, steps=300, seeds=[7], checkpoints=1, jobs=0)
    env = gym.make("LowRankBandit-v0", shape=(4, 5), instance_seed=7)
    env.reset(seed=7)
    MOSS(env, noise_std=0.1, horizon=300, optimism=0.7, seed=7).learn(300)
    assert result.results["regret"].item() == env.unwrapped.regret
    assert "| moss | noise_std=0.1, horizon=300, optimism=0.7 |" in str(result)


def test_an_mdp_is_scored_by_its_normalised_gap_and_its_regret():
    result = compare("LowRankMDP-v0", [Fixed, (Fixed, {"action": 1})], settings=ONE_STATE, **SMALL)
    assert result.summary.query("metric == 'own_gap'")["mean"].tolist() == pytest.approx([2, 0])
    assert result.summary.query("metric == 'regret'")["mean"].tolist() == pytest.approx([200, 0])


def test_regret_counts_the_value_that_an_action_gives_up_later():
    """Staying pays 0.1; moving pays nothing, but leads to a state that pays 1 for ever."""
    moves = np.array([np.eye(2), [[0, 1], [0, 1]]])
    settings = {"transitions": moves, "rewards": [[0.1, 0], [1, 1]], "initial": [1, 0]}
    result = compare("LowRankMDP-v0", [Fixed, (Fixed, {"action": 1})], settings=settings, gamma=0.9, **SMALL)
    assert result.summary.query("metric == 'regret'")["mean"].tolist() == pytest.approx([200 * (9 - 8.2), 0])


@pytest.mark.parametrize("access", ["episodes", "generative"])
def test_regret_on_a_toy_text_table_is_counted_in_the_state_that_was_left(access):
    """From the start, left stays put and delays the goal by a step; right reaches it."""
    settings = {"desc": ["SG"], "is_slippery": False, "access": access}
    result = compare("FrozenLake-v1", [Fixed, (Fixed, {"action": 2})], settings=settings, **SMALL)
    assert result.summary.query("metric == 'regret'")["mean"].tolist() == pytest.approx([200 * 0.01, 0])


def test_gamma_1_is_scored_exactly_where_every_policy_has_a_finite_value():
    """Random play reaches the goal half of the time, left never, and right always."""
    settings = {"desc": ["HSG"], "is_slippery": False}
    agents = [Fixed, (Fixed, {"action": 2}), "lowrank-rl", "counts-explorer", "q-learning(gamma=0.9)"]
    result = compare("FrozenLake-v1", agents, settings=settings, gamma=1, **SMALL | {"seeds": 1})
    assert result.summary.query("metric == 'own_gap'")["mean"].tolist() == pytest.approx([2, 0, 0, 0, 0])
    assert final(result, "Fixed", "regret")["mean"] == pytest.approx(200)


def test_gamma_1_is_scored_by_episodes_where_a_policy_can_pay_for_ever():
    """The shortest way along the cliff takes 13 steps. The agent acts before it has seen an end."""
    cliff = next(name for name in gym.registry if name.startswith("CliffWalking-"))
    call = SMALL | {"steps": 3000, "seeds": 1, "settings": {"max_episode_steps": 200}}
    result = compare(cliff, [Fixed, "lowrank-rl"], gamma=1, episodes=1, **call)
    assert result.results["episode_return"].tolist() == [-200, -200, -200, -13]
    assert "a policy that never ends has no finite value" in str(result)


def test_regret_is_counted_on_the_batched_path_too():
    result = compare("LowRankMDP-v0", "counts-rl,lowrank-q", settings=ONE_STATE, **SMALL)
    regret = final(result, "counts-rl", "regret")["mean"]
    assert 1 <= regret < 100
    assert result.results.query("agent == 'lowrank-q'")["regret"].isna().all()
    assert "lowrank-q has generative access" in str(result)


@pytest.mark.parametrize(
    ("env", "kind", "settings"),
    [
        ("LowRankBandit-v0", "bandit", {"shape": (4, 5)}),
        ("LowRankContextualBandit-v0", "contextual bandit", {"shape": (4, 5)}),
        ("LowRankMDP-v0", "MDP", {"n_states": 8, "n_actions": 2, "rank": 2}),
        ("FrozenLake-v1", "MDP", {}),
        ("Blackjack-v1", "environment", {}),
    ],
)
def test_every_named_agent_runs(env, kind, settings):
    names = [name for name, entry in REGISTRY.items() if kind in entry.kinds]
    episodes = 3 if kind == "environment" else None
    result = compare(env, names, settings=settings, episodes=episodes, **SMALL | {"seeds": 1})
    assert result.results["samples"].tolist() == [2, 200] * len(names)
    if kind == "MDP":
        revealed = set(result.results.dropna(subset="random_gap")["agent"])
        assert revealed == {name for name in names if "explorer" in name or name == "rf-express"}


@pytest.mark.parametrize(("noise", "deviation"), [("bernoulli", 0.5), ("poisson", 0.9), ("student", 0.081)])
def test_rivals_are_told_the_size_of_any_noise_on_any_number_of_factors(noise, deviation):
    means = np.linspace(0, 0.81, 12).reshape(2, 3, 2)
    result = compare(means, "moss", settings={"noise": noise}, **SMALL)
    assert float(str(result).split("| moss | noise_std=")[1].split(",")[0]) == pytest.approx(deviation)


def test_the_default_noise_follows_the_units_of_a_matrix():
    small, large = (compare(scale * MEANS + 7, "moss", **SMALL) for scale in (1, 1024))
    assert large.results["regret"].tolist() == pytest.approx((1024 * small.results["regret"]).tolist())
    assert "noise of deviation 512" in str(large)


def test_sb3_is_stopped_at_the_budget_and_leaves_global_generators_alone():
    pytest.importorskip("stable_baselines3")
    before = random.getstate()
    agents = ["ppo(n_steps=32,n_epochs=1,n_envs=2)", "stable_baselines3:A2C", "dqn"]
    result = compare(MEANS, agents, steps=131, seeds=1, checkpoints=2, jobs=0)
    assert result.results["samples"].tolist() == [1, 131] * 3
    assert str(result).count("gamma=0") == 3
    assert random.getstate() == before


def test_a_failed_run_raises_once_the_others_are_saved(tmp_path):
    with pytest.raises(RunsFailed, match="2 of 3 runs failed") as raised:
        compare(MEANS, [Cheat, (Fixed, {"extra": -1}), "random"], **SMALL | {"seeds": 1}, out=tmp_path)
    result = raised.value.comparison
    assert "only 2 were counted" in result.failures["Cheat, seed 0"]
    assert "returned after 199 calls" in result.failures["Fixed(extra=-1), seed 0"]
    assert set(result.results["agent"]) == set(pd.read_csv(tmp_path / "results.csv")["agent"]) == {"random"}


def test_a_run_has_one_thread_and_seeded_entropy_and_gives_both_back():
    seen = []

    class Probe(Fixed):
        def learn(self, steps):
            threads = {numba.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}
            seen.append((threads, np.random.default_rng().random()))
            super().learn(steps)

    before = numba.get_num_threads()
    compare(MEANS, [Probe, (Probe, {"action": 1})], **SMALL)
    assert [threads for threads, _ in seen] == [{1}] * 4
    assert seen[0] == seen[1] != seen[2] == seen[3]
    assert numba.get_num_threads() == before
    assert np.random.default_rng().random() not in [draw for _, draw in seen]


def test_the_syntax_of_settings():
    items = ["shape=4,5", "noise_std=0.1,1e-2", "family=mixture", "one_hot=true", "a=2x3,(4, 5)", "b=0x8"]
    assert syntax.settings_and_sweep([*items, "map_name=8x8"]) == (
        {"shape": (4, 5), "family": "mixture", "one_hot": True, "b": "0x8", "map_name": "8x8"},
        {"noise_std": [0.1, 0.01], "a": ["2x3", (4, 5)]},
    )
    assert syntax.settings_and_sweep(["shape=2x3,2x3x4"]) == ({}, {"shape": [(2, 3), (2, 3, 4)]})


def test_the_command_reads_a_log_of_three_factors(lowrank, tmp_path):
    lines = [f"a{a},b{b},c{c},{4 * a + 2 * b + c}\n" for a, b, c in np.ndindex(2, 2, 2)]
    (tmp_path / "log.csv").write_text("ligand,base,solvent,yield\n" + "".join(lines))
    code, printed = lowrank("compare log.csv --agents moss --steps 20 --seeds 1 --checkpoints 1 --jobs 0")
    assert (code, "a 2 x 2 x 2 bandit with gaussian noise of deviation 0.7" in printed) == (0, True)
    (tmp_path / "log.csv").write_text("ligand,base,solvent,yield\n" + "".join(lines[1:]))
    assert "1 of its 8 combinations have no result" in lowrank("compare log.csv")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--agents mos", "unknown agent 'mos': choose from lowrank-thompson"),
        ("--agents rf-express", "no agent for this bandit"),
        ("--agents moss(sub=3)", "moss has no setting 'sub'"),
        ("--agents moss,moss", "named once"),
        ("--agents nowhere:Agent", "cannot be imported"),
        ("--agents pathlib:Path", "learn and predict"),
        ("--agents ppo", "lowrank-rl[sb3]: pip install stable-baselines3"),
        ("--set rank=99", "the rank of a 40 x 60 matrix"),
        ("--set noise=bernoulli", "means in [0, 1]"),
        ("--set colour=red", "no setting 'colour'"),
        ("--set rank", "NAME=VALUE"),
        ("--set rank=1,1", "distinct values"),
        ("--set shape=1000000x1000000", "8,000 GB"),
        ("--steps 0", "steps must be"),
        ("--seeds 0", "seeds must be"),
        ("--episodes 5", "scored exactly"),
        ("--sheet 2", "an option for a file"),
        ("missing.csv", "no such file"),
        ("Nothing-v0", "neither a file nor an environment"),
        ("CartPole-v1 --agents sac", "no agent for the actions Discrete(2)"),
        ("Pendulum-v1 --agents dqn", "no agent for the actions Box"),
        ("CartPole-v1 --agents lowrank-q", "no agent for this environment"),
        ("CartPole-v1 --agents q-learning", "no agent for continuous observations"),
        ("--set shape=2x3x4 --agents estr", "no agent for a bandit of 3 factors"),
        ("CartPole-v1 --set access=generative", "an exact model"),
        ("CartPole-v1 --set colour=red", "'colour'"),
        ("LowRankMDP-v0 --gamma 1", "episodes that end"),
        ("LowRankVectorMDP-v0 --gamma 1", "no episode of this environment ends"),
        ("FrozenLake-v1 --gamma 1 --agents q-learning", "no agent for gamma 1"),
        ("FrozenLake-v1 --gamma 1.5", "gamma must be"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(line, message, lowrank, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    assert importlib.util.find_spec("stable_baselines3") is None
    code, printed = lowrank(f"compare {line}")
    assert code == 1
    assert message in printed
    assert list(tmp_path.iterdir()) == []

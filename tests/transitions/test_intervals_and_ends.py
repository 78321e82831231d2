"""Intervals of transitions, the chances of ends, and plans on a chain with local moves."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import binomtest

from lowrank_agents import estimate_chain, estimate_transitions, evaluate, solve
from lowrank_agents.transitions.chains import long_run
from lowrank_envs import ForwardAccess
from lowrank_envs.mdp.env import LowRankMDP

RNG = np.random.default_rng(0)
KERNELS = {
    "low rank": RNG.dirichlet(np.full(3, 0.3), 60) @ RNG.dirichlet(np.ones(60), 3),
    "full rank": RNG.dirichlet(np.ones(60), 60),
    "peaked": RNG.dirichlet(np.full(60, 0.05), 60),
}
ENTRIES = np.indices((60, 60))


def covered(estimate, kernel):
    low, high = estimate.interval(*ENTRIES)
    return (low <= kernel) & (kernel <= high)


@pytest.mark.parametrize("n", [600, 20_000])
@pytest.mark.parametrize("name", KERNELS)
def test_intervals_cover_all_pairs_and_rare_ones_and_reject_a_planted_error(name, n):
    kernel = KERNELS[name]
    pairs = np.divmod(np.random.default_rng(1).choice(3600, n, p=kernel.ravel() / 60), 60)
    estimate = estimate_transitions(*pairs, 60)
    counts = estimate.counts.toarray()
    for weights in (np.ones((60, 60)), kernel, counts == 0, counts == 1):
        assert np.average(covered(estimate, kernel), weights=weights) > 0.92
    if n > 600:
        assert np.average(covered(estimate, 2.5 * kernel), weights=kernel) < 0.3
        widths = [
            np.ptp(each.interval(*ENTRIES), axis=0).mean()
            for each in (estimate, estimate_transitions(*pairs, 60, method="counts"))
        ]
        assert widths[0] < (0.5 if name == "low rank" else 1.05) * widths[1]


@pytest.mark.parametrize("method", ["refined", "spectral", "counts"])
def test_overlapping_pairs_count_once(method):
    path = np.random.default_rng(0).integers(60, size=5000)
    estimate = estimate_chain(np.repeat(path, 10), 60, method=method, lag=10)
    assert covered(estimate, 1 / 60).mean() > 0.95


def test_the_interval_of_counts_is_clopper_and_pearsons():
    estimate = estimate_transitions(list("aab"), list("abc"), method="counts", weights=[7, 33, 30])
    assert estimate.interval("a", "a", 0.8) == pytest.approx(binomtest(7, 40).proportion_ci(0.8))
    assert estimate.interval("c", "c") == (1, 1)
    assert estimate.interval("c", "a") == (0, 0)
    assert estimate.interval("never seen", "a") == (0, 1)
    assert estimate.interval("a", "never seen") == estimate.interval("a", "c")
    with pytest.raises(ValueError, match="level"):
        estimate.interval("a", "b", 95)


@pytest.mark.parametrize("largest_dense", [1000, 3])
def test_absorption_solves_the_gamblers_ruin(largest_dense, monkeypatch):
    monkeypatch.setattr(long_run, "_LARGEST_DENSE", largest_dense)
    inner = np.arange(1, 20)
    pairs = np.tile(inner, 2), np.append(inner - 1, inner + 1)
    chain = estimate_transitions(*pairs, weights=np.repeat([550, 450], 19))
    winning = (1 - (11 / 9) ** np.arange(21)) / (1 - (11 / 9) ** 20)
    chances = chain.absorption(np.arange(21)[:, None], [20, 0])
    np.testing.assert_allclose(chances, np.transpose([winning, 1 - winning]), atol=1e-3)


@pytest.mark.parametrize("method", ["refined", "counts"])
def test_absorption_by_label_where_some_journeys_never_end(method):
    paths = [["ad", "buy"]] * 30 + [["ad", "quit", "quit", "quit"]] * 50 + [["ad", *"xyxyxy"]] * 20
    chain = estimate_transitions(
        *np.transpose([pair for path in paths for pair in pairwise(path)]), method=method
    )
    assert chain.absorption("ad", ["buy", "quit"]) == pytest.approx([0.3, 0.5], abs=0.01)
    assert chain.absorption(["x", "buy", "quit"], "buy") == pytest.approx([0, 1, 0])
    assert 0 < chain.absorption("never seen", "buy") < 0.3
    for end in ("x", "never seen"):
        with pytest.raises(ValueError, match=r"do not end in .*the ends are: \['buy'\]"):
            chain.absorption("ad", end)


def test_a_plan_on_estimated_chains_finds_no_short_cut_through_walls():
    env = LowRankMDP(family="rooms")
    env.reset(seed=0)
    best = solve(env.kernel, env.rewards)
    steps = ForwardAccess(env).rollout(0.225 + 0.1 * np.eye(4)[best.policy], 10_000)
    states = steps.states[:10_000]
    taken = [steps.actions == action for action in range(4)]
    chains = [estimate_transitions(states[each], steps.next_states[each], 361) for each in taken]
    tried = np.transpose([chain.visits > 0 for chain in chains])
    values = evaluate(env.kernel, env.rewards, solve(chains, env.rewards, continuing=1.0 * tried))
    assert values[states].mean() > 0.9 * best.values[states].mean()
    assert min(chain.to_dense()[tried[:, action]].min() for action, chain in enumerate(chains)) > 0


def test_a_very_thin_chain_keeps_a_chance_for_new_moves():
    env = LowRankMDP(family="rooms", side=11, n_states=1210, instance_seed=0)
    env.reset(seed=0)
    steps = ForwardAccess(env).rollout(0.2 + 0.2 * np.eye(4)[solve(env.kernel, env.rewards).policy], 8000)
    for action in range(4):
        pairs = np.array([steps.states[:8000], steps.next_states])[:, steps.actions == action]
        train, test = np.hsplit(pairs, [pairs.shape[1] * 5 // 8])
        assert estimate_transitions(*train, 1210).log_loss(*test) < np.log(1210) - 0.2

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowrank_agents import normalised_gap, solve
from lowrank_agents.transitions.chains.fitting import from_counts
from lowrank_agents.transitions.counts import TransitionCounts, action_rows
from lowrank_agents.transitions.kernel import estimate_kernel
from lowrank_envs import ForwardAccess
from lowrank_envs.mdp.env import LowRankMDP


def sampled(n, greedy=0.0, **settings):
    """An MDP and the counts of one trajectory, which takes the best action with that extra chance."""
    env = LowRankMDP(**settings)
    env.reset(seed=0)
    size, n_actions = env.rewards.shape
    policy = np.full((size, n_actions), (1 - greedy) / n_actions)
    policy[np.arange(size), solve(env.kernel, env.rewards).policy] += greedy
    steps = ForwardAccess(env).rollout(policy, n)
    counts = TransitionCounts(size, n_actions)
    counts.add(steps.states[:n], steps.actions, steps.next_states)
    return env, counts


def dense(estimate):
    return np.array([each.to_dense() for each in estimate.estimates])


def gap(env, estimates):
    rewards = np.random.default_rng(0).random((6, len(env.rewards)))
    return np.mean([normalised_gap(env.kernel, each, solve(estimates, each, 0.9), 0.9) for each in rewards])


def purity(env, estimate):
    """The share of the states seen whose block is mostly of their own kind."""
    seen = estimate.memberships.any(axis=1)
    found = estimate.memberships.argmax(axis=1)[seen]
    true = env.kernel.right[0].argmax(axis=0)[seen]
    return sum(np.bincount(true[found == block]).max() for block in set(found)) / len(found)


@pytest.mark.parametrize(
    ("family", "n", "shared"),
    [("block", 4000, "both"), ("common", 10_000, "laws"), ("shared", 10_000, "rows")],
)
def test_what_is_shared_is_found_and_pays(family, n, shared):
    env, counts = sampled(n, family=family, n_states=150, n_actions=10, rank=4)
    estimate = estimate_kernel(counts)
    alone = [from_counts(counts.matrix()[rows], None, "refined") for rows in action_rows(counts.matrix())]
    assert estimate.shared == shared
    assert gap(env, estimate.estimates) < 0.7 * gap(env, alone)
    assert (estimate.worth >= counts.visits).all()
    assert (estimate.estimates[0].col_factors is estimate.estimates[1].col_factors) == (shared != "rows")


def test_unrelated_actions_share_nothing():
    _, counts = sampled(30_000, family="mixture", n_states=100, n_actions=3, rank=3)
    estimate = estimate_kernel(counts)
    assert estimate.shared == "nothing"
    assert [each.rank for each in estimate.estimates] == [3, 3, 3]


@pytest.mark.parametrize(
    ("n", "settings"),
    [
        (6000, {"family": "rooms"}),
        (600, {"family": "deep-sea", "side": 20}),
        (500, {"family": "river", "rank": 12}),
    ],
)
def test_nothing_leaks_where_moves_are_local(n, settings):
    _, counts = sampled(n, greedy=0.3, **settings)
    estimate = estimate_kernel(counts)
    np.testing.assert_array_equal(dense(estimate), dense(estimate_kernel(counts, method="counts")))
    np.testing.assert_array_equal(estimate.worth, counts.visits)


def test_look_alike_states_of_a_river_share_their_samples():
    env, counts = sampled(3000, greedy=0.6, family="river", rank=6, n_states=600)
    estimate = estimate_kernel(counts)
    assert estimate.memberships.shape == (600, 6)
    assert purity(env, estimate) > 0.9
    assert np.median(estimate.worth) > 20 * np.median(counts.visits)


def test_certain_moves_merge_only_what_they_must():
    env, counts = sampled(800, greedy=0.6, family="deep-sea", side=10, n_states=2000)
    estimate = estimate_kernel(counts)
    assert purity(env, estimate) == 1
    assert estimate.memberships.shape[1] < 70
    known = estimate.worth.T > 0
    assert known.sum() > 1.3 * np.count_nonzero(counts.visits)
    assert not dense(estimate)[known][env.kernel.to_dense()[known] == 0].any()
    untried = estimate.memberships @ (estimate.memberships.T @ counts.visits == 0) == 1
    assert untried.any()
    assert not estimate.worth[untried].any()


@pytest.mark.parametrize("family", ["block", "common", "shared", "mixture"])
def test_a_warm_start_keeps_its_choices_and_is_as_accurate(family):
    settings = {"family": family, "n_states": 60, "n_actions": 4, "rank": 3}
    first = estimate_kernel(sampled(8000, **settings)[1])
    kept = copy.deepcopy(first.warm_start)
    env, counts = sampled(10_000, **settings)
    warm = estimate_kernel(counts, warm_start=first.warm_start)
    np.testing.assert_equal(first.warm_start, kept)
    np.testing.assert_array_equal(dense(warm), dense(estimate_kernel(counts, warm_start=kept)))
    assert (warm.shared, warm.warm_start["search_at"]) == (first.shared, 12_800)
    errors = [np.abs(dense(each) - env.kernel.to_dense()).mean() for each in (warm, first)]
    assert errors[0] < errors[1]
    assert estimate_kernel(sampled(13_000, **settings)[1], warm_start=kept).warm_start["search_at"] > 20_000


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 4), st.integers(0, 600), st.data())
def test_any_counts_give_a_kernel(seed, size, n_actions, n, data):
    rng = np.random.default_rng(seed)
    rank = data.draw(st.none() | st.integers(1, size))
    blocks = rng.integers(data.draw(st.integers(1, size)), size=size)
    states = rng.integers(data.draw(st.integers(1, size)), size=n)
    actions = rng.choice(n_actions, n, p=rng.dirichlet(np.full(n_actions, 0.3)))
    targets = rng.integers(size, size=(size, n_actions, data.draw(st.integers(1, 20))))
    next_states = targets[blocks[states], actions, rng.integers(targets.shape[2], size=n)]
    weights = data.draw(st.sampled_from([None, rng.exponential(size=n), rng.integers(10**6, size=n)]))
    counts = TransitionCounts(size, n_actions)
    counts.add(states, actions, next_states, weights)
    episodes = {"endings": rng.poisson(0.1, (size, n_actions))}
    estimate = estimate_kernel(counts, rank, **episodes)
    for each in (estimate, estimate_kernel(counts, rank, warm_start=estimate.warm_start, **episodes)):
        assert dense(each).min() >= -1e-12
        np.testing.assert_allclose(dense(each).sum(axis=2), 1)
        assert (each.worth >= counts.visits * (1 - 1e-12)).all()


def test_each_action_has_its_own_rank():
    rng = np.random.default_rng(0)
    counts = TransitionCounts(80, 3)
    for action, rank in enumerate([1, 2, 6]):
        kernel = rng.dirichlet(np.full(rank, 0.3), 80) @ rng.dirichlet(np.full(80, 0.3), rank)
        states, next_states = np.divmod(rng.choice(6400, 20_000, p=kernel.ravel() / 80), 80)
        counts.add(states, action, next_states)
    assert [each.rank for each in estimate_kernel(counts).estimates] == [1, 2, 6]

"""The posterior of the backups: a learned spread, stated values that hold, and plans with no discount."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from lowrank_agents import LowRankRL, OfflineRL, OptimisticExplorer, evaluate
from lowrank_agents.mdps.tabular.pooling import CellSums, pool


def cells_of(spreads, rng):
    """400 groups with a cell for each spread, and noise of a scale that differs from group to group."""
    scales = rng.uniform(0.3, 3, (400, 1))
    truth = scales * (rng.normal(size=(400, 1)) + spreads * rng.normal(size=(400, len(spreads))))
    counts = rng.integers(1, 40, truth.shape).astype(float)
    means = truth + scales * rng.normal(size=truth.shape) / np.sqrt(counts)
    scatter = scales**2 * 2 * rng.standard_gamma((counts - 1) / 2)
    return truth, CellSums(counts, counts * means, scatter + counts * means**2)


def test_the_spread_of_each_kind_is_learned():
    spreads = np.array([0.15, 0.15, 0.3, 0.3])
    truth, cells = cells_of(spreads, np.random.default_rng(0))
    groups, kinds = np.indices(truth.shape)
    pooling = pool(cells, groups, kinds // 2)
    learned = np.sqrt(pooling.own / (1 - pooling.own) / cells.counts).mean(axis=0)
    np.testing.assert_allclose(learned, spreads, rtol=0.25)
    shrunk = pooling.shrink(cells.means, (pooling.weights * cells.means).sum(axis=1, keepdims=True))
    assert np.mean((shrunk - truth) ** 2) < 0.5 * np.mean((cells.means - truth) ** 2)


def test_exact_means_are_left_alone():
    counts = np.array([[3.0, 1.0, 0.0]])
    means = np.array([[2.0, 5.0, 0.0]])
    pooling = pool(CellSums(counts, counts * means, counts * means**2), np.zeros((1, 3), int))
    np.testing.assert_array_equal(pooling.own, [[1, 1, 0]])


def test_a_plan_states_what_it_earns_where_actions_hardly_differ():
    """In a ring of wards, a step cures (1), kills (0) or moves on. Plain counts promise far too much."""
    rng = np.random.default_rng(0)
    size, n = 60, 20_000
    cure = 0.1 + rng.uniform(-0.05, 0.05, (size, 1)) + 0.01 * rng.normal(size=(size, 10))
    states, actions, chance = rng.integers(size, size=n), rng.integers(10, size=n), rng.random(n)
    reached = (states + rng.integers(1, 3, n)) % size
    log = states, actions, 1.0 * (chance < cure[states, actions]), reached, chance < 0.2
    kernel = np.tile((np.roll(np.eye(size), 1, 1) + np.roll(np.eye(size), 2, 1)) / 2, (10, 1, 1))

    plan = OfflineRL.from_arrays(*log, gamma=1).plan()
    true = evaluate(kernel, cure, plan, 1, continuing=np.full(size, 0.8)).mean()
    assert plan.values.mean() == pytest.approx(true, abs=0.04)
    np.testing.assert_allclose(plan.q_values.max(axis=1), plan.values)
    visits, cured = np.zeros((2, size, 10))
    np.add.at(visits, (states, actions), 1)
    np.add.at(cured, (states, actions), log[2])
    assert (cured / visits).max(axis=1).mean() / 0.2 > true + 0.2


def test_the_reward_of_an_untried_action_keeps_in_step_with_its_chance_of_ending():
    """A step cures, with a chance of rank one, or kills, with the chance 0.3."""
    rng = np.random.default_rng(0)
    cure = np.outer(rng.uniform(0.3, 0.8, 20), rng.uniform(0.1, 0.8, 12))
    states, actions = np.repeat(np.nonzero(rng.random((20, 12)) < 0.7), 500, axis=1)
    margin = cure[states, actions] - rng.random(len(states))
    agent = OfflineRL.from_arrays(states, actions, 1.0 * (margin > 0), (states + 1) % 20, margin > -0.3)
    np.testing.assert_allclose(1 - agent.continuing - agent.rewards, 0.3, atol=0.08)


def test_exact_costs_decide_where_endings_are_only_noise():
    rng = np.random.default_rng(0)
    states, actions, reached = rng.integers([[20], [3], [20]], size=(3, 6000))
    agent = OfflineRL.from_arrays(states, actions, 1 - 0.1 * actions, reached, rng.random(6000) < 0.2)
    np.testing.assert_allclose(agent.rewards, np.tile([1, 0.9, 0.8], (20, 1)))
    assert (agent.policy == 0).mean() > 0.8


def test_a_log_without_a_discount_may_stop_short():
    """State 2 was entered as the log ended, and state 3 has only been seen to stay put."""
    states, actions, reached = [0, 1, 0, 3], [0, 0, 1, 0], [1, 4, 2, 3]
    ended = [False, True, False, False]
    plan = OfflineRL.from_arrays(states, actions, [-1.0] * 4, reached, ended, gamma=1).plan()
    assert plan.values[:2] == pytest.approx([-2, -1]) and plan.policy[0] == 0


def test_a_log_that_can_earn_for_ever_is_refused():
    agent = OfflineRL.from_arrays(
        [0, 0] * 5, [0, 1] * 5, [1.0, 0.0] * 5, [0, 1] * 5, [False, True] * 5, gamma=1
    )
    with pytest.raises(ValueError, match=r"from state 0 .* for ever"):
        agent.plan()


def test_the_cliff_is_learned_without_a_discount():
    name = next(known for known in gym.registry if known.startswith("CliffWalking"))
    agent = LowRankRL(gym.make(name), gamma=1, method="counts", seed=0).learn(2000)
    assert agent.plan().values[36] == pytest.approx(-13) and "stated return: -13" in agent.summary()


def test_without_a_discount_an_agent_acts_before_it_has_seen_an_end():
    agent = LowRankRL(n_states=2, n_actions=2, gamma=1)
    agent.tell([0, 0, 1, 1], [0, 1, 0, 1], [-2, -1, -1, -2], [1, 1, 0, 0])
    assert agent.predict([0, 1])[0].tolist() == [1, 0]
    assert agent.predict(0, action_masks=[True, False])[0] == 0
    with pytest.raises(ValueError, match="episodes that end"):
        agent.plan()


def test_a_plan_keeps_to_a_mask():
    explorer = OptimisticExplorer(n_states=1, n_actions=3)
    explorer.tell([0, 0, 0], [0, 1, 2], None, [0, 0, 0])
    plan = explorer.plan([[1, 2, 3]])
    assert plan.predict([0, 0], action_masks=[[1, 1, 0], [1, 0, 1]])[0].tolist() == [1, 2]
    assert plan.predict(0, action_masks=[True, False, False])[0] == 0


@pytest.mark.parametrize("folder", ["saved_v1", "saved_v2"])
def test_an_old_file_goes_on_learning(folder):
    env = gym.make("LowRankMDP-v0", n_states=8, n_actions=3, rank=2)
    agent = LowRankRL.load(Path(__file__).parents[1] / "storage" / folder / "LowRankRL.zip", env)
    outcomes = agent._learner.experience.outcomes()
    assert outcomes.counts.sum() == 300
    truth = env.unwrapped.rewards
    np.testing.assert_allclose(outcomes.reward_means, truth[outcomes.states, outcomes.actions], atol=1e-6)
    assert agent.learn(100).visits.sum() == 400

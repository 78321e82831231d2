"""Agents of format 1 keep their samples."""

from pathlib import Path

import numpy as np
import pytest

import lowrank_agents
import lowrank_envs

FOLDER = Path(__file__).parents[1] / "storage" / "saved_v1"
MODELS = ["LowRankRL", "OfflineRL", "OptimisticExplorer", "RFExpress", "SpectralExplorer"]


def load(name):
    return getattr(lowrank_agents, name).load(FOLDER / f"{name}.zip")


@pytest.mark.parametrize("name", MODELS)
def test_every_transition_is_there(name):
    agent = load(name)
    assert agent.visits.sum() == 300
    np.testing.assert_array_equal(np.transpose([each.visits for each in agent.estimates]), agent.visits)


@pytest.mark.parametrize("name", ["LowRankRL", "OfflineRL"])
def test_every_reward_is_there(name):
    agent = load(name)
    truth = lowrank_envs.LowRankMDP(8, 3, 2).rewards
    np.testing.assert_allclose(agent.rewards[agent.visits > 0], truth[agent.visits > 0], atol=1e-6)


def test_the_q_matrix_is_there():
    agent = load("LowRankQ")
    truth = lowrank_envs.LowRankMDP(8, 3, 2)
    exact = lowrank_agents.solve(truth.kernel, truth.rewards, agent.gamma).q_values
    assert agent.visits.sum() == 300 and np.abs(agent.q_values - exact).max() < 0.15 * exact.max()
    assert load("QLearning").visits.sum() == 300 and load("QLearning").q_values.max() > 1

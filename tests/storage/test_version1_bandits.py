"""The agents that seek reward open format 1 with their observations and their answer."""

import numpy as np
import pytest

from agent_cases import CASES, SAVED

WHOLE = (
    "LowRankThompson ESTR LRB EnsembleSampling ExploreThenCommit UCB MOSS Greedy ThompsonSampling RandomPlay"
)


def opened(name):
    agent, make_env, _ = CASES[name]
    return agent.load(SAVED / "saved_v1" / f"{name}.zip", make_env())


@pytest.mark.parametrize("name", WHOLE.split())
def test_the_rewards_and_the_answer_are_kept(name):
    agent = opened(name)
    seen = agent._sampler.seen if name == "LowRankThompson" else agent._seen
    truth = agent.env.unwrapped.means.ravel()
    assert seen.total == 300
    assert np.abs((seen.means - truth[seen.arms]) * np.sqrt(seen.counts)).max() < 0.4
    assert agent.best_entry == (1, 0)


@pytest.mark.parametrize(
    ("name", "columns"), [("LowRankThompson-contextual", [4, 0, 1, 4]), ("MOSS-contextual", [3, 0, 1, 3])]
)
def test_a_contextual_agent_keeps_its_columns(name, columns):
    agent = opened(name)
    assert agent.predict(np.arange(4), deterministic=True)[0].tolist() == columns
    assert agent.learn(200).predict(np.arange(4), deterministic=True)[0].tolist() == columns

"""The bandit agents open every released format with their observations and their answer, and learn on."""

import numpy as np
import pytest

from agent_cases import BANDIT_AGENTS, CASES, INDEX_AGENTS, SAVED


def opened(folder, name):
    agent, make_env, _ = CASES[name]
    return agent.load(SAVED / folder / f"{name}.zip", make_env())


@pytest.mark.parametrize("folder", ["saved_v1", "saved_v2"])
@pytest.mark.parametrize("name", [*BANDIT_AGENTS, *INDEX_AGENTS, "ExploreThenCommit"])
def test_the_rewards_and_the_answer_are_kept(folder, name):
    agent = opened(folder, name)
    seen = agent._seen
    truth = agent.env.unwrapped.means.ravel()
    stopped_counting = folder == "saved_v1" and name in ("SMEAE", "LUCB")  # once done
    assert seen.total == (agent.stopping_time if stopped_counting else 300)
    assert np.abs((seen.means - truth[seen.arms]) * np.sqrt(seen.counts)).max() < 0.4
    assert agent.best_entry == (1, 0)
    assert agent.learn(200).best_entry == (1, 0)


@pytest.mark.parametrize(
    ("folder", "name", "columns"),
    [
        ("saved_v1", "LowRankThompson-contextual", [4, 0, 1, 4]),
        ("saved_v2", "LowRankThompson-contextual", [4, 0, 1, 4]),
        ("saved_v1", "MOSS-contextual", [3, 0, 1, 3]),
        ("saved_v2", "MOSS-contextual", [4, 0, 2, 4]),
    ],
)
def test_a_contextual_agent_keeps_its_columns(folder, name, columns):
    agent = opened(folder, name)
    assert agent.predict(np.arange(4), deterministic=True)[0].tolist() == columns
    assert agent.learn(200).predict(np.arange(4), deterministic=True)[0].tolist() == columns

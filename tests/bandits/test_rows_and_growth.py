"""Rows that are given, columns on offer, and agents that gain rows and columns."""

import gymnasium as gym
import numpy as np
import pytest

import lowrank_agents as agents
from lowrank_envs import LowRankBandit, LowRankContextualBandit

LEARNERS = [agents.LowRankThompson, agents.UCB, agents.MOSS, agents.ThompsonSampling]
learner = pytest.mark.parametrize("make", LEARNERS)
per_row = pytest.mark.parametrize("make", [*LEARNERS, agents.Greedy, agents.RandomPlay])


def serve(agent, means, rounds, **offers):
    rows = np.arange(len(means))
    noise = np.random.default_rng(0)
    for _ in range(rounds):
        columns = agent.ask(rows=rows, **offers)
        agent.tell(columns, means[rows, columns] + noise.normal(0, 0.05, len(rows)), rows=rows)
    return agent.predict(rows, deterministic=True)[0].tolist()


@per_row
def test_asking_by_row_changes_no_mode(make):
    agent = make(shape=(3, 4), seed=0)
    agent.ask(rows=[0, 2])
    agent.tell([11], [1.0])
    arms = agent.ask(5)
    agent.tell(arms, 1.0 * (arms == 11))
    assert not agent.contextual
    assert agent.predict(np.ones(1, np.float32), deterministic=True)[0] == 11


@per_row
def test_rewards_told_by_row_give_predictions_by_row_and_still_allow_whole_entries(make, tmp_path):
    agent = make(shape=(3, 4), seed=0)
    rows, columns = np.divmod(np.arange(12).repeat(5), 4)
    agent.tell(columns, 1.0 * (columns == rows + 1), rows=rows)
    agent.tell(agent.ask(1), [0.0])
    agent.save(tmp_path / "agent")
    assert make.load(tmp_path / "agent").predict(np.arange(3), deterministic=True)[0].tolist() == [1, 2, 3]


@per_row
def test_only_columns_on_offer_are_played(make):
    agent = make(shape=(6, 5), seed=0)
    rng = np.random.default_rng(0)
    rows = np.arange(6)
    for _ in range(15):
        offers = rng.random((6, 5)) < 0.3
        offers[rows, rng.integers(5, size=6)] = True
        columns = agent.ask(rows=rows, available=offers)
        assert offers[rows, columns].all()
        agent.tell(columns, columns + rng.normal(0, 0.1, 6), rows=rows)
    assert set(agent.ask(rows=rows, available=[1, 1, 0, 0, 0])) <= {0, 1}
    assert agent.ask(rows=4, available=np.arange(5) == 2) == 2


def test_a_subset_gives_way_where_none_of_it_is_on_offer():
    agent = agents.UCB(shape=(9, 9), subset=2, seed=0)
    assert agent.ask(rows=np.arange(9), available=np.eye(9, dtype=bool)).tolist() == list(range(9))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"available": [True] * 4}, "needs rows="),
        ({"rows": [0, 1], "available": [True] * 3}, "4 booleans"),
        ({"rows": [0, 1], "available": [0, 1, 2, 3]}, "4 booleans"),
        ({"rows": [0, 1], "available": [[True] * 4, [False] * 4]}, "no column"),
    ],
)
def test_bad_offers_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        agents.LowRankThompson(shape=(3, 4)).ask(**arguments)


class OddOrEven(gym.Wrapper):
    """Offers the odd columns and the even ones in turn."""

    parity = 0

    def offer(self, info):
        self.parity = 1 - self.parity
        return info | {"action_mask": (np.arange(self.action_space.n) % 2 == self.parity).astype(np.int8)}

    def reset(self, **settings):
        observation, info = self.env.reset(**settings)
        return observation, self.offer(info)

    def step(self, action):
        assert action % 2 == self.parity
        *outcome, info = self.env.step(action)
        return *outcome, self.offer(info)


@learner
def test_learn_obeys_the_environments_mask(make):
    env = LowRankContextualBandit((4, 6))
    assert make(OddOrEven(env), seed=0).learn(200).num_timesteps == env.n_samples == 200


@learner
def test_a_new_row_and_a_new_column_are_learned_and_the_old_ones_kept(make, tmp_path):
    means = np.array([[0, 1, 0, 0], [0, 0, 1, 2], [1, 0, 0, 0]], float)
    agent = make(shape=(2, 3), seed=0)
    assert serve(agent, means[:2], 30) == [1, 2]
    agent.grow((3, 4))
    assert agent.predict(0, deterministic=True)[0] == 1
    agent.save(tmp_path / "agent")
    assert serve(make.load(tmp_path / "agent"), means, 60) == [1, 3, 0]


@learner
def test_a_grown_agent_keeps_its_best_entry_and_finds_a_better_one(make):
    means = np.outer([1, 2, 3, 4, 5, 9], [1, 3, 2, 1, 1.5])
    agent = make(LowRankBandit(means=means[:5, :4]), seed=0).learn(300).grow((6, 5))
    assert agent.best_entry in [(4, 1), (5, 1)]
    with pytest.raises(ValueError, match="no environment"):
        agent.learn(1)
    agent.set_env(LowRankBandit(means=means))
    assert agent.learn(300).best_entry == (5, 1)


def test_growth_that_cannot_be_is_refused():
    for shape in [(2, 9), (3, 4, 2)]:
        with pytest.raises(ValueError, match="must hold the old one"):
            agents.UCB(shape=(3, 4)).grow(shape)
    with pytest.raises(ValueError, match="fixed shape"):
        agents.ESTR(shape=(3, 4)).grow((4, 4))


def test_rows_and_the_published_rivals_need_a_matrix():
    with pytest.raises(ValueError, match="3 factors"):
        agents.LowRankThompson(shape=(2, 3, 4)).ask(rows=[0])
    with pytest.raises(ValueError, match="any number of factors"):
        agents.LRB(shape=(2, 3, 4))

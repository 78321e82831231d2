import numpy as np
import pytest

from lowrank_agents.rewards import kinds
from lowrank_agents.rewards.observations import Observations, state_from_sums
from lowrank_envs import LowRankBandit

SHAPE = (4, 3, 5)


def statistics(seen):
    order = np.argsort(seen.arms)
    return np.array([seen.arms, seen.counts, seen.means, seen.scatters, seen.lows, seen.highs])[:, order]


def log_of(noise="gaussian", count=200):
    env = LowRankBandit(SHAPE, 2, "mixture", noise, 0.5)
    env.reset(seed=0)
    arms = np.random.default_rng(0).integers(60, size=count)
    return arms, env.pull(arms)


def test_one_by_one_and_at_once_agree_under_a_large_offset():
    arms, rewards = log_of()
    rewards += 1e8
    weights = 1.0 + arms % 3
    seen = Observations(SHAPE)
    for part in np.array_split(np.arange(200), 30):
        seen.add(arms[part], rewards[part], weights[part])
    whole = Observations.of(SHAPE, arms, rewards, weights)
    np.testing.assert_allclose(statistics(seen), statistics(whole), rtol=0, atol=1e-5)
    own = rewards[arms == arms[0]].repeat(int(weights[0]))
    expected = [len(own), own.mean(), len(own) * own.var(), own.min(), own.max()]
    np.testing.assert_allclose(statistics(seen)[1:, whole.find(arms[:1])[0]], expected, rtol=0, atol=1e-5)
    assert seen.repeats == whole.repeats == 200 - seen.size


def test_growing_keeps_each_cell_at_its_levels():
    seen = Observations.of(SHAPE, *log_of())
    levels = seen.levels.copy()
    seen.grow((4, 5, 6))
    np.testing.assert_array_equal(
        seen.find(np.ravel_multi_index(tuple(levels), (4, 5, 6))), np.arange(seen.size)
    )
    assert seen.add(np.array([119]), np.ones(1)) == [seen.size - 1]
    with pytest.raises(ValueError, match="cannot grow"):
        seen.grow(SHAPE)


def test_leaving_a_reward_out():
    arms, rewards = log_of()
    seen = Observations.of(SHAPE, arms, rewards)
    top = rewards.argmax(keepdims=True)
    rest = seen.without(seen.find(arms[top]), rewards[top])
    expected = Observations.of(SHAPE, np.delete(arms, top), np.delete(rewards, top))
    np.testing.assert_allclose(statistics(rest)[:4], statistics(expected)[:4], atol=1e-12)
    assert (rest.total, seen.total) == (199, 200)


def test_clicks_come_back_whole_from_their_sums():
    seen = Observations.of(SHAPE, *log_of("bernoulli"))
    state = state_from_sums(SHAPE, seen.arms, seen.counts, seen.means, seen.scatter, binary=True)
    np.testing.assert_allclose(state["statistics"][:, : seen.size], statistics(seen)[1:], atol=1e-12)


@pytest.mark.parametrize(
    ("noise", "kind"),
    [("gaussian",) * 2, ("bernoulli",) * 2, ("poisson",) * 2, ("lognormal", "skewed"), ("student", "heavy")],
)
def test_repeats_alone_show_the_kind(noise, kind):
    assert (
        kinds.from_repeats(Observations.of(SHAPE, *log_of(noise, 900 if kind == "heavy" else 3000))).name
        == kind
    )

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lowrank_envs import LowRankBandit, LowRankContextualBandit


@pytest.mark.parametrize("family", ["gaussian", "mixture", "homogeneous"])
@pytest.mark.parametrize(("shape", "rank"), [((2, 5), 2), ((5, 2), 2), ((1, 4), 1), ((30, 20), 3)])
def test_families_have_their_shape_rank_and_range(family, shape, rank):
    means = LowRankBandit(shape, rank, family).means
    assert means.shape == shape and np.linalg.matrix_rank(means) == rank
    assert np.abs(means).max() <= 1 + 1e-12 and not means.flags.writeable
    assert family != "gaussian" or np.abs(means).max() == pytest.approx(1)
    assert family != "mixture" or means.min() >= 0


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (2, 2), (3, 7), (40, 60)])
@given(rank=st.integers(1, 3), gap=st.floats(1e-3, 5), seed=st.integers(0, 99))
def test_a_planted_gap_is_exact_and_keeps_the_rank(shape, rank, gap, seed):
    rank = min(rank, *shape)
    means = LowRankBandit(shape, rank, "homogeneous", gap=gap, instance_seed=seed).means
    second, best = np.sort(means, axis=None)[-2:]
    assert best - second == pytest.approx(gap) and np.linalg.matrix_rank(means) == rank


@pytest.mark.parametrize(
    ("noise", "law"),
    [("gaussian", stats.norm(0.3, 2)), ("uniform", stats.uniform(0.3 - 12**0.5, 2 * 12**0.5))],
)
def test_noise_has_its_law(noise, law):
    env = LowRankBandit(means=[[0.3]], noise=noise, noise_std=2)
    env.reset(seed=0)
    rewards = env.pull(np.zeros(20_000, int))
    assert stats.kstest(rewards, law.cdf).pvalue > 0.01
    assert stats.kstest(1.1 * rewards, law.cdf).pvalue < 1e-4


def test_bernoulli_rewards_have_their_means():
    env = LowRankBandit(means=[[0, 0.3, 1]], noise="bernoulli")
    env.reset(seed=0)
    rewards = env.pull(np.tile([0, 1, 2], (20_000, 1)))
    assert set(rewards.flat) == {0, 1} and rewards.mean(axis=0) == pytest.approx([0, 0.3, 1], abs=0.01)


@pytest.mark.parametrize("noise", ["gaussian", "uniform", "bernoulli"])
def test_step_pull_and_lanes_give_the_same_rewards_and_counts(noise):
    settings = {"shape": (3, 5), "family": "mixture", "noise": noise}
    stepped, pulled = LowRankBandit(**settings), LowRankBandit(**settings)
    lanes = gym.make_vec("LowRankBandit-v0", 15, **settings)
    for env in (stepped, pulled, lanes):
        env.reset(seed=0)
    arms = np.arange(15, dtype=np.uint8)
    _, rewards, _, _, infos = zip(*map(stepped.step, arms), strict=True)
    assert list(rewards) == pulled.pull(arms).tolist() == lanes.step(arms)[1].tolist()
    regret = (stepped.means.max() - stepped.means).sum()
    assert [infos[-1]["regret"], stepped.regret, pulled.regret, lanes.regret] == pytest.approx([regret] * 4)
    assert stepped.n_samples == pulled.n_samples == lanes.n_samples == 15


@pytest.mark.parametrize("shape", [(5, 2), (1100, 1000)], ids=["table", "factors"])
def test_the_best_arm_has_no_regret_and_actions_are_row_major(shape):
    env = LowRankBandit(shape, noise_std=10)
    env.reset(seed=0)
    env.pull([env.means.argmax()] * 100), env.step(env.means.argmax())
    assert env.regret == 0
    quiet = LowRankBandit(shape, noise_std=0)
    assert quiet.pull([3 * shape[1] + 1]) == pytest.approx(quiet.means[3, 1])


def test_contextual_rows_are_uniform_and_regret_is_within_the_row():
    env = LowRankContextualBandit(means=[[0, 1], [10, 7], [5, 5]], noise_std=0)
    rows = [env.reset(seed=0)[0]]
    for _ in range(3000):
        row, reward, *_ = env.step(0)
        assert reward == env.means[rows[-1], 0]
        rows.append(row)
    assert env.regret == rows[:-1].count(0)
    for drawn in (rows, env.draw_rows(3000)):
        assert stats.chisquare(np.bincount(drawn)).pvalue > 0.01
    assert env.pull(np.int8([1, 1]), [1, 2]).tolist() == [7, 5] and env.regret == rows[:-1].count(0) + 3


def test_own_matrix_keeps_labels_and_fills_blanks(tmp_path):
    frame = pd.DataFrame([[1, 2], [np.nan, 4], [5, 6]], index=["a", "b", "c"], columns=["x", "y"])
    frame.to_csv(tmp_path / "means.csv")
    for means in (frame, tmp_path / "means.csv"):
        with pytest.warns(UserWarning, match="1 blank"):
            env = LowRankBandit(means=means)
        assert (env.row_labels, env.col_labels, env.means[1, 0]) == (("a", "b", "c"), ("x", "y"), 3)


def test_own_matrix_is_copied():
    means = np.ones((2, 2))
    env = LowRankBandit(means=means)
    means[:] = 0
    assert env.means.min() == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rank": 41}, "rank"),
        ({"shape": (0, 3)}, "rows"),
        ({"family": "cubic"}, "unknown family"),
        ({"noise": "bernoulli"}, r"means in \[0, 1\]"),
        ({"noise_std": -1}, "noise_std"),
        ({"gap": 0.1}, "homogeneous"),
        ({"means": [[1, np.inf]]}, "finite"),
        ({"means": [[1, np.nan]]}, "wholly blank"),
        ({"means": [1, 2]}, "matrix"),
        ({"shape": (10**6, 10**6)}, "8,000 GB"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        LowRankBandit(**settings)


def test_a_refused_pull_changes_nothing():
    env = LowRankBandit()
    with pytest.raises(ValueError, match="-1 at position 1"):
        env.pull([0, -1])
    assert (env.n_samples, env.regret) == (0, 0)

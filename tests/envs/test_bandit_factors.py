import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from lowrank_envs import LowRankBandit, LowRankContextualBandit


@pytest.mark.parametrize("family", ["gaussian", "mixture", "homogeneous"])
@pytest.mark.parametrize("shape", [(7,), (4, 3, 15, 22)])
def test_an_arm_is_the_raveled_entry_of_a_grid_of_low_rank(shape, family):
    env = gym.make("LowRankBandit-v0", shape=shape, family=family, noise_std=0, render_mode="rgb_array")
    env.reset(seed=0)
    means = env.unwrapped.means
    entry = tuple(size - 2 for size in shape)
    assert env.step(np.ravel_multi_index(entry, shape))[1] == means[entry]
    assert env.unwrapped.best_mean == means.max() <= 1
    assert env.render().ndim == 3
    for factor, size in enumerate(shape):
        assert np.linalg.matrix_rank(np.moveaxis(means, factor, 0).reshape(size, -1)) == min(2, len(shape))
    np.testing.assert_array_equal(LowRankBandit(means=means[None, None]).means[0, 0], means)


@pytest.mark.parametrize("shape", [(9,), (5, 4, 6), (2, 1, 2, 2)])
def test_a_gap_is_planted_in_any_number_of_factors(shape):
    means = LowRankBandit(shape, 2, "homogeneous", gap=0.2).means
    assert np.diff(np.sort(means.ravel()))[-1] == pytest.approx(0.2)


def test_a_large_grid_is_never_built(monkeypatch):
    monkeypatch.setenv("LOWRANK_MEMORY_GB", "0.01")
    env = LowRankBandit((10,) * 7, 3, "mixture")
    assert env.pull([10**7 - 1]).size > 0
    with pytest.raises(ValueError, match="GB"):
        _ = env.means


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("student", stats.t(3, 0.4, 0.5 / np.sqrt(3))),
        ("lognormal", stats.lognorm(0.5, scale=0.4 * np.exp(-0.125))),
        ("poisson", stats.poisson(0.4)),
    ],
)
def test_noise_keeps_the_mean_and_has_its_law(noise, law):
    env = LowRankBandit(means=[[0.4]], noise=noise, noise_std=0.5)
    env.reset(seed=0)
    rewards = env.pull(np.zeros(20_000, int))
    points = law.ppf([0.01, 0.3, 0.7, 0.99])
    assert law.mean() == pytest.approx(0.4)
    np.testing.assert_allclose(np.mean(rewards[:, None] <= points, axis=0), law.cdf(points), atol=0.01)
    assert np.abs(np.mean(1.2 * rewards[:, None] <= points, axis=0) - law.cdf(points)).max() > 0.01
    env.reset(seed=0)
    assert [env.step(0)[1] for _ in range(20)] == rewards[:20].tolist()


def test_refusals():
    with pytest.raises(ValueError, match="Poisson noise needs means"):
        LowRankBandit(noise="poisson")
    with pytest.raises(ValueError, match="pair"):
        LowRankContextualBandit((3, 4, 5))
    with pytest.raises(ValueError, match="limit"):
        LowRankBandit((10,) * 12)
    with pytest.raises(ValueError, match="shape"):
        LowRankBandit(())

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from lowrank_agents import estimate_rewards, max_entry_error
from lowrank_agents.rewards.estimators import estimate_observations
from lowrank_agents.rewards.observations import Observations
from lowrank_envs import LowRankBandit
from lowrank_envs.support import progress, threads

METHODS = ["refined", "spectral"]


def log_of(means, count, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    rows, cols = (rng.integers(size, size=count) for size in means.shape)
    return rows, cols, means[rows, cols] + noise * rng.standard_normal(count)


def coverage(estimate, means, scale=1.0):
    return np.mean(
        np.abs(estimate.to_dense() - means) <= 1.96 * scale * estimate.stderr(*np.indices(means.shape))
    )


@pytest.mark.parametrize("shape", [(12, 9), (90, 120)])
def test_spectral_is_the_papers_formula(shape):
    rows, cols, rewards = log_of(LowRankBandit(shape).means, 20_000)
    raw = np.zeros(shape)
    np.add.at(raw, (rows, cols), rewards * raw.size / len(rewards))
    u, s, vt = np.linalg.svd(raw)
    estimate = estimate_rewards(rows, cols, rewards, shape, rank=2, method="spectral")
    np.testing.assert_allclose(estimate.to_dense(), u[:, :2] * s[:2] @ vt[:2], atol=1e-8)
    np.testing.assert_allclose(estimate.singular_values, s[:2])


@pytest.mark.parametrize("family", ["gaussian", "mixture"])
def test_default_finds_rank_and_noise_and_its_intervals_cover(family):
    means = LowRankBandit((120, 100), 3, family).means
    log = log_of(means, 30_000)
    estimate = estimate_rewards(*log, means.shape)
    assert (estimate.rank, estimate.residual_std, estimate.has_signal) == (3, 0, True)
    assert estimate.noise_std == pytest.approx(0.1, rel=0.03)
    assert 0.93 < coverage(estimate, means) < 0.97
    assert not 0.93 < coverage(estimate, means, scale=0.8) < 0.97  # a planted error
    papers = estimate_rewards(*log, means.shape, method="spectral")
    assert papers.rank == 3
    assert max_entry_error(papers, means) > 2.5 * max_entry_error(estimate, means)
    np.testing.assert_allclose(estimate.left * estimate.singular_values @ estimate.right.T, means, atol=0.12)


def test_a_matrix_that_is_not_low_rank_is_learned_all_the_same():
    means = np.random.default_rng(1).standard_normal((30, 40))
    estimate = estimate_rewards(*log_of(means, 120_000, noise=0.5), means.shape, rank=2)
    assert max_entry_error(estimate, means) < 0.25
    assert 0.93 < coverage(estimate, means) < 0.97
    np.testing.assert_allclose(estimate.predict(*np.indices(means.shape)), estimate.to_dense())
    np.testing.assert_allclose(estimate.singular_values, np.linalg.svd(estimate.to_dense())[1][:2])


def test_one_spike_is_kept_although_the_rank_is_given():
    means = LowRankBandit((30, 30)).means.copy()
    means[3, 4] = 3
    estimate = estimate_rewards(*log_of(means, 50_000), means.shape, rank=2)
    assert estimate.best_entry == (3, 4)
    assert estimate.predict(3, 4) == pytest.approx(3, abs=0.2)


def test_uneven_sampling_does_not_bias_the_default():
    means = LowRankBandit().means
    rows, cols, rewards = log_of(means, 60_000)
    kept = (rows < 5) | (np.arange(len(rows)) < 4000)
    assert max_entry_error(estimate_rewards(rows[kept], cols[kept], rewards[kept], means.shape), means) < 0.15


def test_one_sample_gives_no_confidence():
    assert estimate_rewards([0], [0], [2.0], (3, 3)).stderr(1, 1) == np.inf


def test_a_row_never_seen_has_a_wide_error():
    rows, cols, rewards = log_of(LowRankBandit().means, 10_000)
    estimate = estimate_rewards(rows, cols, rewards, (41, 60))
    assert estimate.stderr(40, np.arange(60)).mean() > 5 * estimate.stderr(0, np.arange(60)).mean()


@pytest.mark.parametrize("seed", range(3))
def test_rare_clicks_at_random_are_no_signal(seed):
    rows, cols, _ = log_of(np.zeros((150, 80)), 10_000, seed=seed)
    clicks = np.random.default_rng([seed, 1]).random(10_000) < 0.005
    assert not estimate_rewards(rows, cols, clicks).has_signal
    assert estimate_rewards(rows, cols, clicks | ((rows < 30) & (cols < 20))).has_signal


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(2, 5), (5, 2), (1, 4), (1, 1), (70, 80)])
def test_small_zero_and_full_rank(shape, method):
    means = np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)
    rows, cols = np.indices(shape).reshape(2, -1).repeat(3, axis=1)
    estimate = estimate_rewards(rows, cols, means[rows, cols], shape, rank=min(shape), method=method)
    np.testing.assert_allclose(estimate.to_dense(), means, atol=1e-4)
    assert estimate.left.shape == (shape[0], min(shape))
    assert (np.diff(estimate.singular_values) <= 0).all()
    for rank in (None, 1):
        assert not estimate_rewards(rows, cols, 0 * rows, shape, rank=rank, method=method).to_dense().any()


@given(st.integers(0, 1000), st.sampled_from(METHODS))
def test_relabelling_permutes_the_estimate(seed, method):
    rows, cols, rewards = log_of(LowRankBandit((12, 15), instance_seed=seed).means, 1500, seed=seed)
    p, q = np.random.default_rng(seed).permutation(12), np.random.default_rng(seed).permutation(15)
    before = estimate_rewards(rows, cols, rewards, (12, 15), method=method).to_dense()
    after = estimate_rewards(p[rows], q[cols], rewards, (12, 15), method=method).to_dense()
    np.testing.assert_allclose(after[np.ix_(p, q)], before, atol=1e-7)


@given(st.integers(0, 1000), st.floats(-1e6, 1e6), st.sampled_from([-3.0, 1e-2, 100.0, 1e9]))
def test_shifting_and_scaling_rewards_shifts_and_scales_the_estimate(seed, shift, scale):
    rows, cols, rewards = log_of(LowRankBandit((12, 15), instance_seed=seed).means, 1500, seed=seed)
    before, after = (estimate_rewards(rows, cols, values) for values in (rewards, shift + scale * rewards))
    np.testing.assert_allclose((after.to_dense() - shift) / scale, before.to_dense(), atol=2e-3)
    np.testing.assert_allclose(after.stderr(rows, cols) / abs(scale), before.stderr(rows, cols), rtol=0.05)


@pytest.mark.parametrize(
    "convert", [np.int8, np.uint8, np.float32, lambda values: values.tolist(), pd.Series]
)
def test_narrow_integers_and_lists_are_indices(convert):
    rows, cols, rewards = log_of(LowRankBandit((100, 120)).means, 5000)
    estimate = estimate_rewards(convert(rows), convert(cols), rewards, (100, 120), rank=2)
    expected = estimate_rewards(rows, cols, rewards, (100, 120), rank=2).predict(rows, cols)
    np.testing.assert_array_equal(estimate.predict(convert(rows), convert(cols)), expected)


def test_labelled_columns():
    log = pd.DataFrame(
        {"base": ["007", "NA"] * 20, "ligand": pd.Categorical([5, 5, 9, 9] * 10), "y": [1, 2, 3, 4] * 10}
    )
    estimate = estimate_rewards(log.base, log.ligand, log.y)
    assert (estimate.row_labels, estimate.col_labels) == (("007", "NA"), (5, 9))
    np.testing.assert_allclose(estimate.predict(log.base, log.ligand), log.y, atol=1e-4)
    assert estimate.predict("x", 5) == pytest.approx(1.5, abs=1e-4)
    assert estimate.stderr("x", 5) > 0.4


def test_masked_samples_are_left_out():
    rows, cols, rewards = log_of(LowRankBandit((12, 15)).means, 600)
    hidden = np.arange(600) % 5 == 0
    expected = estimate_rewards(rows[~hidden], cols[~hidden], rewards[~hidden]).to_dense()
    masked = np.ma.array(np.where(hidden, 9.0, rewards), mask=hidden)
    np.testing.assert_array_equal(estimate_rewards(pd.Series(rows), list(cols), masked).to_dense(), expected)
    masked = np.ma.array(np.where(hidden, -1, rows), mask=hidden)
    np.testing.assert_array_equal(estimate_rewards(masked, cols, rewards).to_dense(), expected)


@pytest.mark.parametrize(
    "names",
    [
        10**12 + 7 * np.arange(13),
        pd.date_range("2024-01-01", periods=13).to_numpy(),
        pd.Categorical(list("abcdefghijklm")),
        np.arange(13),
    ],
)
def test_ids_dates_and_levels_never_seen(names):
    means = LowRankBandit((12, 15)).means
    rows, cols, rewards = log_of(means, 1500)
    estimate = estimate_rewards(names[rows], cols, rewards)
    expected = estimate_rewards(rows, cols, rewards).predict(rows, cols)
    np.testing.assert_allclose(estimate.predict(names[rows], cols), expected, atol=1e-6)
    wide = estimate.stderr(names[12], np.arange(15))
    np.testing.assert_allclose(wide, means.std(axis=0), atol=0.06)
    assert estimate.stderr(names[12], 15) == pytest.approx(means.std(), rel=0.2)


def test_a_position_past_a_given_shape_is_refused():
    with pytest.raises(ValueError, match="rows must be in the range 0 to 2"):
        estimate_rewards([0, 1], [0, 1], [1, 2], (3, 4)).predict(3, 0)


def test_weights_count_as_that_many_results():
    rng = np.random.default_rng(0)
    rates = LowRankBandit((12, 15), family="mixture").means
    rows, cols = np.indices(rates.shape).reshape(2, -1)
    views = rng.integers(1, 60, rates.size)
    clicks = rng.binomial(views, rates.ravel())
    table = np.tile(rows, 2), np.tile(cols, 2), np.repeat([1, 0], rates.size)
    counts = np.append(clicks, views - clicks)
    expected = estimate_rewards(*(column.repeat(counts) for column in table))
    np.testing.assert_allclose(estimate_rewards(*table, weights=counts).to_dense(), expected.to_dense())
    from_means = estimate_rewards(rows, cols, clicks / views, weights=views)
    assert from_means.noise_std == pytest.approx(expected.noise_std, rel=0.25)
    assert max_entry_error(from_means, rates) < max_entry_error(
        estimate_rewards(rows, cols, clicks / views), rates
    )


def test_a_measured_entry_moves_toward_its_measurement():
    measured = np.array([[40, 12], [21, 6]])
    estimate = estimate_rewards(*np.indices((2, 2)), measured)
    assert (np.abs(estimate.to_dense() - measured) < 0.7 * np.abs(measured.mean() - measured))[
        [0, 0, 1], [0, 1, 1]
    ].all()
    low, high = estimate.interval(*np.indices((2, 2)))
    assert ((low < measured) & (measured < high)).all()


def test_an_interval_has_the_level_asked_for():
    estimate = estimate_rewards(*log_of(LowRankBandit((12, 15)).means, 600))
    low, high = estimate.interval(3, 4, 0.6827)
    assert (high - low) / 2 == pytest.approx(estimate.stderr(3, 4), rel=1e-3)
    with pytest.raises(ValueError, match="level"):
        estimate.interval(3, 4, level=95)


def test_a_large_fit_is_the_same_on_any_number_of_threads(monkeypatch):
    means = LowRankBandit((900, 800), 3).means
    log = log_of(means, 200_000)
    found = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "allowed_threads", lambda count=count: count)
        found.append(estimate_rewards(*log))
    np.testing.assert_array_equal(found[0].to_dense(), found[1].to_dense())
    assert found[0].rank == 3
    assert 0.93 < coverage(found[0], means) < 0.97


def test_thread_limits_are_obeyed(monkeypatch):
    with threadpool_limits(2):
        monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
        assert threads.allowed_threads() == 1
    monkeypatch.delenv("NUMBA_NUM_THREADS")
    with threadpool_limits(1):
        assert threads.allowed_threads() == 1


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_fit_shows_progress_in_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    estimate_rewards(*log_of(LowRankBandit((12, 15)).means, 600))
    assert ("Fitting the rewards" in capsys.readouterr().err) == terminal


@pytest.mark.parametrize("shape", [(30,), (12, 10, 8), (4, 3, 9, 8)])
def test_any_number_of_factors(shape):
    env = LowRankBandit(shape, noise_std=0.05)
    env.reset(seed=0)
    arms = np.random.default_rng(0).integers(env.action_space.n, size=700)
    estimate = estimate_observations(Observations.of(shape, arms, env.pull(arms)))
    assert np.std(estimate.to_dense() - env.means) < 0.02
    assert estimate.best_entry == np.unravel_index(env.means.argmax(), shape)
    np.testing.assert_allclose(estimate.predict(*np.indices(shape)), estimate.to_dense(), atol=1e-12)
    assert coverage(estimate, env.means) > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_a_huge_matrix_is_never_built(method):
    rng = np.random.default_rng(0)
    log = *rng.integers(50_000, size=(2, 2000)), rng.random(2000)
    tracemalloc.start()
    estimate = estimate_rewards(*log, (50_000, 50_000), rank=1, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8
    assert np.isfinite(estimate.stderr(*log[:2])).all()
    with pytest.raises(ValueError, match=r"20\.0 GB"):
        estimate.to_dense()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": [0, 3]}, "rows must be in the range 0 to 2"),
        ({"cols": [-1, 0]}, "cols must be in the range"),
        ({"rows": [0.5, 1]}, "whole numbers"),
        ({"rewards": [1, np.nan]}, "NaN"),
        ({"rewards": [1]}, "lengths"),
        ({"rows": [], "cols": [], "rewards": []}, "no samples"),
        ({"rank": 4}, "rank of a 3 x 4 matrix"),
        ({"rank": 0}, "rank"),
        ({"rewards": pd.array([1, None], dtype="Float64")}, "NaN"),
        ({"rows": pd.array([1, None], dtype="Int64")}, "1 missing"),
        ({"noise": "cauchy"}, "unknown noise"),
        ({"noise": "poisson", "rewards": [-1, 1]}, "one sign"),
        ({"noise": "poisson", "method": "spectral"}, "paper"),
        ({"bounds": (1, 0)}, "low below high"),
        ({"bounds": 1}, "a pair"),
        ({"weights": [1, -1]}, "weights"),
        ({"weights": [1, 0.5]}, "weights must be whole"),
        ({"weights": [1]}, "lengths"),
        ({"weights": [0, 0]}, "no samples"),
        ({"method": "svd"}, "unknown method"),
        ({"shape": (10**10, 10**10)}, "GB"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        estimate_rewards(**{"rows": [0, 1], "cols": [0, 1], "rewards": [1, 2], "shape": (3, 4)} | change)


@pytest.mark.parametrize("seed", range(6))
def test_exact_low_rank_is_recovered_from_a_fifth_of_the_entries(seed):
    rng = np.random.default_rng(seed)
    means = rng.dirichlet(np.ones(4), 200) @ rng.random((4, 40))
    rows, cols = np.divmod(rng.permutation(means.size)[:1600], 40)
    estimate = estimate_rewards(rows, cols, means[rows, cols], means.shape, noise="gaussian")
    assert np.median(np.abs(estimate.to_dense() - means)) < 1e-3 * means.std()


def test_a_large_sparse_matrix_gets_no_component_of_noise():
    rng = np.random.default_rng(0)
    means = rng.standard_normal((400, 2)) @ rng.standard_normal((2, 400))
    log = log_of(means, 16_000, noise=1)
    errors = [np.std(estimate_rewards(*log, rank=rank).to_dense() - means) for rank in (None, 2)]
    assert errors[0] < 1.005 * errors[1]


@pytest.mark.parametrize("noise", [None, "gaussian"])
@pytest.mark.parametrize("seed", range(3))
def test_a_thin_sample_of_an_exact_matrix_is_completed_though_some_rows_are_interpolated(seed, noise):
    """A few of the 200 rows have no more entries than parameters. An additive fit has the error 1."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 40))
    arms = rng.choice(means.size, 1500, replace=False)
    estimate = estimate_rewards(*np.divmod(arms, 40), means.flat[arms], means.shape, noise=noise)
    assert estimate.method == "low rank"
    assert np.std(estimate.to_dense() - means) < 0.3 * means.std()

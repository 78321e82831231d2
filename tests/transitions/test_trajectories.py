"""Data as users hold it, ends of journeys, weights, lags and timescales."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from lowrank_agents import estimate_chain, estimate_transitions
from lowrank_agents.transitions.chains import long_run

JOURNEYS = [["home", "cart", "bought"], ["home", "home", "cart", "home"], ["cart", "bought"]] * 5


def diffusion(n, seed):
    """A slow walk on a ring of 30 places, seen through 4 noisy states at each."""
    rng = np.random.default_rng(seed)
    return np.floor(np.cumsum(rng.normal(0, 0.25, n))).astype(int) % 30 * 4 + rng.integers(4, size=n)


def two_blocks(size, n, leaving, seed=0):
    rng = np.random.default_rng(seed)
    return np.cumsum(rng.random(n) < leaving) % 2 * (size // 2) + rng.integers(size // 2, size=n)


@pytest.mark.parametrize(
    "broken",
    [
        [0, 1, np.nan, 2, 0],
        [0, 1, None, 2, 0],
        np.ma.masked_equal([0, 1, 7, 2, 0], 7),
        np.ma.masked_equal([[0, 1, -9], [2, 0, -9]], -9),
        pd.Series([0, 1, pd.NA, 2, 0], dtype="Int64"),
        pd.Series(["a", "b", pd.NA, "c", "a"], dtype="string"),
        pd.Series(["a", "b", None, "c", "a"], dtype="category"),
        pd.DataFrame({"state": [0, 1, np.nan, 2, 0]}),
        pd.Series([[0, 1], np.nan, [], [2, 0]], index=list("wxyz")),
        pd.Series(list("abca")).groupby([5, 5, 9, 9]).apply(list),
        pd.Series(list("abca")).groupby([5, 5, 9, 9]),
        {"ann": np.array([0, 1]), "bo": (2, 0)},
        np.array(["2024-01-01", "2024-01-02", "NaT", "2024-01-03", "2024-01-01"], "datetime64[D]"),
        [[10**15 + 1, 10**15 + 2], [10**15 + 3, 10**15 + 1]],
    ],
)
def test_no_transition_crosses_a_break(broken):
    np.testing.assert_array_equal(estimate_chain(broken).counts.toarray(), [[0, 1, 0], [0, 0, 0], [1, 0, 0]])


def test_a_lag_does_not_jump_a_break():
    assert estimate_chain([0, np.nan, 1, 2, 0], lag=2).counts.toarray().tolist() == [
        [0] * 3,
        [1, 0, 0],
        [0] * 3,
    ]


def test_pairs_with_a_missing_state_are_left_out():
    estimate = estimate_transitions([0, np.nan, 1], np.ma.masked_equal([1, 1, 5], 5), weights=[2, 3, 4])
    assert estimate.counts.toarray().tolist() == [[0, 2], [0, 0]]


def test_a_state_never_seen_gets_a_wide_estimate():
    path = np.array(list("abc"))[np.random.default_rng(0).integers(3, size=300)]
    estimate = estimate_chain(pd.Categorical(path, categories=list("dcba")))
    assert estimate.labels == tuple("dcba")
    assert estimate.ends == ()
    for origin in ("d", "never declared"):
        np.testing.assert_allclose(estimate.predict(origin, list("abc")), 1 / 3, atol=0.07)
        assert 0 < estimate.predict("a", origin) < 0.02


@pytest.mark.parametrize("method", ["refined", "counts"])
def test_an_end_is_reported_and_has_no_onward_moves(method):
    pairs = pd.Series([pair for path in JOURNEYS for pair in pairwise(path)]).value_counts()
    by_pairs = estimate_transitions(*np.transpose(list(pairs.index)), method=method, weights=pairs)
    for estimate in (estimate_chain(JOURNEYS, method=method), by_pairs):
        assert estimate.ends == ("bought",)
        assert estimate.predict("bought", ["bought", "home", "cart"]).tolist() == [1, 0, 0]
        np.testing.assert_allclose(estimate.to_dense().sum(axis=1), 1)
        np.testing.assert_allclose(estimate.stationary(), estimate.is_end, atol=1e-9)


def test_a_journey_stays_in_its_end_over_a_lag():
    estimate = estimate_chain([[0, 1, 2]] * 9, lag=5, method="counts")
    assert estimate.to_dense().tolist() == [[0, 0, 1]] * 3


def test_two_ends_have_no_single_law():
    estimate = estimate_chain([["home", "bought"], ["home", "left"]] * 9)
    assert estimate.ends == ("bought", "left")
    with pytest.raises(ValueError, match=r"'(bought|left)' and '(bought|left)'"):
        estimate.stationary()


def test_states_not_left_by_chance_are_no_ends():
    rng = np.random.default_rng(0)
    assert estimate_chain([0, 1, 0, 1, 2]).ends == ()
    assert estimate_transitions(*rng.integers(500, size=(2, 1000)), method="counts").ends == ()
    origins = rng.choice(200, 5000, p=rng.dirichlet(np.full(200, 0.3)))  # many are reached, few are left
    assert estimate_transitions(origins, rng.integers(200, size=5000), method="counts").ends == ()


@pytest.mark.parametrize("method", ["refined", "spectral", "counts"])
def test_weights_are_counts(method):
    path = two_blocks(12, 2000, 0.2)
    table = pd.DataFrame({"from": path[:-1], "to": path[1:]}).value_counts(sort=False).reset_index()
    repeated = table.loc[table.index.repeat(table["count"])]
    plain = estimate_transitions(repeated["from"], repeated["to"], method=method)
    weighted = estimate_transitions(table["from"], table["to"], method=method, weights=table["count"])
    np.testing.assert_allclose(weighted.to_dense(), plain.to_dense(), atol=1e-9)
    np.testing.assert_array_equal(weighted.visits, plain.visits)
    shares = estimate_transitions(
        repeated["from"], repeated["to"], method=method, weights=np.full(1999, 1 / 1999)
    )
    np.testing.assert_allclose(shares.to_dense(), plain.to_dense(), atol=1e-4)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, -1], "each weight"),
        ([1, np.nan], "finite"),
        ([1], "lengths"),
        ([0, 0], "no transitions"),
        (np.ma.masked_equal([1, 2], 2), "masked"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(ValueError, match=cause):
        estimate_transitions([0, 1], [1, 0], weights=weights)


def test_repeating_each_state_for_a_lag_changes_nothing():
    path = two_blocks(80, 1500, 0.2)
    stretched = estimate_chain(np.repeat(path, 10), lag=10)
    np.testing.assert_allclose(stretched.to_dense(), estimate_chain(path).to_dense(), atol=1e-6)
    np.testing.assert_allclose(stretched.timescales(1), 10 * estimate_chain(path).timescales(1), rtol=1e-5)


def test_repeats_count_once_wherever_the_trajectory_starts():
    path = two_blocks(80, 1500, 0.2)
    test = two_blocks(80, 20_000, 0.2, seed=1)
    chains = estimate_chain(np.repeat(path, 10)[3:], lag=10), estimate_chain(path)
    shifted, plain = (chain.log_loss(test[:-1], test[1:]) for chain in chains)
    assert shifted < plain + 0.02


@pytest.mark.parametrize(("n", "lag"), [(3000, 20), (20_000, 50)])
def test_a_lag_beats_subsampling(n, lag):
    test = diffusion(100_000, 99)
    path = diffusion(n, 0)
    overlapping = estimate_chain(path, 120, lag=lag).log_loss(test[:-lag], test[lag:])
    assert overlapping < estimate_chain(path[::lag], 120).log_loss(test[:-lag], test[lag:]) - 0.1


@pytest.mark.parametrize("largest_dense", [1000, 10])
@pytest.mark.parametrize("method", ["refined", "counts"])
def test_timescales_are_deeptimes(method, largest_dense, monkeypatch):
    markov = pytest.importorskip("deeptime.markov")
    monkeypatch.setattr(long_run, "_LARGEST_DENSE", largest_dense)
    path = np.append(diffusion(30_000, 0), [120] * 9)  # it stops in a state of its own
    counts = markov.TransitionCountEstimator(5, "sliding").fit_fetch(path).submodel_largest()
    moduli = np.abs(markov.msm.MaximumLikelihoodMSM(reversible=False).fit_fetch(counts).eigenvalues(5))
    np.testing.assert_allclose(
        estimate_chain(path, lag=5, method=method).timescales(4), -5 / np.log(moduli[1:])
    )


@pytest.mark.parametrize("method", ["refined", "spectral", "counts"])
@pytest.mark.parametrize("leaving", [0.01, 0.35])
def test_the_slowest_timescale_is_the_true_one(method, leaving):
    estimate = estimate_chain(two_blocks(40, 40_000, leaving), method=method)
    assert estimate.timescales(3)[0] == pytest.approx(-1 / np.log(1 - 2 * leaving), rel=0.15)
    assert len(estimate.timescales(100)) == 39


def test_a_process_that_never_decays_takes_for_ever():
    assert estimate_chain(np.arange(600) % 2).timescales(1).tolist() == [np.inf]
    assert estimate_chain([[0, 1, 1, 0] * 50, [2, 3, 3, 2] * 50]).timescales(1).tolist() == [np.inf]

"""What a campaign learns from its results."""

import math

import numpy as np
import pandas as pd
import pytest

from lowrank_agents import Campaign
from lowrank_agents.campaign.acquisition import KrigingBeliever
from lowrank_agents.rewards.gaussian_process.kriging import Kriging


def grid(*shape):
    """Text levels for a shape, and every combination in the order of ``ravel``."""
    levels = {f"f{at}": [f"l{level}" for level in range(size)] for at, size in enumerate(shape)}
    return levels, pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)


def codes(frame):
    return tuple(frame[name].str[1:].astype(int).to_numpy() for name in frame if name.startswith("f"))


def told(values, size, rng, noise=0.0, **settings):
    levels, combinations = grid(*values.shape)
    campaign = Campaign(levels, seed=0, **settings)
    tried = combinations.sample(size, random_state=rng, replace=size > values.size)
    campaign.tell(tried, values[codes(tried)] + rng.normal(0, noise, size))
    return campaign, combinations


@pytest.mark.parametrize(("sign", "expected"), [(1, True), (-1, False)])
def test_it_reaches_the_top_percent_in_a_third_of_the_random_runs_unless_told_the_wrong_way(sign, expected):
    reached = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        values = np.einsum("ak,bk,ck,dk->abcd", *(rng.gamma(2, size=(size, 2)) for size in (8, 6, 5, 4)))
        campaign = Campaign(grid(*values.shape)[0], minimise=True, seed=seed)
        for _ in range(6):
            batch = campaign.ask(5)
            campaign.tell(batch, -sign * values[codes(batch)])
        reached += values[codes(campaign.results)].max() >= np.quantile(values, 0.99)
    assert (reached >= 5) == expected


def test_units_do_not_matter():
    values = np.random.default_rng(0).normal(size=(6, 1, 1)) + np.random.default_rng(1).normal(size=(5, 4))
    batches = [told(scale * values, 15, np.random.default_rng(0))[0].ask(5) for scale in (1, 1e-9, 1e12)]
    for batch, scale in zip(batches[1:], (1e-9, 1e12), strict=True):
        assert np.array_equal(codes(batch), codes(batches[0]))
        assert batch["high"].to_numpy() / scale == pytest.approx(batches[0]["high"].to_numpy(), rel=1e-4)


def test_numeric_levels_use_their_order_however_they_are_listed():
    heats = np.random.default_rng(0).permutation(np.arange(20, 170, 10))
    errors = []
    for levels in (heats.tolist(), [f"at {heat}" for heat in heats]):
        table = pd.DataFrame({"heat": levels * 2, "base": ["a"] * 15 + ["b"] * 15})
        truth = np.tile(-((heats - 100) ** 2) / 100, 2) + 5 * (table["base"] == "a")
        tried = np.tile(heats % 20 == 0, 2)
        campaign = Campaign(table)
        campaign.tell(table[tried], truth[tried])
        errors.append(np.abs(campaign.predict(table)["estimate"] - truth)[~tried].mean())
    assert errors[0] < errors[1] / 4


def test_descriptors_speak_of_untried_levels_and_do_no_harm_as_noise():
    errors = np.zeros(3)
    levels, combinations = grid(40, 4)
    untried = codes(combinations)[0] >= 25
    for seed in range(12):
        rng = np.random.default_rng(seed)
        telling, noise = rng.normal(size=(2, 40, 6))
        truth = (2 * telling[:, :1] + rng.normal(size=4)).ravel()
        tried = combinations[~untried].sample(60, random_state=rng)
        results = truth[tried.index] + rng.normal(0, 0.3, 60)
        for at, table in enumerate((None, telling, noise)):
            features = None if table is None else pd.DataFrame(table).assign(f0=levels["f0"])
            campaign = Campaign(levels, features=features)
            campaign.tell(tried, results)
            errors[at] += np.sqrt(np.mean((campaign.predict(combinations)["estimate"] - truth)[untried] ** 2))
    assert errors[1] < errors[0] / 3
    assert errors[2] < errors[0] * 1.1


def test_assumed_runs_narrow_the_variances_as_real_ones_would():
    rng = np.random.default_rng(0)
    campaign, combinations = told(rng.normal(size=(4, 4, 3)), 12, rng)
    mode = campaign.surface.process.mode
    entries = campaign.space.entries(combinations)
    new = np.setdiff1d(np.arange(48), campaign.objective.seen.arms)[:3]
    believer = KrigingBeliever(mode, entries, 3)
    for place in new:
        believer.assume(place)
    more = mode.data._replace(
        entries=np.vstack([mode.data.entries, entries[new]]), values=rng.normal(size=15), counts=np.ones(15)
    )
    exact = Kriging(mode.kernel, mode.hyper, more).moments(entries).variance
    assert believer.variance == pytest.approx(exact)


@pytest.mark.parametrize(("shape", "size"), [((20, 20), 250), ((9, 9, 9), 400)])
def test_loadings_are_fitted_and_followed_once_they_predict_better(shape, size):
    rng = np.random.default_rng(0)
    values = sum(math.prod(np.ix_(*(rng.normal(size=n) for n in shape))) for _ in range(2))
    campaign, combinations = told(values, size, rng, 0.05)
    batch = campaign.ask(5)
    pd.testing.assert_frame_equal(batch, campaign.predict(batch))
    assert np.std(campaign.predict(combinations)["estimate"] - values.ravel()) < 0.15 * values.std()
    assert values[codes(batch)].min() > np.quantile(values, 0.8)


def test_with_no_signal_the_picks_ignore_the_results():
    batches = []
    for seed in range(2):
        levels, combinations = grid(8, 7, 6)
        campaign = Campaign(levels, seed=0)
        campaign.tell(combinations.sample(220, random_state=0), np.random.default_rng(seed).normal(size=220))
        assert not campaign.surface.has_signal
        batches.append(set(zip(*codes(campaign.ask(5)), strict=True)))
    assert batches[0] == batches[1]


@pytest.mark.parametrize(
    "results", [[3.0] * 6, [0] * 5 + [1], [0, 0, 0, 0, 0, 1e50], [-1e-40, 0, 1, 1, 1, 1]]
)
def test_degenerate_results_still_give_a_batch(results):
    campaign = Campaign({"a": list("wxyz"), "b": [1], "c": [5, 7, 9]}, seed=0)
    for result in results:
        campaign.tell(campaign.ask(), [result])
    batch = campaign.ask(4)
    assert len(batch.drop_duplicates(["a", "c"])) == 4
    assert ((batch["low"] <= batch["estimate"]) & (batch["estimate"] <= batch["high"])).all()


def test_effects_name_the_factor_and_the_pair_that_matter():
    rng = np.random.default_rng(0)
    signs = np.array([1, -1, 1, -1])
    values = np.zeros((4, 4, 4, 4)) + 2 * signs[:, None, None] + signs[:, None] * signs
    effects = told(values, 150, rng, 0.1)[0].effects()
    assert effects[["factor", "other"]][:2].fillna("").to_numpy().tolist() == [["f1", ""], ["f2", "f3"]]
    assert effects["share"][:3].tolist() == pytest.approx([0.8, 0.2, 0], abs=0.03)


def test_a_hundred_million_combinations_are_searched_and_not_built():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=(8, 10))
    campaign = Campaign({f"f{at}": [f"l{level}" for level in range(10)] for at in range(8)}, seed=0)

    def truth(batch):
        return sum(effect[column] for effect, column in zip(effects, codes(batch), strict=True))

    start = campaign.ask(120)
    campaign.tell(start, truth(start))
    assert truth(campaign.best(1)).item() > 0.95 * effects.max(axis=1).sum()
    batch = campaign.ask(5, where={"f0": "l3"})
    assert set(batch["f0"]) == {"l3"}
    assert truth(batch).min() > truth(start).max()


def test_a_plate_larger_than_the_exact_batch_is_distinct_and_promising():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 1, 1)) + rng.normal(size=(10, 1)) + rng.normal(size=10)
    campaign, _ = told(values, 18, rng)
    batch = campaign.ask(384)
    assert len(set(zip(*codes(pd.concat([batch, campaign.results])), strict=True))) == 384 + 18
    assert values[codes(batch)].mean() > values.mean() + 0.3 * values.std()


def test_failures_teach_where_not_to_go():
    levels = {"size": [32, 64, 128, 256, 512, 1024], "f1": ["l0", "l1", "l2", "l3"], "f2": ["l0", "l1", "l2"]}
    campaign = Campaign(levels, seed=0)
    for _ in range(7):
        batch = campaign.ask(5)
        campaign.tell(batch, (3 * np.log2(batch["size"]) + sum(codes(batch))).where(batch["size"] < 512))
    assert campaign.results["result"][20:].isna().sum() <= 2  # 5 of 15 random picks fail
    assert campaign.predict(batch.assign(size=1024))["estimate"].max() > 24
    assert campaign.best(1).iloc[0, :3].tolist() == [256, "l3", "l2"]


def test_a_combination_that_has_only_failed_is_not_the_best():
    levels, combinations = grid(6, 5)
    campaign = Campaign(levels)
    results = 1.0 * sum(codes(combinations))
    results[[3, 11, 17, -1]] = np.nan
    campaign.tell(combinations, results)
    assert sum(codes(campaign.best(1))).item() == 8


def test_the_ranking_averages_over_blocks():
    rng = np.random.default_rng(0)
    values = np.arange(8)[:, None, None] / 2 + rng.normal(0, 5, (4, 1)) + rng.normal(0, 3, 3)
    values[2, 1] += 4  # the best of all entries, but not on average
    levels, combinations = grid(*values.shape)
    campaign = Campaign(levels, blocks=["f1", "f2"], seed=0)
    tried = combinations.sample(80, random_state=rng)
    campaign.tell(tried, rng.normal(values[codes(tried)], 0.2))
    best = campaign.best(8)
    truth = values.mean(axis=(1, 2))[codes(best)]
    assert best["f0"][0] == "l7"
    assert best["estimate"].to_numpy() == pytest.approx(truth, abs=0.35)
    assert ((best["low"] < truth) & (truth < best["high"])).sum() >= 7
    pd.testing.assert_frame_equal(campaign.predict(best), best)
    there = campaign.best(1, {"f1": "l1"})
    assert there["f0"].item() == "l2"
    assert campaign.predict(there.assign(f1="l1"))["estimate"].item() == pytest.approx(
        there["estimate"].item()
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_a_lone_hit_is_flagged_ranked_first_and_repeated_once(sign):
    rng = np.random.default_rng(0)
    levels, combinations = grid(8, 4, 3)
    results = np.repeat(rng.uniform(2, 10, 8), 12) + rng.normal(0, 1, 96)
    results[40] = 92
    campaign = Campaign(levels, minimise=sign < 0, repeats=True, seed=0)
    campaign.tell(combinations, sign * results)
    assert campaign.suspects.index.tolist() == campaign.objective.unconfirmed.tolist() == [40]
    batch = campaign.ask(3)
    for answer in (batch, campaign.best(3)):
        assert answer.iloc[0, :3].tolist() == combinations.iloc[40].tolist()
    assert not len(campaign.ask(3).merge(combinations[40:41]))
    campaign.tell(batch[:1], [sign * 90])
    assert not len(campaign.objective.unconfirmed)

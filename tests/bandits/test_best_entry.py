import math
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from lowrank_agents import LUCB, MOSS, SMEAE, LowRankLUCB
from lowrank_agents.agent.storage import archive, values
from lowrank_envs import LowRankBandit

RELEASED = Path(__file__).parent / "searches_v1"
UNITS = [(1, 0), (1e-9, 0), (1e6, -1e9)]

searchers = pytest.mark.parametrize("agent", [SMEAE, LowRankLUCB, LUCB])
on_the_model = pytest.mark.parametrize("agent", [SMEAE, LowRankLUCB])


def share_wrong(agent, budget=10**7):
    wrong = []
    for seed in range(20):
        env = LowRankBandit((12, 15), family="homogeneous", gap=0.08, noise_std=0.3, instance_seed=seed)
        found = agent(env, epsilon=0.05, seed=seed).identify(budget).best_entry
        wrong.append(env.means[found] < env.best_mean - 0.05)
    return np.mean(wrong)


@searchers
def test_error_rate(agent):
    assert share_wrong(agent) <= 0.05
    assert share_wrong(agent, budget=300) > 0.05  # a planted error: stopping too early


@searchers
@pytest.mark.parametrize("epsilon", [None, 0.1])
def test_ties_stop_and_learn_then_commits(agent, epsilon):
    env = LowRankBandit(means=np.outer([1, 1, 0.2, 1], [0.1, 1, 1, 0.5, 1]))
    search = agent(env, epsilon=epsilon, seed=0).identify(10**6)
    assert search.done
    assert search.stopping_time == search.num_timesteps == env.n_samples
    before = env.regret
    search.learn(5000)
    assert env.regret == before


@searchers
def test_a_spent_budget_is_not_done(agent):
    search = agent(LowRankBandit(), seed=0).identify(max_samples=123)
    assert (search.done, search.stopping_time, search.num_timesteps) == (False, None, 123)
    with pytest.raises(ValueError, match="delta"):
        agent(shape=(3, 3), delta=1)


@on_the_model
def test_equal_rewards_so_far_are_no_proof_that_all_are_equal(agent):
    means = np.zeros((40, 40))
    means[7, 9] = 1
    search = agent(LowRankBandit(means=means, noise_std=0), epsilon=0.1, seed=1).identify(10**6)
    assert search.best_entry == (7, 9)


@searchers
def test_a_constant_matrix_without_noise_stops(agent):
    assert agent(LowRankBandit(means=np.full((5, 6), 2.0), noise_std=0), seed=0).identify(10**6).done


def test_published_sme_ae_follows_algorithm_1():
    env = LowRankBandit((6, 8), family="homogeneous", gap=0.1)
    agent, candidates = SMEAE(shape=(6, 8), rank=2, constant=0.01, seed=0), np.arange(48)
    env.reset(seed=0)
    for epoch in range(1, 9):
        size = 2 ** (2 * epoch + 4) * 14
        arms = agent.ask(math.ceil(0.01 * size * math.log(size * epoch**2 / 0.05) ** 3))
        rewards = env.pull(arms)
        agent.tell(arms[:-1], rewards[:-1])
        assert agent.epoch == epoch
        agent.tell(arms[-1], rewards[-1])
        u, s, vt = np.linalg.svd(np.bincount(arms, rewards, 48).reshape(6, 8) * 48 / len(arms))
        values = (u[:, :2] * s[:2] @ vt[:2]).flat[candidates]
        candidates = candidates[values.max() - values <= 2.0 ** -(epoch + 2)]
        assert (agent.n_candidates, agent.done) == (len(candidates), len(candidates) == 1)
        if agent.done:
            break
    assert agent.best_entry == divmod(env.means.argmax(), 8)


def test_a_long_epoch_comes_in_chunks_and_a_horizon_sets_delta():
    assert len(SMEAE(shape=(50, 50), constant=1).ask()) == 1 << 16
    assert SMEAE(shape=(5, 5), horizon=1000).delta == pytest.approx(1e-6)


@pytest.mark.parametrize("family", ["gaussian", "homogeneous"])
def test_with_a_horizon_sme_ae_has_under_half_the_regret_of_moss(family):
    def regret(agent, **settings):
        env = LowRankBandit(family=family)
        agent(env, horizon=20_000, seed=0, **settings).learn(20_000)
        return env.regret

    assert 2 * regret(SMEAE) < regret(MOSS, noise_std=0.1) < regret(SMEAE, constant=0.001, rank=2)


def test_past_its_horizon_sme_ae_finishes_its_search():
    env = LowRankBandit((10, 12))
    search = SMEAE(env, horizon=100, epsilon=0.05, seed=0).identify(10**5)
    assert search.done
    assert env.means[search.best_entry] > env.best_mean - 0.05


def searched(search, pull, budget=10**7):
    while not search.done and search.samples_seen < budget:
        arms = search.ask()
        search.tell(arms, pull(arms))
    return search


@pytest.mark.parametrize("agent", [SMEAE, LowRankLUCB, LUCB, partial(LowRankLUCB, rank=1)])
def test_a_stated_noise_is_honoured_while_rewards_show_two_values(agent):
    def answer(seed, **settings):
        rng = np.random.default_rng(seed)
        rates, sizes = np.array([[0.5, 0.01, 0.1, 0.2], [1, 100, 1, 1]])
        search = agent(shape=(2, 2), epsilon=0.2, seed=seed, **settings)
        return searched(search, lambda arms: (rng.random(len(arms)) < rates[arms]) * sizes[arms])

    for seed in range(4):
        search = answer(seed, noise_std=10)
        assert search.best_entry == (0, 1)
        assert search.rests_on.endswith("at most 10 (given)")
    assert any(answer(seed).best_entry != (0, 1) for seed in range(4))  # a planted error: no bound


@searchers
def test_an_unlucky_pull_does_not_rule_out_an_entry_that_is_far_noisier(agent):
    means = np.outer(np.linspace(0.2, 1, 8), np.linspace(0.2, 1, 8)).ravel()
    means[19] = 2
    rng = np.random.default_rng(0)
    search = agent(shape=(8, 8), seed=0)
    search.tell([19], [-2.0])

    def pull(arms):
        return rng.normal(means[arms], np.where(arms == 19, 3, 0.1))

    assert searched(search, pull).best_entry == (2, 3)
    assert search.rests_on.endswith("(estimated)")


def test_adaptive_search_needs_fewer_samples_and_ranks_the_top():
    env = LowRankBandit((50, 50), noise_std=0.5)
    search = LowRankLUCB(env, rank=2, epsilon=0.05, seed=0).identify()
    assert 3 * search.stopping_time < LUCB(env, epsilon=0.05, noise_std=0.5, seed=0).identify().stopping_time
    assert search.rests_on.startswith("the low-rank model; the noise")
    top = search.top(5)
    assert top[0][:2] == search.best_entry
    assert [entry.mean for entry in top] == sorted((entry.mean for entry in top), reverse=True)
    assert sum(entry.low < env.means[entry.row, entry.column] < entry.high for entry in top) >= 4


def test_verifying_costs_well_under_an_unstructured_search():
    ours = 0
    theirs = 0
    for seed in range(8):
        env = LowRankBandit((50, 50), noise_std=0.5, instance_seed=seed)
        ours += LowRankLUCB(env, epsilon=0.05, seed=seed).identify().stopping_time
        theirs += LUCB(env, epsilon=0.05, noise_std=0.5, seed=seed).identify().stopping_time
    assert 1.8 * ours < theirs


@on_the_model
def test_the_default_finds_a_spike_that_the_model_cannot(agent):
    means = LowRankBandit((40, 40)).means.copy()
    spike = divmod(int(np.abs(means).argmin()), 40)
    means[spike] = 1.5
    env = LowRankBandit(means=means)
    for settings in ({}, {"rank": 2, "certify": True}):
        search = agent(env, seed=0, **settings).identify()
        assert search.best_entry == search.top(1)[0].levels == spike
        assert "no model" in search.rests_on
    if agent is LowRankLUCB:
        assert agent(env, certify=False, seed=0).identify().best_entry != spike


@on_the_model
@pytest.mark.parametrize("settings", [{"rank": 2}, {"certify": False}])
def test_an_asserted_model_is_trusted_unless_the_data_reject_it(agent, settings):
    trusting = agent(LowRankBandit((20, 20)), seed=0, **settings).identify()
    assert trusting.rests_on.startswith("the low-rank model; the noise")
    env = LowRankBandit(means=np.random.default_rng(0).normal(size=(20, 20)))
    search = agent(env, epsilon=0.05, seed=0, **settings).identify()
    assert "no model" in search.rests_on
    assert env.means[search.best_entry] == env.best_mean


def barely_better(seed, base, epsilon):
    """One entry is a little more than epsilon above the others, so every other answer is wrong."""
    means = np.full((2, 3), base)
    means.flat[seed % 6] += 1.1 * epsilon
    return means


@searchers
@pytest.mark.parametrize(
    ("noise", "base", "epsilon"),
    [("bernoulli", 0.001, 0.005), ("poisson", 0.1, 0.1), ("lognormal", 1.0, 0.5), ("lognormal", -1.0, 0.3)],
)
def test_delta_holds_on_rewards_that_are_not_gaussian(agent, noise, base, epsilon):
    wrong = 0
    for seed in range(10):
        env = LowRankBandit(means=barely_better(seed, base, epsilon), noise=noise, noise_std=1)
        search = agent(env, epsilon=epsilon, seed=seed).identify(10**7)
        assert search.done
        wrong += env.means[search.best_entry] < env.best_mean
    assert wrong <= 1


@pytest.mark.parametrize(
    ("settings", "wrong"), [({"noise": "bernoulli", "bounds": (-1, 10)}, False), ({}, True)]
)
def test_bounds_guard_against_a_jackpot_that_is_yet_to_be_seen(settings, wrong):
    answers = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        search = LowRankLUCB(shape=(2, 2), epsilon=0.2, seed=seed, **settings)
        while not search.done:
            arms = search.ask()
            jackpots = (arms == 3) & (rng.random(len(arms)) < 0.03)
            search.tell(arms, np.where(jackpots, 10, rng.uniform(-0.01, 0.01, len(arms))))
        answers.append(search.best_entry)
    assert (set(answers) != {(1, 1)}) == wrong


@on_the_model
def test_noise_that_shrinks_toward_the_top_is_no_obstacle(agent):
    rng = np.random.default_rng(0)
    seconds = np.exp(rng.normal(0, 3, (12, 1)) + rng.normal(0, 1, (12, 10)))
    env = LowRankBandit(means=-seconds, noise="lognormal", noise_std=0.3)
    search = agent(env, epsilon=seconds.min() / 10, seed=0).identify(20_000)
    assert search.done
    assert seconds[search.best_entry] < 1.1 * seconds.min()
    assert search.top(1)[0].mean == pytest.approx(-seconds.min(), rel=0.2)


def test_sme_ae_verifies_by_pulling_the_close_rivals():
    env = LowRankBandit((15, 15), family="homogeneous", gap=0.03, noise_std=0.3)
    env.reset(seed=0)
    search = SMEAE(shape=(15, 15), epsilon=0.02, seed=0)
    pulls = np.zeros(225)
    while not search.done:
        arms = search.ask()
        pulls += np.bincount(arms, minlength=225)
        search.tell(arms, env.pull(arms))
    assert search.n_candidates == 1
    assert pulls.min() >= 1
    assert pulls.max() > 20 * np.median(pulls)


def test_a_leader_at_a_stated_ceiling_needs_no_rival_ruled_out():
    means = np.outer(np.linspace(0, 1, 60), np.linspace(0, 1, 60))
    search = LowRankLUCB(LowRankBandit(means=means), epsilon=0.1, bounds=(0, 1), seed=0).identify()
    assert search.stopping_time < means.size
    assert means[search.best_entry] > 0.9
    assert "upper bound" in search.rests_on


@on_the_model
def test_a_matrix_too_large_to_verify_still_has_an_answer(agent):
    env = LowRankBandit((150, 150), noise_std=0.02)
    search = agent(env, epsilon=0.1, seed=0).identify(12_000)
    assert not search.done
    assert search.rests_on.startswith("the low-rank model; not verified")
    assert env.means[search.best_entry] > env.best_mean - 0.1
    assert env.means[search.top(1)[0].levels] > env.best_mean - 0.1


@searchers
def test_the_answer_follows_what_is_told_from_the_first_reward(agent):
    search = agent(shape=(6, 7), seed=0)
    search.tell([17], [5.0])
    assert search.best_entry == (2, 3)
    search.tell([0, 30, 30, 8], [1.0, 20.0, 21.0, 2.0])
    assert search.best_entry == (4, 2)
    assert search.rests_on.startswith("nothing yet")


@searchers
def test_units_do_not_matter(agent):
    means = LowRankBandit((6, 8)).means
    envs = [LowRankBandit(means=scale * means + shift, noise_std=0.2 * scale) for scale, shift in UNITS]
    assert len({agent(env, seed=0).identify().stopping_time for env in envs}) == 1


@pytest.mark.parametrize("agent", [LowRankLUCB, LUCB])
@pytest.mark.parametrize("shape", [(9,), (4, 3, 5, 2)])
def test_any_number_of_factors(agent, shape):
    env = LowRankBandit(shape, rank=1)
    search = agent(env, epsilon=0.05, seed=0).identify()
    assert env.means[search.best_entry] > env.best_mean - 0.05
    if agent is LowRankLUCB:
        levels, mean, low, high = search.top(2)[0]
        assert low < mean < high
        assert env.means[levels] > env.best_mean - 0.05


@pytest.mark.parametrize("agent", [LowRankLUCB, LUCB])
def test_a_huge_grid_is_never_built(agent):
    agent(LowRankBandit((3, 3, 3)), seed=0).learn(200)  # compiles
    tracemalloc.start()
    search = agent(shape=(10,) * 9, seed=0)
    for _ in range(2):
        arms = search.ask(250)
        search.tell(arms, arms % 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert search.best_entry[-1] == 9
    assert peak < 2e8


def test_identify_returns_once_the_model_is_sure_of_a_grid_too_large_to_verify():
    env = LowRankBandit((3200, 3200), rank=1, family="homogeneous", noise_std=0.01)
    search = LowRankLUCB(env, epsilon=2.0, seed=0).identify(10**6)
    assert not search.done
    assert search.samples_seen < 10**5
    assert "too many" in search.rests_on


def test_lucb_refuses_at_once_a_search_that_it_could_not_hold():
    with pytest.raises(ValueError, match="GB"):
        LUCB(LowRankBandit((10**4, 10**4), rank=1), seed=0).identify()


def test_gradual_lucb_saves_pulls_among_near_ties():
    env = LowRankBandit(means=np.linspace(0, 1, 400).reshape(20, 20), noise_std=0.5)
    plain, gradual = (LUCB(env, epsilon=0.1, gradual=flag, seed=0).identify() for flag in (False, True))
    assert env.means[gradual.best_entry] > 0.9
    assert 2 * gradual.stopping_time < plain.stopping_time


def test_lucb_learns_the_noise_at_the_top_before_it_pulls_every_arm_many_times():
    seconds = np.exp(np.random.default_rng(0).normal(0, 3, (30, 1))) * np.linspace(1, 1.2, 40)
    env = LowRankBandit(means=-seconds, noise="lognormal", noise_std=0.3)
    search = LUCB(env, epsilon=seconds.min() / 3, gradual=True, seed=0).identify()
    assert seconds[search.best_entry] < 1.33 * seconds.min()
    assert search.stopping_time < 15 * seconds.size


def test_a_subset_is_all_that_lucb_pulls():
    env = LowRankBandit((30, 30))
    env.reset(seed=0)
    search = LUCB(shape=(30, 30), subset=10, epsilon=0.02, seed=0)
    pulled = set()
    while not search.done:
        arms = search.ask()
        pulled |= set(arms.tolist())
        search.tell(arms, env.pull(arms))
    assert len(pulled) == 10
    assert env.means[search.best_entry] > env.means.flat[list(pulled)].max() - 0.02
    assert "10 random entries" in search.rests_on


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"delta": 7, "horizon": 100}, "delta"),
        ({"constant": 1, "certify": True}, "as published"),
        ({"certify": "yes"}, "certify"),
        ({"noise": "pink"}, "noise"),
        ({"bounds": (1, 0)}, "bounds"),
        ({"shape": (10**5, 10**5), "certify": True}, "GB"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        SMEAE(**{"shape": (4, 4)} | settings)


@searchers
@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_rewards_that_the_stated_noise_cannot_give_change_nothing(agent, bounds):
    search = agent(shape=(2, 2), noise="bernoulli", bounds=bounds, seed=0)
    search.tell([0, 1], [0.0, 1.0])
    with pytest.raises(ValueError, match="bernoulli"):
        search.tell([2], [7.0])
    assert (search.samples_seen, search.best_entry) == (2, (0, 1))


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.zip")), ids=lambda path: path.stem)
def test_a_search_of_format_1_keeps_its_rewards_and_its_answer(path):
    _, content, arrays = archive.read(path, archive.AGENT)
    old = values.decode(content["state"], arrays)
    env = LowRankBandit((4, 6), family="mixture", noise="bernoulli")
    search = {"SMEAE": SMEAE, "LowRankLUCB": LowRankLUCB, "LUCB": LUCB}[content["class"]].load(path, env)
    assert search.best_entry == divmod(old["_leader"], 6)
    assert search.stopping_time == old["stopping_time"]
    assert search._seen.total == old["num_timesteps"]
    assert search._seen.binary
    on_trust = path.stem in ("LowRankLUCB-done", "SMEAE-done")
    ground = search.identify().rests_on.partition(";")[0]
    assert ground.endswith("model" if on_trust else ("no model", "the best"))
    assert ("low-rank" in search.rests_on) == on_trust

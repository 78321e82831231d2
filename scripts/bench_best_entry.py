"""Best-entry search: samples to stop, and how often the answer is more than epsilon from the best."""

import time
from functools import partial

import numpy as np

from harness import FRESH, data_file, main, over, report
from lowrank_agents import LUCB, SMEAE, LowRankLUCB
from lowrank_envs import LowRankBandit

DELTA = 0.05
RUNS = 200


def _search(seed, agent, make_env, epsilon, **settings):
    env = make_env(instance_seed=seed)
    start = time.process_time()
    search = agent(env, delta=DELTA, epsilon=epsilon, seed=seed, **settings).identify()
    seconds = time.process_time() - start
    wrong = env.best_mean - env.means[search.best_entry] > epsilon
    return search.samples_seen, wrong, "no model" in search.rests_on, search.done, seconds


def searches(agent, make_env, epsilon, runs=RUNS, at_most=DELTA, **settings):
    """Report on so many runs, and give the samples of each."""
    results = over(_search, range(FRESH, FRESH + runs), agent, make_env, epsilon, **settings)
    samples, wrong, verified, done, seconds = np.transpose(results)
    name = agent.__name__ + "".join(f", {key}={value}" for key, value in settings.items())
    report(f"{name}: mean samples", samples.mean())
    report(f"{name}: median samples", np.median(samples))
    report(f"{name}: median seconds", np.median(seconds))
    report(f"{name}: share wrong of {runs} runs", wrong.mean(), at_most=at_most)
    if not verified.all():
        report(f"{name}: share verified", verified.mean())
    if not done.all():
        report(f"{name}: share done", done.mean(), at_least=1)
    return samples


def _beside(ours, theirs, at_least=None):
    report("LUCB over that: ratio of means", theirs.mean() / ours.mean(), at_least=at_least)
    report("LUCB over that: ratio of medians", np.median(theirs) / np.median(ours))
    report("share of instances on which LUCB needs more", np.mean(theirs > ours))


def _all_three(make_env, epsilon, sme_ae_runs=RUNS, **told):
    """Beside LUCB at its better setting. The plain one gets few runs, as some are very long."""
    searches(LUCB, make_env, epsilon, 20, **told)
    theirs = searches(LUCB, make_env, epsilon, gradual=True, **told)
    _beside(searches(LowRankLUCB, make_env, epsilon), theirs)
    searches(SMEAE, make_env, epsilon, sme_ae_runs)


def _fixed(means, **noise):
    return partial(LowRankBandit, means=means, **noise)


def gaussian():
    """50 x 50, rank 2, noise 0.5, epsilon 0.05. Only LUCB is told the noise."""
    make_env = partial(LowRankBandit, (50, 50), noise_std=0.5)
    theirs = searches(LUCB, make_env, 0.05, noise_std=0.5)
    searches(LUCB, make_env, 0.05, gradual=True, noise_std=0.5)
    _beside(searches(LowRankLUCB, make_env, 0.05), theirs, at_least=2)
    _beside(searches(SMEAE, make_env, 0.05), theirs)
    _beside(searches(LowRankLUCB, make_env, 0.05, rank=2), theirs, at_least=5)


def larger():
    """100 x 100, rank 3, noise 0.5, epsilon 0.05."""
    make_env = partial(LowRankBandit, (100, 100), rank=3, noise_std=0.5)
    theirs = searches(LUCB, make_env, 0.05, 20, noise_std=0.5)
    searches(LUCB, make_env, 0.05, 20, gradual=True, noise_std=0.5)
    _beside(searches(LowRankLUCB, make_env, 0.05, 20), theirs)
    _beside(searches(LowRankLUCB, make_env, 0.05, 20, rank=3), theirs, at_least=5)


def uniform():
    """SME-AE told the rank, on the homogeneous family: rank 2, noise 0.1, 40 x 60 and then 320 x 480."""
    make_env = partial(LowRankBandit, family="homogeneous")
    small = searches(SMEAE, make_env, 0.05, 20, rank=2)
    large = searches(SMEAE, partial(make_env, (320, 480)), 0.05, 3, rank=2)
    report("samples with 64x the arms, as a multiple", large.mean() / small.mean(), at_most=16)


def _spiked(instance_seed):
    means = LowRankBandit((50, 50), instance_seed=instance_seed).means.copy()
    means.flat[np.argsort(means, axis=None)[means.size // 2]] = means.max() + 0.3
    return LowRankBandit(means=means, noise_std=0.5)


def spike():
    """50 x 50, rank 2, noise 0.5, with one ordinary entry raised to 0.3 above the best."""
    _all_three(_spiked, 0.05, noise_std=0.5)
    searches(LowRankLUCB, _spiked, 0.05, 20, at_most=None, rank=2)


def _rare_clicks(instance_seed):
    rates = 10 ** np.random.default_rng(instance_seed).uniform(-2, -1, (2, 8))
    return LowRankBandit(means=np.outer(*rates), noise="bernoulli")


def clicks():
    """8 x 8 click rates of 0.01% to 1%, epsilon 0.001."""
    _all_three(_rare_clicks, 0.001)


def _skewed(instance_seed):
    rng = np.random.default_rng(instance_seed)
    means = rng.gamma(2, size=(12, 2)) @ rng.gamma(2, size=(2, 15))
    return LowRankBandit(means=means / means.max(), noise="lognormal", noise_std=1)


def skewed():
    """12 x 15 means up to 1, times log-normal noise of deviation 1 in the logarithm; epsilon 0.05."""
    _all_three(_skewed, 0.05)


def yields():
    """Reaction yields, noise 10, epsilon 5. Only LUCB is told the noise."""
    if path := data_file("reaction_yields.csv"):
        _all_three(_fixed(LowRankBandit(means=path).means, noise_std=10), 5, 25, noise_std=10)


def latencies():
    """Negated query latencies in seconds, with 30% log-normal noise; epsilon 0.001."""
    if path := data_file("query_latency.csv"):
        _all_three(_fixed(-LowRankBandit(means=path).means, noise="lognormal", noise_std=0.3), 0.001, 25)


def logarithms():
    """Negated logarithms of those latencies, noise 0.3, epsilon 0.1. Only LUCB is told the noise."""
    if path := data_file("query_latency.csv"):
        means = -np.log(LowRankBandit(means=path).means)
        _all_three(_fixed(means, noise_std=0.3), 0.1, 25, noise_std=0.3)


if __name__ == "__main__":
    main(gaussian, larger, uniform, spike, clicks, skewed, yields, latencies, logarithms)

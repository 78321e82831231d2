"""Best-entry search: samples to stop, and how often the answer is more than epsilon from the best."""

import numpy as np

from harness import FRESH, data_file, main, over, report
from lowrank_agents import LUCB, SMEAE, LowRankLUCB
from lowrank_envs import LowRankBandit


def _search(seed, agent, problem, epsilon, **settings):
    env = LowRankBandit(instance_seed=seed, **problem)
    search = agent(env, delta=0.05, epsilon=epsilon, seed=seed, **settings).identify()
    return search.stopping_time, env.best_mean - env.means[search.best_entry] > epsilon


def searches(name, runs, agent, problem, epsilon=0.05, at_most=0.05, **settings):
    samples, wrong = np.transpose(
        over(_search, range(FRESH, FRESH + runs), agent, problem, epsilon, **settings)
    )
    report(f"{name}: mean samples", samples.mean())
    report(f"{name}: share wrong of {runs} runs", wrong.mean(), at_most=at_most)
    return samples


def sme_ae():
    """Default SME-AE on the homogeneous family: rank 2, noise 0.1, neither given."""
    small = searches("40 x 60", 200, SMEAE, {"family": "homogeneous"})
    report("40 x 60: most samples of any run", small.max(), at_most=100_000)
    large = searches("320 x 480", 20, SMEAE, {"family": "homogeneous", "shape": (320, 480)})
    report("samples with 64x the arms, as a multiple", large.mean() / small.mean(), at_most=16)


def lucb():
    """LowRankLUCB, told nothing, beside unstructured LUCB, told the noise of 0.5."""
    for size, rank in ((50, 2), (100, 3)):
        problem, name = {"shape": (size, size), "rank": rank, "noise_std": 0.5}, f"{size} x {size}"
        ours = searches(f"{name}, LowRankLUCB", 200, LowRankLUCB, problem)
        theirs = searches(f"{name}, LUCB", 200, LUCB, problem, at_most=None, noise_std=0.5)
        report(f"{name}: ratio of mean samples", theirs.mean() / ours.mean(), at_least=5)
        report(f"{name}: ratio of median samples", np.median(theirs) / np.median(ours))


def yields():
    """Reaction yields, noise 10, epsilon 5, defaults."""
    if path := data_file("reaction_yields.csv"):
        problem = {"means": LowRankBandit(means=path).means, "noise_std": 10}
        searches("LowRankLUCB", 200, LowRankLUCB, problem, 5)
        searches("SME-AE", 200, SMEAE, problem, 5)
        searches("LUCB, told the noise", 200, LUCB, problem, 5, at_most=None, noise_std=10)


def spike():
    """50 x 50, rank 2, noise 0.5, with one ordinary entry raised to 0.3 above the best."""
    means = LowRankBandit((50, 50), instance_seed=FRESH).means.copy()
    means.flat[np.argsort(means, axis=None)[means.size // 2]] = means.max() + 0.3
    problem = {"means": means, "noise_std": 0.5}
    searches("LowRankLUCB on the model", 100, LowRankLUCB, problem, at_most=None)
    searches("LowRankLUCB(certify=True)", 100, LowRankLUCB, problem, certify=True)
    searches("LUCB, told the noise", 100, LUCB, problem, at_most=None, noise_std=0.5)


if __name__ == "__main__":
    main(sme_ae, lucb, yields, spike)

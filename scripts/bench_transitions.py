"""Transition estimates against the paper's estimator, against counts and against deeptime."""

import numpy as np
import pandas as pd

from harness import FRESH, best_time, data_file, main, over, report
from lowrank_agents import estimate_chain, estimate_transitions
from lowrank_envs import ForwardAccess, GenerativeAccess
from lowrank_envs.mdp.env import LowRankMDP

SEEDS = range(FRESH, FRESH + 10)


def row_errors(seed):
    env = LowRankMDP(n_states=1500, n_actions=1, rank=4, instance_seed=seed)
    env.reset(seed=seed)
    states = np.random.default_rng(seed).integers(1500, size=375_000)
    next_states, _ = GenerativeAccess(env).sample(states, np.zeros_like(states))
    truth = env.kernel.to_dense()[0]
    estimates = [
        estimate_transitions(states, next_states, 1500),
        estimate_transitions(states, next_states, 1500, rank=4, method="spectral"),
        estimate_transitions(states, next_states, 1500, rank=4, method="spectral", splits=10),
        estimate_transitions(states, next_states, 1500, method="counts"),
    ]
    return [np.abs(estimate.to_dense() - truth).sum(axis=1).mean() for estimate in estimates]


def synthetic():
    """Mean l1 row error: mixture, 1,500 states, 375,000 pairs; only the paper's estimator is told rank 4."""
    refined, pooled, split, counts = np.mean(over(row_errors, SEEDS), axis=0)
    for name, error in [
        ("default", refined),
        ("paper", pooled),
        ("paper, 10 splits", split),
        ("counts", counts),
    ]:
        report(name, error)
    report("default / paper", refined / pooled, at_most=0.9)
    report("counts / default", counts / refined, at_least=10)


def log_losses(seed, states, next_states, size, n):
    """The default's loss, and that of counts smoothed toward the marginal, tuned on the test pairs."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(states)), [n])
    estimate = estimate_transitions(states[train], next_states[train], size)
    pairs, weights = np.unique(states[test] * size + next_states[test], return_counts=True)
    rows, cols = np.divmod(pairs, size)
    counts = estimate.counts.toarray()
    seen, visits = counts[rows, cols], counts.sum(axis=1)[rows]
    marginals = [(counts.sum(axis=0) + added) / (n + added * size) for added in (0.03, 0.1, 0.3, 1, 3, 10)]
    smoothed = min(
        np.average(-np.log((seen + k * marginal[cols]) / (visits + k)), weights=weights)
        for marginal in marginals
        for k in np.geomspace(0.3, 3000, 41)
    )
    return estimate.log_loss(states[test], next_states[test]), smoothed, estimate.rank


def real():
    """Held-out log loss in nats, beside counts smoothed toward the marginal at their best setting."""
    gains = []
    for name in ("taxi_trips", "bike_trips", "austen_words"):
        if (path := data_file(f"{name}.csv.gz")) is None:
            return
        table = pd.read_csv(path, keep_default_na=False).to_numpy()
        codes, labels = pd.factorize(table.ravel())
        pairs = (codes[::2], codes[1::2]) if table.shape[1] == 2 else (codes[:-1], codes[1:])
        for n in (5_000, 50_000):
            ours, smoothed, ranks = np.transpose(over(log_losses, SEEDS, *pairs, len(labels), n))
            report(f"{name}, {n:,} pairs: default (median rank {np.median(ranks):g})", ours.mean())
            report("    smoothed counts", smoothed.mean())
            report("    least gain of any seed", (smoothed - ours).min(), at_least=0)
            gains.append((smoothed - ours).mean())
    report("mean gain on taxi and bike trips", np.mean(gains[:4]), at_least=0.04)


def speed():
    """Seconds for one trajectory of 10 million steps on 2,000 states, rank 4."""
    from deeptime.markov import TransitionCountEstimator
    from deeptime.markov.msm import MaximumLikelihoodMSM

    env = LowRankMDP(n_states=2000, n_actions=1, rank=4, instance_seed=FRESH)
    env.reset(seed=FRESH)
    path = ForwardAccess(env).rollout(np.zeros(2000, int), 10_000_000).states
    narrow = path.astype(np.int32)  # deeptime's own type, so that it converts nothing

    def peer(sparse):
        counts = TransitionCountEstimator(1, "sliding", sparse=sparse).fit_fetch(narrow)
        return MaximumLikelihoodMSM(reversible=False, sparse=sparse).fit_fetch(counts)

    theirs = min(best_time(lambda sparse=sparse: peer(sparse)) for sparse in (False, True))
    ours = best_time(lambda: estimate_chain(path, 2000, rank=4, method="spectral"))
    report("deeptime, counting and estimation", theirs)
    report("estimate_chain, spectral", ours)
    report("estimate_chain, default, rank not given", best_time(lambda: estimate_chain(path, 2000), 1))
    report("deeptime / spectral", theirs / ours, at_least=2)


if __name__ == "__main__":
    main(synthetic, real, speed)

"""MDP agents against plain counts and the tabular baselines. A gap is normalised: 1 is as bad as chance."""

import resource
import time

import gymnasium as gym
import numpy as np

from harness import FRESH, main, over, report
from lowrank_agents import (
    LowRankRL,
    OfflineRL,
    OptimisticExplorer,
    QLearning,
    RFExpress,
    SpectralExplorer,
    evaluate,
    normalised_gap,
    solve,
    value_gap,
)
from lowrank_envs import ForwardAccess, OutcomeTable
from lowrank_envs.mdp.families import latent_rewards

SEEDS = range(FRESH, FRESH + 10)
GAMMA = 0.9
FAMILIES = ("mixture", "block")


def make(seed, family="mixture", n_states=1000, rank=4):
    return gym.make(
        "LowRankMDP-v0", n_states=n_states, n_actions=4, rank=rank, family=family, instance_seed=seed
    )


def random_rewards(seed, n_states):
    return np.random.default_rng(seed).random((10, n_states))


def target(family, **bounds):
    """The targets are set for the mixture family."""
    return bounds if family == "mixture" else {}


def scale():
    """Reward-free at 50,000 states: 10 million samples, then a plan. Run it first, for the peak of memory."""
    start = time.perf_counter()
    env = make(FRESH, n_states=50_000)
    explorer = SpectralExplorer(ForwardAccess(env), seed=FRESH).learn(10_000_000)
    rewards = env.unwrapped.rewards
    plan = explorer.plan(rewards, GAMMA)
    report("seconds, rank not given", time.perf_counter() - start, at_most=45)
    report("peak memory, GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, at_most=2)
    report("gap on the latent reward", normalised_gap(env.unwrapped.kernel, rewards, plan, GAMMA))


def revealed_gaps(seed, n, settings):
    env = make(seed, n_states=800)
    kernel, rng = env.unwrapped.kernel, np.random.default_rng(seed)
    explorer = SpectralExplorer(ForwardAccess(env), seed=seed, **settings).learn(n)
    kinds = random_rewards(seed, 800), [latent_rewards(rng, kernel.right) for _ in range(10)]
    return [np.mean([value_gap(kernel, r, explorer.plan(r, GAMMA), GAMMA) for r in kind]) for kind in kinds]


def reward_free():
    """SpectralExplorer's mean value gap (not normalised) at 800 states, over 10 rewards of each kind."""
    counts = {"method": "counts"}
    runs = {
        "default, 200,000 samples": (200_000, {}),
        "paper's estimator at rank 4, 200,000": (200_000, {"method": "spectral", "rank": 4}),
        "counts, 200,000": (200_000, counts),
        "counts, 10 million": (10_000_000, counts),
    }
    gaps = {name: np.mean(over(revealed_gaps, SEEDS, *run), axis=0) for name, run in runs.items()}
    for name, (on_random, on_latent) in gaps.items():
        report(f"{name}: random rewards", on_random)
        report(f"{name}: latent rewards", on_latent)
    ours, *_, theirs = gaps.values()
    report("random rewards: default / counts with 50x the samples", ours[0] / theirs[0], at_most=1)


def lock_share(seed, kind, n, settings):
    env = make(seed, "lock", 480, 12)
    truth = env.unwrapped
    plan = kind(env, seed=seed, **settings).learn(n).plan(truth.rewards, 0.95)
    best = solve(truth.kernel, truth.rewards, 0.95).values
    return truth.initial @ evaluate(truth.kernel, truth.rewards, plan, 0.95) / (truth.initial @ best)


def lock():
    """The share of the optimal value on a lock of 480 states in 12 blocks."""
    shares = over(lock_share, SEEDS, OptimisticExplorer, 200_000, {})
    report("OptimisticExplorer, 200,000 samples, worst seed", min(shares), at_least=0.9)
    paper = over(lock_share, SEEDS, SpectralExplorer, 200_000, {"method": "spectral", "rank": 12})
    report("the paper's explorer, 200,000 samples, best seed", max(paper))
    for kind in (OptimisticExplorer, RFExpress):
        report(f"{kind.__name__}, 10,000 samples, mean", np.mean(over(lock_share, SEEDS, kind, 10_000, {})))


def curve(seed, family, kind, ladder, settings):
    """The gap at each number of samples: on random rewards for an explorer, and else on its own."""
    env = make(seed, family)
    truth, agent, gaps = env.unwrapped, kind(env, seed=seed, **settings), []
    for n in ladder:
        agent.learn(n - agent.num_timesteps)
        if hasattr(agent, "policy"):
            plans = [(truth.rewards, agent.policy)]
        else:
            plans = [(rewards, agent.plan(rewards, GAMMA)) for rewards in random_rewards(seed, 1000)]
        gaps.append(np.mean([normalised_gap(truth.kernel, *plan, GAMMA) for plan in plans]))
    return gaps


def samples_to(goal, family, kind, low, high, **settings):
    """Where the mean curve first crosses the goal, between checkpoints; ``high`` if it never does."""
    ladder = np.geomspace(low, high, round(np.log(high / low) / np.log(1.4)) + 1).round().astype(int)
    gaps = np.mean(over(curve, SEEDS, family, kind, ladder, settings), axis=0)
    name = f"{family}, {kind.__name__}" + "".join(f" {k}={v}" for k, v in settings.items() if k != "gamma")
    if gaps.min() > goal:
        report(f"{name}: still at {gaps[-1]:.3f} after", high)
        return high
    after = int(np.argmax(gaps <= goal))
    pair = [after, max(after - 1, 0)]
    samples = np.exp(np.interp(np.log(goal), np.log(gaps[pair] + 1e-12), np.log(ladder[pair])))
    report(f"{name}: {'at most' if after == 0 else 'samples'}", samples)
    return samples


def explore():
    """Samples until the gap on random rewards is 0.25, at 1,000 states."""
    for family in FAMILIES:
        low = 45_000 if family == "mixture" else 5_000
        ours = samples_to(0.25, family, OptimisticExplorer, low, 130_000)
        spectral = samples_to(0.25, family, SpectralExplorer, low, 130_000)
        tabular = samples_to(0.25, family, RFExpress, round(10 * ours), round(26 * ours))
        report("    OptimisticExplorer / SpectralExplorer", ours / spectral, **target(family, at_most=1.2))
        report("    RFExpress / OptimisticExplorer, at least", tabular / ours, **target(family, at_least=25))


def online():
    """Samples until the gap on the environment's own reward is 0.1, at 1,000 states."""
    for family in FAMILIES:
        low = 60_000 if family == "mixture" else 5_000
        ours = samples_to(0.1, family, LowRankRL, low, 170_000, gamma=GAMMA)
        counts = samples_to(0.1, family, LowRankRL, low, 900_000, gamma=GAMMA, method="counts")
        tabular = samples_to(0.1, family, QLearning, low, 2_500_000, gamma=GAMMA, epsilon=1, decay=0.85)
        report("    counts / LowRankRL", counts / ours, **target(family, at_least=3))
        report("    QLearning / LowRankRL", tabular / ours, **target(family, at_least=10))


def offline_gaps(seed, family, share):
    env = make(seed, family)
    env.reset(seed=seed)
    habit = np.eye(4)[np.random.default_rng(seed).integers(4, size=1000)]
    log = ForwardAccess(env).rollout(share * habit + (1 - share) / 4, 100_000)
    columns, truth = (log.states, log.actions, log.rewards, log.next_states), env.unwrapped
    settings = [{}] + [{"method": "counts", "pessimism": pessimism} for pessimism in (0, 0.3, 1)]
    plans = [OfflineRL.from_arrays(*columns, n_states=1000, gamma=GAMMA, **s).plan() for s in settings]
    return [normalised_gap(truth.kernel, truth.rewards, plan, GAMMA) for plan in plans]


def offline():
    """The gap from 100,000 logged steps, beside plain counts at their best pessimism."""
    for family in FAMILIES:
        for share in (0, 0.7):
            ours, *counts = np.mean(over(offline_gaps, SEEDS, family, share), axis=0)
            report(f"{family}, {share:.0%} a fixed policy: OfflineRL", ours)
            report("    counts", min(counts))
            report("    OfflineRL / counts", ours / min(counts), **target(family, at_most=0.5))


def toy_share(seed, name, kind):
    env = gym.make(name)
    kernel, rewards, continuing = OutcomeTable(env).to_arrays()
    start = env.unwrapped.initial_state_distrib
    values = evaluate(kernel, rewards, kind(env, seed=seed).learn(200_000).policy, continuing=continuing)
    return start @ values / (start @ solve(kernel, rewards, continuing=continuing).values)


def toy_text():
    """The share of the optimal value after 200,000 steps with defaults, where the kernel is not low rank."""
    for name in ("FrozenLake-v1", "Taxi-v4"):
        report(f"{name}: LowRankRL, worst seed", min(over(toy_share, SEEDS, name, LowRankRL)), at_least=0.95)
        report(f"{name}: QLearning, worst seed", min(over(toy_share, SEEDS, name, QLearning)))


if __name__ == "__main__":
    main(scale, reward_free, lock, explore, online, offline, toy_text)

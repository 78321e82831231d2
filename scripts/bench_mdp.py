"""MDP agents against plain counts. A gap is normalised: 1 is as bad as chance."""

import time

import gymnasium as gym
import numpy as np

from harness import main, over, peak_memory, report
from lowrank_agents import (
    LowRankRL,
    OfflineRL,
    OptimisticExplorer,
    RFExpress,
    SpectralExplorer,
    evaluate,
    normalised_gap,
    solve,
    value_gap,
)
from lowrank_envs import ForwardAccess, LowRankMDP, OutcomeTable
from lowrank_envs.mdp.families import latent_rewards

SEEDS = range(3000, 3003)
GAMMA = 0.9
FAMILIES = ("mixture", "block")


def make(seed, family="mixture", n_states=1000, rank=4):
    return gym.make(
        "LowRankMDP-v0", n_states=n_states, n_actions=4, rank=rank, family=family, instance_seed=seed
    )


def random_rewards(seed, n_states):
    return np.random.default_rng(seed).random((10, n_states))


def scale():
    """Reward-free at 50,000 states: 10 million samples, then a plan. Run it first, for the peak of memory."""
    start = time.process_time()
    env = make(SEEDS[0], n_states=50_000)
    explorer = SpectralExplorer(ForwardAccess(env), seed=SEEDS[0]).learn(10_000_000)
    rewards = env.unwrapped.rewards
    plan = explorer.plan(rewards, GAMMA)
    report("seconds, rank not given", time.process_time() - start, at_most=45)
    report("peak memory, GB", peak_memory(), at_most=2)
    report("gap on the latent reward", normalised_gap(env.unwrapped.kernel, rewards, plan, GAMMA))


def revealed_gaps(seed, n, settings):
    env = make(seed, n_states=800)
    kernel = env.unwrapped.kernel
    rng = np.random.default_rng(seed)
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
    for kind, n, settings in (
        (OptimisticExplorer, 5000, {}),
        (RFExpress, 5000, {}),
        (SpectralExplorer, 200_000, {"method": "spectral", "rank": 12}),
    ):
        shares = over(lock_share, SEEDS, kind, n, settings)
        report(f"{kind.__name__}, {n:,} samples: worst {min(shares):.2f}, mean", np.mean(shares))


def share_of_optimum(truth, policy):
    best = solve(truth.kernel, truth.rewards).values
    return truth.initial @ evaluate(truth.kernel, truth.rewards, policy) / (truth.initial @ best)


def deep_share(seed, settings, n):
    """A reward wrapper forces step(). It draws the units, and how much larger the far reward is."""
    rng = np.random.default_rng(seed)
    unit = 10 ** rng.uniform(-6, 6)
    far = 10 ** rng.uniform(0, 4)

    def rescale(reward):
        return unit * np.where(reward > 0.5, far * reward, reward)

    env = gym.make("LowRankMDP-v0", instance_seed=seed, **settings)
    policy = (
        LowRankRL(gym.wrappers.TransformReward(env, lambda r: float(rescale(r))), seed=seed).learn(n).policy
    )
    truth = env.unwrapped
    return share_of_optimum(
        LowRankMDP(transitions=truth.kernel, rewards=rescale(truth.rewards), initial=truth.initial), policy
    )


def deep():
    """Seeds of ten on which LowRankRL has 90% of the optimal value, with defaults, in random units."""
    for name, settings, n in (
        ("river 6", {"family": "river"}, 5000),
        ("river 12", {"family": "river", "rank": 12}, 20_000),
        ("deep sea 20", {"family": "deep-sea", "side": 20}, 20_000),
        ("river 6 in 600 states", {"family": "river", "n_states": 600}, 30_000),
    ):
        shares = over(deep_share, range(SEEDS[0], SEEDS[0] + 10), settings, n)
        report(
            f"{name}, {n:,} steps: worst {min(shares):.3f}, solved",
            np.sum(np.array(shares) >= 0.9),
            at_least=9,
        )


def rooms_shares(seed, kind, n, method):
    """The true and the stated value of the plan, as shares of the optimum."""
    env = gym.make("LowRankMDP-v0", family="rooms", max_episode_steps=5000 if kind is OfflineRL else 500)
    truth = env.unwrapped
    agent = kind(env, method=method, seed=seed).learn(n)
    plan = agent.plan() if agent.needs_rewards else agent.plan(truth.rewards)
    return share_of_optimum(truth, plan), plan.values[0] / solve(truth.kernel, truth.rewards).values[0]


def no_harm():
    """Four rooms, which have no low rank: the default beside plain counts."""
    for kind, n in (LowRankRL, 10_000), (OptimisticExplorer, 10_000), (OfflineRL, 30_000):
        ours, stated = np.mean(over(rooms_shares, SEEDS, kind, n, "refined"), axis=0)
        counts, _ = np.mean(over(rooms_shares, SEEDS, kind, n, "counts"), axis=0)
        report(f"{kind.__name__}, {n:,} steps: share of the optimal value", ours, at_least=0.95 * counts)
        report("    as the plan states it", stated)
        report("    on counts", counts)


def offline_gaps(seed, family, share):
    env = make(seed, family)
    env.reset(seed=seed)
    habit = np.eye(4)[np.random.default_rng(seed).integers(4, size=1000)]
    log = ForwardAccess(env).rollout(share * habit + (1 - share) / 4, 100_000)
    columns = (log.states, log.actions, log.rewards, log.next_states)
    truth = env.unwrapped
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
            report("    OfflineRL / counts", ours / min(counts))


def toy_share(seed, name):
    env = gym.make(name)
    kernel, rewards, continuing = OutcomeTable(env).to_arrays()
    start = env.unwrapped.initial_state_distrib
    values = evaluate(kernel, rewards, LowRankRL(env, seed=seed).learn(20_000).policy, continuing=continuing)
    return start @ values / (start @ solve(kernel, rewards, continuing=continuing).values)


def toy_text():
    """LowRankRL's share of the optimal value after 20,000 steps with defaults."""
    for name in ("FrozenLake-v1", "Taxi-v4"):
        report(f"{name}: worst seed", min(over(toy_share, SEEDS, name)), at_least=0.95)


if __name__ == "__main__":
    main(scale, deep, no_harm, toy_text, reward_free, lock, offline)

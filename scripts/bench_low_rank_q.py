"""LowRankQ beside the same Q iteration on every entry, which is exact planning on plain counts."""

import numpy as np

from harness import main, over, report
from lowrank_agents import LowRankQ, solve
from lowrank_envs import GenerativeAccess, LowRankMDP

SEEDS = range(3000, 3003)
CASES = {
    "shared": ("shared", 0.0, 0.0),
    "shared, reward noise 0.5": ("shared", 0.5, 0.0),
    "the same, one reward raised by 2": ("shared", 0.5, 2.0),
    "mixture": ("mixture", 0.0, 0.0),
}


def errors(
    seed: int, family: str, noise_std: float, spike: float, anchors: bool, budgets: list[int]
) -> list[float]:
    """The largest entry error of Q at each budget."""
    rewards = LowRankMDP(200, 200, 3, family, seed).rewards.copy()
    rewards[tuple(np.random.default_rng(seed).integers(200, size=2))] += spike
    env = LowRankMDP(200, 200, 3, family, seed, rewards=rewards, noise_std=noise_std)
    truth = solve(env.kernel, env.rewards, 0.9).q_values
    agent = LowRankQ(GenerativeAccess(env), gamma=0.9, anchors=anchors, seed=seed)
    return [np.abs(agent.learn(budget - agent.num_timesteps).q_values - truth).max() for budget in budgets]


def largest_error() -> None:
    """The mean over instances of 200 states and 200 actions, at gamma 0.9. The rank, 3, is not given."""
    for name, case in CASES.items():
        for label, anchors, budgets in (
            ("anchors", True, [1_000_000, 2_000_000]),
            ("every entry", False, [2_000_000, 10_000_000]),
        ):
            means = np.mean(over(errors, SEEDS, *case, anchors, budgets), axis=0)
            for budget, error in zip(budgets, means, strict=True):
                report(f"{name}: {label}, {budget:,} samples", error)


if __name__ == "__main__":
    main(largest_error)

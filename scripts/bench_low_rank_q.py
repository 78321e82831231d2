"""LowRankQ beside the same Q iteration on every entry, which is exact planning on plain counts."""

import numpy as np

from harness import FRESH, main, over, report
from lowrank_agents import LowRankQ, solve
from lowrank_envs import GenerativeAccess, LowRankMDP

SEEDS = range(FRESH, FRESH + 10)


def errors(seed: int, family: str, noise_std: float, anchors: bool, budgets: list[int]) -> list[float]:
    """The largest entry error of Q at each budget."""
    env = LowRankMDP(200, 200, 3, family, seed, noise_std=noise_std)
    truth = solve(env.kernel, env.rewards, 0.9).q_values
    agent = LowRankQ(GenerativeAccess(env), gamma=0.9, anchors=anchors, seed=seed)
    return [np.abs(agent.learn(budget - agent.num_timesteps).q_values - truth).max() for budget in budgets]


def case(family: str, noise_std: float, target: float | None) -> None:
    name, budgets = f"{family}, reward noise {noise_std}", [1_000_000, 2_000_000, 4_000_000]
    baseline = np.mean(over(errors, SEEDS, family, noise_std, False, [20_000_000]))
    ours = np.mean(over(errors, SEEDS, family, noise_std, True, budgets), axis=0)
    report(f"{name}: every entry, 20,000,000 samples", baseline)
    for budget, error in zip(budgets, ours, strict=True):
        report(f"{name}: anchors, {budget:,} samples", error)
    report(f"{name}: error with 5x fewer samples, over the baseline's", ours[-1] / baseline, at_most=target)


def low_rank() -> None:
    """Largest entry error, mean of 10 instances: 200 x 200, Q of rank 3 (not given), gamma 0.9."""
    for noise_std in (0.0, 0.5):
        case("shared", noise_std, 1)


def full_rank() -> None:
    """The same on the mixture family, whose Q is not of low rank."""
    case("mixture", 0.0, None)


if __name__ == "__main__":
    main(low_rank, full_rank)

"""The planner beside QuantEcon's DiscreteDP (pip install quantecon), and at a million states."""

import time

import numpy as np

from harness import FRESH, best_time, main, peak_memory, report
from lowrank_agents import estimate_transitions, solve
from lowrank_envs import GenerativeAccess, LowRankMDP


def peer() -> None:
    """2,000 states, 5 actions, rank 5, gamma 0.99: the worst of three instances."""
    from quantecon.markov import DiscreteDP

    ratios, errors = [], []
    for seed in range(FRESH, FRESH + 3):
        kernel = LowRankMDP(2000, 5, 5, instance_seed=seed).kernel
        rewards = np.random.default_rng(seed).random((2000, 5))
        theirs = DiscreteDP(rewards, np.ascontiguousarray(kernel.to_dense().transpose(1, 0, 2)), 0.99)
        # Its value iteration takes over a thousand sweeps here, and is left out. Building is not timed.
        times = {
            method: best_time(lambda: theirs.solve(method, epsilon=1e-6))  # noqa: B023
            for method in ("policy_iteration", "modified_policy_iteration")
        }
        ours = best_time(lambda: solve((kernel.left, kernel.right), rewards, 0.99), 50)  # noqa: B023
        for name, seconds in {"solve, checks included": ours, **times}.items():
            report(f"instance {seed}: {name}, ms", 1000 * seconds)
        ratios.append(min(times.values()) / ours)
        errors.append(np.abs(solve(kernel, rewards, 0.99).values - theirs.solve("policy_iteration").v).max())
    report("times faster than QuantEcon's best method", min(ratios), at_least=50)
    report("largest difference in values", max(errors), at_most=1e-6)


def million() -> None:
    """A million states, 5 actions, rank 5, gamma 0.99. The peak memory includes the instance."""
    env = LowRankMDP(10**6, 5, 5, instance_seed=FRESH)
    start = time.perf_counter()
    solve((env.kernel.left, env.kernel.right), env.rewards, 0.99)
    report("seconds", time.perf_counter() - start, at_most=10)
    report("peak memory, GB", peak_memory(), at_most=2)


def estimated() -> None:
    """Planning on estimates from 200,000 samples: 1,000 states, 4 actions, gamma 0.99."""
    for family in ("mixture", "sticky"):
        env = GenerativeAccess(LowRankMDP(1000, family=family, instance_seed=FRESH))
        env.reset(seed=FRESH)
        states, rewards = np.arange(50_000) % 1000, np.random.default_rng(FRESH).random(1000)
        kernel = [estimate_transitions(states, env.sample(states, a)[0], n_states=1000) for a in range(4)]
        report(f"{family}, ms", 1000 * best_time(lambda: solve(kernel, rewards, 0.99)))  # noqa: B023


if __name__ == "__main__":
    main(million, peer, estimated)

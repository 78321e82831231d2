"""LowRankRL on vector observations, beside Stable-Baselines3 with RL Zoo's settings."""

from pathlib import Path

import numpy as np

from curves import CHECKS, OURS, Task, first_reach, our_curve, stored, their_curve
from harness import FRESH, main, peak_memory, report

CONTROL = {
    Task("CartPole-v1", 475, 5_000): {"PPO": 3, "A2C": 2, "DQN": 2},
    Task("MountainCar-v0", -110, 5_000): {"DQN": 1},
    Task("Pendulum-v1", -200, 4_000): {"PPO": 1, "SAC": 1},
    Task("Acrobot-v1", -100, 10_000): {"PPO": 2, "DQN": 1},
}
"""Each task's rivals, with their numbers of seeds."""

LOCKS = {10: (2_000, 3), 25: (10_000, 1), 100: (5_000, 1)}
"""The episodes and the number of seeds at each depth."""

SEEDS = 10
CURVE_SEEDS = 2  # the first so many are also checked on the way
RIVAL_LIMIT = 256_000
PLOT = Path(__file__).parent.parent / "docs" / "img" / "control.png"


def ours(task, seed):
    whole = seed in seeds(CURVE_SEEDS)
    checks = [steps for steps in CHECKS if whole and steps >= 300]
    in_full = task.budget, 2 * task.budget
    return stored(OURS, task, seed, lambda: our_curve(task, seed, checks, in_full))


def theirs(algorithm, task, seed, checks=CHECKS, limit=RIVAL_LIMIT):
    return stored(algorithm, task, seed, lambda: their_curve(algorithm, task, seed, checks, limit))


def seeds(count):
    return range(FRESH, FRESH + count)


def report_reach(name, task, curves):
    """The median steps to the return sought. A run that never got there counts with all that it took."""
    reached = [first_reach(curve, task) for curve in curves]
    points = [point or curve[-1] for point, curve in zip(reached, curves, strict=True)]
    title = f"{task.label}, {name}, {sum(map(bool, reached))} of {len(curves)} seeds reach {task.goal:g}"
    for measure in ("steps", "seconds"):
        values = [getattr(point, measure) for point in points]
        report(f"{title}: median {measure} (mean {np.mean(values):,.1f})", np.median(values))
    return np.median([point.steps for point in points])


def report_returns(name, task, curves, steps):
    points = [next(point for point in curve if point.steps >= steps) for curve in curves]
    means = [point.mean for point in points]
    title = f"{task.label}, {name}, {steps:,} steps"
    report(f"{title}: median return (mean {np.mean(means):.4g}, least {min(means):.4g})", np.median(means))
    report(
        f"{title}: seeds of {len(curves)} at {task.goal:g} or more", sum(mean >= task.goal for mean in means)
    )
    report(f"{title}: most seconds", max(point.seconds for point in points))


def control():
    """The mean return over 100 episodes within each task's budget, and after twice the steps."""
    runs = [{task: ours(task, seed) for task in CONTROL} for seed in seeds(SEEDS)]
    for task in CONTROL:
        report_returns(OURS, task, [run[task] for run in runs], task.budget)
        report_returns(OURS, task, [run[task] for run in runs], 2 * task.budget)
    report("peak memory, GB", peak_memory(), at_most=1)


def rivals():
    """The steps and the seconds of CPU until the return is first reached."""
    ratios = []
    for task, algorithms in CONTROL.items():
        steps = report_reach(OURS, task, [ours(task, seed) for seed in seeds(CURVE_SEEDS)])
        best = min(
            report_reach(algorithm, task, [theirs(algorithm, task, seed) for seed in seeds(count)])
            for algorithm, count in algorithms.items()
        )
        ratios.append(best / steps)
    report("the best rival's steps over ours, geometric mean", np.exp(np.log(ratios).mean()), at_least=5)


def lock(depths=tuple(LOCKS)):
    """The combination lock, where Stable-Baselines3 has its defaults."""
    for depth in depths:
        episodes, count = LOCKS[depth]
        task = Task("lowrank_envs:LowRankLock-v0", 0.9, depth * episodes, (("depth", depth),))
        checks = [round(depth * depth * times) for times in (20, 30, 40, 50, 70, 100)]
        curves = [
            stored(OURS, task, seed, lambda t=task, s=seed, c=checks: our_curve(t, s, c, (t.budget,)))
            for seed in seeds(count)
        ]
        report_reach(OURS, task, curves)
        report_returns(OURS, task, curves, task.budget)
        for algorithm in ("PPO", "DQN") if depth == 10 else ():
            last = theirs(algorithm, task, FRESH, [], task.budget)[-1]
            report(f"{task.label}, {algorithm}, {last.steps:,} steps: return", last.mean)


def lander():
    """LunarLander, which needs gymnasium[box2d]: eight coordinates, contacts and a long horizon."""
    task = Task("LunarLander-v3", 200, 10_000)
    curves = [
        stored(OURS, task, seed, lambda s=seed: our_curve(task, s, [], (task.budget,), 20))
        for seed in seeds(1)
    ]
    report_returns(OURS, task, curves, task.budget)
    for algorithm, limit in (("DQN", task.budget), ("PPO", 50_000)):
        last = theirs(algorithm, task, FRESH, [], limit)[-1]
        report(f"{task.label}, {algorithm}, {last.steps:,} steps, {last.seconds:.0f} s: return", last.mean)


def plot():
    """Draw the README's learning curves."""
    from lowrank_agents.reporting.figures import COLOURS, figure, log_scale

    colours = dict(zip((OURS, "PPO", "DQN", "SAC", "A2C"), COLOURS, strict=False))
    with figure(PLOT, 1, len(CONTROL), size=(3.2, 3.0)) as grid:
        for axes, (task, algorithms) in zip(grid[0], CONTROL.items(), strict=True):
            runs = [(OURS, ours(task, seed)) for seed in seeds(CURVE_SEEDS)]
            runs += [(name, theirs(name, task, seed)) for name, n in algorithms.items() for seed in seeds(n)]
            for name, curve in runs:
                steps, _, means, _ = zip(*curve, strict=True)
                axes.plot(steps, means, color=colours[name], linewidth=1, alpha=0.6)
                if reached := first_reach(curve, task):
                    axes.plot(reached.steps, reached.mean, "o", color=colours[name], markersize=4)
            axes.axhline(task.goal, color="black", linewidth=0.8, linestyle=":")
            axes.set(title=task.name, xlabel="environment steps")
            log_scale(axes, "x")
        grid[0, 0].set(ylabel="mean return")
        handles = [axes.plot([], [], "o-", color=colour, markersize=4)[0] for colour in colours.values()]
        axes.figure.legend(handles, colours, loc="outside upper center", ncols=len(colours), frameon=False)


if __name__ == "__main__":
    main(control, rivals, lock, lander, plot)

"""Regret of LowRankThompson beside unstructured rules, the published rivals and Stable-Baselines3."""

import itertools
import json
import math
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from scipy.stats import gmean

from harness import FRESH, JOBS, data_file, main, over, peak_memory, report
from lowrank_agents import ESTR, LRB, MOSS, EnsembleSampling, Greedy, LowRankThompson, compare
from lowrank_envs import LowRankBandit, LowRankContextualBandit

STEPS, SEEDS = 100_000, range(2 * FRESH, 2 * FRESH + 20)
CASES = {
    "gaussian 50, noise 0.5": {"shape": (50, 50), "rank": 2, "noise_std": 0.5},
    "gaussian 100, noise 0.1": {"shape": (100, 100), "rank": 3, "noise_std": 0.1},
    "gaussian 100, noise 0.5": {"shape": (100, 100), "rank": 3, "noise_std": 0.5},
    "mixture 100, noise 0.1": {"shape": (100, 100), "rank": 3, "noise_std": 0.1, "family": "mixture"},
    "gaussian 300, noise 0.1": {"shape": (300, 300), "rank": 3, "noise_std": 0.1},
}
GRIDS = {
    ESTR: {"exploration": (1, 2, 4, 8, 16), "optimism": (2, 4)},
    LRB: {"exploration": (1, 2, 4, 8, 16), "width": (0.4, 0.7, 0.9)},
    EnsembleSampling: {"models": (30, 200), "prior_scale": (1, 2), "perturbation": (0.7, 1.2)},
}
TUNED = Path(__file__).with_name("rival_settings.json")


def _regret(seed, agent, problem, steps=STEPS, bandit=LowRankBandit, **settings):
    env = bandit(instance_seed=seed, **problem)
    agent(env, seed=seed, **settings).learn(steps)
    return env.regret


def _facts(problem):
    return {"rank": problem["rank"], "noise_std": problem["noise_std"]}


def _unstructured(problem, steps, subset, **more):
    moss = {"noise_std": problem["noise_std"], "horizon": steps, **more}
    return {
        "MOSS": np.mean(over(_regret, SEEDS, MOSS, problem, steps, **moss)),
        "greedy": np.mean(over(_regret, SEEDS, Greedy, problem, steps, **more)),
        "MOSS on a subset": np.mean(over(_regret, SEEDS, MOSS, problem, steps, subset=subset, **moss)),
    }


def synthetic():
    """Mean regret at 100,000 steps over 20 instances; all but the second row are told rank and noise."""
    tuned, gains, rival_gains = json.loads(TUNED.read_text()), [], []
    for name, problem in CASES.items():
        ours = np.array(over(_regret, SEEDS, LowRankThompson, problem, **_facts(problem)))
        untold = np.array(over(_regret, SEEDS, LowRankThompson, problem))
        plain = _unstructured(problem, STEPS, 1000)
        rivals = {
            rival.__name__: np.mean(
                over(_regret, SEEDS, rival, problem, **_facts(problem), **tuned[name][rival.__name__])
            )
            for rival in GRIDS
        }
        for agent, regret in (
            {"LowRankThompson": ours.mean(), "told nothing": untold.mean()} | plain | rivals
        ).items():
            report(f"{name}: {agent}", regret)
        gains.append(min(plain.values()) / ours.mean())
        rival_gains.append(min(rivals.values()) / ours.mean())
        report(f"{name}: gain over the best unstructured rule", gains[-1], at_least=2)
        report(f"{name}: gain over the best rival", rival_gains[-1])
        report(f"{name}: worst seed", ours.max(), at_most=min(plain.values()))
        report(f"{name}: worst seed, told nothing", untold.max())
        report(f"{name}: told nothing, as a multiple", untold.mean() / ours.mean(), at_most=1.5)
    report("geometric mean gain over the best unstructured rule", gmean(gains), at_least=5)
    report("geometric mean gain over the best published rival", gmean(rival_gains), at_least=2)


def real():
    """Real, full-rank and binary rewards, 20,000 steps, defaults; MOSS is told the noise."""
    problems = {
        "full-rank 50 x 50": {"means": np.random.default_rng(FRESH).normal(size=(50, 50)), "noise_std": 0.5}
    }
    problems["Bernoulli mixture 50 x 50"] = {
        "shape": (50, 50),
        "family": "mixture",
        "noise": "bernoulli",
        "noise_std": 0.5,
    }
    for name, noise_std in (("reaction_yields.csv", 10), ("model_accuracy.csv", 0.05)):
        if path := data_file(name):
            problems[name] = {"means": LowRankBandit(means=path).means, "noise_std": noise_std}
    for name, problem in problems.items():
        ours, plain = (
            np.mean(over(_regret, SEEDS, LowRankThompson, problem, 20_000)),
            _unstructured(problem, 20_000, math.ceil(4 * 20_000**0.5)),
        )
        for agent, regret in ({"LowRankThompson": ours} | plain).items():
            report(f"{name}: {agent}", regret)
        if name == "reaction_yields.csv":
            report(f"{name}: gain over MOSS", plain["MOSS"] / ours, at_least=3)
            report(f"{name}: gain over MOSS on a subset", plain["MOSS on a subset"] / ours, at_least=1)


def contextual():
    """The contextual bandit, 100 x 100, rank 3, noise 0.1, 100,000 steps."""
    problem, on = CASES["gaussian 100, noise 0.1"], {"bandit": LowRankContextualBandit}
    report("LowRankThompson, told nothing", np.mean(over(_regret, SEEDS, LowRankThompson, problem, **on)))
    report(
        "MOSS in each row", np.mean(over(_regret, SEEDS, MOSS, problem, noise_std=0.1, horizon=STEPS, **on))
    )


def sb3():
    """The default environment, 100,000 steps: all on 3 instances, then the best of them on 20."""

    def means(agents, seeds):
        results = compare(agents=agents, steps=STEPS, seeds=seeds, checkpoints=1, jobs=JOBS).results
        table = results.groupby("agent")[["regret", "seconds"]].mean()
        for agent, (regret, seconds) in table.iterrows():
            report(f"{agent}, {len(seeds)} instances: regret", regret)
            report(f"{agent}, {len(seeds)} instances: steps a second", STEPS / seconds)
        return table

    few = means("ppo,a2c,dqn", SEEDS[:3])
    best = few.regret.idxmin()
    many = means(f"lowrank-thompson,{best}", SEEDS)
    report(
        f"regret of {best}, as a multiple", many.regret[best] / many.regret["lowrank-thompson"], at_least=20
    )
    report(
        "speed, as a multiple of DQN's", few.seconds["dqn"] / many.seconds["lowrank-thompson"], at_least=100
    )


def large():
    """A million steps at 1,000 x 1,000, rank 3, noise 0.1, defaults."""
    env, start = (
        gym.make("LowRankBandit-v0", shape=(1000, 1000), rank=3, instance_seed=FRESH),
        time.perf_counter(),
    )
    LowRankThompson(env, seed=FRESH).learn(10**6)
    report("seconds", time.perf_counter() - start, at_most=120)
    report("peak memory, GB", peak_memory(), at_most=1)
    report("regret", env.unwrapped.regret)


def tune():
    """Choose each rival's settings for each case on seeds 0 to 5, and store them."""
    tuned = {name: {} for name in CASES}
    for (name, problem), (rival, grid) in itertools.product(CASES.items(), GRIDS.items()):
        options = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        regrets = [np.mean(over(_regret, range(6), rival, problem, **_facts(problem), **o)) for o in options]
        tuned[name][rival.__name__] = options[np.argmin(regrets)]
        report(f"{name}: {rival.__name__} {tuned[name][rival.__name__]}", min(regrets))
    TUNED.write_text(json.dumps(tuned, indent=2) + "\n")


if __name__ == "__main__":
    main(large, synthetic, real, contextual, sb3, tune)

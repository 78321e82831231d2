"""Regret of LowRankThompson beside unstructured rules, the published rivals and Stable-Baselines3."""

import json
import math
import time
import warnings
from functools import cache, partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy.stats import gmean

from harness import JOBS, data_file, main, over, peak_memory, report
from lowrank_agents import ESTR, LRB, MOSS, UCB, EnsembleSampling, Greedy, LowRankThompson, compare
from lowrank_envs import LowRankBandit, LowRankContextualBandit

SEEDS = range(3000, 3020)
TUNING_SEEDS = range(4)
STEPS = 100_000
CASES = {
    "gaussian 50, noise 0.5": {"shape": (50, 50), "rank": 2, "noise_std": 0.5},
    "gaussian 100, noise 0.1": {"shape": (100, 100), "rank": 3, "noise_std": 0.1},
    "gaussian 100, noise 0.5": {"shape": (100, 100), "rank": 3, "noise_std": 0.5},
    "mixture 100, noise 0.1": {"shape": (100, 100), "rank": 3, "noise_std": 0.1, "family": "mixture"},
    "gaussian 300, noise 0.1": {"shape": (300, 300), "rank": 3, "noise_std": 0.1},
}
UNSTRUCTURED = {
    "MOSS": (MOSS, {"optimism": (0.35, 0.5, 0.7, 1.0, 1.4)}),
    "UCB": (UCB, {"optimism": (0.18, 0.25, 0.35, 0.5, 0.7)}),
    "MOSS on a subset": (
        MOSS,
        {"optimism": (0.35, 0.5, 0.7, 1.0, 1.4), "subset": (250, 500, 1000, 2000, 4000)},
    ),
}
PUBLISHED = {
    "ESTR": (ESTR, {"exploration": (0.5, 1, 2, 4, 8, 16, 32), "optimism": (1.5, 2, 3, 4, 6)}),
    "LRB": (
        LRB,
        {
            "exploration": (0.5, 1, 2, 4, 8, 16, 32),
            "width": (0.25, 0.4, 0.6, 0.8, 0.9),
            "penalty": (0.15, 0.3, 0.6, 0.9, 1.2),
            "optimism": (0.25, 0.35, 0.5, 0.7, 1.0),
        },
    ),
    "EnsembleSampling": (
        EnsembleSampling,
        {
            "perturbation": (0.35, 0.5, 0.7, 1.0, 1.4),
            "prior_scale": (0.25, 0.5, 1, 2, 4),
            "models": (10, 30, 100),
        },
    ),
}
TUNED = Path(__file__).with_name("rival_settings.json")


def _regret(seed, agent, problem, steps=STEPS, bandit=LowRankBandit, **settings):
    env = bandit(instance_seed=seed, **(problem(seed) if callable(problem) else problem))
    agent(env, seed=seed, **settings).learn(steps)
    return env.regret


def _regrets(agent, problem, steps=STEPS, seeds=SEEDS, **settings):
    return np.array(over(_regret, seeds, agent, problem, steps, **settings))


def _facts(agent, problem):
    """All that an agent can be told of a synthetic case."""
    facts = {"noise_std": problem["noise_std"]}
    if agent in (MOSS, LowRankThompson):
        facts["horizon"] = STEPS
    if agent not in (MOSS, UCB, Greedy):
        facts["rank"] = problem["rank"]
    return facts


def _show(case, results):
    """The mean, median and worst regret of each agent, and how often the first has less than it."""
    ours = next(iter(results.values()))
    for agent, regrets in results.items():
        won = "" if regrets is ours else f", ours lower on {np.sum(ours < regrets)} of {len(ours)}"
        figures = f"mean {regrets.mean():,.0f}, median {np.median(regrets):,.0f}, worst {regrets.max():,.0f}"
        print(f"{case}: {agent}: {figures}{won}", flush=True)


def _gain(results, others):
    return min(results[name].mean() for name in others) / next(iter(results.values())).mean()


def _ours(problem, steps, **settings):
    return {
        "LowRankThompson": _regrets(LowRankThompson, problem, steps, horizon=steps, **settings),
        "with no horizon": _regrets(LowRankThompson, problem, steps, **settings),
    }


def synthetic():
    """100,000 steps on 10 instances, or 20 of the smallest. Agents are told rank, noise and horizon."""
    tuned = json.loads(TUNED.read_text())
    kinds = ("untuned MOSS", "tuned unstructured rule", "tuned published rival")
    gains = []
    for case, problem in CASES.items():
        run = partial(_regrets, problem=problem, seeds=SEEDS if problem["shape"] == (50, 50) else SEEDS[:10])
        results = {
            "LowRankThompson": run(LowRankThompson, **_facts(LowRankThompson, problem)),
            "told nothing": run(LowRankThompson),
        }
        for name, (agent, _) in (UNSTRUCTURED | PUBLISHED).items():
            results[name] = run(agent, **_facts(agent, problem), **tuned[case][name])
        untuned = {"MOSS, untuned": None, "MOSS on 1,000 arms, untuned": 1000}
        for name, subset in untuned.items():
            results[name] = run(MOSS, subset=subset, **_facts(MOSS, problem))
        _show(case, results)
        gains.append([_gain(results, others) for others in (untuned, UNSTRUCTURED, PUBLISHED)])
        for rivals, gain in zip(kinds, gains[-1], strict=True):
            report(f"{case}: gain over the best {rivals}", gain)
    for rivals, gain, target in zip(kinds, gmean(gains), (5, None, None), strict=True):
        report(f"geometric mean gain over the best {rivals}", gain, at_least=target)


def _real_matrices():
    warnings.filterwarnings("ignore", ".*blank cell")
    for name, noise_std, change in (
        ("reaction_yields.csv", 10, np.asarray),
        ("model_accuracy.csv", 0.05, np.asarray),
        ("query_latency.csv", 0.3, lambda seconds: -np.log(seconds)),
    ):
        if path := data_file(name):
            yield name, {"means": change(LowRankBandit(means=path).means), "noise_std": noise_std}
    if path := data_file("arylation.csv"):
        table = pd.read_csv(path).pivot_table(
            "yield", ["base", "ligand"], ["solvent", "concentration", "temperature"]
        )
        yield "arylation.csv", {"means": table.to_numpy(), "noise_std": 10}


def _simple_rules(problem, noise_std, steps, subsets):
    """MOSS as published and with a smaller bonus, on each subset; told the noise and the horizon."""
    told = {"noise_std": noise_std, "horizon": steps}
    return {
        f"MOSS on {subset or 'all'} arms, optimism {optimism}": _regrets(
            MOSS, problem, steps, subset=subset, optimism=optimism, **told
        )
        for subset in subsets
        for optimism in (1, 0.7)
    }


def real():
    """Real matrices, 10,000 steps, 20 seeds; LowRankThompson is told only the horizon."""
    gains = []
    for case, problem in _real_matrices():
        simple = _simple_rules(problem, problem["noise_std"], 10_000, [400])
        results = _ours(problem, 10_000) | simple
        _show(case, results)
        gains.append(_gain(results, simple))
        report(f"{case}: gain over the better MOSS", gains[-1], at_least=1.2)
        report(f"{case}: with no horizon, as a multiple", _gain(results, ["with no horizon"]), at_most=1.3)
    if gains:
        report("geometric mean gain", gmean(gains), at_least=2)


def _full_rank(seed):
    return {"means": np.random.default_rng(seed).normal(size=(50, 50)), "noise_std": 0.5}


def unhelpful():
    """Where low rank helps little or not at all: 20,000 steps on 20 instances."""
    mixture = {"shape": (50, 50), "family": "mixture", "noise": "bernoulli"}
    for case, problem, subset in (("Bernoulli mixture", mixture, 566), ("full rank", _full_rank, None)):
        simple = _simple_rules(problem, 0.5, 20_000, [subset])
        results = _ours(problem, 20_000) | simple
        _show(case, results)
        report(f"{case}: gain over the better MOSS", _gain(results, simple), at_least=1 / 1.1)


def _folded(seed):
    return {"means": LowRankBandit((20, 20, 20), rank=3, instance_seed=seed).means.reshape(20, 400)}


def factors():
    """Rank 3 on 20 x 20 x 20, noise 0.1, 20,000 steps on 20 instances, beside the same folded to 20 x 400."""
    results = {
        "three factors": _regrets(LowRankThompson, {"shape": (20, 20, 20), "rank": 3}, 20_000),
        "folded": _regrets(LowRankThompson, _folded, 20_000),
    }
    _show("20 x 20 x 20", results)
    report("gain over the folded problem", _gain(results, ["folded"]), at_least=2)


def _weak_rows(seed):
    """Column effects of deviation 0.1, and an interaction of rank 2 and deviation 0.03."""
    rng = np.random.default_rng(seed)
    interaction = rng.normal(size=(1000, 2)) @ rng.normal(size=(2, 20)) / math.sqrt(2)
    return {"means": 0.1 * rng.normal(size=20) + 0.03 * interaction, "noise_std": 0.5}


class _RowBlind:
    """MOSS over the columns, which never looks at the row."""

    def __init__(self, env, seed, **settings):
        env.reset(seed=seed)
        self._env = env
        self._moss = MOSS(shape=env.shape[1:], seed=seed, **settings)

    def learn(self, steps):
        while (left := steps - self._moss.samples_seen) > 0:
            columns = self._moss.ask()[:left]
            self._moss.tell(columns, self._env.pull(columns, self._env.draw_rows(len(columns))))


def contextual():
    """The contextual bandit on 20 instances, beside MOSS in each row or MOSS that ignores the row."""
    on = {"bandit": LowRankContextualBandit}
    problems = {
        "1,000 x 20, weak rows": (_weak_rows, 0.5),
        "1,000 x 30, rank 3": ({"shape": (1000, 30), "rank": 3}, 0.1),
    }
    if accuracies := dict(_real_matrices()).get("model_accuracy.csv"):
        problems["model_accuracy.csv"] = accuracies, 0.05
    for case, (problem, noise_std) in problems.items():
        blind = partial(_regrets, _RowBlind, problem, 5000, noise_std=noise_std, horizon=5000, **on)
        simple = {f"row-blind MOSS, optimism {optimism}": blind(optimism=optimism) for optimism in (1, 0.7)}
        results = _ours(problem, 5000, **on) | simple
        _show(case, results)
        report(f"{case}: gain over the better row-blind rule", _gain(results, simple), at_least=1)
    dense = partial(_regrets, problem=CASES["gaussian 100, noise 0.1"], seeds=SEEDS[:5], horizon=STEPS, **on)
    results = {
        "LowRankThompson": dense(LowRankThompson),
        "MOSS in each row": dense(MOSS, noise_std=0.1, optimism=0.7),
    }
    _show("100 x 100, rank 3, 100,000 steps", results)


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
    """A million steps at 1,000 x 1,000, rank 3, noise 0.1; and one batch on eight factors of ten levels."""
    rng = np.random.default_rng(SEEDS[0])
    for kind in (LowRankThompson, UCB):
        agent = kind(shape=(10,) * 8, seed=SEEDS[0])
        arms = rng.integers(10**8, size=1000)
        agent.tell(arms, np.std(np.unravel_index(arms, agent.shape), axis=0) + rng.normal(0, 0.1, len(arms)))
        start = time.process_time()
        agent.ask(96)
        report(
            f"eight factors, {kind.__name__}: seconds for a batch of 96",
            time.process_time() - start,
            at_most=5,
        )
    report("eight factors: peak memory, GB", peak_memory(), at_most=1)
    env = gym.make("LowRankBandit-v0", shape=(1000, 1000), rank=3, instance_seed=SEEDS[0])
    start = time.process_time()
    LowRankThompson(env, seed=SEEDS[0]).learn(10**6)
    report("a million steps: seconds", time.process_time() - start, at_most=120)
    report("a million steps: peak memory, GB", peak_memory(), at_most=1)
    report("a million steps: regret", env.unwrapped.regret)


def _search(agent, grid, problem):
    """From the middle of the grid, step along one setting at a time until no step lowers the mean regret."""

    def settings(places):
        return {name: values[place] for (name, values), place in zip(grid.items(), places, strict=True)}

    @cache
    def regret(places):
        return _regrets(
            agent, problem, seeds=TUNING_SEEDS, **_facts(agent, problem), **settings(places)
        ).mean()

    best = tuple(len(values) // 2 for values in grid.values())
    start = None
    while best != start:
        start = best
        for axis, values in enumerate(grid.values()):
            near = range(max(best[axis] - 1, 0), min(best[axis] + 2, len(values)))
            best = min(((*best[:axis], place, *best[axis + 1 :]) for place in near), key=regret)
    return settings(best), regret(best), regret.cache_info().currsize


def tune():
    """Search each rival's settings for each case on four other instances, and store them."""
    tuned = {case: {} for case in CASES}
    for case, problem in CASES.items():
        for name, (agent, grid) in (UNSTRUCTURED | PUBLISHED).items():
            tuned[case][name], regret, tried = _search(agent, grid, problem)
            report(f"{case}: {name}, best of {tried}: {tuned[case][name]}", regret)
    TUNED.write_text(json.dumps(tuned, indent=2) + "\n")


if __name__ == "__main__":
    main(large, synthetic, real, unhelpful, factors, contextual, sb3, tune)

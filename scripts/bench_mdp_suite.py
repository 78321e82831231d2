"""Every family of LowRankMDP-v0 against every agent: the samples until the normalised gap is 0.1."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import lowrank_envs  # noqa: F401
from harness import main, over, report
from lowrank_agents import PSRL, UCBVI, LowRankRL, QLearning, RMax, evaluate, solve
from lowrank_envs.mdp.families import CLASSIC_FAMILIES

FIRST_SEED = 3000
TUNING_SEEDS = range(2)
GOAL = 0.1
STEP = 1.25  # from one checkpoint to the next
TUNED = Path(__file__).with_name("mdp_rival_settings.json")


class Problem(NamedTuple):
    """An environment's settings, the first checkpoint, the most samples that an agent gets, and the seeds."""

    settings: dict[str, Any]
    first: int
    most: int
    n_seeds: int = 5

    @property
    def gamma(self) -> float:
        return 0.99 if self.settings["family"] in CLASSIC_FAMILIES else 0.9


PROBLEMS = {
    "mixture": Problem({"family": "mixture"}, 10_000, 250_000),
    "common": Problem({"family": "common"}, 4000, 100_000),
    "block": Problem({"family": "block"}, 300, 40_000),
    "sticky": Problem({"family": "sticky"}, 2500, 100_000),
    "lock": Problem({"family": "lock", "n_states": 480, "rank": 12}, 1300, 40_000),
    "shared": Problem({"family": "shared"}, 700, 10_000),
    "shared, 40 actions": Problem({"family": "shared", "n_actions": 40}, 832, 30_000),
    "river 12, lifted": Problem({"family": "river", "rank": 12, "n_states": 1200}, 400, 60_000),
    "deep sea 10, lifted": Problem({"family": "deep-sea", "side": 10, "n_states": 2000}, 1700, 40_000),
    "river 6": Problem({"family": "river"}, 15, 5000, 21),
    "river 12": Problem({"family": "river", "rank": 12}, 60, 5000, 21),
    "deep sea 20": Problem({"family": "deep-sea", "side": 20}, 500, 20_000),
    "rooms": Problem({"family": "rooms"}, 2000, 30_000),
}
RIVALS = {
    "PSRL": (PSRL, [{"prior_samples": value} for value in (0.03, 0.3, 3)]),
    "UCBVI": (UCBVI, [{"bonus_scale": value} for value in (0.03, 0.3, 3)]),
    "RMax": (RMax, [{"known_after": value} for value in (1, 4, 20, 100)]),
    "QLearning": (QLearning, [{"epsilon": 0.3}, {"epsilon": 1, "decay": 0.85}]),
}
LANES = 8
# States share nothing that a network could see, so a table (no hidden layer on the one-hot state) is used.
SB3 = {
    "PPO": {"learning_rate": 0.05, "n_steps": 64, "batch_size": 256, "n_epochs": 4, "gae_lambda": 0.8},
    "DQN": {
        "learning_rate": 0.01,
        "batch_size": 128,
        "train_freq": 2,
        "target_update_interval": 250,
        "exploration_final_eps": 0.3,
    },
}


class Scorer:
    """Makes one instance, and scores policies on it exactly."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem = problem
        self.seed = seed
        self.truth = self.make().unwrapped
        self.best = self.truth.initial @ solve(self.truth.kernel, self.truth.rewards, problem.gamma).values
        self.chance = self.value(np.full(self.truth.rewards.shape, 1 / self.truth.n_actions))

    def make(self) -> Any:
        return gym.make("LowRankMDP-v0", instance_seed=self.seed, **self.problem.settings)

    def value(self, policy: Any) -> float:
        return self.truth.initial @ evaluate(
            self.truth.kernel, self.truth.rewards, policy, self.problem.gamma
        )

    def gap(self, agent: Any) -> float:
        policy = agent.predict(np.arange(self.truth.n_states), deterministic=True)[0]
        return (self.best - self.value(policy)) / (self.best - self.chance)


def samples(seed: int, problem: Problem, kind: Any, settings: dict[str, Any]) -> float:
    """The first checkpoint at which the gap is 0.1 or less, as it is at the next too; infinite if none is."""
    scorer = Scorer(problem, seed)
    agent = kind(scorer.make(), gamma=problem.gamma, seed=seed, **settings)
    checkpoint = float(problem.first)
    reached = np.inf
    while checkpoint <= problem.most or reached < np.inf:
        agent.learn(int(checkpoint) - agent.num_timesteps)
        if scorer.gap(agent) > GOAL:
            reached = np.inf
        elif reached < np.inf:
            break
        else:
            reached = agent.num_timesteps
        checkpoint *= STEP
    return reached


def tune() -> None:
    """Choose each rival's setting for each problem, on other seeds. A run stops once it cannot win."""
    chosen: dict[str, dict[str, Any]] = {name: {} for name in PROBLEMS}
    for name, problem in PROBLEMS.items():
        for rival, (kind, grid) in RIVALS.items():
            fewest = np.inf
            chosen[name][rival] = grid[1]
            for settings in (grid[1], grid[0], *grid[2:]):
                capped = problem._replace(most=int(min(problem.most, 1.5 * fewest)))
                if (mean := np.mean(over(samples, TUNING_SEEDS, capped, kind, settings))) < fewest:
                    fewest = mean
                    chosen[name][rival] = settings
            report(f"{name}: {rival} {chosen[name][rival]}", fewest)
    TUNED.write_text(json.dumps(chosen, indent=1) + "\n")


def table() -> None:
    """The median and the mean over instances. A run that never gets there counts as infinite."""
    tuned = json.loads(TUNED.read_text())
    for name, problem in PROBLEMS.items():
        agents = {"LowRankRL": (LowRankRL, {}), "on counts": (LowRankRL, {"method": "counts"})}
        agents |= {rival: (kind, tuned[name][rival]) for rival, (kind, _) in RIVALS.items()}
        for label, agent in agents.items():
            found = over(samples, range(FIRST_SEED, FIRST_SEED + problem.n_seeds), problem, *agent)
            report(f"{name}: {label}, mean {np.mean(found):,.0f}, median", np.median(found))


def least_neural_gap(seed: int, problem: Problem, name: str, budget: int) -> float:
    """The best of four checkpoints."""
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    scorer = Scorer(problem, seed)
    settings = {"gamma": problem.gamma, "policy_kwargs": {"net_arch": []}, "device": "cpu"} | SB3[name]
    lanes = make_vec_env(scorer.make, LANES, seed)
    model = getattr(stable_baselines3, name)("MlpPolicy", lanes, seed=seed, **settings)
    return min(scorer.gap(model.learn(budget // 4, reset_num_timesteps=False)) for _ in range(4))


def sb3() -> None:
    """The gap of PPO and DQN on two instances, stopped at 15 times the first checkpoint, within limits."""
    for name, problem in PROBLEMS.items():
        budget = min(max(15 * problem.first, 5000), 60_000)
        for algorithm in SB3:
            gaps = over(least_neural_gap, (FIRST_SEED, FIRST_SEED + 1), problem, algorithm, budget)
            report(f"{name}: {algorithm} within {budget:,} steps, best {min(gaps):.2f}, mean", np.mean(gaps))


if __name__ == "__main__":
    main(tune, table, sb3)

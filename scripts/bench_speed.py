"""The speed of every public feature, on one core, beside its peer.

Peers are optional. QuantEcon, deeptime and Stable-Baselines3 are imported here. gymnax and SMPyBandits pin
older packages, so GYMNAX_PYTHON and SMPYBANDITS_PYTHON name the interpreters of their own environments.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

import bench_mdp
import bench_transitions
import lowrank_agents as agents
from bench_speed_features import command_line, features, stepping
from harness import FRESH, best_time, main, report
from lowrank_envs import ForwardAccess

IDS = ("LowRankBandit-v0", "LowRankContextualBandit-v0", "LowRankMDP-v0")


def installed(package: str) -> bool:
    found = importlib.util.find_spec(package) is not None
    if not found:
        print(f"skipped: the peer {package} is not installed", flush=True)
    return found


def elsewhere(peer: str, *arguments: object) -> float | None:
    """A rate that bench_speed_peers.py measures in the peer's own environment."""
    variable = f"{peer.upper()}_PYTHON"
    if variable not in os.environ:
        print(f"skipped: {variable} does not name an interpreter with {peer}", flush=True)
        return None
    command = [
        os.environ[variable],
        Path(__file__).with_name("bench_speed_peers.py"),
        peer,
        *map(str, arguments),
    ]
    return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()[-1])


def beside(name: str, ours: float, peer: str, theirs: float | None, target: float | None) -> None:
    report(f"{name}, a second", ours)
    if theirs is not None:
        report(f"  times {peer} ({theirs:,.0f} a second)", ours / theirs, at_least=target)


def steps() -> None:
    """step() through gym.make, with the NumPy integers that action_space.sample() gives."""
    runs = {name: stepping(gym.make(name), 20_000) for name in (*IDS, "FrozenLake-v1")}
    # Rounds alternate between the environments, so that a busy moment of the machine hits all alike.
    rates = 20_000 / np.min([[best_time(run, 1) for run in runs.values()] for _ in range(5)], axis=0)
    for name, rate, target in zip(IDS, rates[:-1], (3, None, 3), strict=True):
        beside(f"{name}: steps", rate, "FrozenLake-v1", rates[-1], target)


def lanes() -> None:
    """1,024 lanes through gym.make_vec, resets included."""
    theirs = elsewhere("gymnax", 1024)
    for name, target in zip(IDS, (2, None, 2), strict=True):
        rate = 1024 * 1000 / best_time(stepping(gym.make_vec(name, 1024), 1001), 15)
        beside(f"{name}: steps", rate, "gymnax's FrozenLake", theirs, target)


def rollout() -> None:
    """5 million steps of a chain with 2,000 states and rank 4."""
    env, n = ForwardAccess(gym.make(IDS[2], n_states=2000, instance_seed=FRESH)), 5_000_000
    theirs = None
    if installed("quantecon"):
        from quantecon import MarkovChain

        chain = MarkovChain(env.unwrapped.kernel.to_dense()[0])
        theirs = n / best_time(lambda: chain.simulate(n, init=0))
    for name, policy, target in (
        ("fixed", np.zeros(2000, int), 6),
        ("random", np.full((2000, 4), 0.25), None),
    ):
        rate = n / best_time(lambda: env.rollout(policy, n), 7)  # noqa: B023
        beside(f"{name} actions: steps", rate, "QuantEcon's simulate", theirs, target)


def decisions() -> None:
    """ask(1) and tell on 2,500 Bernoulli arms, after each has been pulled once."""
    rng = np.random.default_rng(0)
    means, uniforms = rng.random(2500), rng.random(5000).tolist()
    for kind, peer in ((agents.UCB, "UCB"), (agents.ThompsonSampling, "Thompson")):
        agent = kind(shape=(50, 50), noise_std=0.5, seed=FRESH)
        agent.tell(np.arange(2500), rng.random(2500) < means)

        def decide(agent: agents.BanditAgent = agent) -> None:
            for uniform in uniforms:
                arms = agent.ask(1)
                agent.tell(arms, float(uniform < means.item(arms.item())))

        theirs = elsewhere("smpybandits", peer, 2500)
        beside(f"{kind.__name__}: decisions", 5000 / best_time(decide), f"SMPyBandits' {peer}", theirs, 2)


def chain() -> None:
    """estimate_chain beside deeptime, on 10 million steps of 2,000 states."""
    if installed("deeptime"):
        bench_transitions.speed()


def neural() -> None:
    """learn() on the default environments beside Stable-Baselines3's DQN."""
    if installed("stable_baselines3"):
        from stable_baselines3 import DQN

        for name, kind in zip(IDS, ("LowRankThompson", "LowRankThompson", "LowRankRL"), strict=True):
            theirs = 3000 / best_time(lambda: DQN("MlpPolicy", gym.make(name), device="cpu").learn(3000), 1)  # noqa: B023
            ours = 10**5 / best_time(lambda: getattr(agents, kind)(gym.make(name), seed=0).learn(10**5), 1)  # noqa: B023
            beside(f"{kind} on {name}: steps", ours, "DQN", theirs, None)


def startup() -> None:
    """New processes."""
    code = (
        "import time, gymnasium; t = time.perf_counter(); import lowrank_envs; print(time.perf_counter() - t)"
    )
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
    report("import lowrank_envs after Gymnasium, ms", 1000 * min(times), at_most=50)
    report("lowrank --help, seconds", best_time(lambda: command_line("--help"), 5), at_most=0.5)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # the peers' processes inherit the one core
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with threadpool_limits(1):
        main(bench_mdp.scale, steps, lanes, rollout, decisions, chain, neural, startup, features)

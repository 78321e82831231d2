"""Stable-Baselines3 on the instances of bench_mdp.py, stopped at ten times the samples of LowRankRL."""

import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env

from bench_mdp import GAMMA, SEEDS, curve, make
from harness import main, over, report
from lowrank_agents import LowRankRL, normalised_gap

BUDGET, CHECKPOINTS, LANES = 950_000, 4, 32
# States share nothing, so a table (no hidden layer on the one-hot state) is the natural network.
SETTINGS = {
    "PPO": {"learning_rate": 0.05, "n_steps": 512, "batch_size": 2048, "n_epochs": 4, "gae_lambda": 0.0},
    "DQN": {
        "learning_rate": 0.0015,
        "batch_size": 256,
        "train_freq": 4,
        "buffer_size": BUDGET,
        "target_update_interval": 5000,
        "exploration_final_eps": 1.0,  # only the final policy is scored, so it may as well always explore
    },
}


def gaps(seed, name, **changes):
    torch.set_num_threads(1)
    lanes, truth = make_vec_env(lambda: make(seed), LANES, seed), make(seed).unwrapped
    settings = {"gamma": GAMMA, "policy_kwargs": {"net_arch": []}} | SETTINGS[name] | changes
    model, found = getattr(sb3, name)("MlpPolicy", lanes, seed=seed, device="cpu", **settings), []
    for _ in range(CHECKPOINTS):
        model.learn(BUDGET // CHECKPOINTS, reset_num_timesteps=False)
        policy = model.predict(np.arange(1000), deterministic=True)[0]
        found.append(normalised_gap(truth.kernel, truth.rewards, policy, GAMMA))
    return found


def deep():
    """The normalised gap at the best checkpoint, as a mean of 3 seeds."""
    ours = over(curve, SEEDS[:3], "mixture", LowRankRL, [BUDGET // 10], {"gamma": GAMMA})
    report(f"LowRankRL, at {BUDGET // 10:,} samples", np.mean(ours))
    for name in SETTINGS:
        report(
            f"{name}, within {BUDGET:,} samples",
            np.mean(over(gaps, SEEDS[:3], name), axis=0).min(),
            at_least=0.1,
        )


if __name__ == "__main__":
    main(deep)

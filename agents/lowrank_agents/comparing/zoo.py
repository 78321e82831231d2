"""Tuned settings of Stable-Baselines3's algorithms on Gymnasium's classic tasks.

The values are those of RL Baselines3 Zoo 2.9.2 (Antonin Raffin and contributors, MIT licence,
https://github.com/DLR-RM/rl-baselines3-zoo, folder ``hyperparams``). Those that repeat a default of
Stable-Baselines3 are left out. The Zoo's own notation is kept, and ``SB3Agent`` reads it: ``n_envs`` copies
of the environment, ``normalize`` for ``VecNormalize``, and ``"lin_x"`` for a value that falls from x to zero.
"""

import copy
from typing import Any, NamedTuple


class Tuned(NamedTuple):
    """An algorithm's ``settings`` on one task, and the ``steps`` that the Zoo trains it for."""

    steps: int
    settings: dict[str, Any]


def _tuned(steps: int, **settings: Any) -> Tuned:
    return Tuned(steps, settings)


_PPO_LANDER = _tuned(
    1_000_000, n_envs=16, n_steps=1024, gae_lambda=0.98, gamma=0.999, n_epochs=4, ent_coef=0.01
)
_PPO = {
    "CartPole-v1": _tuned(
        100_000,
        n_envs=8,
        n_steps=32,
        batch_size=256,
        gae_lambda=0.8,
        gamma=0.98,
        n_epochs=20,
        learning_rate="lin_0.001",
        clip_range="lin_0.2",
    ),
    "MountainCar-v0": _tuned(1_000_000, normalize=True, n_envs=16, n_steps=16, gae_lambda=0.98, n_epochs=4),
    "MountainCarContinuous-v0": _tuned(
        20_000,
        normalize=True,
        batch_size=256,
        n_steps=8,
        gamma=0.9999,
        learning_rate=7.77e-05,
        ent_coef=0.00429,
        clip_range=0.1,
        gae_lambda=0.9,
        max_grad_norm=5,
        vf_coef=0.19,
        use_sde=True,
        policy_kwargs={"log_std_init": -3.29, "ortho_init": False},
    ),
    "Pendulum-v1": _tuned(
        100_000, n_envs=4, n_steps=1024, gamma=0.9, learning_rate=0.001, use_sde=True, sde_sample_freq=4
    ),
    "Acrobot-v1": _tuned(1_000_000, normalize=True, n_envs=16, n_steps=256, gae_lambda=0.94, n_epochs=4),
    "LunarLander-v3": _PPO_LANDER,
    "LunarLanderContinuous-v3": _PPO_LANDER,
}

_A2C_CONTINUOUS = {
    "normalize": True,
    "n_steps": 8,
    "gae_lambda": 0.9,
    "vf_coef": 0.4,
    "learning_rate": "lin_0.0007",
    "use_sde": True,
    "policy_kwargs": {"log_std_init": -2, "ortho_init": False},
}
_A2C = {
    "CartPole-v1": _tuned(500_000, n_envs=8),
    "MountainCar-v0": _tuned(1_000_000, normalize=True, n_envs=16),
    "MountainCarContinuous-v0": _tuned(
        100_000,
        normalize=True,
        n_envs=4,
        n_steps=100,
        use_sde=True,
        sde_sample_freq=16,
        policy_kwargs={"log_std_init": 0.0, "ortho_init": False},
    ),
    "Pendulum-v1": _tuned(1_000_000, n_envs=8, gamma=0.9, **_A2C_CONTINUOUS),
    "Acrobot-v1": _tuned(500_000, normalize=True, n_envs=16),
    "LunarLander-v3": _tuned(200_000, n_envs=8, gamma=0.995, learning_rate="lin_0.00083", ent_coef=1e-05),
    "LunarLanderContinuous-v3": _tuned(5_000_000, n_envs=4, **_A2C_CONTINUOUS),
}

_DQN_ACROBOT_AND_LANDER = _tuned(
    100_000,
    learning_rate=0.00063,
    batch_size=128,
    buffer_size=50_000,
    learning_starts=0,
    target_update_interval=250,
    gradient_steps=-1,
    exploration_fraction=0.12,
    exploration_final_eps=0.1,
    policy_kwargs={"net_arch": [256, 256]},
)
_DQN = {
    "CartPole-v1": _tuned(
        50_000,
        learning_rate=0.0023,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1000,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        policy_kwargs={"net_arch": [256, 256]},
    ),
    "MountainCar-v0": _tuned(
        120_000,
        learning_rate=0.004,
        batch_size=128,
        buffer_size=10_000,
        learning_starts=1000,
        gamma=0.98,
        target_update_interval=600,
        train_freq=16,
        gradient_steps=8,
        exploration_fraction=0.2,
        exploration_final_eps=0.07,
        policy_kwargs={"net_arch": [256, 256]},
    ),
    "Acrobot-v1": _DQN_ACROBOT_AND_LANDER,
    "LunarLander-v3": _DQN_ACROBOT_AND_LANDER,
}

_SAC = {
    "MountainCarContinuous-v0": _tuned(
        50_000,
        buffer_size=50_000,
        batch_size=512,
        ent_coef=0.1,
        train_freq=32,
        gradient_steps=32,
        gamma=0.9999,
        tau=0.01,
        learning_starts=0,
        use_sde=True,
        policy_kwargs={"log_std_init": -3.67, "net_arch": [64, 64], "use_expln": True},
    ),
    "Pendulum-v1": _tuned(20_000, learning_rate=0.001),
    "LunarLanderContinuous-v3": _tuned(
        500_000,
        learning_rate="lin_0.00073",
        tau=0.01,
        learning_starts=10_000,
        policy_kwargs={"net_arch": [400, 300]},
    ),
}

ZOO = {"PPO": _PPO, "A2C": _A2C, "DQN": _DQN, "SAC": _SAC}


def tuned(algorithm: str, env_id: str) -> Tuned | None:
    """A copy of the Zoo's entry for a pair such as ``"PPO"`` and ``"CartPole-v1"``; None if it has none."""
    return copy.deepcopy(ZOO.get(algorithm, {}).get(env_id))

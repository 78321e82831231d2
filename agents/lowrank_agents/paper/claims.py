"""The paper's claims as experiments: its own algorithms, on homogeneous instances, told the rank.

Each function measures one instance. A sweep varies one of its arguments and states the predicted exponents.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from lowrank_envs import ForwardAccess, GenerativeAccess
from lowrank_envs.support.checks import Floats
from lowrank_envs.support.seeding import Purpose, stream

from ..bandits.best_entry.sme_ae import SMEAE
from ..bandits.regret.etc import ExploreThenCommit
from ..mdps.spectral_explorer import SpectralExplorer
from ..planning import value_gap
from ..rewards.estimators import estimate_rewards
from ..spectral.measures import max_entry_error, max_row_error, subspace_error
from ..transitions.estimators import estimate_chain, estimate_transitions

NOISE = 0.1  # the deviation of the rewards, as in the default bandit
DELTA = 0.05  # the chance of a wrong answer that SME-AE is allowed, where the horizon does not set it
C_IDENTIFY = 0.01  # SME-AE's C, which the paper leaves open: errors are then as large as the thresholds
C_REGRET = 0.0005  # the same with δ = 1/T², whose log³ is some 20 times larger
RANDOM_REWARDS = 20  # among which the worst value gap is sought
_TIE_BREAK = 1e-3  # a bonus far below every true gap, and far above rounding
METHOD = (
    f"Bandits: the homogeneous family, square, of rank 2, with uniform noise of deviation {NOISE} and a "
    f"planted gap. SME-AE has C = {C_IDENTIFY} with δ = {DELTA}, and C = {C_REGRET} with δ = 1/T². "
    "Chains: P[i, j] = (1 + cos(θᵢ − φⱼ)/2)/S, of rank 3, with evenly spaced angles in random order; "
    "a trajectory is split into τ = 2·log(T·S) subsets. "
    f"Reward-free: the rewards tried are {RANDOM_REWARDS} random ones, and 3·A under which "
    "all actions tie in the estimated MDP."
)
Measured = dict[str, float]


def _bandit(seed: int, size: int, scale: float = 1.0, gap: float | None = None) -> Any:
    """A square bandit with m + n = ``size``."""
    drawn: Any = gym.make(
        "LowRankBandit-v0", shape=(size // 2,) * 2, family="homogeneous", gap=gap, instance_seed=seed
    )
    env = gym.make("LowRankBandit-v0", means=scale * drawn.unwrapped.means, noise="uniform", noise_std=NOISE)
    env.reset(seed=seed)
    return env


def _mdp(seed: int, n_states: int, n_actions: int) -> Any:
    """Each action's chain has the uniform stationary distribution, κ = 4, μ = 1, and mixes in one step."""
    angles = np.tile(np.arange(n_states) / n_states, (2, n_actions, 1))
    angles = stream(seed, Purpose.INSTANCE).permuted(angles, axis=2)
    left, right = 1 + np.cos(2 * np.pi * (angles[..., None] - np.arange(3) / 3))
    env = gym.make("LowRankMDP-v0", transitions=(left / 3, right.swapaxes(1, 2) / n_states))
    env.reset(seed=seed)
    return env


def _splits(samples: int, n_states: int) -> int:
    return math.ceil(2 * math.log(samples * n_states))


def _errors(estimate: Any, truth: Floats) -> Measured:
    return {
        "row, ℓ₁": max_row_error(estimate, truth, norm=1),
        "subspace": subspace_error(estimate.left, np.linalg.svd(truth)[0][:, : estimate.rank]),
        "entry": max_entry_error(estimate, truth),
    }


def reward_errors(seed: int, samples: int = 1_000_000, size: int = 200) -> Measured:
    """Model I: the errors from uniformly drawn entries of a matrix with m + n = ``size``."""
    truth = _bandit(seed, size).unwrapped
    arms = stream(seed, Purpose.AGENT).integers(truth.means.size, size=samples)
    estimate = estimate_rewards(*np.divmod(arms, size // 2), truth.pull(arms), truth.shape, 2, "spectral")
    return _errors(estimate, truth.means)


def generative_errors(seed: int, samples: int = 1_000_000, size: int = 50) -> Measured:
    """Model II(a): the errors from independent pairs of a chain of ``size`` states."""
    env = _mdp(seed, size, 1)
    states = stream(seed, Purpose.AGENT).integers(size, size=samples)
    next_states, _ = GenerativeAccess(env).sample(states, 0)
    estimate = estimate_transitions(states, next_states, size, 3, "spectral")
    return _errors(estimate, env.unwrapped.kernel.to_dense()[0])


def forward_errors(seed: int, samples: int = 4_000_000, size: int = 50) -> Measured:
    """Model II(b): the errors from one trajectory of a chain of ``size`` states."""
    env = _mdp(seed, size, 1)
    path = ForwardAccess(env).rollout(np.zeros(size, int), samples + 1).states
    estimate = estimate_chain(path, size, 3, "spectral", _splits(samples, size))
    return _errors(estimate, env.unwrapped.kernel.to_dense()[0])


def etc_regret(seed: int, samples: int = 1_000_000, size: int = 80) -> Measured:
    """The regret of explore-then-commit at a horizon of ``samples``."""
    env = _bandit(seed, size, gap=0.25)
    agent = ExploreThenCommit(env, rank=2, horizon=samples, method="spectral", seed=seed)
    return {"regret": _committed_regret(agent.learn(agent.exploration_length), env, samples)}


def _committed_regret(agent: Any, env: Any, horizon: int) -> float:
    """Pseudo-regret at the horizon. After the commit it is exact without drawing the rewards."""
    truth = env.unwrapped
    return truth.regret + (horizon - truth.n_samples) * (truth.best_mean - truth.means[agent.best_entry])


def stopping_time(seed: int, size: int = 30, closeness: float = 32 / 3) -> Measured:
    """The samples that SME-AE takes where the smallest gap is 1/``closeness``."""
    env = _bandit(seed, size, gap=1 / closeness)
    agent = SMEAE(env, rank=2, delta=DELTA, constant=C_IDENTIFY, seed=seed).identify()
    return {
        "samples": agent.num_timesteps,
        "samples ÷ log³": agent.num_timesteps / math.log(size * closeness**2 / DELTA) ** 3,
        "wrong": float(env.unwrapped.means[agent.best_entry] < env.unwrapped.best_mean),
    }


def _sme_ae_regret(env: Any, horizon: int, seed: int) -> float:
    agent = SMEAE(env, rank=2, horizon=horizon, constant=C_REGRET, seed=seed).identify(horizon)
    return _committed_regret(agent, env, horizon)


def gap_regret(seed: int, samples: int = 10**8, size: int = 40, closeness: float = 32 / 3) -> Measured:
    """The regret of SME-AE, then commit, where the smallest gap is 1/``closeness``."""
    return {"regret": _sme_ae_regret(_bandit(seed, size, gap=1 / closeness), samples, seed)}


def worst_regret(seed: int, samples: int = 1_000_000, size: int = 20) -> Measured:
    """Scaling one matrix moves every gap and keeps their ratio ζ. The smallest goes from 0.4 to 0.009."""
    envs = (_bandit(seed, size, scale, gap=0.4) for scale in 2 ** (-np.arange(12) / 2))
    return {"regret": max(_sme_ae_regret(env, samples, seed) for env in envs)}


def value_gaps(
    seed: int, samples: int = 4_000_000, size: int = 25, actions: int = 2, horizon: float = 10
) -> Measured:
    """The supremum over rewards lies between the worst of a set of rewards and the ℓ₁ bound."""
    env = _mdp(seed, size, actions)
    gamma = 1 - 1 / horizon
    splits = _splits(samples // actions, size)
    explorer = SpectralExplorer(ForwardAccess(env), rank=3, method="spectral", splits=splits, seed=seed)
    guess = np.array([estimate.to_dense() for estimate in explorer.learn(samples).estimates])
    truth = env.unwrapped.kernel.to_dense()

    # Under R = V − γ·P̂V all actions tie in the estimate; a tiny bonus then picks the one that is truly worst.
    values = 1.0 * (env.unwrapped.kernel.right.reshape(-1, size) > 1 / size)
    ties = [((v - gamma * guess @ v + _TIE_BREAK * (guess - truth) @ v).T + 1) / 2 for v in values]
    tables = [*ties, *stream(seed, Purpose.EVALUATION).random((RANDOM_REWARDS, size))]
    gaps = [value_gap(truth, R, explorer.plan(R, gamma=gamma), gamma, worst=True) for R in tables]
    bound = 2 * gamma * horizon**2 * np.abs(guess - truth).sum(axis=2).max()
    return {"ℓ₁ bound": bound, "worst reward tried": max(gaps)}


class Sweep(NamedTuple):
    """``measure`` at each of the ``points`` of one ``argument``, with each quantity's predicted exponent."""

    claim: str
    measure: Callable[..., Measured]
    argument: str
    symbol: str
    points: Sequence[float]
    predicted: dict[str, float]


def _times(first: float, factor: int, count: int) -> list[float]:
    return [first * factor**step for step in range(count)]


_ROOT = {"row, ℓ₁": -0.5, "subspace": -0.5, "entry": -0.5}
_IN_STATES = {"row, ℓ₁": 0.5, "subspace": 0.0, "entry": -0.5}
_STOP = "samples", "samples ÷ log³"
_GAPS = "ℓ₁ bound", "worst reward tried"
_I = "Largest error, Model I"
_IIA = "Largest error, Model II(a)"
_IIB = "Largest error, Model II(b)"
_ETC = "Explore-then-commit"
_TIME = "SME-AE, stopping time"
_REGRET = "SME-AE, then commit"
_WORST = "SME-AE, worst case over gaps"
_FREE = "Reward-free value gap"

SWEEPS = {
    "estimation": [
        Sweep(_I, reward_errors, "samples", "T", _times(20_000, 3, 5), {"subspace": -0.5, "entry": -0.5}),
        Sweep(_IIA, generative_errors, "samples", "T", _times(20_000, 3, 5), _ROOT),
        Sweep(_IIB, forward_errors, "samples", "T", _times(500_000, 2, 5), _ROOT),
        Sweep(_I, reward_errors, "size", "m+n", _times(100, 2, 5), {"subspace": 0.0, "entry": 0.5}),
        Sweep(_IIA, generative_errors, "size", "S", _times(50, 2, 5), _IN_STATES),
        Sweep(_IIB, forward_errors, "size", "S", _times(25, 2, 4), _IN_STATES),
    ],
    "bandits": [
        Sweep(_ETC, etc_regret, "samples", "T", _times(100_000, 10, 4), {"regret": 2 / 3}),
        Sweep(_ETC, etc_regret, "size", "m+n", _times(20, 2, 5), {"regret": 1 / 3}),
        Sweep(_TIME, stopping_time, "size", "m+n", _times(20, 2, 5), dict.fromkeys(_STOP, 1)),
        Sweep(_TIME, stopping_time, "closeness", "1/Δ", _times(16 / 3, 2, 4), dict.fromkeys(_STOP, 2)),
        Sweep(_REGRET, gap_regret, "samples", "T", _times(10**7, 10, 4), {"regret": 0}),
        Sweep(_REGRET, gap_regret, "size", "m+n", _times(20, 2, 5), {"regret": 1}),
        Sweep(_REGRET, gap_regret, "closeness", "1/Δ", _times(16 / 3, 2, 4), {"regret": 2}),
        Sweep(_WORST, worst_regret, "samples", "T", _times(62_500, 4, 4), {"regret": 0.5}),
        Sweep(_WORST, worst_regret, "size", "m+n", _times(20, 4, 3), {"regret": 0.5}),
    ],
    "reward-free": [
        Sweep(_FREE, value_gaps, "samples", "T", _times(500_000, 2, 5), dict.fromkeys(_GAPS, -0.5)),
        Sweep(_FREE, value_gaps, "size", "S", _times(12, 2, 4), dict.fromkeys(_GAPS, 0.5)),
        Sweep(_FREE, value_gaps, "actions", "A", _times(2, 2, 4), dict.fromkeys(_GAPS, 0.5)),
        Sweep(_FREE, value_gaps, "horizon", "1/(1−γ)", _times(5, 2, 4), dict.fromkeys(_GAPS, 2)),
    ],
}

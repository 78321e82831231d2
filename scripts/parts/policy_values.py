"""Off-policy evaluation: how often 95% intervals hold the true value, and how wide they are.

The rivals are plain fitted Q evaluation and per-decision weighted importance sampling, which is told the
logging policy. Both get a Bayesian bootstrap over episodes. The first averages the ten nearest steps on
vectors; on tables, it gives an unseen pair the mean of its state.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from scipy import sparse
from scipy.signal import lfilter
from scipy.sparse.linalg import LinearOperator, gmres
from scipy.spatial import KDTree

import lowrank_agents
import lowrank_envs  # noqa: F401
from parts import Figure, mean, part, processor_time, ratio, stochastic_tasks
from parts import sepsis as icu

RESAMPLES = 20
NEIGHBOURS = 10
RANDOM_SHARE = 0.3
"""Of the actions in a log."""

Estimator = Callable[[np.ndarray], float]
"""From a weight for each step to a value."""


class Log(NamedTuple):
    """Steps, episode after episode. ``log[:5]`` are the columns of ``OfflineRL.from_arrays``."""

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    terminated: np.ndarray
    episodes: np.ndarray

    @property
    def firsts(self) -> np.ndarray:
        """The first step of each episode."""
        return np.unique(self.episodes, return_index=True)[1]


def record(env: gym.Env, choose: Callable[[Any], int], steps: int, seed: int) -> Log:
    """A log of a policy."""
    state, _ = env.reset(seed=seed)
    rows = []
    episode = 0
    for _ in range(steps):
        action = choose(state)
        reached, reward, terminated, truncated, _ = env.step(action)
        rows.append((state, action, reward, reached, terminated, episode))
        state = env.reset()[0] if terminated or truncated else reached
        episode += terminated or truncated
    return Log(*map(np.array, zip(*rows, strict=True)))


def fitted_q(log: Log, gamma: float, members: Any, mixing: Any, ahead: Any, first: Any) -> Estimator:
    """Each cell averages the backups of its ``members``, and each state is a ``mixing`` of cells."""

    def estimate(weights: np.ndarray) -> float:
        averaging = mixing @ sparse.diags_array(1 / np.maximum(members @ weights, 1e-300)) @ members
        discounts = weights * gamma * ~log.terminated
        size = mixing.shape[0]
        system = LinearOperator((size, size), lambda v: v - averaging @ (discounts * v[ahead]), dtype=float)
        values, _ = gmres(system, averaging @ (weights * log.rewards), rtol=1e-5, restart=60, maxiter=20)
        return np.average(values[first], weights=weights[log.firsts])

    return estimate


def importance_sampling(log: Log, gamma: float, ratios: np.ndarray) -> Estimator:
    """Where episodes are cut before they end, the last step's mean reward is taken to go on for ever."""
    places = log.episodes, np.arange(len(ratios)) - log.firsts[log.episodes]
    products = np.ones((len(log.firsts), places[1].max() + 1))
    products[places] = ratios
    products = products.cumprod(axis=1)
    rewards = np.zeros_like(products)
    rewards[places] = log.rewards
    discounts = gamma ** np.arange(products.shape[1])
    if not log.terminated.any():
        discounts[-1] /= 1 - gamma

    def estimate(weights: np.ndarray) -> float:
        shares = weights[log.firsts, None] * products
        totals = shares.sum(axis=0)
        means = (shares * rewards).sum(axis=0) / np.maximum(totals, 1e-300)
        means[totals == 0] = means[totals > 0][-1] * (not log.terminated.any())
        return discounts @ means

    return estimate


def judged(name: str, truth: float, ours: Any, log: Log, rivals: dict[str, Estimator]) -> dict[str, float]:
    """For each method, whether its interval holds the truth, and its width as a share of that."""
    intervals = {"ours": (ours.low, ours.high)}
    draws = np.random.default_rng(0).exponential(size=(RESAMPLES, len(log.firsts)))[:, log.episodes]
    for method, estimate in rivals.items():
        margin = 2.09 * np.std([estimate(weights) for weights in draws], ddof=1)  # Student's quantile
        intervals[method] = estimate(np.ones(len(log.rewards))) + np.array([-margin, margin])
    figures = {}
    for method, (low, high) in intervals.items():
        figures[f"{name}, {method} covers"] = float(low <= truth <= high)
        figures[f"{name}, {method} width"] = (high - low) / abs(truth)
    return figures


def on_table(
    agent: Any, log: Log, policies: dict[str, Any], truth: Callable[[Any], float]
) -> dict[str, float]:
    """Judge (S, A) ``policies``, the first of which made the log, and the agent's plan."""
    n_states, n_actions = agent.shape
    count = len(log.rewards)
    pairs = log.states * n_actions + log.actions
    members = sparse.csr_array((np.ones(count), (pairs, np.arange(count))), (n_states * n_actions, count))
    shares = agent.visits / np.maximum(agent.visits.sum(axis=1, keepdims=True), 1)
    logging = next(iter(policies.values()))
    figures = {}
    for name, policy in (policies | {"plan": np.eye(n_actions)[agent.policy]}).items():
        filled = policy * (shares > 0) + (policy * (shares == 0)).sum(axis=1, keepdims=True) * shares
        mixing = sparse.csr_array(
            (filled.ravel(), np.arange(policy.size), n_actions * np.arange(n_states + 1))
        )
        rivals = {
            "FQE": fitted_q(log, agent.gamma, members, mixing, log.next_states, log.states[log.firsts]),
            "IS": importance_sampling(log, agent.gamma, policy.ravel()[pairs] / logging.ravel()[pairs]),
        }
        figures |= judged(name, truth(policy), agent.policy_value(policy), log, rivals)
    return figures


def coverage(*policies: str) -> dict[str, Figure]:
    """The target for each policy, over all problems of a part."""

    def share(policy: str) -> Any:
        return lambda columns: np.mean(
            [columns[key] for key in columns if key.endswith(f"{policy}, ours covers")]
        )

    return {f"coverage of {policy}": Figure(share(policy), at_least=0.9) for policy in policies}


def _sepsis(n_patients: int, seed: int) -> dict[str, float]:
    log = Log(*icu.log_of(n_patients, seed))
    agent = icu.offline_agent(log, gamma=1)
    clinicians = icu.model().clinicians
    policies = {"logging": clinicians, "other": np.eye(icu.N_ACTIONS)[clinicians.argmax(axis=1)]}
    value = agent.policy_value(clinicians)
    return on_table(agent, log, policies, icu.survival) | {"clinicians' width": value.high - value.low}


@part(10, coverage("logging", "other", "plan") | {"width": Figure(mean("clinicians' width"), at_most=0.04)})
def sepsis(seed: int) -> dict[str, float]:
    """5,000 patients, undiscounted. The other policy always takes the clinicians' commonest action."""
    return _sepsis(5000, seed)


@part(20, coverage("logging", "other", "plan"), slow=True)
def sepsis_large(seed: int) -> dict[str, float]:
    """The same with 20,000 patients."""
    return _sepsis(20_000, seed)


@part(10, coverage("logging", "other", "plan"), slow=True)
def families(seed: int) -> dict[str, float]:
    """20,000 noisy steps of a random habit on 100 states, at γ = 0.9. The other policy is the optimal one."""
    figures = {}
    for family in ("mixture", "block", "sticky", "lock", "shared", "common"):
        settings = {"family": family, "n_states": 100, "noise_std": 0.3, "instance_seed": seed}
        env = gym.make("LowRankMDP-v0", max_episode_steps=100, **settings)
        measured = _family(env, seed)
        figures |= {f"{family}, {name}": figure for name, figure in measured.items()}
    return figures


def _family(env: Any, seed: int) -> dict[str, float]:
    mdp = env.unwrapped
    rng = np.random.default_rng(seed)
    habit = (1 - RANDOM_SHARE) * np.eye(4)[rng.integers(4, size=100)] + RANDOM_SHARE / 4
    bounds = habit.cumsum(axis=1)[:, :-1]
    log = record(env, lambda state: int(bounds[state].searchsorted(rng.random())), 20_000, seed)
    agent = lowrank_agents.OfflineRL.from_arrays(*log[:5], n_states=100, n_actions=4, gamma=0.9)
    policies = {
        "logging": habit,
        "other": np.eye(4)[lowrank_agents.solve(mdp.kernel, mdp.rewards, 0.9).policy],
    }
    return on_table(
        agent, log, policies, lambda p: mdp.initial @ lowrank_agents.evaluate(mdp.kernel, mdp.rewards, p, 0.9)
    )


def _noisy_rule(name: str, share: float, seed: int) -> Callable[[Any], int]:
    task = stochastic_tasks.TASKS[name]
    rng = np.random.default_rng([seed, 1])
    return lambda state: int(rng.integers(task.n_actions)) if rng.random() < share else task.rule(state)


def _true_value(name: str, policy: Callable[[np.ndarray], Any], effort: int) -> float:
    """Tasks that end are cheap, and get more episodes. The others are cut where 0.5% of the value is left."""
    ending = {"selling": 20, "cliff": 10}
    task = stochastic_tasks.TASKS[name]
    value = stochastic_tasks.returns(task, policy, effort * ending.get(name, 1), gamma=0.99).mean()
    return value if name in ending else value / 0.995


@functools.cache
def _true_value_of_rule(name: str, share: float) -> float:
    return _true_value(name, stochastic_tasks.batched(_noisy_rule(name, share, 0)), 400)


def _nearest_steps(log: Log, policy: Callable[[np.ndarray], Any]) -> Estimator:
    count = len(log.rewards)
    scale = log.states.std(axis=0)
    places = np.vstack([log.next_states, log.states[log.firsts]])
    jitter = np.random.default_rng(0).normal(0, 1e-4, (count + len(places), len(scale) + 1))  # breaks ties
    steps = KDTree(np.column_stack([log.states / scale, 100 * log.actions]) + jitter[:count])
    queries = np.column_stack([places / scale, 100 * np.array(policy(places))]) + jitter[count:]
    nearest = steps.query(queries, NEIGHBOURS)[1].ravel()
    rows = NEIGHBOURS * np.arange(len(places) + 1)
    members = sparse.csr_array((np.ones(len(nearest)), nearest, rows), (len(places), count))
    return fitted_q(log, 0.99, members, sparse.eye_array(len(places)), slice(count), slice(count, None))


def _vector_task(name: str, case: str, share: float, seed: int) -> dict[str, float]:
    """Judge one policy on 10,000 steps of the task's rule, with that share of random actions."""
    n_actions = stochastic_tasks.TASKS[name].n_actions
    log = record(stochastic_tasks.make(name), _noisy_rule(name, share, seed), 10_000, seed)
    agent = lowrank_agents.OfflineRL.from_arrays(*log[:5], n_actions=n_actions, seed=seed)
    agrees = stochastic_tasks.batched(stochastic_tasks.RULES[name])(log.states) == log.actions
    chances = (1 - share) * agrees + share / n_actions
    if case == "plan":

        def policy(states: np.ndarray) -> np.ndarray:
            return agent.predict(states, deterministic=True)[0]

        ours = agent.policy_value()
        truth = _true_value(name, policy, 150)
    else:
        own_share = share * (case == "logging")
        policy = stochastic_tasks.batched(_noisy_rule(name, own_share, seed + 1))
        ours = agent.policy_value(_noisy_rule(name, own_share, seed + 2))
        truth = _true_value_of_rule(name, own_share)
    own_chances = chances if case == "logging" else policy(log.states) == log.actions
    rivals = {"FQE": _nearest_steps(log, policy), "IS": importance_sampling(log, 0.99, own_chances / chances)}
    return judged(f"{name}, {case}", truth, ours, log, rivals)


def _vector_tasks(case: str, share: float, seed: int) -> dict[str, float]:
    figures = {}
    for name in stochastic_tasks.TASKS:
        figures |= _vector_task(name, case, share, seed)
    return figures


@part(10, coverage("logging", "other"), slow=True)
def vectors(seed: int) -> dict[str, float]:
    """10,000 steps of each task's rule with 30% random actions. The other policy is the rule itself."""
    return _vector_tasks("logging", RANDOM_SHARE, seed) | _vector_tasks("other", RANDOM_SHARE, seed)


@part(5, coverage("plan"), slow=True)
def vector_plans(seed: int) -> dict[str, float]:
    """The agent's plan from the same logs."""
    return _vector_tasks("plan", RANDOM_SHARE, seed)


@part(10, coverage("other"), slow=True)
def vectors_random(seed: int) -> dict[str, float]:
    """The rule, from 10,000 random actions."""
    return _vector_tasks("other", 1, seed)


def _swing_up(observation: np.ndarray) -> np.ndarray:
    """Pump the pendulum's energy up to that of the top, and balance it there."""
    height, side, speed = observation.T
    pumping = -speed * (speed**2 / 2 + 15 * (height - 1))
    return np.where(height > 0.85, -10 * np.arctan2(side, height) - 2 * speed, pumping).clip(-2, 2)[..., None]


@functools.cache
def _true_value_of_swing_up() -> float:
    log = record(gym.make("Pendulum-v1", max_episode_steps=100), _swing_up, 100_000, 0)
    return log.rewards.reshape(-1, 100).mean(axis=0) @ 0.95 ** np.arange(100)


def _scored(name: str, value: Any, truth: float) -> dict[str, float]:
    return {
        f"{name}, ours covers": float(value.low <= truth <= value.high),
        f"{name}, ours width": (value.high - value.low) / abs(truth),
        f"{name}, ours error": abs(value.estimate / truth - 1),
    }


@part(10, coverage("swing-up"), slow=True)
def swing_up(seed: int) -> dict[str, float]:
    """A policy with sharp values, from 10,000 random torques, at γ = 0.95."""
    rng = np.random.default_rng(seed)
    log = record(gym.make("Pendulum-v1"), lambda _: rng.uniform(-2, 2, 1), 10_000, seed)
    agent = lowrank_agents.OfflineRL.from_arrays(*log[:5], gamma=0.95, seed=seed)
    return _scored("swing-up", agent.policy_value(_swing_up), _true_value_of_swing_up())


@part(10, coverage("irrelevant"), slow=True)
def irrelevant(seed: int) -> dict[str, float]:
    """The rule of lead time, from the log of ``vectors`` with 60 more coordinates that drift at random."""
    log = record(
        stochastic_tasks.make("lead_time"), _noisy_rule("lead_time", RANDOM_SHARE, seed), 10_000, seed
    )
    noise = lfilter([1], [1, -0.95], np.random.default_rng(seed).normal(size=(10_200, 60)), axis=0)[100:]
    rows = np.arange(10_000) + log.episodes
    states, reached = np.hstack([log.states, noise[rows]]), np.hstack([log.next_states, noise[rows + 1]])
    agent = lowrank_agents.OfflineRL.from_arrays(states, log.actions, log.rewards, reached, seed=seed)
    value = agent.policy_value(stochastic_tasks.RULES["lead_time"])
    return _scored("irrelevant", value, _true_value_of_rule("lead_time", 0))


@part(3, {"coverage": Figure(mean("covers"), at_least=0.9)})
def cartpole(seed: int) -> dict[str, float]:
    """Pushing left is worth 9. The log is of a controller with 10% random actions, which seldom falls."""
    rng = np.random.default_rng(seed)

    def balance(state: np.ndarray) -> int:
        return int(rng.integers(2) if rng.random() < 0.1 else state @ [0.02, 0.1, 1, 0.5] > 0)

    log = record(gym.make("CartPole-v1"), balance, 10_000, seed)
    value = lowrank_agents.OfflineRL.from_arrays(*log[:5], seed=seed).policy_value(lambda state: 0)
    return {"covers": value.low <= 9 <= value.high, "support": value.support}


@part(1, {"in plans": Figure(ratio("policy_value", "plan"), at_most=5)}, timed=True)
def speed(seed: int) -> dict[str, float]:
    """Seconds on 20,000 patients: for a new agent and its plan, and for those with the value of the plan."""
    log = icu.log_of(20_000, seed)
    return {
        "plan": processor_time(lambda: icu.offline_agent(log).plan(), 2),
        "policy_value": processor_time(lambda: icu.offline_agent(log).policy_value(), 2),
    }

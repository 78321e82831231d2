"""Tasks that are scored against the environment's true model, where ``step()`` is known to follow it."""

import inspect
import math
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces, wrappers

from lowrank_envs import OutcomeTable
from lowrank_envs.access.layers import is_ours, layers_of
from lowrank_envs.bandit.envs import LowRankBandit, LowRankContextualBandit
from lowrank_envs.mdp.env import LowRankMDP
from lowrank_envs.mdp.families import CLASSIC_FAMILIES, latent_rewards
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.seeding import Purpose, stream
from lowrank_envs.support.spaces import one_hot_vectors
from lowrank_envs.vector_mdp import LowRankVectorMDP

from ..planning import normalised_gap, solve
from ..planning.problem import ROUNDING
from .tasks import DRAWS, EpisodeReturn, Kind, Scores, Task, predicted

REVEALED_REWARDS = 5  # of each kind, for an explorer to plan for; seeds average out the rest of the noise
NEAR_SIGHTED = 0.9  # the discount on this library's random families, which mix within a few steps
_BERNOULLI_DEVIATION = 0.5  # a reward of 0 or 1 is sub-Gaussian with this parameter
_PREDICTED_AT_ONCE = 256  # keeps a batch of one-hot states small
_CHANGE_NO_STEP = (
    *(wrappers.TimeLimit, wrappers.OrderEnforcing),
    *(wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics),
)


class _Exact(Task):
    def __post_init__(self) -> None:
        if self.episodes is not None:
            raise ValueError("this environment is scored exactly, so episodes has no effect")
        super().__post_init__()
        self._served_before = getattr(self.env.unwrapped, "n_samples", 0)

    def regret(self, samples: int) -> float | None:
        """This library's environments count their samples too, which shows any that went round our count."""
        if is_ours(self.env.unwrapped):
            served = sum(env.unwrapped.n_samples - self._served_before for env in self._learners)
            if served != samples:
                raise ValueError(f"the environment served {served} samples, but only {samples} were counted")
        return None

    def _policy(self, agent: Any, n_states: int) -> Ints:
        """The agent's greedy action in each state, counted from zero."""
        space = self.env.observation_space
        parts = []
        for states in np.split(np.arange(n_states), range(_PREDICTED_AT_ONCE, n_states, _PREDICTED_AT_ONCE)):
            seen = one_hot_vectors(states, n_states) if space.shape else states + space.start
            parts.append(predicted(agent, seen, states.shape)[0])
        actions = np.concatenate(parts) - self.env.action_space.start
        return checks.indices(actions, self.env.action_space.n, "the actions that predict returns")


class Bandit(_Exact):
    """Scored by pseudo-regret, and by the gap of the recommended arm, averaged over any contexts."""

    steps = 20_000
    checkpoints = 20

    def __post_init__(self) -> None:
        if self.gamma is not None:
            raise ValueError("gamma is an option for MDPs: a bandit has no future to discount")
        super().__post_init__()
        truth = self.env.unwrapped
        self._is_contextual = isinstance(truth, LowRankContextualBandit)
        self._regret_before = truth.regret
        self.facts = {"noise_std": _deviation(truth), "gamma": 0.0}
        if truth.spec is not None and truth.spec.kwargs.get("means") is None:
            self.facts["rank"] = truth.spec.kwargs.get("rank", 2)

    def __str__(self) -> str:
        truth = self.env.unwrapped
        kind = Kind.CONTEXTUAL if self._is_contextual else Kind.BANDIT
        size = "" if truth.noise in ("bernoulli", "poisson") else f" of deviation {truth.noise_std:g}"
        return f"a {' x '.join(map(str, truth.shape))} {kind} with {truth.noise} noise{size}"

    def regret(self, samples: int) -> float:
        super().regret(samples)
        return sum(env.unwrapped.regret - self._regret_before for env in self._learners)

    def score(self, agent: Any) -> Scores:
        truth = self.env.unwrapped
        best = truth.matrix.row_best if self._is_contextual else np.array([truth.best_mean])
        arms = np.arange(len(best)) * truth.action_space.n + self._policy(agent, len(best))
        return {"recommendation_gap": float(np.mean(best - truth.matrix.of_arms(arms)))}


def _deviation(bandit: Any) -> float:
    """The size of the noise; where it depends on the mean, at the best arm, near which agents compete."""
    if bandit.noise == "bernoulli":
        return _BERNOULLI_DEVIATION
    if bandit.noise == "poisson":
        return math.sqrt(bandit.best_mean)
    if bandit.noise == "lognormal":
        return abs(bandit.best_mean) * math.sqrt(math.expm1(bandit.noise_std**2))
    return bandit.noise_std


class MDP(_Exact):
    """Our finite MDP, or a toy-text table. An explorer also plans for rewards that are revealed afterwards.

    The regret of a step is V*(s) - Q*(s, a): what its action loses, were the agent optimal from then on.
    """

    steps = 100_000

    def __post_init__(self) -> None:
        super().__post_init__()
        truth = self.env.unwrapped
        rng = stream(self.seed, Purpose.EVALUATION)
        self._kernel, self._rewards, self._continuing = _model(truth)
        self._revealed = {}
        if isinstance(truth, LowRankMDP):
            family = truth.spec.kwargs.get("family") if truth.spec else None
            if self.gamma is None and family not in CLASSIC_FAMILIES:
                self.facts["gamma"] = NEAR_SIGHTED
            self._initial = truth.initial
            latent = [latent_rewards(rng, truth.kernel.right) for _ in range(REVEALED_REWARDS)]
            self._revealed["latent_gap"] = latent
            if truth.kernel.left is not None:
                self.facts["rank"] = truth.kernel.rank
        else:
            self._initial = _first_states(self.env)
        self._revealed["random_gap"] = list(rng.random((REVEALED_REWARDS, len(self._rewards))))
        self._visits = np.zeros(self._rewards.shape, np.int64)

    def __str__(self) -> str:
        n_states, n_actions = self._rewards.shape
        return f"an MDP of {n_states} states and {n_actions} actions, with gamma {self.facts['gamma']:g}"

    def open(self, access: str) -> Any:
        env = super().open(access)
        _count_visits(env.unwrapped, self._visits)
        return env

    def regret(self, samples: int) -> float | None:
        super().regret(samples)
        if self._visits.sum() != samples:  # some were queries, and no steps
            return None
        return float((self._visits * self._action_gaps).sum())

    @cached_property
    def _action_gaps(self) -> Floats:
        plan = solve(self._kernel, self._rewards, self.facts["gamma"], continuing=self._continuing)
        gaps = plan.q_values.max(axis=1, keepdims=True) - plan.q_values
        return np.where(gaps > ROUNDING * np.abs(plan.values)[:, None], gaps, 0.0)

    def score(self, agent: Any) -> Scores:
        return {"own_gap": self._gap(self._rewards, self._policy(agent, len(self._rewards)))}

    def score_plans(self, agent: Any) -> Scores:
        """The mean gap of an explorer's plans, for the environment's own reward and for revealed ones."""
        revealed = {} if self.gamma == 1 else self._revealed  # which a policy could collect for ever
        return {
            metric: float(np.mean([self._gap(table, self._planned(agent, table)) for table in tables]))
            for metric, tables in {"own_gap": [self._rewards], **revealed}.items()
        }

    def _planned(self, agent: Any, rewards: Floats) -> Any:
        """An explorer's policy. It is given an (S, A) copy, so it meets one shape and changes no truth."""
        takes = inspect.signature(agent.plan).parameters
        is_told = "gamma" in takes or any(one.kind is one.VAR_KEYWORD for one in takes.values())
        table = np.broadcast_to(rewards.reshape(len(rewards), -1), self._rewards.shape).copy()
        plan = agent.plan(table, gamma=self.facts["gamma"]) if is_told else agent.plan(table)
        if isinstance(getattr(plan, "policy", None), np.ndarray):
            return plan.policy
        return self._policy(plan, len(table)) if hasattr(plan, "predict") else plan

    def _gap(self, rewards: Floats, policy: Any) -> float:
        model: Any = {"initial": self._initial, "continuing": self._continuing}
        gap = normalised_gap(self._kernel, rewards, policy, self.facts["gamma"], **model)
        return gap if gap > ROUNDING else 0.0  # so that optimal agents tie


def _model(env: Any) -> tuple[Any, Floats, Floats | None]:
    """The kernel, the rewards and ``continuing``, as ``solve`` takes them."""
    return (env.kernel, env.rewards, None) if isinstance(env, LowRankMDP) else OutcomeTable(env).to_arrays()


def _first_states(env: Any) -> Floats:
    """The distribution of the first state: as toy-text environments publish it, or else as observed."""
    if hasattr(env.unwrapped, "initial_state_distrib"):
        return env.unwrapped.initial_state_distrib
    space = env.observation_space
    return np.bincount([env.reset()[0] - space.start for _ in range(DRAWS)], minlength=space.n) / DRAWS


def _count_visits(env: Any, visits: Ints) -> None:
    """Replace the environment's own methods, since one more wrapper would close the batched path."""
    step = env.step
    reset = env.reset
    follow: Any = getattr(env, "follow", None)
    has_state = isinstance(env, LowRankMDP)
    observation = None if has_state else reset()[0]

    def noted_reset(**settings: Any) -> Any:
        nonlocal observation
        observation, info = reset(**settings)
        return observation, info

    def counted_step(action: Any) -> Any:
        nonlocal observation
        state = env.state if has_state else observation - env.observation_space.start
        outcome = step(action)
        visits[state, int(action) - env.action_space.start] += 1
        observation = outcome[0]
        return outcome

    def counted_follow(*args: Any, **settings: Any) -> Any:
        samples = follow(*args, **settings)
        np.add.at(visits.reshape(-1), samples.states * visits.shape[1] + samples.actions, 1)
        return samples

    env.reset = noted_reset
    env.step = counted_step
    if has_state:
        env.follow = counted_follow


class VectorMDP(_Exact):
    """Our MDP on vectors, scored by the normalised gap of the agent's deterministic policy."""

    steps = 4000
    usual_gamma = NEAR_SIGHTED

    def __post_init__(self) -> None:
        super().__post_init__()
        self.facts["features"] = self.env.unwrapped.features

    def __str__(self) -> str:
        sizes = f"{self.env.unwrapped.n_dims} dimensions and {self.env.unwrapped.n_actions} actions"
        return f"an MDP of {sizes}, with gamma {self.facts['gamma']:g}"

    def score(self, agent: Any) -> Scores:
        def policy(observations: Any) -> Any:
            return predicted(agent, observations, (len(observations),))[0]

        return {"own_gap": self.env.unwrapped.normalised_gap(policy, self.facts["gamma"])}


OURS: dict[type, tuple[type[Task], Kind]] = {
    LowRankBandit: (Bandit, Kind.BANDIT),
    LowRankContextualBandit: (Bandit, Kind.CONTEXTUAL),
    LowRankMDP: (MDP, Kind.MDP),
    LowRankVectorMDP: (VectorMDP, Kind.VECTOR_MDP),
}


def choose_task(env: Any, gamma: float | None) -> tuple[type[Task], Kind, str]:
    """How to score an environment, its kind, and why a model that it has is not used, if so."""
    inner = env.unwrapped
    ours = [choice for known, choice in OURS.items() if isinstance(inner, known)]
    if not (ours or (hasattr(inner, "P") and isinstance(inner.observation_space, spaces.Discrete))):
        return EpisodeReturn, Kind.ENVIRONMENT, ""
    task, kind = ours[0] if ours else (MDP, Kind.MDP)
    if objection := _objection(env, task, gamma):
        return EpisodeReturn, kind if task is Bandit else Kind.ENVIRONMENT, objection
    return task, kind, ""


def _objection(env: Any, task: type[Task], gamma: float | None) -> str:
    *layers, inner = layers_of(env)
    for layer in reversed(layers):
        if type(layer) not in _CHANGE_NO_STEP:
            return f"the wrapper {type(layer).__name__} may change what a step gives"
    if isinstance(inner, tuple(OURS)) and not is_ours(inner):
        return f"{type(inner).__name__} has a step or a reset of its own"
    if task is VectorMDP and gamma == 1:
        raise ValueError("gamma must be below 1, since no episode of this environment ends")
    if task is not MDP:
        return ""
    try:
        kernel, rewards, continuing = _model(inner)
    except ValueError as error:
        return str(error)
    if gamma == 1:
        solve(kernel, rewards, gamma, continuing=continuing)  # refuses a best policy that never ends
        try:
            solve(kernel, np.abs(rewards), gamma, continuing=continuing)
        except ValueError:
            return "with gamma 1, a policy that never ends has no finite value"
    return ""

"""LSVI-UCB: least-squares value iteration with an elliptical bonus, on given features.

    Λ = I + Σₜ φₜφₜᵀ,    w = Λ⁻¹ Σₜ φₜ·(rₜ + γ·maxₐ Q(x′ₜ, a)),    Q(x, a) = φ(x, a)·w + β·√(φᵀΛ⁻¹φ)

Jin, Yang, Wang and Jordan (2020), "Provably Efficient Reinforcement Learning with Linear Function
Approximation", https://arxiv.org/abs/1907.05388. This form is discounted, and β follows the spread of the
targets, so their regret bound does not cover it. They assume that rewards are linear in φ too. Features of
the transitions alone break that, so we add Gaussian bumps of the observation, which all actions share.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist

from lowrank_envs.record import Transitions
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Bools, Floats, Ints

from ..agent.base import OnClassOnly
from ..agent.collect import Rollout
from ..agent.storage import FilePath
from .base import MDPAgent, discount
from .model import given_spaces

Features = Callable[[Any], Any]

_SHORTEST_ROUND = 20  # steps between two fits; later, a tenth of all steps
_BUMP_RIDGE = 0.01  # small: what the bumps leave of a state's reward is taken for an effect of the action
_TOLERANCE = 1e-3  # of the spread of the rewards


class _LinearQ(NamedTuple):
    """The weights of φ with and without the bonus in the targets, and β²Λ⁻¹."""

    greedy: Floats
    optimistic: Floats
    ellipsoid: Floats


class LSVIUCB(MDPAgent):
    """Learns action values that are linear in features that you give, and explores by optimism.

    Args:
        env: gives the spaces, and the samples of ``learn``. Actions must be discrete.
        features: maps n observations, (n, d), to (n, A, k) features; or n states, (n,), where those are
            numbered. By default, the observation and a constant for each action. A file holds no code, so
            ``load`` needs the function again.
        gamma: the discount, below 1.
        optimism: β, in standard deviations of a target about its fit.
        state_features: the number of Gaussian bumps of a vector observation that are added to the features,
            for the part of the reward that no action changes. 0 adds none.
        seed: of the agent's choices, and of the environment's first reset.
        n_states: with no environment, the number of states.
        n_actions: with no environment, the number of actions.
        observation_space: with no environment, in place of ``n_states``.
        action_space: with no environment, in place of ``n_actions``.
    """

    takes_vectors = True
    saved: ClassVar = {"steps": "_steps", "has features": "_has_features"}
    cached: ClassVar = {"fit": "_q", "fitted on": "_fitted_on"}
    transient = ("features",)

    def __init__(
        self,
        env: Any = None,
        *,
        features: Features | None = None,
        gamma: float = 0.99,
        optimism: float = 3.0,
        state_features: int = 50,
        seed: int | None = None,
        n_states: int | None = None,
        n_actions: int | None = None,
        observation_space: Any = None,
        action_space: Any = None,
    ) -> None:
        if not (features is None or callable(features)):
            raise ValueError(f"features must be a function of the observations, but got {type(features)}")
        self.features = features
        self.gamma = discount(gamma)
        self.optimism = checks.number(optimism, "optimism")
        self.state_features = checks.whole(state_features, "state_features")
        spaces = given_spaces(n_states, n_actions, observation_space, action_space)
        super().__init__(env, n_states, n_actions, seed, spaces)
        self.spaces.require_actions("LSVIUCB")
        self._has_features = features is not None
        self._steps: list[list[Any]] = []
        self._fitted_on = 0
        self._q = _LinearQ(np.zeros(0), np.zeros(0), np.zeros((0, 0)))

    @OnClassOnly
    def load(  # type: ignore[override]
        cls: Any, path: FilePath, env: Any = None, *args: Any, features: Any = None, **options: Any
    ) -> Any:
        """Read an agent that ``save`` wrote.

        Args:
            path: the file.
            env: where it goes on learning.
            args: as in ``Agent.load``.
            features: the function that the saved agent was given, if any.
            options: as in ``Agent.load``.

        Returns:
            A new agent, which goes on as the saved one would have.
        """
        agent = super().load(path, env, *args, **options)
        if agent._has_features != callable(features):
            had = "its own" if agent._has_features else "the default"
            raise ValueError(f"the LSVIUCB in {path} had {had} features: load it with the same features=")
        agent.features = features
        return agent

    def _sizes(self) -> dict[str, Any]:
        return super()._sizes() | {"features": None}

    def _phi(self, states: Any) -> Floats:
        """(n, A, k), checked."""
        n_actions = self.spaces.n_actions
        if self.features is None:
            size = self.spaces.n_states or states.shape[1] + 1
            checks.require_memory(8 * n_actions**2 * size * (len(states) + size), "the default features")
            if self.spaces.tabular:
                basis = np.eye(size)[states]
            else:
                basis = np.column_stack([states, np.ones(len(states))])
            return np.einsum("ab,nk->nabk", np.eye(n_actions), basis).reshape(len(states), n_actions, -1)
        phi = checks.finite(self.features(states), "the features")
        if phi.ndim != 3 or phi.shape[:2] != (len(states), n_actions):
            raise ValueError(
                f"features must give shape ({len(states)}, {n_actions}, k), but gave {phi.shape}"
            )
        return phi

    def _request(self) -> Rollout:
        if self.samples_seen >= self._round_end:
            self._fit()
        count = self._round_end - self.samples_seen
        if not self.spaces.tabular:
            return Rollout(lambda states, allowed=None: self._choose(states, False, allowed), count)
        values = self._action_values(np.arange(self.spaces.n_states), deterministic=False)
        best = values == values.max(axis=1, keepdims=True)
        return Rollout(best / best.sum(axis=1, keepdims=True), count)

    @property
    def _round_end(self) -> int:
        return self._fitted_on + max(_SHORTEST_ROUND, self._fitted_on // 10)

    def _absorb(self, samples: Transitions) -> None:
        offered = samples.next_allowed
        if not len(offered):
            offered = np.ones((len(samples.actions), self.spaces.n_actions), bool)
        fields = samples.states, samples.actions, samples.rewards, samples.next_states, samples.terminated
        self._steps.append([np.array(field) for field in (*fields, offered)])

    def _act(self, observation: Any, deterministic: bool, mask: Bools | None = None) -> Ints:
        if self.samples_seen >= self._round_end:
            self._fit()
        if self.spaces.tabular:
            states = self.spaces.states(observation)
            return self._choose(states.ravel(), deterministic, mask).reshape(states.shape)
        vectors = self.spaces.vectors(observation)
        return self._choose(np.atleast_2d(vectors), deterministic, mask).reshape(vectors.shape[:-1])

    _act_among = _act

    def _choose(self, states: Any, deterministic: bool, allowed: Bools | None) -> Ints:
        values = self._action_values(states, deterministic)
        if not (self._fitted_on or deterministic):
            values = self.rng.random(values.shape)
        if allowed is not None:
            values = np.where(allowed, values, -np.inf)
        return values.argmax(axis=1)

    def _action_values(self, states: Any, deterministic: bool) -> Floats:
        """Up to the part that all actions share."""
        phi = self._phi(states)
        if not self._fitted_on:
            return np.zeros(phi.shape[:2])
        if deterministic:
            return phi @ self._q.greedy
        return phi @ self._q.optimistic + _width(phi, self._q.ellipsoid)

    def _fit(self) -> None:
        self._steps = [[np.concatenate(column) for column in zip(*self._steps, strict=True)]]
        states, actions, rewards, next_states, terminated, offered = self._steps[0]
        phi = self._phi(states)[np.arange(len(actions)), actions]
        next_phi = self._phi(next_states)
        shared, next_shared = self._bumps(states, next_states)
        design = np.hstack([phi, shared])
        rank = phi.shape[1]
        ridges = np.append(np.ones(rank), np.full(shared.shape[1], _BUMP_RIDGE))
        inverse = np.linalg.inv(np.diag(ridges) + design.T @ design)
        discounts = np.where(terminated, 0.0, self.gamma)
        reach = np.append(rewards, np.zeros(int(terminated.any())))
        low, high = np.array([reach.min(), reach.max()]) / (1 - self.gamma)

        def iterate(bonus: Floats) -> tuple[Floats, float]:
            """The weights of φ, and the deviation of the targets about their fit."""
            bonus = np.where(offered, bonus, -np.inf)
            targets = rewards + discounts * np.clip(rewards.mean() / (1 - self.gamma), low, high)
            for _ in range(math.ceil(2 / (1 - self.gamma))):
                mean = targets.mean()  # the ridge draws values toward this, so their level does not matter
                weights = inverse @ (design.T @ (targets - mean))
                best = (next_phi @ weights[:rank] + bonus).max(axis=1)
                previous = targets
                targets = rewards + discounts * np.clip(mean + best + next_shared @ weights[rank:], low, high)
                if np.ptp(targets - previous) <= _TOLERANCE * np.ptp(reach):
                    break
            return weights[:rank], float(np.std(previous - design @ weights))

        greedy, deviation = iterate(np.zeros(offered.shape))
        # Until rewards differ there is no scale, and any bonus leads to what is least known.
        ellipsoid = (self.optimism * (deviation or 1.0)) ** 2 * np.linalg.inv(np.eye(rank) + phi.T @ phi)
        self._q = _LinearQ(greedy, iterate(_width(next_phi, ellipsoid))[0], ellipsoid)
        self._fitted_on = len(actions)

    def _bumps(self, states: Any, next_states: Any) -> list[Floats]:
        """Of both. They lie on logged states, and half the median distance between those is their width."""
        count = min(self.state_features, len(states))
        if self.spaces.tabular or count < 2:
            return [np.zeros((len(states), 0))] * 2
        scales = np.where(states.std(axis=0) > 0, states.std(axis=0), 1.0)
        centres = states[np.linspace(0, len(states) - 1, count).astype(int)] / scales
        width = np.median(pdist(centres)) / 2 or 1.0
        return [np.exp(-0.5 * (cdist(part / scales, centres) / width) ** 2) for part in (states, next_states)]


def _width(phi: Floats, ellipsoid: Floats) -> Floats:
    """√(φᵀ·ellipsoid·φ) along the last axis."""
    return np.sqrt(np.maximum(((phi @ ellipsoid) * phi).sum(axis=-1), 0))

"""``LowRankVectorMDP-v0``: the next state comes from a mixture of Gaussians, whose weights the action sets.

    P(x′ | x, a) = Σₖ φₖ(x, a)·N(x′; cₖ, σ²I),    φ(x, a) = softmax(Wₐx),    r(x) = cos(u·x + b)

This is a low-rank MDP in the sense of Agarwal, Kakade, Krishnamurthy and Sun (2020), "FLAMBE: Structural
Complexity and Representation Learning of Low Rank MDPs", https://arxiv.org/abs/2006.10814. Its Bellman
equation has one unknown for each component, whose expectation is a quasi-Monte Carlo sum on Sobol points:

    vₖ = r̄ₖ + γ·Σⱼ E[φⱼ(x, π(x))]·vⱼ,    x ~ N(cₖ, σ²I)
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from .base import NOISE_BOUND, BatchEnv
from .mdp.kernel import checked_policy
from .render import StateMap
from .support import checks
from .support.checks import Floats, Ints
from .support.seeding import Purpose, stream
from .vector import BatchLanes

_POINTS = 1024  # of the quadrature, for each component


class LowRankVectorMDP(BatchEnv):
    """The observation is the state. An episode starts in a component chosen evenly, and never terminates.

    With s = √(2/d), entries of the centres c have variance s, and those of W and u have deviation 2s.

    Args:
        n_dims: d, the numbers in a state.
        n_actions: the number of actions.
        rank: the number of components.
        noise_std: σ, the standard deviation of a state about its component's centre.
        instance_seed: chooses the instance; ``reset(seed=...)`` seeds the moves only.
        render_mode: None or ``"rgb_array"``.

    Attributes:
        centres: the ground truth c, (rank, d). Read-only.
    """

    def __init__(
        self,
        n_dims: int = 2,
        n_actions: int = 3,
        rank: int = 4,
        noise_std: float = 0.5,
        instance_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        self.n_dims = checks.whole(n_dims, "n_dims", 1)
        self.n_actions = checks.whole(n_actions, "n_actions", 1)
        self.rank = checks.whole(rank, "rank", 1)
        self.noise_std = checks.number(noise_std, "noise_std", 0, 1e6)
        checks.require_memory(16 * self.n_dims * self.n_actions * self.rank, "the weights of the features")
        rng = stream(checks.whole(instance_seed, "instance_seed"), Purpose.INSTANCE)
        scale = np.sqrt(2 / self.n_dims)
        self.centres = rng.normal(0, np.sqrt(scale), (self.rank, self.n_dims))
        self.centres.flags.writeable = False
        self._weights = rng.normal(0, 2 * scale, (self.n_actions, self.rank, self.n_dims))
        self._frequency = rng.normal(0, 2 * scale, self.n_dims)
        self._phase = rng.uniform(0, 2 * np.pi)
        self._bound = float(np.ceil(np.abs(self.centres).max() + NOISE_BOUND * self.noise_std))
        self.observation_space = spaces.Box(-self._bound, self._bound, (self.n_dims,), np.float32)
        self.action_space = spaces.Discrete(self.n_actions)
        self._map = StateMap(self.centres, self.noise_std) if render_mode else None

    def features(self, observations: ArrayLike) -> Floats:
        """The ground truth φ: the chance of each component after each action.

        Args:
            observations: (n, d), or one.

        Returns:
            (n, A, rank), or (A, rank).
        """
        logits = np.tensordot(self._checked(observations), self._weights, (-1, -1))
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def reward(self, observations: ArrayLike) -> Floats:
        """The ground truth r, which every action pays.

        Args:
            observations: (n, d), or one.

        Returns:
            The reward in each.
        """
        return np.cos(self._checked(observations) @ self._frequency + self._phase)

    def value(self, policy: Callable[[Any], ArrayLike] | None = None, gamma: float = 0.9) -> float:
        """The expected discounted return from the start, by quadrature and with no sample.

        Args:
            policy: maps (n, d) observations to n actions, or to (n, A) probabilities; None for the optimum.
            gamma: the discount, below 1.

        Returns:
            The value.
        """
        if checks.number(gamma, "gamma", 0, 1) == 1:
            raise ValueError("gamma must be below 1, since no episode of this environment ends")
        states, features = self._quadrature
        if policy is not None:
            choices = checked_policy(policy(states.copy()), len(states), self.n_actions)
            return float(self._component_values(choices, gamma).mean())
        values = self._component_values(np.zeros(len(states), np.int64), gamma)
        while True:  # policy iteration
            better = self._component_values((features @ values).argmax(axis=1), gamma)
            if better.mean() <= values.mean():
                return float(values.mean())
            values = better

    def normalised_gap(self, policy: Callable[[Any], ArrayLike], gamma: float = 0.9) -> float:
        """What a policy loses against the optimal one, over what uniform random play loses.

        Args:
            policy: as in ``value``.
            gamma: the discount, below 1.

        Returns:
            0 for the optimal policy, and 1 for one as bad as chance.
        """
        best = self.value(None, gamma)
        chance = self.value(lambda states: np.full((len(states), self.n_actions), 1 / self.n_actions), gamma)
        loss = max(best - self.value(policy, gamma), 0.0)
        return 0.0 if np.isclose(best, chance, rtol=1e-10, atol=1e-12) else loss / (best - chance)

    @cached_property
    def _quadrature(self) -> tuple[Any, Floats]:
        """Fixed points of each component, on which every policy is judged, and their features."""
        from scipy.stats import qmc

        n_bytes = 8 * self.rank * _POINTS * (2 * self.n_dims + 3 * self.n_actions * self.rank)
        checks.require_memory(n_bytes, "exact values")
        noise = self.noise_std * qmc.MultivariateNormalQMC(np.zeros(self.n_dims), seed=0).random(_POINTS)
        states = (self.centres[:, None] + noise).reshape(-1, self.n_dims).astype(np.float32)
        return states, self.features(states)

    def _component_values(self, choices: Any, gamma: float) -> Floats:
        chances = np.eye(self.n_actions)[choices] if choices.ndim == 1 else choices
        moves = np.einsum("na,nak->nk", chances, self._quadrature[1])
        kernel = moves.reshape(self.rank, -1, self.rank).mean(axis=1)
        damping = np.exp(-0.5 * self.noise_std**2 * self._frequency @ self._frequency)  # E cos(m + z) / cos m
        return np.linalg.solve(np.eye(self.rank) - gamma * kernel, damping * self.reward(self.centres))

    def _checked(self, observations: ArrayLike) -> Floats:
        states = checks.finite(observations, "observations")
        if states.shape[-1:] != (self.n_dims,):
            raise ValueError(f"each observation must have {self.n_dims} numbers, but got {states.shape}")
        return states

    def _draw_starts(self, count: int) -> Any:
        return self._draw_in(self.np_random.integers(self.rank, size=count))

    def _serve(self, states: Any, actions: Ints) -> tuple[Any, Floats]:
        """The next states and the rewards. The largest logit plus Gumbel noise is a draw from the softmax."""
        logits = (self._weights[actions] @ states[:, :, None])[:, :, 0]
        next_states = self._draw_in((logits + self.np_random.gumbel(size=logits.shape)).argmax(axis=1))
        self.n_samples += len(states)
        if self._map is not None:
            self._map.add(*self._map.places(next_states))
        return next_states, np.cos(states @ self._frequency + self._phase)

    def _draw_in(self, components: Ints) -> Any:
        noise = self.np_random.normal(0, self.noise_std, (len(components), self.n_dims))
        states = self.centres[components] + noise
        return np.minimum(np.maximum(states, -self._bound), self._bound).astype(np.float32)


class VectorMDPLanes(BatchLanes):
    """``LowRankVectorMDP-v0`` in lanes."""

    single = LowRankVectorMDP

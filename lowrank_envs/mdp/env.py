"""``LowRankMDP-v0``: a finite MDP whose transition matrices have low rank, sampled in constant time."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ..base import LowRankEnv
from ..record import Transitions
from ..render import VisitMap
from ..support import checks, sampling
from ..support.checks import Floats, Ints
from ..support.sampling import Table, move
from ..support.seeding import Purpose, stream
from ..support.spaces import one_hot_vectors
from .families import FamilySettings, draw_instance, latent_rewards
from .kernel import Kernel, checked_start, checked_table, frozen

_CHUNK = 1 << 13  # uniform numbers are drawn in pieces that stay in the processor's cache


class LowRankMDP(LowRankEnv):
    """Action a in state s pays R[s, a] plus noise, and leads to a state drawn from P[a, s].

    Args:
        n_states: S; by default 200, or a classic family's own size. A multiple of that size lifts it.
        n_actions: A; by default 4. A classic family sets its own.
        rank: r; by default 4. It is the length of the river, by default 6.
        family: ``"mixture"``, ``"block"``, ``"sticky"``, ``"lock"``, ``"shared"`` or ``"common"``, which are
            random; or ``"river"``, ``"deep-sea"`` or ``"rooms"``, which are classic.
        instance_seed: chooses the instance. ``reset(seed=...)`` seeds the moves and the noise only.
        stay: with ``"sticky"``, the probability of staying in a block; by default 0.98.
        transitions: your own kernel in place of a family's: a pair ``(F, G)``, an (A, S, S) array, or a
            SciPy sparse matrix for each action.
        rewards: your own mean rewards, (S, A) or (S,).
        initial: your own distribution of the first state.
        noise_std: the standard deviation of Gaussian noise on the rewards.
        one_hot: observe a float32 vector in place of the state's number.
        render_mode: None or ``"rgb_array"``.
        side: of the grid of ``"deep-sea"``, by default 10, or of ``"rooms"``, by default 19.

    Attributes:
        kernel, initial: the true transitions, and the distribution of the first state.
    """

    def __init__(
        self,
        n_states: int | None = None,
        n_actions: int | None = None,
        rank: int | None = None,
        family: str = "mixture",
        instance_seed: int = 0,
        stay: float | None = None,
        transitions: Any = None,
        rewards: ArrayLike | None = None,
        initial: ArrayLike | None = None,
        noise_std: float = 0.0,
        one_hot: bool = False,
        render_mode: str | None = None,
        side: int | None = None,
    ) -> None:
        super().__init__(render_mode)
        self.noise_std = checks.number(noise_std, "noise_std")
        rng = stream(checks.whole(instance_seed, "instance_seed"), Purpose.INSTANCE)
        if transitions is None:
            instance = draw_instance(rng, family, FamilySettings(n_states, n_actions, rank, stay, side))
            self.kernel = Kernel(instance.transitions, copy=False)
            rewards = instance.rewards if rewards is None else rewards
            initial = instance.initial if initial is None else initial
        else:
            self.kernel = transitions if isinstance(transitions, Kernel) else Kernel(transitions)
        self.n_states = self.kernel.n_states
        self.n_actions = self.kernel.n_actions
        rewards = latent_rewards(rng, self.kernel.right) if rewards is None else rewards
        self._means = checked_table(rewards, self.n_states, self.n_actions, "rewards").copy()
        self.initial: Floats = frozen(checked_start(initial, self.n_states))
        self._starts = sampling.alias_table(self.initial)
        self.one_hot = one_hot
        self.action_space = spaces.Discrete(self.n_actions)
        self.observation_space = (
            spaces.Box(0, 1, (self.n_states,), np.float32) if one_hot else spaces.Discrete(self.n_states)
        )
        self.state = 0
        self._map = VisitMap(self.kernel) if render_mode else None

    @property
    def rewards(self) -> Floats:
        """The ground truth, (S, A), read-only."""
        return frozen(self._means, copy=False)

    def _start(self) -> tuple[Any, dict[str, Any]]:
        self.state = self._draw_start()
        return one_hot_vectors(self.state, self.n_states) if self.one_hot else self.state, {}

    def step(self, action: Any) -> Any:
        """Take one step.

        Args:
            action: a whole number from 0 to A - 1.

        Returns:
            The observation, the reward, ``terminated`` and ``truncated`` (both False), and an empty ``info``.
        """
        if type(action) is not int or not 0 <= action < self.n_actions:
            action = checks.index(action, self.n_actions, "the action")
        if not self.has_reset:
            raise gym.error.ResetNeeded("call reset() before step()")
        rng = self._np_random or self.np_random
        first, second, rank = self.kernel.tables
        reward = self._means.item(self.state, action)
        state = move(first, second, rank, self.state, action, rng.random(), rng.random())
        if self.noise_std:
            reward += self.noise_std * rng.standard_normal()
        if self._map is not None:
            self._map.add(self.state, state)
        self.state = state
        self.n_samples += 1
        return one_hot_vectors(state, self.n_states) if self.one_hot else state, reward, False, False, {}

    def draw_starts(self, count: int) -> Ints:
        """Draw where episodes begin.

        Args:
            count: the number of episodes.

        Returns:
            The first state of each.
        """
        return sampling.draw_many(self._starts, np.zeros(count, np.int64), self.np_random.random(count))

    def _draw_start(self) -> int:
        return sampling.draw(self._starts, 0, self.np_random.random())

    def serve(self, states: Ints, actions: Ints, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Sample one step from each of many pairs. The running episode stays where it is.

        Args:
            states: checked and flat.
            actions: one for each state, likewise.
            rng: the source of the moves and the noise.

        Returns:
            The next states, and the rewards.
        """
        next_states = sampling.move_many(*self.kernel.tables, states, actions, rng.random((len(states), 2)))
        rewards = self._means.take(states * self.n_actions + actions)
        self._finish(states, rewards, next_states, rng)
        return next_states, rewards

    def follow(self, policy: Table, n: int, ends: range = range(0)) -> Transitions:
        """Take many steps at once.

        Args:
            policy: the alias table of a checked policy.
            n: the number of steps.
            ends: a new episode starts after each of these numbers of steps.

        Returns:
            The steps taken.
        """
        states = np.empty(n, np.int64)
        actions = np.empty(n, np.int64)
        next_states = np.empty(n, np.int64)
        rewards = np.empty(n)
        truncated = np.zeros(n, bool)
        rng = self.np_random
        draws_a_step = 2 if policy.shape[1] == 1 else 3
        chain = sampling.ControlledChain(*self.kernel.tables, policy, self._means)
        start = 0
        for end in (*ends, n):
            while start < end:
                part = slice(start, min(start + _CHUNK, end))
                uniforms = rng.random((part.stop - start, draws_a_step))
                piece = sampling.Trajectory(states[part], actions[part], rewards[part], next_states[part])
                self.state = sampling.walk(chain, self.state, uniforms, piece)
                start = part.stop
                if start in ends:
                    truncated[start - 1] = True
                    self.state = self._draw_start()
        self._finish(states, rewards, next_states, rng)
        return Transitions(actions, rewards, states, next_states, np.zeros(n, bool), truncated)

    def _finish(self, states: Ints, rewards: Floats, next_states: Ints, rng: np.random.Generator) -> None:
        """Count a batch, and add the noise to its rewards."""
        self.n_samples += len(states)
        if self.noise_std:
            rewards += self.noise_std * rng.standard_normal(len(states))
        if self._map is not None:
            self._map.add(states, next_states)

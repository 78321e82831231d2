"""Sampling one environment by ``step()``, going on from where the last call ended."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from ..record import Transitions
from ..support import checks, interrupts
from ..support.checks import Bools, Ints
from ..support.spaces import Spaces
from .layers import attribute, layers_of, mask_method
from .normalised import Unnormalised, is_normalised
from .policies import TablePolicy
from .sb3 import SB3Lanes

Chooser = Callable[..., Any]
"""From a batch of states to their actions. Where the environment masks actions, it also gets (k, A) flags."""

_BOOKMARK = "_lowrank_bookmark"
_EPISODES_KEPT = 100  # as many as Stable-Baselines3 averages over


class Stepper(ABC):
    """Steps an environment, and keeps its place between calls.

    Gymnasium cannot be asked for the current observation, so the last one is left as a bookmark. It lies on
    ``core``, the outermost layer that shapes observations, where a loaded agent finds it, and so does a copy
    of the environment. If someone else has moved the environment since (its random state or its clock
    differs), the bookmark is void and a new episode starts.

    Attributes:
        episodes: the return ``"r"`` and the length ``"l"`` of the latest episodes: as a ``Monitor``
            reports them, if there is one.
        n_episodes: how many have ended.
        one_step: whether lanes hand over each step by itself.
        unfinished: the steps taken and not yet handed over.
    """

    _join: Any  # makes one array of what each step gave

    def __init__(self, env: Any, core: Any, spaces: Spaces) -> None:
        self._env = env
        self._raw = Unnormalised(env, spaces) if is_normalised(env) else env
        self._normalisers = [one for one in (self._raw, env) if isinstance(one, Unnormalised | SB3Lanes)]
        self._core = core
        self._spaces = spaces
        *wrappers, self._inner = layers_of(env)
        self._clocks = [layer for layer in wrappers if isinstance(layer, gym.wrappers.TimeLimit)]
        self.episodes: deque[dict[str, float]] = deque(maxlen=_EPISODES_KEPT)
        self.n_episodes = 0
        self._return: Any = 0.0
        self._length: Any = 0
        self._latest: Any = None
        self._monitored = False
        self._mask_method = mask_method(env)
        self.one_step = False
        self.unfinished: list[tuple[Any, ...]] = []

    @abstractmethod
    def follow(self, policy: TablePolicy, n: int) -> Transitions:
        """``n`` steps of a policy for numbered states."""

    @abstractmethod
    def pull(self, actions: Ints) -> Transitions:
        """These actions, whatever is observed."""

    @abstractmethod
    def visit(self, choose: Chooser, n: int, vectors: bool = False) -> Transitions:
        """``n`` steps of a function of the states, which are numbers or else ``vectors``."""

    @abstractmethod
    def latest(self) -> dict[str, Any]:
        """The last step, under the names that a callback of Stable-Baselines3 reads."""

    @abstractmethod
    def _begin(self, seed: int | None) -> tuple[Any, ...]:
        """Reset, and return the place: the observation first."""

    def start(self, seed: int | None) -> None:
        """Reset with this seed, unless the environment has been reset before."""
        if not (_BOOKMARK in vars(self._core) or attribute(self._env, "has_reset")):
            self._leave(self._begin(seed))

    def observation(self) -> Any:
        """What the next step starts from."""
        place = self._resume()
        self._leave(place)
        return place[0]

    def statistics(self) -> dict[str, tuple[Any, Any]]:
        """The mean and the deviation by which a wrapper normalises the observations, if one does."""
        for layer in self._normalisers:
            if statistics := layer.statistics():
                return statistics
        return {}

    def _fingerprint(self) -> Any:
        return random_state(self._inner.np_random), [clock._elapsed_steps for clock in self._clocks]

    def _leave(self, place: tuple[Any, ...]) -> None:
        vars(self._core)[_BOOKMARK] = place, self._fingerprint()

    def _resume(self) -> tuple[Any, ...]:
        place, fingerprint = vars(self._core).get(_BOOKMARK, (None, None))
        vars(self._core)[_BOOKMARK] = None, None  # an interrupted run leaves no stale observation
        return place if fingerprint == self._fingerprint() else self._begin(None)

    def _count_episode(self, total: float, length: int, report: Any) -> None:
        """``report`` is ``info["episode"]``. A monitor sees the rewards before other wrappers change them."""
        if isinstance(report, dict) and {"r", "l"} <= report.keys():
            if not self._monitored:
                self.episodes.clear()
            self._monitored = True
            total = np.asarray(report["r"]).item()
            length = np.asarray(report["l"]).item()
        elif self._monitored:
            return
        self.episodes.append({"r": float(total), "l": int(length)})
        self.n_episodes += 1

    def _allowed(self, info: dict[str, Any], running: bool = True) -> Bools | None:
        """The mask in ``info``, or else that of ``action_masks()``, which only a running episode has."""
        mask = info.get("action_mask")
        if mask is None and running and self._mask_method is not None:
            mask = self._mask_method()
        return self._spaces.allowed(mask)

    def gather(self) -> Transitions:
        """Hand over the steps taken, as one record. A mask that a step lacks allows every action."""
        join = self._join
        actions, rewards, states, next_states, terminated, truncated, *masks = zip(
            *self.unfinished, strict=True
        )
        self.unfinished = []
        samples = Transitions(
            join(actions),
            checks.rewards(join(rewards), "the environment's rewards").ravel(),
            join(states),
            join(next_states),
            join(terminated).astype(bool),
            join(truncated).astype(bool),
        )
        if all(mask is None for column in masks for mask in column):
            return samples
        everything = [np.ones((*np.shape(flags), self._spaces.n_actions), bool) for flags in terminated]

        def filled(column: Any) -> Any:
            return join(
                [full if mask is None else mask for mask, full in zip(column, everything, strict=True)]
            )

        return samples._replace(allowed=filled(masks[0]), next_allowed=filled(masks[1]))


def random_state(rng: Any) -> str | None:
    """The state of a generator, or of the first of several lanes' generators."""
    source = getattr(rng[0] if isinstance(rng, tuple) else rng, "bit_generator", None)
    return source and str(source.state["state"])


class SingleStepper(Stepper):
    """Steps one environment, and resets it when an episode ends."""

    _join = staticmethod(np.array)

    def follow(self, policy: TablePolicy, n: int) -> Transitions:
        """Random choices come from the environment's own stream."""
        rng = self._env.np_random
        return self._run(lambda state, allowed: policy.draw(rng, state, allowed), n, self._spaces.state)

    def pull(self, actions: Ints) -> Transitions:
        waiting = iter(actions.tolist())
        return self._run(lambda state, allowed: next(waiting), len(actions), lambda observation: 0)

    def visit(self, choose: Chooser, n: int, vectors: bool = False) -> Transitions:
        numbered = self._spaces.n_actions > 0

        def choose_one(state: Any, allowed: Any) -> Any:
            states = np.array([state])
            action = (choose(states) if allowed is None else choose(states, allowed[None]))[0]
            return int(action) if numbered else np.array(action, float)

        return self._run(choose_one, n, self._spaces.vectors if vectors else self._spaces.state)

    def _begin(self, seed: int | None) -> tuple[Any, ...]:
        observation, info = self._raw.reset(seed=seed)
        self._return = 0.0
        self._length = 0
        return observation, self._allowed(info)

    def _run(self, choose: Callable[[Any, Any], Any], n: int, decode: Callable[[Any], Any]) -> Transitions:
        if not n:
            return Transitions(np.empty(0, np.int64), np.empty(0))
        spaces = self._spaces
        observation, allowed = self._resume()
        state = decode(observation)
        steps = self.unfinished = []
        for _ in range(n):
            action = choose(state, allowed)
            reached, reward, terminated, truncated, info = self._raw.step(spaces.to_env(action))
            next_state = decode(reached)
            next_allowed = self._allowed(info, running=not terminated)
            steps.append((action, reward, state, next_state, terminated, truncated, allowed, next_allowed))
            self._return += reward
            self._length += 1
            if terminated or truncated:
                self._count_episode(self._return, self._length, info.get("episode"))
                observation, allowed = self._begin(None)
                state = decode(observation)
            else:
                observation = reached
                allowed = next_allowed
                state = next_state
            if interrupts.waiting():
                break
        self._leave((observation, allowed))
        self._latest = action, reached, observation, reward, terminated, truncated, info
        return self.gather()

    def latest(self) -> dict[str, Any]:
        if self._latest is None:
            return {}
        action, reached, observation, reward, terminated, truncated, info = self._latest
        info = info | {"TimeLimit.truncated": bool(truncated and not terminated)}
        if terminated or truncated:
            info = {"episode": self.episodes[-1], "terminal_observation": reached} | info
        return {
            "actions": np.array([self._spaces.to_env(action)]),
            "new_obs": np.array([observation]),
            "rewards": np.array([reward]),
            "dones": np.array([terminated or truncated]),
            "infos": [info],
        }

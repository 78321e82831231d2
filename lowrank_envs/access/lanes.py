"""Sampling a vector environment by ``step()``, in any autoreset mode."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from ..record import Transitions
from ..support import interrupts
from ..support.checks import Bools, Ints
from ..support.seeding import Purpose, stream
from ..support.spaces import Spaces
from .infos import by_key, by_lane, episode_reports
from .policies import TablePolicy
from .sb3 import SB3Lanes
from .stepping import Chooser, Stepper, random_state


class LaneStepper(Stepper):
    """All lanes move together, so an answer holds whole steps: as many as fit into ``n``, and at least one.

    A step that resets a lane is no sample.
    """

    _rng: np.random.Generator
    _join = staticmethod(np.concatenate)

    def __init__(self, env: Any, core: Any, spaces: Spaces) -> None:
        super().__init__(env, core.vec_env.unwrapped if isinstance(core, SB3Lanes) else core, spaces)
        self._return = np.zeros(env.num_envs)
        self._length = np.zeros(env.num_envs, np.int64)
        # Gymnasium's own vector environments keep the mode as an attribute; others, in their metadata.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = getattr(self._inner, "autoreset_mode", declared)

    def start(self, seed: int | None) -> None:
        self._rng = stream(seed, Purpose.RESET)
        super().start(seed)

    def follow(self, policy: TablePolicy, n: int) -> Transitions:
        def choose(states: Ints, allowed: Bools | None = None) -> Ints:
            return policy.draw_many(self._rng, states, allowed)

        return self.visit(choose, n)

    def pull(self, actions: Ints) -> Transitions:
        """Lanes that would stand idle repeat the arms asked for."""
        taken = 0

        def choose(states: Ints, allowed: Bools | None = None) -> Ints:
            nonlocal taken
            taken += len(states)
            return actions.take(np.arange(taken - len(states), taken), mode="wrap")

        return self._run(choose, len(actions), lambda observations: np.zeros(self._env.num_envs, np.int64))

    def visit(self, choose: Chooser, n: int, vectors: bool = False) -> Transitions:
        return self._run(choose, n, self._spaces.vectors if vectors else self._spaces.states)

    def _fingerprint(self) -> Any:
        if isinstance(self._inner, SB3Lanes):
            first_lane = self._inner.first_lane
            return random_state(first_lane("np_random")), first_lane("_elapsed_steps"), self._inner.wrappers
        return super()._fingerprint()

    def _begin(self, seed: int | None) -> tuple[Any, ...]:
        observations, info = self._raw.reset(seed=seed)
        self._return[:] = 0
        self._length[:] = 0
        return observations, self._allowed(by_key(info)), np.ones(self._env.num_envs, bool), self._rng

    def _run(self, choose: Chooser, n: int, decode: Callable[[Any], Any]) -> Transitions:
        observations, allowed, live, self._rng = self._resume()
        steps = self.unfinished = []
        count = 0
        while not count or not (count + live.sum() > n or self.one_step or interrupts.waiting()):
            states = decode(observations)[live]
            allowed = None if allowed is None else allowed[live]
            actions = self._idle_actions()
            if len(states):
                actions[live] = choose(states) if allowed is None else choose(states, allowed)
            observations, rewards, terminated, truncated, info = self._raw.step(self._spaces.to_env(actions))
            info = by_key(info)
            ended = np.logical_or(terminated, truncated)
            offered = self._allowed(info)
            next_states, next_allowed = self._reached(observations, offered, info, ended, decode)
            outcome = (np.asarray(part)[live] for part in (next_states, terminated, truncated))
            next_allowed = None if next_allowed is None else next_allowed[live]
            steps.append((actions[live], rewards[live], states, *outcome, allowed, next_allowed))
            count += len(states)
            self._count(rewards, live, ended, info)
            self._latest = actions, observations, rewards, ended, info
            allowed = offered
            if self._mode is AutoresetMode.NEXT_STEP:
                live = ~ended
            elif self._mode is AutoresetMode.DISABLED and ended.any():
                observations, info = self._raw.reset(options={"reset_mask": ended})
                first = self._allowed(by_key(info))
                if allowed is not None and first is not None:
                    allowed[ended] = first[ended]
        self._leave((observations, allowed, live, self._rng))
        return self.gather()

    def _idle_actions(self) -> Any:
        """Any valid action for each lane: one that is being reset ignores it."""
        if self._spaces.n_actions:
            return np.zeros(self._env.num_envs, np.int64)
        return np.zeros((self._env.num_envs, len(self._spaces.action_bounds[0])))

    def _reached(
        self, observations: Any, offered: Bools | None, info: Any, ended: Bools, decode: Callable[[Any], Any]
    ) -> Any:
        """Where the step led and what is allowed there, which a reset in the same step has set aside."""
        states = decode(observations).copy()
        allowed = None if offered is None else offered.copy()
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            last = info["final_obs"]
            any_last = last[int(ended.argmax())]
            states[ended] = decode([last[lane] if end else any_last for lane, end in enumerate(ended)])[ended]
            if allowed is not None:
                final = self._allowed(by_key(info.get("final_info", {})), running=False)
                allowed[ended] = True if final is None else final[ended]
        return states, allowed

    def _count(self, rewards: Any, live: Bools, ended: Bools, info: Any) -> None:
        self._return += rewards * live
        self._length += live
        if not ended.any():
            return
        reports = episode_reports(info, len(ended))
        for lane in np.flatnonzero(ended):
            self._count_episode(self._return[lane], self._length[lane], reports[lane])
            self._return[lane] = 0
            self._length[lane] = 0

    def latest(self) -> dict[str, Any]:
        if self._latest is None:
            return {}
        actions, observations, rewards, ended, info = self._latest
        observations, rewards = info.get("normalised", (observations, rewards))
        return {
            "actions": self._spaces.to_env(actions),
            "new_obs": observations,
            "rewards": rewards,
            "dones": ended,
            "infos": by_lane(info, self._env.num_envs),
        }

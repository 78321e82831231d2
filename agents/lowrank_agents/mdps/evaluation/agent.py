"""``policy_value``, for the agents that learn rewards: it checks the arguments and picks the evaluator."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from lowrank_envs.mdp.kernel import checked_policy, checked_start
from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats
from lowrank_envs.support.labels import Labels, lookup

from ...planning import Plan
from ..model import Planner
from .counts import CountedLog
from .result import PolicyValue, Question, return_range

_LOOSE_ENDS = 0.1  # the share of episodes that may stop unmarked before their starts are in doubt


class ValuedPlanner(Planner):
    """A planner that also values policies on its samples."""

    gamma: float
    labels: Labels = None
    _learner: Any

    def policy_value(
        self,
        policy: Any = None,
        starts: Any = None,
        level: float = 0.95,
        *,
        reward_range: tuple[float, float] | None = None,
    ) -> PolicyValue:
        """Estimate the discounted return of a policy from the agent's samples, whatever policy took them.

        Args:
            policy: on tables a plan, (S,) actions or (S, A) probabilities; on vector observations a plan,
                anything with ``predict``, or a function of the observation, which may be random. By default
                the agent's plan. A policy that follows that plan is valued on steps that did not choose it.
            starts: states, their labels or their (S,) probabilities; or observations. By default those in
                which the episodes began.
            level: of the confidence interval.
            reward_range: the least and the most that a step could pay; by default, as in the samples.

        Returns:
            The ``estimate``, the interval from ``low`` to ``high``, and the ``support``.
        """
        question = self._question(starts, level, reward_range)
        policy = self.plan() if policy is None or policy is self else policy
        if self.spaces.tabular:
            log = CountedLog(self._learner.experience)
            return log.value(self._chances(policy), question, self.policy, self._new_learner)
        from .vectors import VectorLog

        return VectorLog(self._learner, question).value(policy)

    def _question(self, starts: Any, level: float = 0.95, reward_range: Any = None) -> Question:
        z = float(ndtri((1 + checks.number(level, "level", 0, 1, strict=True)) / 2))
        if not self.samples_seen:
            raise ValueError("the agent has no samples to value a policy by: call learn or tell first")
        if reward_range is not None:
            given = checks.rewards(reward_range, "reward_range")
            if given.shape != (2,) or given[0] > given[1]:
                raise ValueError(f"reward_range must be the least and the most reward, but is {reward_range}")
            paid = [given, given]
        elif self.spaces.tabular:
            paid = [bounds[np.isfinite(bounds)] for bounds in self._learner.experience.reward_bounds]
        else:
            steps = self._learner.transitions()
            paid = [steps.rewards[~steps.terminated], steps.rewards[steps.terminated]]
        first = self._starts_seen() if starts is None else self._starts_given(starts)
        return Question(first, self.gamma, starts is None, z, *return_range(self.gamma, *paid))

    def _chances(self, policy: Any) -> Floats:
        table = checked_policy(policy.policy if isinstance(policy, Plan | Planner) else policy, *self.shape)
        return np.asarray(table if table.ndim == 2 else table[:, None] == np.arange(self.shape[1]), float)

    def _starts_seen(self) -> Floats:
        if self.spaces.tabular:
            experience = self._learner.experience
            return self._count_starts(experience.visits.sum(axis=1), experience.arrivals)
        steps = self._learner.transitions()
        going = steps.next_states[~(steps.terminated | steps.truncated)]
        rows, places = np.unique(np.vstack([steps.states, going]), axis=0, return_inverse=True)
        ends = np.split(places.ravel(), [len(steps.states)])
        counts = self._count_starts(*(np.bincount(end, minlength=len(rows)) for end in ends))
        return rows.repeat(np.ceil(counts).astype(int), axis=0)

    def _count_starts(self, departures: Any, arrivals: Any) -> Floats:
        """How many episodes began in each state: the steps that left it, less those that went on into it."""
        excess = (departures - arrivals) * (departures > 0)
        starts = np.maximum(excess, 0)
        running = 1 if self._collector is None else self._collector.n_envs
        if np.maximum(-excess, 0).sum() > running + _LOOSE_ENDS * starts.sum():
            raise ValueError(
                "the samples do not show where episodes start: pass starts=, or mark cuts by truncated="
            )
        return starts if starts.any() else departures / departures.sum()  # one path, back to an unknown start

    def _starts_given(self, starts: Any) -> Floats:
        size = self.shape[0]
        array = np.asarray(starts if self.spaces.tabular else self._checked_states(starts, "starts"))
        if not array.size:
            raise ValueError("starts is empty")
        if not self.spaces.tabular:
            return array
        if array.shape == (size,) and array.dtype.kind == "f" and ((array % 1).any() or array.sum() == 1):
            return checked_start(array, size)
        if self.labels is not None or (self.spaces.one_hot and array.shape[-1:] != (size,)):
            states = lookup(starts, self.labels, size, "starts")
        else:
            states = self.spaces.states(starts)
        return np.bincount(np.ravel(states), minlength=size).astype(float)

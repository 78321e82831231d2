"""PSRL, UCBVI and R-max: plain counts, and a policy that is replanned in batches.

They differ only in how they explore. Each recommends the best policy in its empirical MDP, with no bonus.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Floats

from ...planning.operator import Operator
from ...planning.problem import Problem
from ...transitions.counts import with_values
from ..base import discount
from ..model import Planner
from ..tabular.adaptive import GREEDY_BATCH_SHARE, AdaptiveTables, soft_greedy
from ..tabular.model import TablePlanner
from ..tabular.posterior import BackupPosterior

_ATOMS = 4  # random next states that carry the mass of PSRL's prior in a draw, which keeps it sparse
_KNOWN_AFTER = 20  # R-max's samples of a pair; and the pairs that must repeat to seem deterministic

MDP = tuple[Operator, Floats, Floats]
"""A kernel, with the (S, A) rewards and chances of continuing."""


@dataclass(kw_only=True, eq=False, repr=False)
class TabularBaseline(Planner):
    """A baseline that follows the best policy of the MDP that its subclass gives.

    Args:
        env: a Gymnasium environment, or None.
        n_states: the number of states, in place of an environment.
        n_actions: the number of actions, likewise.
        gamma: the discount.
        max_reward: a bound on the mean rewards. By default 1, or twice the best seen if that is more.
        seed: of the agent's draws, and of the environment's first reset.
    """

    env: Any = field(default=None, kw_only=False)
    n_states: int | None = None
    n_actions: int | None = None
    gamma: float = 0.99
    max_reward: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        self.gamma = discount(self.gamma)
        if self.max_reward is not None:
            self.max_reward = checks.number(self.max_reward, "max_reward", -np.inf)
        super().__init__(self.env, self.n_states, self.n_actions, None, "counts", self.seed)
        self.n_states, self.n_actions = self.shape

    def _new_learner(self) -> Any:
        return _CountingTables(self.shape, self.gamma, self._explored_mdp)

    @abstractmethod
    def _explored_mdp(self, model: BackupPosterior) -> MDP:
        """The MDP to plan in, given the empirical one, whose ``values`` are those of the last plan."""

    def _reward_bounds(self, model: BackupPosterior) -> tuple[float, float]:
        seen = model.rewards[model.known]
        return min(0.0, seen.min()), max(1.0, 2 * seen.max()) if self.max_reward is None else self.max_reward

    def _for_ever(self, reward: float) -> float:
        """The highest value of an episode that pays at most this much a step."""
        return max(reward, reward / (1 - self.gamma))


class _CountingTables(AdaptiveTables, TablePlanner):
    transient: ClassVar = ("_explored_mdp",)
    batch_share = GREEDY_BATCH_SHARE

    def __init__(self, shape: tuple[int, int], gamma: float, explored_mdp: Callable[..., MDP]) -> None:
        super().__init__(shape, None, "counts")
        self.gamma = gamma
        self._explored_mdp = explored_mdp

    def _behave(self) -> Floats:
        model = BackupPosterior(self.experience, None, self._values, self.gamma, shrink_moves=False)
        kernel, rewards, continuing = self._explored_mdp(model)
        problem = Problem(kernel, rewards, self.gamma, None, continuing, self.allowed)
        self._values, q_values = problem.solve_roughly(self._values, self.experience.left)
        return soft_greedy(q_values)


@dataclass(kw_only=True, eq=False, repr=False)
class PSRL(TabularBaseline):
    """Draws an MDP from the posterior, follows its best policy for a while, and repeats.

    Each pair has a Dirichlet process over next states, and a normal prior on its mean reward. It ignores
    any low rank. After Strens (2000, "A Bayesian Framework for Reinforcement Learning"), and Osband, Russo
    and Van Roy (2013, "(More) Efficient Reinforcement Learning via Posterior Sampling", arXiv:1306.0940).

    Args:
        prior_samples: what the priors are worth in each pair, in samples. A reward's prior deviation is the
            range of the rewards, up to ``max_reward``.
    """

    prior_samples: float = 0.3

    def __post_init__(self) -> None:
        self.prior_samples = checks.number(self.prior_samples, "prior_samples", strict=True)
        super().__post_init__()

    def _explored_mdp(self, model: BackupPosterior) -> MDP:
        """A gamma draw for each outcome seen, for ending and for the prior's atoms, normalised by pair."""
        experience = model.experience
        counts = experience.transitions.matrix()
        n_pairs, n_states = counts.shape
        atoms = self.rng.standard_gamma(self.prior_samples / _ATOMS, n_pairs * _ATOMS) + 1e-300
        targets = self.rng.integers(n_states, size=len(atoms))
        prior = csr_array((atoms, targets, _ATOMS * np.arange(n_pairs + 1)), counts.shape)
        drawn = with_values(counts, self.rng.standard_gamma(counts.data)) + prior
        going = drawn.sum(axis=1).reshape(-1, n_states).T
        continuing = going / (going + self.rng.standard_gamma(experience.endings))

        lowest, highest = self._reward_bounds(model)
        samples = experience.tries() + self.prior_samples
        share = 1 - self.prior_samples / samples
        means = share * model.rewards + (1 - share) * (lowest + highest) / 2
        noise = experience.reward_moments().noise
        deviations = np.sqrt(((1 - share) * (highest - lowest)) ** 2 + share * noise / samples)
        return Operator.of_rows(drawn).scaled(1 / going), self.rng.normal(means, deviations), continuing


@dataclass(kw_only=True, eq=False, repr=False)
class UCBVI(TabularBaseline):
    """Plans on counts with the bonus c·(√(variance/N) + range/N). It ignores any low rank.

    The variance is that of r + γ·V(s'), and the range is that of the rewards. An untried pair has the highest
    value. The constants of the proof are far too large to use, so one factor c stands in for them.
    After Azar, Osband and Munos (2017, "Minimax Regret Bounds for Reinforcement Learning", arXiv:1703.05449).

    Args:
        bonus_scale: the factor c.
    """

    bonus_scale: float = 0.3

    def __post_init__(self) -> None:
        self.bonus_scale = checks.number(self.bonus_scale, "bonus_scale")
        super().__post_init__()

    def _explored_mdp(self, model: BackupPosterior) -> MDP:
        lowest, highest = self._reward_bounds(model)
        tries = model.experience.tries()
        samples = np.maximum(tries, 1)
        going = model.continuing
        values = model.values
        of_values = going * model.kernel.expect(values**2).T - (going * model.kernel.expect(values).T) ** 2
        variance = model.experience.reward_moments().noise + self.gamma**2 * np.maximum(of_values, 0)
        span = highest - lowest
        bonus = self.bonus_scale * (np.sqrt(variance / samples) + span / samples)
        optimistic = np.minimum(model.rewards + bonus, highest + span)
        untried = self._for_ever(highest) + self._for_ever(span)
        return model.kernel, np.where(tries > 0, optimistic, untried), going * (tries > 0)


@dataclass(kw_only=True, eq=False, repr=False)
class RMax(TabularBaseline):
    """Plans as if each pair with few samples paid the largest reward for ever. It ignores any low rank.

    After Brafman and Tennenholtz (2002, "R-max: A General Polynomial Time Algorithm for Near-Optimal
    Reinforcement Learning").

    Args:
        known_after: the samples that make a pair known. By default 20, or 1 once 20 pairs have been tried
            again and no pair has ever had two outcomes.
    """

    known_after: int | None = None

    def __post_init__(self) -> None:
        if self.known_after is not None:
            self.known_after = checks.whole(self.known_after, "known_after", 1)
        super().__post_init__()

    def _explored_mdp(self, model: BackupPosterior) -> MDP:
        experience = model.experience
        repeats = experience.outcomes().counts
        is_random = len(repeats) > np.count_nonzero(experience.visits) or experience.reward_moments().noise
        needed = _KNOWN_AFTER if is_random or np.count_nonzero(repeats > 1) < _KNOWN_AFTER else 1
        known = experience.tries() >= (self.known_after or needed)
        highest = self._for_ever(self._reward_bounds(model)[1])
        return model.kernel, np.where(known, model.rewards, highest), model.continuing * known

"""The learner behind ``OptimisticExplorer`` on tables: it plans for the soonest new outcome.

    W(s, a) = ν(s, a) + γ·(1 − ν(s, a))·Σ P̂(s′ | s, a)·max W(s′, ·),
    ν = (α / (α + N))³ + a little for new states.

The rule is our own. Its nearest relative is RF-Express (Ménard et al. 2021, arXiv:2007.13442).
"""

import numpy as np

from lowrank_envs.support.checks import Bools, Floats

from ...agent.collect import Queries, Request
from ...planning.operator import Operator
from ...planning.problem import DEFAULT_GAMMA, Problem
from .adaptive import AdaptiveTables, hedged_policy
from .novelty import novelty
from .posterior import BackupPosterior

_POWER = 3  # with it, a pair tried twice no longer draws a plan away from an untried one 100 steps off


class ExploringTables(AdaptiveTables):
    """Always heads for the pairs that it knows least."""

    def request(self, generative: bool) -> Request:
        """Under generative access nothing is hard to reach, so it asks for every pair in turn."""
        if not generative:
            return super().request(generative)
        pairs = (self.n_samples + np.arange(self._doubling_batch())) % self.behaviour.size
        return Queries(*np.divmod(pairs, self.shape[1]))

    def _behave(self) -> Floats:
        """The plan that meets something new soonest. Nothing counts after that."""
        new = novelty(self.experience, self._prior)
        chances = np.minimum(new.chances**_POWER + new.states, 1)
        q_values = self._endless_q_values(chances, 1 - chances)
        return hedged_policy(q_values, chances)

    def _endless_q_values(self, rewards: Floats, continuing: Floats | Bools) -> Floats:
        """The best Q if each episode is followed by the next."""
        zeros = np.zeros(self.shape[0])
        posterior = BackupPosterior(self.experience, self._prior, zeros, DEFAULT_GAMMA)
        going = posterior.kernel.scaled(posterior.continuing)
        starts = self.experience.starts() + 1e-9 * self.experience.left
        restart = np.broadcast_to(starts / starts.sum(), (len(going.right), 1, len(starts)))
        left = np.dstack([going.left, 1 - posterior.continuing.T])
        endless = Operator(going.direct, left, np.hstack([going.right, restart]))
        problem = Problem(endless, rewards, DEFAULT_GAMMA, None, continuing, self.allowed)
        return problem.solve_roughly(zeros, self.experience.left)[1]

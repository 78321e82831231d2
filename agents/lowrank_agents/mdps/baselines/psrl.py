"""Posterior sampling for reinforcement learning.

Strens (2000), "A Bayesian Framework for Reinforcement Learning"; Osband, Russo and Van Roy (2013), "(More)
Efficient Reinforcement Learning via Posterior Sampling", arXiv:1306.0940.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support import checks

from ...planning.operator import Operator
from ...transitions.counts import with_values
from ..tabular.posterior import BackupPosterior
from .counting import MDP, CountingAgent

_ATOMS = 4  # random next states that carry the prior's mass in a draw, which keeps it sparse


class PSRL(CountingAgent):
    """Draws an MDP from the posterior, follows its best policy for a while, and repeats.

    Each pair has a Dirichlet process over next states, and a normal prior on its mean reward. It ignores
    any low rank.

    Args:
        env: a Gymnasium environment, or None.
        n_states: the number of states, in place of an environment.
        n_actions: the number of actions, likewise.
        gamma: the discount.
        prior_samples: what the priors are worth in each pair, in samples.
        max_reward: a bound on the mean rewards, whose range is their prior deviation. By default 1, or twice
            the best seen if that is more.
        seed: of the draws, and of the environment's first reset.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        n_states: int | None = None,
        n_actions: int | None = None,
        gamma: float = 0.99,
        prior_samples: float = 0.3,
        max_reward: float | None = None,
        seed: int | None = None,
    ) -> None:
        self.prior_samples = checks.number(prior_samples, "prior_samples", strict=True)
        super().__init__(env, n_states, n_actions, gamma, max_reward, seed)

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

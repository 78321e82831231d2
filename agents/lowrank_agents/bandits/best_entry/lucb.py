"""Adaptive search for the best entry, on the posterior of the low-rank model.

The method is our own. Its nearest relative is LUCB (Kalyanakrishnan, Tewari, Auer and Stone 2012, "PAC Subset
Selection in Stochastic Multi-armed Bandits"), which pulls the leader and its closest rival.
"""

import math

import numpy as np
from scipy.special import log_ndtr, softmax

from lowrank_envs.support import factors

from ...rewards.gibbs.sampler import GROWTH
from ..base import CHUNK
from .guess_and_verify import Guess, GuessAndVerify

MARGIN = 5.0
"""The risk has to fall so many times below δ, as the posterior is approximate."""
TRUSTING_GROWTH = 0.1
"""The share that a round adds to the samples where no verification follows, to use what overshoots."""


class LowRankLUCB(GuessAndVerify):
    """Finds the best entry with few samples: the posterior names a leader, which is then verified.

    In rounds, it pulls the leader and the rivals that could still beat it. The risk of a rival is the
    Gaussian tail of its posterior gap at ε. The model is sure once the sum of these risks is well below δ.
    Unless ``rank`` or ``certify=False`` asserts the model, every other entry is then ruled out by its own
    rewards, which takes at least a pull of each. See ``BestEntryAgent`` for the other arguments.

    Args:
        rank: the rank of the means; left out, it is learned.
        certify: whether to verify the answer with no model. Left out, it does unless ``rank`` is given. If
            the data reject the model, it does in any case.
    """

    any_factors = True

    def _judge(self, guess: Guess) -> bool:
        """Rivals are pulled by the root of their risk, each at most doubled, and the leader to match."""
        arms, shortfalls, weights = guess.posterior.rivals(guess.leader, guess.epsilon, CHUNK)
        log_risks = log_ndtr(-shortfalls)
        closest = factors.largest(log_risks, CHUNK)
        size = math.ceil((GROWTH if self.certify else TRUSTING_GROWTH) * self.samples_seen)
        arms = np.append(arms[closest], guess.leader)
        counts = self._seen.counts_of(arms)
        pulls = np.zeros(len(closest))
        if np.isfinite(log_risks).any():
            shares = softmax(log_risks[closest] / 2) * (1 - 1e-12)  # rounding must not take their sum past 1
            pulls = np.minimum(self.rng.multinomial(size, shares), 2 + counts[:-1])
        behind = np.linalg.norm((counts[:-1] + pulls)[pulls > 1]) - counts[-1]
        self._round.plan(arms, np.append(pulls, np.clip(behind, 1, 1 + np.linalg.norm(pulls))))
        return bool(weights @ np.exp(log_risks) <= self.delta / MARGIN)

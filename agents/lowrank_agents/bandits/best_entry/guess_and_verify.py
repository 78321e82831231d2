"""When a search on the low-rank model is done: the model guesses, and the rewards verify.

The scheme is that of Karnin (2016), "Verification Based Solution for Structured MAB Problems".
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Floats, Ints

from ...rewards.gibbs import Posterior, Sampler
from ...rewards.gibbs.posterior import DRAWS
from ...rewards.interface import RewardModel
from ..counting import WARM_UP
from .base import BYTES_FOR_EACH_ENTRY, UNFINISHED, VERIFIED, BestEntryAgent
from .verification.noise import Expected, Noise
from .verification.verifier import CHALLENGE_PULLS, Verifier

LONG_RUN = 256
"""Draws of the posterior that confirm a stop on the model's word, or give intervals."""
GUESSING_PULLS = 4
"""Pulls for each entry, after which a guess that must be verified anyway is not worth improving."""
LARGEST_VERIFIED = 10**7
"""A grid of more entries takes gigabytes to verify, so only ``certify=True`` does it."""
CONTRADICTION = 1e-3
"""The chance that rewards which follow the model are taken to contradict it, in one look."""

ON_THE_MODEL = "the low-rank model"
AT_THE_CEILING = "its own rewards, which put it within epsilon of the upper bound, with no model"


class Entry(NamedTuple):
    """An entry of a matrix, with its estimated mean and an interval."""

    row: int
    column: int
    mean: float
    low: float
    high: float

    @property
    def levels(self) -> tuple[int, int]:
        """(row, column)."""
        return self.row, self.column


class Combination(NamedTuple):
    """An entry of any other grid, as a level of each factor, with its estimated mean and an interval."""

    levels: tuple[int, ...]
    mean: float
    low: float
    high: float


class Guess(NamedTuple):
    """What the model makes of the rewards so far."""

    posterior: Posterior
    leader: int  # the arm that it takes to be the best
    top: float  # that arm's mean
    means: Floats  # of each cell
    noise_std: float  # at the leader
    epsilon: float  # given, or by default


@dataclass(kw_only=True, eq=False, repr=False)
class GuessAndVerify(BestEntryAgent):
    """A search that finds a leader with the low-rank model, and then verifies it with none.

    The verification is left out only if the user asserts the model and the data do not reject it.
    """

    saved: ClassVar = {
        "verifier": "_verifier",
        "verifying": "_verifying",
        "model is sure": "_sure",
        "model is rejected": "_rejected",
        "rivals": "_rivals",
    }
    cached: ClassVar = {"sampler": "_sampler"}
    transient: ClassVar = ("_verifiable",)

    rank: int | None = None
    certify: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.certify not in (None, True, False):
            raise ValueError(f"certify must be True, False or None, but got {self.certify!r}")
        if self.certify:
            checks.require_memory(BYTES_FOR_EACH_ENTRY * self.n_arms, f"verifying {self.n_arms:,} entries")
        self._verifiable = bool(self.certify) or self.n_arms <= LARGEST_VERIFIED
        self.rank = None if self.rank is None else factors.checked_rank(self.rank, self.shape)
        self.certify = self.rank is None if self.certify is None else bool(self.certify)
        self._sampler = Sampler(self._seen, self.rank, self._stated)
        self._round.plan_uniform(WARM_UP + 2 * sum(self.shape))
        self._verifier = Verifier(self._seen, self.delta, self._stated)
        self._verifying = False
        self._sure = False
        self._rejected = False
        self._rivals = self.n_arms - 1

    @property
    def _ground(self) -> str:
        if self.done and not self._verifying:
            return ON_THE_MODEL
        if self.done:
            return VERIFIED if self._seen.size == self.n_arms else AT_THE_CEILING
        if not (self._sure or self._verifying):
            return f"{UNFINISHED}, so this is a guess by {ON_THE_MODEL}" if self.samples_seen else UNFINISHED
        ground = ON_THE_MODEL if self._sure else f"the rewards so far, guided by {ON_THE_MODEL}"
        doubt = ", which the data do not quite follow" if self._rejected else ""
        if not self._verifying:
            reason = "it plays for reward" if self._earning else f"{self.n_arms:,} entries are too many"
            return f"{ground}{doubt}; not verified: {reason}"
        return f"{ground}{doubt}; not verified yet: {self._rivals:,} other entries are still to be ruled out"

    def top(self, k: int = 5, level: float = 0.95) -> list[Any]:
        """The entries with the largest estimated means, whether or not the search is done.

        The estimates are the model's, unless an entry's own rewards contradict it.

        Args:
            k: how many.
            level: the share of such intervals that should hold their mean.

        Returns:
            The best first: for a matrix an ``Entry`` each, and otherwise a ``Combination``.
        """
        checks.whole(k, "k", 1, self.n_arms)
        z = -NormalDist().inv_cdf((1 - checks.number(level, "level", 0, 1, strict=True)) / 2)
        seen = self._seen
        if not seen.total:
            raise ValueError("there are no rewards yet to rank the entries by")
        errors, surprising = self._own_errors()
        proven = seen.arms[factors.largest(seen.means - surprising * errors, k)]
        model = self._model(LONG_RUN)
        arms = np.union1d(model.top(k), np.append(proven, self._best_arm()))
        means, lows, highs = model.summary(arms, level)
        cells = seen.find(arms)
        surprises = (seen.means[cells] - means) / errors[cells] / surprising
        repeated = seen.counts[cells] >= CHALLENGE_PULLS
        own = (cells >= 0) & ((surprises < -1) | repeated & (surprises > 1))
        ends = seen.means[cells] + np.outer([0, -z, z], errors[cells])
        table = np.where(own, np.clip(ends, seen.lowest, seen.highest), [means, lows, highs])
        order = np.lexsort((arms != self._best_arm(), -table[0]))[:k]
        entries = np.transpose(np.unravel_index(arms[order], self.shape)).tolist()
        lines = zip(entries, table.T[order].tolist(), strict=True)
        if len(self.shape) == 2:
            return [Entry(*levels, *line) for levels, line in lines]
        return [Combination(tuple(levels), *line) for levels, line in lines]

    @property
    def _earning(self) -> bool:
        """Whether the rewards of the search itself count, so that no rejected model starts a verification."""
        return False

    @abstractmethod
    def _judge(self, guess: Guess) -> bool:
        """Plan the round that would improve a guess. Says whether the model is sure of it at the level δ."""

    def _model(self, draws: int) -> RewardModel:
        """An estimate to look at, which changes no later decision."""
        return Posterior(*self._sampler.fork(), draws)

    def _scores(self, arms: Ints) -> Floats:
        return super()._scores(arms) if self._seen.flat else self._model(DRAWS).means(arms)

    def _guess(self, draws: int) -> Guess:
        posterior = Posterior(self._sampler, self.rng, draws)
        leader = posterior.top()
        top = posterior.means(leader)
        means = posterior.means(self._seen.arms)
        noise_std = posterior.noise_stds(top).item()
        epsilon = self._tolerance(top.item() - means.min(), noise_std)
        return Guess(posterior, leader.item(), top.item(), means, noise_std, epsilon)

    def _finished(self) -> bool:
        return self.done or (self._sure and not self._verifiable)

    def _end_round(self) -> None:
        self._verifier.settle()
        if self._may_hide_rare_rewards(self.n_arms):
            self._round.plan_uniform(math.ceil(self.samples_seen / 2))
        elif self._verifying or self._seen.flat:
            self._verifying = True
            self._verify()
        else:
            self._consult_model()

    def _consult_model(self) -> None:
        """Stop, begin to verify, or let the model go on."""
        guess = self._guess(DRAWS)
        self._sure = self._judge(guess)
        if self._sure and not (self.certify or guess.posterior.rejected):
            guess = self._guess(LONG_RUN)
            self._sure = self._judge(guess)
        self._leader = guess.leader
        self._rejected = guess.posterior.rejected or (self._sure and self._contradicted(guess))
        patience = self.n_arms * (1 if self._rejected else GUESSING_PULLS)
        if self._sure and not (self.certify or self._rejected):
            self._stop()
        elif (self.certify or self._rejected) and self._verifiable and not self._earning:
            self._verifying = self._sure or self.samples_seen >= patience
        if self._verifying:
            self._verify(guess.posterior)
        else:
            gaps = np.maximum(guess.top - guess.means, 0) + guess.epsilon
            self._verifier.bet(gaps, guess.noise_std)

    def _verify(self, posterior: Posterior | None = None) -> None:
        seen = self._seen
        if len(self._verifier.expected.means) < seen.size and not seen.flat:
            posterior = posterior or Posterior(self._sampler, self.rng, DRAWS // 4)
            means = posterior.means(seen.arms)
            noise_stds = posterior.noise_stds(means)
            self._verifier.expected = Expected(means, posterior.held_out_errors(), noise_stds)
        leader, self._rivals, arms, pulls = self._verifier.plan(self.rng, self._best_arm(), self._tolerance)
        self._sure &= leader == self._leader
        self._leader = leader
        self._round.plan(arms, pulls)
        if self._round.over:
            self._stop()

    def _contradicted(self, guess: Guess) -> bool:
        """Whether some entry's own rewards put it clearly above the leader, or the leader clearly lower."""
        seen = self._seen
        excess = (seen.means - guess.top) * np.where(seen.arms == guess.leader, -1, 1) - guess.epsilon
        errors, surprising = self._own_errors()
        return bool((excess > surprising * errors).any())

    def _own_errors(self) -> tuple[Floats, float]:
        """The standard error of each cell's own mean, and how many of them no cell should be off by."""
        noise = Noise(self._seen, int(self._seen.counts.argmax()), self._stated)
        return noise.errors, -NormalDist().inv_cdf(CONTRADICTION / self._seen.size)

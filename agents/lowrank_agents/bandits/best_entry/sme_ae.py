"""SME-AE: successive matrix estimation and arm elimination.

It is Algorithm 1 of Stojanovic, Jedra and Proutiere (2023), "Spectral Entry-wise Matrix Estimation for
Low-Rank Reinforcement Learning", https://arxiv.org/abs/2310.06793. The default departs from it by sampling
only the candidates, as successive elimination does (Even-Dar, Mannor and Mansour 2006).
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Ints

from ...rewards.estimators import estimate_observations
from ...rewards.gibbs.sampler import GROWTH
from ...rewards.interface import RewardModel
from ...rewards.observations import Observations
from ..base import CHUNK
from .guess_and_verify import Guess, GuessAndVerify


@dataclass(kw_only=True, eq=False, repr=False)
class SMEAE(GuessAndVerify):
    """In epochs, estimates the matrix and eliminates the entries that trail the estimated best.

    By default an epoch samples the candidates uniformly, and the estimate is the posterior given all epochs.
    An entry is out while its gap plus ``epsilon`` exceeds √(2·log(r(m+n)/δ)) standard errors. Unless
    ``rank``, ``horizon`` or ``certify=False`` is given, the entries' own rewards then verify the leader.

    With ``horizon=T`` it plays for reward: after t steps, it samples only those candidates whose gap is
    within √(2·log(T/t)) standard errors.

    With ``constant=C`` it is the algorithm as published, and verifies nothing. Epoch ℓ draws
    ⌈C·4^(ℓ+2)·(m+n)·log³(2^(2ℓ+4)·(m+n)·ℓ²/δ)⌉ entries from the whole matrix, estimates M from them by the
    paper's estimator and keeps the candidates within 2^−(ℓ+2) of the best. It stops when one is left or, if
    ``epsilon`` is given, when 2^−(ℓ+1) ≤ ε.

    It needs a matrix. See ``BestEntryAgent`` for the other arguments.

    Args:
        rank: the rank of the matrix; left out, it is learned.
        certify: whether to verify the answer with no model. Left out, it does unless ``rank`` or ``horizon``
            is given. If the data reject the model, it does in any case, but not before the horizon.
        constant: the paper's C, to run the algorithm as published.
        horizon: the number of steps T over which regret counts. It sets δ = 1/T², the paper's choice.

    Attributes:
        epoch: the number of the epoch that is under way, or that would come next.
    """

    saved: ClassVar = {"epoch": "epoch", "candidates": "_candidates"}

    constant: float | None = None
    horizon: int | None = None

    def __post_init__(self) -> None:
        if self.constant is not None and (self.certify or self.noise not in (None, "gaussian")):
            raise ValueError("constant= runs SME-AE as published, which takes no certify=True or noise=")
        if self.horizon is not None:
            checks.number(self.delta, "delta", 0, 1, strict=True)
            self.horizon = checks.whole(self.horizon, "horizon", 1)
            self.delta = max(self.horizon, 2) ** -2.0
        if self.certify is None and (self.horizon or self.constant is not None):
            self.certify = False
        super().__post_init__()
        self.epoch = 1
        self._candidates = np.empty(0, np.int64)  # as published, from the second epoch on
        if self.constant is not None:
            self.constant = checks.number(self.constant, "constant", strict=True)
            checks.require_memory(16 * self.n_arms, "the candidates of the published SME-AE")
            self._round.plan_uniform(self._published_length())

    @property
    def n_candidates(self) -> int:
        """The number of entries that are not out."""
        return 1 + self._rivals

    @property
    def rests_on(self) -> str:
        """What ``best_entry`` rests on, in words, with what is assumed of the noise."""
        if self.constant is None:
            return super().rests_on
        return f"{self._ground}; the noise is taken to be small enough for the given constant"

    @property
    def _earning(self) -> bool:
        return not self.certify and self.samples_seen < (self.horizon or 0)

    def _best_arm(self) -> int:
        if self.constant is None or self._leader is not None or self._seen.flat:
            return super()._best_arm()
        return int(self._model(0).top()[0])

    def _model(self, draws: int) -> RewardModel:
        if self.constant is None:
            return super()._model(draws)
        bounds = self._stated.bounds
        return estimate_observations(self._seen, self.rank, "spectral", self.noise_std, bounds=bounds)

    def _end_round(self) -> None:
        if self.constant is not None:
            self._eliminate_as_published()
            return
        self.epoch += not self._verifying
        super()._end_round()

    def _judge(self, guess: Guess) -> bool:
        """Judge every entry afresh, so that one poor early estimate cannot lose the best for good."""
        size = math.ceil(GROWTH * self.samples_seen)
        if self.horizon and self._earning:
            errors = math.sqrt(2 * math.log(self.horizon / self.samples_seen))
            candidates, self._rivals = self._within(guess, self.epsilon or 0.0, errors, size)
        if not (self._earning and self._rivals):
            errors = math.sqrt(2 * math.log(self._sampler.rank * sum(self.shape) / self.delta))
            unproven, self._rivals = self._within(guess, guess.epsilon, errors, size)
            candidates = candidates if self._earning else unproven
        candidates = np.append(candidates, guess.leader)
        # Pulls at most double: an entry that comes back needs a few, not its whole share of a long epoch.
        self._round.plan(
            candidates, np.minimum(size // len(candidates), 1 + self._seen.counts_of(candidates))
        )
        return not self._rivals

    def _within(self, guess: Guess, epsilon: float, errors: float, size: int) -> tuple[Ints, int]:
        """Fewer than ``size`` at random of the rivals within so many standard errors, and their number."""
        arms, shortfalls, weights = guess.posterior.rivals(guess.leader, epsilon, max(size, CHUNK))
        within = shortfalls < errors
        count = min(round(weights[within].sum()), self.n_arms - 1)
        return self.rng.permutation(arms[within])[: size - 1], count

    def _published_length(self) -> int:
        size = 4 ** (self.epoch + 2) * sum(self.shape)
        return math.ceil((self.constant or 0) * size * math.log(size * self.epoch**2 / self.delta) ** 3)

    def _eliminate_as_published(self) -> None:
        arms = np.arange(self.n_arms) if self.epoch == 1 else self._candidates
        values = self._model(0).means(arms)
        radius = 2.0 ** -(self.epoch + 2)
        self._leader = int(arms[values.argmax()])
        self._candidates = arms[values.max() - values <= radius]
        self._rivals = len(self._candidates) - 1
        self.epoch += 1
        if not self._rivals or 2 * radius <= (self.epsilon or 0):
            self._stop()
        else:
            self._seen = Observations(self.shape)
            self._round.plan_uniform(self._published_length())

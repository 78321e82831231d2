"""Adaptive search for the best entry, on the posterior of the low-rank model."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri

from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Floats, Ints

from ..rewards.posterior import Posterior, Sampler
from .baselines.lucb import lucb_round
from .best_entry import HEAVY_TAILS, BestEntryAgent
from .rounds import Round

_SHORT_RUN, _LONG_RUN = 40, 320  # samples of the posterior: to plan a round, and to confirm a stop
_MARGIN = 5  # the risk has to fall this far below δ, as the posterior is approximate
_RIVALS = 4096


class Entry(NamedTuple):
    """An entry with its posterior mean and an interval."""

    row: int
    column: int
    mean: float
    low: float
    high: float


class _Verdict(NamedTuple):
    risk: float  # that some entry beats the leader by more than ε
    rivals: Ints
    log_risks: Floats
    upsets: Ints  # the winners of those samples in which the leader lost by more than ε


class LowRankLUCB(BestEntryAgent):
    """Pulls the leader and the rivals that could still beat it, in rounds of a tenth of the samples so far.

    The risk of a rival is the Gaussian tail of its posterior gap at ε. The search stops when the sum of
    these risks, and the share of posterior samples in which the leader loses by ε, are both well below δ.
    That rests on the model. With ``certify=True`` an unstructured LUCB then rules out every other entry
    by its own rewards, which assumes nothing of the matrix and costs at least a pull of each.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        shape: tuple[int, int] | None = None,
        rank: int | None = None,
        noise_std: float | None = None,
        delta: float = 0.05,
        epsilon: float | None = None,
        certify: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, shape, noise_std, delta, epsilon, seed)
        self.rank = None if rank is None else checks.matrix_rank(rank, self.shape)
        self.certify = bool(certify)
        if certify:
            checks.require_memory(64 * self.n_arms, "an unstructured finish")
        self._chain = Sampler(self.shape, self.rank, self.noise_std)
        self._finishing = False
        self._epsilon = self._sigma = 0.0
        self._round = Round()
        self._round.plan(self.rng, self.rng.integers(self.n_arms, size=40 + 2 * sum(self.shape)))

    @property
    def rests_on(self) -> str:
        """What ``best_entry`` rests on."""
        if not self.done:
            return "nothing yet: the search has not finished"
        return "the rewards of every entry, with no model" if self.certify else "the low-rank model"

    def top(self, k: int = 5, level: float = 0.95) -> list[Entry]:
        """The k entries with the largest posterior means, each with an interval at that level."""
        checks.whole(k, "k", 1, self.n_arms)
        z = ndtri((1 + checks.number(level, "level", 0, 1, strict=True)) / 2)
        if not self.samples_seen:
            raise ValueError("there are no rewards yet to rank the entries by")
        found = []
        for start, means, variances in self._summarise(*self._chain.fork(), _LONG_RUN).blocks():
            best = factors.largest(means, k)
            for arm, mean, reach in zip(start + best, means[best], z * variances[best] ** 0.5, strict=True):
                found.append(
                    Entry(*divmod(int(arm), self.shape[1]), *map(float, (mean, mean - reach, mean + reach)))
                )
        return sorted(found, key=lambda entry: -entry.mean)[:k]

    def _search(self, count: int | None) -> Ints:
        return self._round.take(count)

    def _observe(self, arms: Ints, rewards: Floats) -> None:
        self._chain.seen.add(arms, rewards)
        self._round.told(len(arms))
        if self.done or not self._round.over:
            return
        if self._chain.seen.flat:  # nothing to model yet
            self._round.plan(self.rng, self.rng.integers(self.n_arms, size=self.samples_seen // 2))
            self._stop(flat=True)
        elif not self._finishing:
            verdict, limit = self._judge(_SHORT_RUN), self.delta / _MARGIN
            if verdict.risk <= limit:  # a longer run of the chain has to agree
                verdict = self._judge(_LONG_RUN)
            if verdict.risk <= limit and not self.certify:
                self._stop()
            self._finishing = self.certify and verdict.risk <= limit
            self._round.plan(self.rng, self._next_round(verdict))
        if self._finishing:
            self._finish()

    def _summarise(self, chain: Sampler, rng: np.random.Generator, count: int) -> Posterior:
        summary = Posterior(chain, rng, count)
        if summary.rejected:
            summary.residual *= HEAVY_TAILS**2
        return summary

    def _judge(self, count: int) -> _Verdict:
        summary = self._summarise(self._chain, self.rng, count)
        self._leader, self._sigma = int(summary.top()[0]), math.sqrt(summary.noise)
        leading = summary.draws(np.array([self._leader]))[:, 0]
        lowest = min(means.min() for _, means, _ in summary.blocks())
        self._epsilon = self._tolerance(leading.mean() - lowest, self._sigma)
        risk, rivals, log_risks = 0.0, np.empty(0, np.int64), np.empty(0)
        for start, means, variances in summary.blocks(self._leader):
            others = np.flatnonzero(np.arange(start, start + len(means)) != self._leader)
            tails = log_ndtr((means - leading.mean() - self._epsilon) / np.sqrt(variances))[others]
            risk += np.exp(tails).sum()
            rivals, log_risks = np.append(rivals, start + others), np.append(log_risks, tails)
            closest = factors.largest(log_risks, _RIVALS)
            rivals, log_risks = rivals[closest], log_risks[closest]
        upsets = np.empty(0, np.int64)
        return _Verdict(max(risk, len(upsets) / count), rivals, log_risks, upsets)

    def _next_round(self, verdict: _Verdict) -> Ints:
        """Rivals by the root of their risk, each at most doubled; the leader to match; a few at random."""
        size = math.ceil(self.samples_seen / 10)
        arms = [self.rng.integers(self.n_arms, size=math.ceil(size / 20))]
        if len(verdict.rivals):
            weights = verdict.log_risks / 2
            pulls = self.rng.multinomial(size, np.exp(weights - logsumexp(weights)) * (1 - 1e-12))
            counts = self._chain.seen.counts_of(np.append(verdict.rivals, self._leader))
            pulls = np.minimum(pulls, 2 + counts[:-1]).astype(np.int64)
            behind = np.linalg.norm((counts[:-1] + pulls)[pulls > 1]) - counts[-1]
            arms.append(verdict.rivals.repeat(pulls))
            arms.append(np.full(int(np.clip(behind, 1, 1 + np.linalg.norm(pulls))), self._leader))
        return np.concatenate([*arms, verdict.upsets.repeat(2)])

    def _finish(self) -> None:
        cells = self._chain.seen
        counts, means = np.zeros(self.n_arms), np.zeros(self.n_arms)
        counts[cells.arms], means[cells.arms] = cells.counts, cells.means
        sigma = self.noise_std
        if sigma is None:
            sigma = math.sqrt((cells.scatter + self._sigma**2) / (cells.repeats + 1))
        self._leader, arms = lucb_round(counts, means, sigma, self._epsilon, self.delta)
        self._round.plan(self.rng, arms)
        if not len(arms):
            self._stop()

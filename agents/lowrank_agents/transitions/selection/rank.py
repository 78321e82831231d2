"""Fits of stochastic factors and their shrinkage, at the rank of least held-out log loss.

The counts are those of one action, or of several stacked, which then share either G or F.
"""

from functools import cached_property
from typing import NamedTuple

from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.factors import entries

from ..counts import FLOOR, LARGE, count_matrix, entry_rows
from ..estimate import TransitionEstimate
from ..factorisation.directions import Directions, confirmed, directions
from ..factorisation.em import StochasticFactors, first_factors, improved
from ..shrinkage import Shrinkage, choose_shrinkage
from .held_out import Split

_FIRST_RANK = 12  # the search starts at or below it, since the cost of a fit grows with the rank
_RANK_STEP = 4  # neighbouring ranks differ by one part in so many


class FactorModel(NamedTuple):
    """Factors, and how far the rows are shrunk toward them."""

    factors: StochasticFactors
    shrinkage: Shrinkage

    def refitted(self, counts: csr_array) -> "FactorModel":
        """The model with its factors fitted to these counts, less what rows merely repeated."""
        rows, cols, _, _, n_groups = self.factors
        if not self.shrinkage.exact:
            places = _places(entry_rows(counts), counts.indices, counts.shape[1], n_groups)
            counts = self.shrinkage.draws(counts, entries(rows, cols, *places))
        return self._replace(factors=improved(_side_by_side(counts, n_groups), self.factors))

    def estimates(self, counts: csr_array) -> list[TransitionEstimate]:
        """The estimate of each action in these counts."""
        return self.shrinkage.estimates(counts, self.factors.rows, self.factors.cols)


class Tested(NamedTuple):
    """A model fitted without the tests, its log loss on each, and in all with one nat for each component."""

    model: FactorModel
    losses: Floats
    cost: float


class RankSearch:
    """Fits of one matrix of counts, each made when it is first asked for.

    Args:
        split: the counts to fit and the samples to test on.
        rank: the one rank to fit, or None.
        n_groups: the number of stacked actions that share F; with 1 they share G.
    """

    def __init__(self, split: Split, rank: int | None, n_groups: int = 1) -> None:
        self._split = split
        self._given = rank if split.apart else rank or 1
        self._n_groups = n_groups
        self._train = _side_by_side(split.train, n_groups)
        self._tests = _places(split.tests.rows, split.tests.cols, split.counts.shape[1], n_groups)

    @cached_property
    def directions(self) -> Directions:
        """The singular directions. Their ``rank`` is the one given, or the number that the tests confirm."""
        if self._given:
            return directions(self._train, self._given)
        return confirmed(self._train, *self._tests, self._split.tests.weights)

    @cached_property
    def first(self) -> Tested:
        """The fit at which the search starts."""
        return self._fit(self._given or min(self.directions.rank, _FIRST_RANK))

    def best(self) -> Tested:
        """The fit of locally least cost, sought at higher ranks or else at lower ones."""
        higher = self._climb(1)
        return self._climb(-1) if higher is self.first else higher

    def _climb(self, sign: int) -> Tested:
        best = self.first
        guess, features, _ = self.directions
        while not (self._given or self._suffices(best.model)):
            rank = best.model.factors.rank
            other = min(rank + sign * (1 + rank // _RANK_STEP), features.shape[1])
            if other in (0, rank):
                break
            trial = self._fit(guess if rank < guess < other else other)
            if trial.cost >= best.cost:
                break
            best = trial
        return best

    def _suffices(self, model: FactorModel) -> bool:
        """Whether no other rank needs a trial: large counts confirm this one, or the prior hardly counts."""
        if model.shrinkage.exact:
            return self._train.nnz > LARGE and model.factors.rank >= self.directions.rank
        return model.shrinkage.pseudo_counts(self._split.counts).sum() < FLOOR * self._split.counts.data.sum()

    def _fit(self, rank: int) -> Tested:
        """The fit at this rank. Where rows turn out to repeat themselves, it is redone without repeats."""
        start = first_factors(self._train, self.directions.left[:, :rank], self._n_groups)
        tested = self._tested(improved(self._train, start))
        if tested.model.shrinkage.exact:
            return tested
        return self._tested(tested.model.refitted(self._split.train).factors)

    def _tested(self, factors: StochasticFactors) -> Tested:
        shrinkage, losses = choose_shrinkage(self._split, entries(factors.rows, factors.cols, *self._tests))
        cost = float(self._split.tests.weights @ losses) + factors.rank
        return Tested(FactorModel(factors, shrinkage), losses, cost)


def _side_by_side(stacked: csr_array, n_groups: int) -> csr_array:
    """(A·S, S) counts as (S, A·S), if the actions share F."""
    if n_groups == 1:
        return stacked
    size = stacked.shape[1]
    places = _places(entry_rows(stacked), stacked.indices, size, n_groups)
    return count_matrix(*places, stacked.data, (size, n_groups * size))


def _places(rows: Ints, cols: Ints, n_states: int, n_groups: int) -> tuple[Ints, Ints]:
    """Where ``_side_by_side`` puts these entries."""
    if n_groups == 1:
        return rows, cols
    return rows % n_states, rows // n_states * n_states + cols

"""The refined estimator: a spectral start, stochastic factors, then each row's own counts.

Held-out samples choose the rank, and how far the low-rank model is trusted. The counts are those of one
action, or of several stacked, which then share either the next-state laws or the row factors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, Ints

from . import dense_em, latent, shrinkage, signed, sparse_em
from .counts import entry_rows, scaled_rows
from .directions import MAX_RANK, confirmed, directions
from .held_out import Split
from .latent import Latent
from .row_blocks import LARGE
from .shrinkage import Shrinkage

_FIRST_RANK = 12  # the search starts at or below it, since the cost of a fit grows with the rank
_RANK_STEP = 5  # neighbouring ranks differ by one part in so many
_COARSE_RANK_STEP = 3  # and so on the way up to a large guess
_ALIKE_RANKS = 3  # guesses that differ by no more than this may be noise about one rank
_IDLE_PRIOR = 0.002  # its mean weight in a row, below which a better prior would gain next to nothing
_BRIEF_EFFORT = 0.3  # of a fit's sweeps, to bring the factors of large counts up to date


class Model(NamedTuple):
    """Factors, and the choices that held-out samples made."""

    latent: Latent
    shrinkage: Shrinkage
    signed_rank: int = 0  # of the signed factors that replace the stochastic ones, if any do


class Tested(NamedTuple):
    """A model fitted without the tests, and its log loss on each of them and in all."""

    model: Model
    losses: Floats
    loss: float


class Parts(NamedTuple):
    """P = ``sparse + rows @ cols.T``. With shared row factors, ``cols`` holds each action's laws in turn."""

    sparse: csr_array | None
    rows: Floats
    cols: Floats


class Search:
    """Fits of one matrix of counts at the ranks that are worth trying.

    Args:
        split: the counts to fit and the samples to test on.
        rank: the one rank to fit, or None.
        n_groups: the number of stacked actions that share their row factors; 1 shares the laws instead.
    """

    def __init__(self, split: Split, rank: int | None, n_groups: int = 1) -> None:
        self._split = split
        self._n_groups = n_groups
        self._free = rank is None and split.apart
        self._train = _side_by_side(split.train, n_groups)
        rows, cols = _places(split.tests.rows, split.tests.cols, split.counts.shape[1], n_groups)
        self._tests = split.tests._replace(rows=rows, cols=cols)
        if rank is None:
            self._directions = confirmed(self._train, self._tests if split.apart else None)
        else:
            self._directions = directions(self._train, rank)
        plentiful = self._train.nnz > LARGE or dense_em.suits(self._train, self.guess)
        self._sharp = plentiful and self.guess <= MAX_RANK // 2  # the directions then tell the rank
        self._fits: dict[int, Tested] = {}

    @property
    def guess(self) -> int:
        """The number of singular directions that the tests confirm."""
        return self._directions.rank

    @property
    def settled(self) -> bool:
        """Whether other ranks need no trial: the guess is sharp and fits, or the prior hardly counts."""
        if not self._free:
            return True
        shrunk = self.first().model.shrinkage
        if shrunk.exact:
            return self._sharp
        visits = self._split.counts.sum(axis=1)
        return visits @ shrunk.parts(self._split.counts)[1] < _IDLE_PRIOR * visits.sum()

    def first(self) -> Tested:
        """The fit at which the search starts."""
        if self._sharp or not self._free:
            return self.fit(self.guess)
        return self.fit(max(rank for rank in self.ladder() if rank <= min(self.guess, _FIRST_RANK)))

    def ladder(self) -> list[int]:
        """Ranks in geometric steps through the guess."""
        ladder = [self.guess]
        while ladder[0] > 1:
            step = _COARSE_RANK_STEP if ladder[0] > _FIRST_RANK else _RANK_STEP
            ladder.insert(0, ladder[0] - max(1, ladder[0] // step))
        most = self._directions.left.shape[1]
        while ladder[-1] < most:
            ladder.append(min(most, ladder[-1] + 1 + ladder[-1] // _RANK_STEP))
        return ladder

    def fit(self, rank: int) -> Tested:
        """The fit at this rank. Where rows turn out to repeat themselves, it is redone without repeats."""
        rank = min(rank, self._directions.left.shape[1])
        if rank not in self._fits:
            first = latent.start(self._train, self._directions.left[:, :rank], self._n_groups)
            prior = _improved(self._train, first, 1.0)
            tested = self._test(prior, prior)
            if not tested.model.shrinkage.exact:
                prior = refit(self._split.train, tested.model).latent
                tested = self._test(prior, prior)
            self._fits[rank] = tested
        return self._fits[rank]

    def or_signed(self, stochastic: Tested) -> Tested:
        """That fit, or signed factors if they predict better."""
        tested_apart = self._split.apart and len(self._tests.rows)
        if not (tested_apart and self._n_groups == 1 and signed.suits(self._train, self.guess)):
            return stochastic
        prior = signed.fit(self._train, self._directions.right[:, : self.guess])
        tested = self._test(prior, stochastic.model.latent, self.guess)
        return tested if tested.loss + self.guess < stochastic.loss else stochastic

    def _test(self, prior: Latent | signed.Signed, factors: Latent, signed_rank: int = 0) -> Tested:
        shrunk, losses = shrinkage.choose(self._split, prior.at(self._tests.rows, self._tests.cols))
        return Tested(Model(factors, shrunk, signed_rank), losses, float(self._tests.weights @ losses))


def best_fits(searches: list[Search]) -> list[Tested]:
    """Each search's fit of locally least loss, at a price of one nat for each component.

    Searches whose guesses agree take one rank, since all their tests together tell it more surely.
    """
    guesses = [search.guess for search in searches]
    if len(searches) > 1 and max(guesses) > min(min(guesses) + _ALIKE_RANKS, _FIRST_RANK):
        return [best_fits([search])[0] for search in searches]
    if all(search.settled for search in searches):
        return [search.or_signed(search.first()) for search in searches]
    middle = sorted(searches, key=lambda search: search.guess)[len(searches) // 2]
    rank = _descend(
        lambda rank: sum(search.fit(rank).loss for search in searches) + rank,
        middle.ladder(),
        middle.first().model.latent.rank,
    )
    return [search.or_signed(search.fit(rank)) for search in searches]


def refit(counts: csr_array, model: Model) -> Model:
    """The model with its stochastic factors brought up to date with these counts."""
    if model.signed_rank:
        return model
    prior = model.latent
    if not model.shrinkage.exact:
        places = _places(entry_rows(counts), counts.indices, counts.shape[1], prior.n_groups)
        counts = model.shrinkage.draws(counts, prior.at(*places))
    effort = _BRIEF_EFFORT if counts.nnz > LARGE else 1.0
    return model._replace(latent=_improved(_side_by_side(counts, prior.n_groups), prior, effort))


def parts(counts: csr_array, model: Model) -> Parts:
    """The estimate that the model makes of these counts."""
    own, weights = model.shrinkage.parts(counts)
    if not model.signed_rank:
        rows = np.tile(model.latent.rows, (model.latent.n_groups, 1))
        return Parts(own, rows * weights[:, None], model.latent.cols)
    prior = signed.fit(counts, directions(counts, model.signed_rank).right)
    patch = scaled_rows(prior.patch, weights)
    return Parts(patch if own is None else own + patch, prior.rows * weights[:, None], prior.cols)


def _improved(counts: csr_array, first: Latent, effort: float) -> Latent:
    if first.rank == 1 or not counts.nnz:  # the marginal needs no fit
        laws = np.tile(latent.marginals(counts, first.n_groups)[:, None], first.rank)
        return first._replace(cols=laws)
    method = dense_em if dense_em.suits(counts, first.rank) else sparse_em
    return method.fit(counts, first, effort)


def _descend(loss: Callable[[int], float], ladder: list[int], start: int) -> int:
    """A rank of locally least loss: up the ladder from the start while that helps, or else down."""
    first = ladder.index(start)
    place = first
    while place + 1 < len(ladder) and loss(ladder[place + 1]) < loss(ladder[place]):
        place += 1
    while 0 < place <= first and loss(ladder[place - 1]) < loss(ladder[place]):
        place -= 1
    return ladder[place]


def _side_by_side(stacked: csr_array, n_groups: int) -> csr_array:
    """(A·S, S) counts as (S, A·S), if the actions share their row factors."""
    if n_groups == 1:
        return stacked
    size = stacked.shape[1]
    places = _places(entry_rows(stacked), stacked.indices, size, n_groups)
    return sparse.csr_array((stacked.data, places), (size, n_groups * size))


def _places(rows: Ints, cols: Ints, n_states: int, n_groups: int) -> tuple[Ints, Ints]:
    """Where ``_side_by_side`` puts these entries."""
    if n_groups == 1:
        return rows, cols
    actions, states = np.divmod(rows, n_states)
    return states, actions * n_states + cols

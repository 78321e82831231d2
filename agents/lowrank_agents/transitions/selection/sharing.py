"""What the actions of an MDP share, as held-out samples tell.

| shared | P[a] | fitted as |
|---|---|---|
| nothing | F[a]·G[a] | each action alone |
| laws | F[a]·G | the actions' counts stacked |
| rows | F·G[a] | the actions' counts side by side |
| both | F·T[a]·G | a stochastic block model |
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.factors import entries

from ...spectral.splits import CLEAR, z_score
from ..block_model.model import find_blocks
from ..counts import ENOUGH, LARGE, action_rows, row_range
from ..estimate import TransitionEstimate
from ..shrinkage import Shrinkage, choose_shrinkage
from .held_out import Split, ValueTest, split_of
from .rank import FactorModel, RankSearch

_ALIKE = 0.4  # a correlation of two actions' factors, below which they are taken as unrelated
_FAR_MORE = 5.0  # times: a row's own counts then correct its factors by under a sixth


class Choice(NamedTuple):
    """The model to plan in: factors for each action or for all, or blocks, or with neither, plain counts."""

    shared: str = "nothing"
    models: tuple[FactorModel, ...] = ()
    labels: Ints | None = None  # of the blocks
    shrinkage: Shrinkage = Shrinkage()  # toward the blocks
    least_rank: int = 0  # that the factors show, unless blocks were chosen
    held_out_error: float = np.nan


def choose(counts: csr_array, rank: int | None, endings: Floats) -> Choice:
    """The model of least held-out log loss among those that pass the test of values."""
    split = split_of(counts)
    if not split.apart:
        return Choice()
    values = ValueTest(split)
    shared, searches, guide = _factorisation(split, rank)
    first = [search.first.model for search in searches]
    plain = Choice(least_rank=max(model.factors.rank for model in first))
    candidates = []  # each with its losses on the tests, and its estimates from the training counts
    verdict = values.verdict(factor_estimates(split.train, first))
    if not verdict.loses_to_pooling:
        models, losses, _ = zip(*(search.best() for search in searches), strict=True)
        choice = Choice(shared, models, least_rank=max(model.factors.rank for model in models))
        candidates.append((choice, np.concatenate(losses), factor_estimates(split.train, models)))
    elif verdict.beats_counts and split.train.nnz > ENOUGH * counts.shape[1]:
        return plain  # well-known states differ more than actions do, so blocks would not pay either

    if guide is not None:
        guess = guide.first.model.factors.rows.argmax(axis=1) if split.train.nnz > LARGE else None
        if blocks := find_blocks(split.train, endings, rank, guess, brief=True):
            prior = entries(*blocks.factors(smoothed=True), split.tests.rows, split.tests.cols)
            shrinkage, block_losses = choose_shrinkage(split, prior)
            choice = Choice("both", labels=blocks.labels, shrinkage=shrinkage)
            candidates.append((choice, block_losses, shrinkage.estimates(split.train, *blocks.factors())))
    for choice, _, estimates in sorted(candidates, key=lambda candidate: split.tests.weights @ candidate[1]):
        verdict = values.verdict(estimates)
        if verdict.beats_counts and not (verdict.loses_to_pooling or verdict.leaks):
            return choice._replace(held_out_error=verdict.error)
    return plain


def model_counts(counts: csr_array, models: Sequence[FactorModel]) -> list[tuple[FactorModel, csr_array]]:
    """Each model with the rows of stacked counts that it is for: all, or one action's."""
    parts = [row_range(counts, rows) for rows in action_rows(counts)] if len(models) > 1 else [counts]
    return list(zip(models, parts, strict=True))


def factor_estimates(counts: csr_array, models: Sequence[FactorModel]) -> list[TransitionEstimate]:
    """Each action's estimate from stacked counts and the factors."""
    return [estimate for model, part in model_counts(counts, models) for estimate in model.estimates(part)]


def _factorisation(split: Split, rank: int | None) -> tuple[str, list[RankSearch], RankSearch | None]:
    """What the factors share, their searches, and one whose F serves all actions, unless those are unrelated.

    A joint fit must beat the separate ones: on two typical actions, which saves the rest, or clearly on all.
    """
    actions = action_rows(split.counts)
    alone = [RankSearch(split.of_rows(rows), rank) for rows in actions]
    if len(alone) == 1:
        return "nothing", alone, alone[0]
    order = np.argsort(np.diff(split.train.indptr[:: split.train.shape[1]]), kind="stable")
    probes = order[(len(order) - 1) // 2 :][:2]
    trusted = rank is None or split.train.nnz > LARGE  # a given rank's factors may not have been found
    if trusted and _unrelated(split, *(alone[action].first.model for action in probes)):
        return "nothing", alone, None
    joint = {"laws": RankSearch(split, rank), "rows": RankSearch(split, rank, len(actions))}
    shared = min(joint, key=lambda name: joint[name].first.cost)
    tests = [split.tests_of(rows) for rows in actions]
    for tested, needed in (probes, 0.0), (range(len(actions)), CLEAR):
        gains = [alone[action].first.losses - joint[shared].first.losses[tests[action]] for action in tested]
        weights = [split.tests.weights[tests[action]] for action in tested]
        if z_score(np.concatenate(gains), np.concatenate(weights)) > needed:
            return shared, [joint[shared]], joint["rows"]
    return "nothing", alone, joint["rows"]


def _unrelated(split: Split, first: FactorModel, second: FactorModel) -> bool:
    """Whether both actions' factors are worth far more than a row's samples, and are uncorrelated."""
    typical = max(split.counts.data.sum() / np.count_nonzero(np.diff(split.counts.indptr)), ENOUGH)
    for factors, shrinkage in first, second:
        # At rank 2, two single contrasts of the same blocks may be unrelated.
        if factors.rank <= 2 or shrinkage.strength < _FAR_MORE * typical:
            return False
    of_rows = _correlation(first.factors.rows, second.factors.rows)
    return max(of_rows, _correlation(first.factors.cols, second.factors.cols)) < _ALIKE


def _correlation(first: Floats, second: Floats) -> float:
    """The largest canonical correlation of two factors, each (S, r); 1 if either is constant."""
    left, right = (orth(table - table.mean(axis=0), rcond=1e-6) for table in (first, second))
    return float(np.linalg.norm(left.T @ right, 2)) if left.size and right.size else 1.0

"""One estimate of the transitions of all actions."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats

from .block_model.model import Blocks, certain_blocks, find_blocks
from .chains.fitting import from_counts
from .counts import LARGE, TransitionCounts, action_rows, row_range
from .estimate import TransitionEstimate
from .factorisation.em import StochasticFactors
from .factorisation.parallel import fitting
from .selection import sharing
from .selection.rank import FactorModel
from .selection.sharing import Choice
from .shrinkage import Shrinkage

_SEARCH_GROWTH = 1.6  # of the samples between full searches, which then cost under three times the last one


@dataclass(frozen=True, eq=False)
class KernelEstimate:
    """The estimated distribution of the next state, for each state and action.

    Attributes:
        estimates: one for each action, as ``solve`` takes them. A shared G is one array.
        shared: what the actions have in common: ``"nothing"``, ``"laws"``, ``"rows"`` or ``"both"``.
        worth: (S, A), each row's effective sample size given the model; at least its own samples.
        memberships: (S, K), each state's weights on the latent states; None unless they serve all actions.
            With ``"both"`` they mark its block, and are zero for a state never seen.
        held_out_error: the model's squared error on the values of held-out next states, over their variance;
            NaN for plain counts.
        warm_start: plain values and arrays that make the next ``estimate_kernel`` cheap.
    """

    estimates: tuple[TransitionEstimate, ...] = field(repr=False)
    shared: str
    worth: Floats = field(repr=False)
    memberships: Floats | None = field(default=None, repr=False)
    held_out_error: float = np.nan
    warm_start: dict[str, Any] | None = field(default=None, repr=False)


def estimate_kernel(
    counts: TransitionCounts,
    rank: int | None = None,
    method: str = "refined",
    warm_start: dict[str, Any] | None = None,
    *,
    endings: Floats | None = None,
) -> KernelEstimate:
    """Estimate the kernel of an MDP, for planning. The result depends on the arguments alone.

    By default the data say what the actions share. Where no model predicts held-out values better than each
    row's own frequencies do, the estimate is those frequencies.

    Args:
        counts: the transitions after which the episode went on.
        rank: of each action's kernel, checked; by default, chosen from the data.
        method: ``"refined"``, or ``"spectral"`` or ``"counts"`` for each action alone.
        warm_start: that of an estimate from some of these samples. Its choices stand until they have grown
            by 60%. Only its factors or blocks are brought up to date.
        endings: (S, A), how often episodes ended after each state and action: a sign of which are alike.

    Returns:
        The estimate.
    """
    stacked = counts.matrix()
    n_samples = float(stacked.data.sum())
    if method != "refined" or not n_samples:
        return _alone(stacked, rank, method)
    if endings is None:
        endings = np.zeros((counts.n_states, counts.n_actions))
    search_at = warm_start["search_at"] if warm_start else 0.0
    warm = n_samples < search_at
    with fitting():
        choice = _read_choice(warm_start) if warm else sharing.choose(stacked, rank, endings)
        estimate, choice = _fitted(stacked, choice, rank, endings, warm)
    search_at = search_at if warm else _SEARCH_GROWTH * n_samples
    return replace(estimate, held_out_error=choice.held_out_error, warm_start=_plain(choice, search_at))


def _fitted(
    counts: csr_array, choice: Choice, rank: int | None, endings: Floats, warm: bool
) -> tuple[KernelEstimate, Choice]:
    """The chosen model brought up to date, or in its place finer blocks between which moves are certain."""
    blocks = None
    if choice.labels is not None:
        blocks = find_blocks(counts, endings, rank, choice.labels, brief=warm or counts.nnz > LARGE)
    choice = choice._replace(labels=None if blocks is None else blocks.labels)
    if certain := certain_blocks(counts, endings, choice.least_rank, rank, blocks):
        return _from_blocks(counts, certain, Shrinkage()), choice
    if blocks:
        return _from_blocks(counts, blocks, choice.shrinkage), choice
    if choice.models:
        return _from_factors(counts, choice)
    return _alone(counts, None, "counts"), choice


def _alone(counts: csr_array, rank: int | None, method: str) -> KernelEstimate:
    estimates = tuple(from_counts(row_range(counts, rows), rank, method) for rows in action_rows(counts))
    return KernelEstimate(estimates, "nothing", np.transpose([estimate.visits for estimate in estimates]))


def _from_blocks(counts: csr_array, blocks: Blocks, shrinkage: Shrinkage) -> KernelEstimate:
    pooled = blocks.between.sum(axis=2) @ blocks.memberships.T
    borrowed = np.maximum(pooled - counts.sum(axis=1).reshape(pooled.shape), 0)
    estimates = tuple(shrinkage.estimates(counts, *blocks.factors()))
    return KernelEstimate(estimates, "both", _worth(estimates, borrowed), blocks.memberships)


def _from_factors(counts: csr_array, choice: Choice) -> tuple[KernelEstimate, Choice]:
    models = tuple(model.refitted(part) for model, part in sharing.model_counts(counts, choice.models))
    visits = counts.sum(axis=1).reshape(-1, counts.shape[1])
    borrowed = (visits.sum(axis=0) - visits) * (choice.shared == "rows")
    estimates = tuple(sharing.factor_estimates(counts, models))
    # The prior on a row's factors is worth Σα; no row can borrow more than its action's samples.
    pseudo_counts = np.array([[model.factors.alpha.sum()] for model in models])
    borrowed = np.minimum(borrowed + pseudo_counts, visits.sum(axis=1, keepdims=True) - visits)
    worth = _worth(estimates, borrowed)
    memberships = models[0].factors.rows if choice.shared == "rows" else None
    return KernelEstimate(estimates, choice.shared, worth, memberships), choice._replace(models=models)


def _worth(estimates: tuple[TransitionEstimate, ...], of_prior: Floats) -> Floats:
    """Each row's own samples, and those behind its prior as far as the row can be expected to follow it."""
    visits = np.array([estimate.visits for estimate in estimates])
    strengths = np.array([[estimate.strength] for estimate in estimates])
    return (visits + of_prior / (1 + of_prior / strengths)).T


def _plain(choice: Choice, search_at: float) -> dict[str, Any]:
    models = [(tuple(model.factors), tuple(model.shrinkage)) for model in choice.models]
    return choice._asdict() | {"models": models, "shrinkage": tuple(choice.shrinkage), "search_at": search_at}


def _read_choice(plain: Any) -> Choice:
    models = tuple(
        FactorModel(StochasticFactors(*factors), Shrinkage(*rest)) for factors, rest in plain["models"]
    )
    choice = Choice._make(plain[name] for name in Choice._fields)
    return choice._replace(models=models, shrinkage=Shrinkage(*plain["shrinkage"]))

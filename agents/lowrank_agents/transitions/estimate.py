"""A frozen estimate of a transition matrix, held as sparse plus low rank."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Floats
from lowrank_envs.support.labels import Labels, lookup

from ..spectral.svd import Decomposed, product_svd, truncated_svd
from . import long_run
from .directions import scales


@dataclass(frozen=True, eq=False)
class TransitionEstimate(Decomposed):
    """P̂ = ``sparse`` + ``row_factors`` @ ``col_factors``: an S x S matrix whose rows sum to one.

    Attributes:
        rank: of the low-rank part; 0 for plain counts.
        strength: what the low-rank part is worth in each row, in samples. It is infinite where the data show
            nothing else, and near zero where each row is best read from its own counts.
        splits: the number τ of subsets whose estimates were averaged.
        sparse: a CSR matrix or None; a dense array for the paper's clipped estimator.
        counts: the transitions seen, as a CSR matrix.
        labels: the label of each state, if states were given as labels.
        left, singular_values, right: the leading singular triplets of ``frequencies()``, as (S, r), (r,) and
            (S, r). Their rows are features of each state: ``left`` as an origin, ``right`` as a destination.
    """

    rank: int
    strength: float
    sparse: Any = field(repr=False)
    row_factors: Floats = field(repr=False)
    col_factors: Floats = field(repr=False)
    tally: Any = field(repr=False)  # the counts, sparse or dense
    splits: int = 1
    labels: Labels = field(default=None, repr=False)
    frequency_factors: tuple[Floats, Floats] | None = field(default=None, repr=False)  # the paper's M̂

    @property
    def n_states(self) -> int:
        return len(self.row_factors)

    @cached_property
    def counts(self) -> csr_array:
        return csr_array(self.tally)

    @cached_property
    def visits(self) -> Floats:
        """The number of transitions seen from each state."""
        return self.tally.sum(axis=1)

    def _decompose(self) -> tuple[Floats, Floats, Floats]:
        if self.frequency_factors is not None:
            return product_svd(*self.frequency_factors, self.rank)
        shares = self.visits / self.visits.sum()
        if self.sparse is None or not self.rank:
            return product_svd(self.row_factors * shares[:, None], self.col_factors.T, self.rank)
        return truncated_svd(aslinearoperator(diags_array(shares)) @ self.operator, self.rank)

    @cached_property
    def operator(self) -> LinearOperator:
        """P̂ as a SciPy operator: ``operator @ values`` is the expected next value from each state."""
        low_rank = aslinearoperator(self.row_factors) @ aslinearoperator(self.col_factors)
        return low_rank if self.sparse is None else low_rank + aslinearoperator(self.sparse)

    def predict(self, states: Any, next_states: Any) -> Floats:
        """The probability of each transition, given by position or by label."""
        rows, cols = np.broadcast_arrays(
            lookup(states, self.labels, self.n_states, "states"),
            lookup(next_states, self.labels, self.n_states, "next_states"),
        )
        values = factors.entries(self.row_factors, self.col_factors.T, rows.ravel(), cols.ravel())
        if self.sparse is not None and rows.size:
            values += self.sparse[rows.flatten(), cols.flatten()]
        return values.reshape(rows.shape)[()]

    def log_loss(self, states: Any, next_states: Any) -> float:
        """The mean of −log P̂ over these transitions, in nats; infinite if one is thought impossible."""
        with np.errstate(divide="ignore"):
            return float(-np.log(self.predict(states, next_states)).mean())

    def to_dense(self) -> Floats:
        size = self.n_states
        checks.require_memory(8 * size * size, f"a dense matrix of {size:,} states")
        dense = self.row_factors @ self.col_factors
        if issparse(self.sparse):
            stored = self.sparse.tocoo()
            dense[stored.row, stored.col] += stored.data
        elif self.sparse is not None:
            dense += self.sparse
        return dense

    def frequencies(self) -> Floats:
        """The estimated law M̂ of (state, next state), dense. The paper's is taken before clipping."""
        if self.frequency_factors is not None:
            return self.frequency_factors[0] @ self.frequency_factors[1].T
        dense = self.to_dense()
        dense *= self.visits[:, None] / self.visits.sum()
        return dense

    def spectrum(self, count: int = 20) -> Floats:
        """The leading singular values of the counts, scaled by row and column sums: signal, then noise."""
        scaled = diags_array(scales(self.counts, 1)) @ self.counts @ diags_array(scales(self.counts, 0))
        values = truncated_svd(scaled, min(checks.whole(count, "count", 1), self.n_states))[1]
        return values / values[0]

    def stationary(self) -> Floats:
        """The stationary law ν. A ValueError says so if the data show several closed classes of states."""
        long_run.closed_class(self.counts, self.operator)
        return long_run.stationary(self.operator, self.visits / self.visits.sum())

    def mixing_time(self, epsilon: float = 0.25) -> int:
        """The fewest steps that bring every start within ``epsilon`` of ν in total variation.

        A ValueError says so if the chain never mixes. Past 1,000 states, only extreme starts are followed.
        """
        epsilon = checks.number(epsilon, "epsilon", 0, 1, strict=True)
        long_run.require_aperiodic(self.counts, long_run.closed_class(self.counts, self.operator))
        return long_run.mixing_time(self.operator, self.stationary(), epsilon)

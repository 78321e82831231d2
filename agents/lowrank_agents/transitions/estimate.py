"""A frozen estimate of a transition matrix, held as sparse plus low rank."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from lowrank_envs.support import checks, factors
from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.labels import MISSING, Labels, lookup

from ..spectral.svd import Decomposed, product_svd, truncated_svd
from .chains import intervals, long_run
from .counts import entry_rows
from .factorisation.directions import scales


@dataclass(frozen=True, eq=False)
class TransitionEstimate(Decomposed):
    """P̂ = ``sparse`` + ``row_factors`` @ ``col_factors``: an S x S matrix whose rows sum to one.

    Attributes:
        rank: of the low-rank part; 0 for plain counts.
        strength: the pseudo-count of the low-rank part in each row. It is infinite where the data show
            nothing else, and near zero where each row is best read from its own counts.
        sparse: a CSR matrix or None; a dense array for the paper's clipped estimator.
        row_factors: (S, r).
        col_factors: (r, S).
        splits: the number τ of subsets whose estimates were averaged.
        lag: the number of steps that one transition spans.
        labels: the label of each state, if states were given as labels.
        counts: the transitions seen, as a CSR matrix.
        frequency_factors: the factors of the paper's M̂, for its estimator only.
        end_states: the positions of the ``ends``.
        overlap: how many of each row's pairs make one independent sample.
        left: the leading left singular vectors of ``frequencies()``, (S, r): features of each origin.
        singular_values: their singular values, (r,).
        right: the right ones, (S, r): features of each destination.
    """

    rank: int
    strength: float
    sparse: Any = field(repr=False)
    row_factors: Floats = field(repr=False)
    col_factors: Floats = field(repr=False)
    counts: csr_array = field(repr=False)
    splits: int = 1
    lag: int = 1
    labels: Labels = field(default=None, repr=False)
    frequency_factors: tuple[Floats, Floats] | None = field(default=None, repr=False)
    end_states: Ints = field(default_factory=lambda: np.empty(0, np.int64), repr=False)
    overlap: Floats | float = field(default=1.0, repr=False)

    @property
    def n_states(self) -> int:
        """The number S of states."""
        return len(self.row_factors)

    @cached_property
    def visits(self) -> Floats:
        """The number of transitions seen from each state."""
        return self.counts.sum(axis=1)

    @property
    def ends(self) -> tuple[Any, ...]:
        """The states in which journeys always end, as labels if there are any. They stay put."""
        return tuple(self._name(state) for state in self.end_states.tolist())

    @property
    def is_end(self) -> Bools:
        """Whether each state is one of the ``ends``."""
        return np.isin(np.arange(self.n_states), self.end_states)

    @cached_property
    def operator(self) -> LinearOperator:
        """P̂ as a SciPy operator: ``operator @ values`` is the expected next value from each state."""
        low_rank = aslinearoperator(self.row_factors) @ aslinearoperator(self.col_factors)
        return low_rank if self.sparse is None else low_rank + aslinearoperator(self.sparse)

    def predict(self, states: Any, next_states: Any) -> Floats:
        """The probability of each transition.

        A label that the data never had gets a wide estimate. As an origin, it has the next states of all
        origins together; as a destination, the chance that the next state is a new one, by Good and Turing.

        Args:
            states: where each starts, by position or by label.
            next_states: where each ends. The two are broadcast together.

        Returns:
            The probabilities, in that shape.
        """
        rows, cols, shape = self._entries(states, next_states)
        return self._chances(rows, cols).reshape(shape)[()]

    def interval(self, state: Any, next_state: Any, level: float = 0.95) -> tuple[Any, Any]:
        """An interval for the probability of each transition, which holds ``predict``'s.

        It is narrower than the row's own counts allow only as far as the data back the low-rank part. For a
        transition that was never seen, it starts at zero.

        Args:
            state: where each starts, by position or by label.
            next_state: where each ends. The two are broadcast together.
            level: the share of such intervals that should hold the truth.

        Returns:
            The lower and the upper ends, in that shape.
        """
        level = checks.number(level, "level", 0, 1, strict=True)
        rows, cols, shape = self._entries(state, next_state)
        chances = self._chances(rows, cols)
        known = (rows != MISSING) & (cols != MISSING)
        # Runs of geometric length, m on average, inflate the variance of a count by 2·m − 1.
        independent = self.visits / np.clip(2 * self.overlap - 1, self.overlap, self.lag)
        n = independent[rows] * (rows != MISSING)
        seen = np.zeros(len(rows))
        if known.any():
            seen[known] = self.counts[rows[known], cols[known]]
        low, high = intervals.clopper_pearson(seen / np.where(seen > 0, self.visits[rows], 1), n, level)
        if self.rank and self.row_factors.size:
            # Where a row's own counts contradict the estimate, they alone decide.
            trusted = known & (n > 0) & (low <= chances) & (chances <= high)
            trusted &= (rows != cols) | (self.strength == np.inf)  # staying put is outside the low rank
            parts = self.row_factors, self.col_factors, independent, self.strength
            n = n[trusted] + intervals.prior_samples(*parts, rows[trusted], cols[trusted])
            low[trusted], high[trusted] = intervals.clopper_pearson(chances[trusted], n, level)
        certain = self.is_end[rows] & (rows != MISSING)
        low = np.where(certain, rows == cols, np.minimum(low, chances) * (seen > 0))
        high = np.where(certain, rows == cols, np.maximum(high, chances))
        return low.reshape(shape)[()], high.reshape(shape)[()]

    def absorption(self, state: Any, end: Any) -> Floats:
        """The chance that a journey ends in ``end``. Those of all ends sum to one unless some never end.

        Args:
            state: where it starts, by position or by label.
            end: one of the ``ends``, or any state that never led to another. The two are broadcast together.

        Returns:
            The chances, in that shape.

        Raises:
            ValueError: if journeys were seen to go on from ``end``.
        """
        rows, ends, shape = self._entries(state, end)
        stops = np.any([self.is_end, *self._closed_classes], axis=0)
        chances = np.empty(len(rows))
        for goal in np.unique(ends).tolist():
            if goal == MISSING or self.visits[goal] > self.counts[goal, goal]:
                name = "an unknown state" if goal == MISSING else repr(self._name(goal))
                raise ValueError(f"journeys do not end in {name}; the ends are: {list(self.ends) or 'none'}")
            of_states = long_run.absorption(self.operator, stops | (np.arange(len(stops)) == goal), goal)
            asked = rows[ends == goal]
            chances[ends == goal] = np.where(asked == MISSING, self._shares @ of_states, of_states[asked])
        return chances.reshape(shape)[()]

    def log_loss(self, states: Any, next_states: Any) -> float:
        """Score the estimate on transitions.

        Args:
            states: where each starts, by position or by label.
            next_states: where each ends.

        Returns:
            The mean of −log P̂, in nats; infinite if one of them is thought impossible.
        """
        with np.errstate(divide="ignore"):
            return float(-np.log(self.predict(states, next_states)).mean())

    def to_dense(self) -> Floats:
        """Build the whole matrix.

        Returns:
            P̂, (S, S).
        """
        size = self.n_states
        checks.require_memory(8 * size * size, f"a dense matrix of {size:,} states")
        dense = self.row_factors @ self.col_factors
        if issparse(self.sparse):
            dense[entry_rows(self.sparse), self.sparse.indices] += self.sparse.data
        elif self.sparse is not None:
            dense += self.sparse
        return dense

    def frequencies(self) -> Floats:
        """Build the estimated distribution of the pair (state, next state).

        Returns:
            M̂, (S, S). The paper's is taken before clipping.
        """
        if self.frequency_factors is not None:
            return self.frequency_factors[0] @ self.frequency_factors[1].T
        dense = self.to_dense()
        return np.multiply(dense, self._shares[:, None], out=dense)

    def spectrum(self, count: int = 20) -> Floats:
        """The leading singular values of the counts, scaled by row and column sums: signal, then noise.

        Args:
            count: how many, at most.

        Returns:
            The values over the first, in falling order.
        """
        scaled = diags_array(scales(self.counts, 1)) @ self.counts @ diags_array(scales(self.counts, 0))
        values = truncated_svd(scaled, min(checks.whole(count, "count", 1), self.n_states))[1]
        return values / values[0]

    def stationary(self) -> Floats:
        """The distribution that the chain settles in.

        Returns:
            ν, (S,), with ν·P̂ = ν.

        Raises:
            ValueError: if the data show several ends, or several closed classes of states.
        """
        self._closed_class()
        return long_run.stationary(self.operator, self._shares)

    def mixing_time(self, epsilon: float = 0.25) -> int:
        """The fewest transitions that bring every start close to ν. Past 1,000 states, a lower bound.

        Args:
            epsilon: how close, in total variation.

        Returns:
            The number of transitions, each of ``lag`` steps.

        Raises:
            ValueError: if the chain never mixes.
        """
        epsilon = checks.number(epsilon, "epsilon", 0, 1, strict=True)
        long_run.require_aperiodic(self.counts, self._closed_class())
        return long_run.mixing_time(self.operator, self.stationary(), epsilon)

    def timescales(self, k: int | None = None) -> Floats:
        """The implied timescales −lag / ln|λᵢ| of the eigenvalues λ₂, λ₃, … of P̂: how slow each process is.

        Any smoothing hastens a slow process, so in the default estimate those that outlast the lag are read
        from the rows' own frequencies, as in a Markov state model. States that the data only enter or
        only leave take no part, unless journeys have ends.

        Args:
            k: how many, at most; by default one less than the rank, or ten for plain counts.

        Returns:
            The slowest first, in steps of the trajectory. One is infinite if its process never decays.
        """
        if k is None:
            k = max(self.rank - 1, 1) if self.rank else 10
        seen = self.counts + diags_array(1.0 * self.is_end)
        kept = np.flatnonzero(seen.sum(axis=1) if self.ends else long_run.main_classes(self.counts))
        sparse = None if self.sparse is None else self.sparse[kept][:, kept]
        count = min(checks.whole(k, "k", 1) + 1, len(kept))
        moduli = long_run.leading_moduli(sparse, self.row_factors[kept], self.col_factors[:, kept], count)
        slow = int((moduli > np.exp(-1)).sum())
        if slow > 1 and self.rank and self.frequency_factors is None:
            none = np.empty((len(kept), 0))
            moduli[:slow] = long_run.leading_moduli(seen[kept][:, kept], none, none.T, slow)
        with np.errstate(divide="ignore"):
            return self.lag / np.abs(np.log(np.sort(moduli)[-2::-1]))

    @property
    def _shares(self) -> Floats:
        return self.visits / self.visits.sum()

    def _name(self, state: int) -> Any:
        return state if self.labels is None else self.labels[state]

    def _entries(self, states: Any, next_states: Any) -> tuple[Ints, Ints, tuple[int, ...]]:
        rows = lookup(states, self.labels, self.n_states, "states", unknown=True)
        cols = lookup(next_states, self.labels, self.n_states, "next_states", unknown=True)
        rows, cols = np.broadcast_arrays(rows, cols)
        return rows.flatten(), cols.flatten(), rows.shape

    def _chances(self, rows: Ints, cols: Ints) -> Floats:
        values = factors.entries(self.row_factors, self.col_factors.T, rows, cols)
        if self.sparse is not None and rows.size:
            values += self.sparse[rows, cols]
        if (new := rows == MISSING).any():
            values[new] = (self.operator.T @ self._shares)[cols[new]]
        if (new := cols == MISSING).any():
            arrivals = self.counts.sum(axis=0)
            novelty = (np.count_nonzero(arrivals == 1) + 0.5) / (arrivals.sum() + 1)
            values[new] = novelty * ~np.isin(rows[new], self.end_states)
        return values

    @cached_property
    def _closed_classes(self) -> list[Bools]:
        return long_run.closed_classes(self.counts, self.operator, self.is_end)

    def _closed_class(self) -> Bools:
        """The one class of states that is never left, or no state."""
        if len(self._closed_classes) > 1:
            first, second = (self._name(int(members.argmax())) for members in self._closed_classes[:2])
            raise ValueError(
                "the chain has no single stationary distribution and never mixes: "
                f"states {first!r} and {second!r} are in separate classes, neither of which was ever left"
            )
        return np.any([self.is_end, *self._closed_classes], axis=0)

    def _decompose(self) -> tuple[Floats, Floats, Floats]:
        if self.frequency_factors is not None:
            return product_svd(*self.frequency_factors, self.rank)
        if self.sparse is None or not self.rank:
            return product_svd(self.row_factors * self._shares[:, None], self.col_factors.T, self.rank)
        return truncated_svd(aslinearoperator(diags_array(self._shares)) @ self.operator, self.rank)

"""A kernel P = F·G with stochastic factors, fitted to a sparse matrix of transition counts.

Row i of F is the law of a hidden component given state i; row k of G is the law of the next state given
component k. The priors are Fᵢ ~ Dirichlet(α) and Gₖ ~ Dirichlet(β·m), m being the marginal of the next state.

The fit is EM in which each sample is left out of its own E-step (as in CVB0 for topic models), so the factors
are posterior means, and α and β are learned in the same pass from the leave-one-out likelihood. A sample also
sways how the others of its row and column are shared out. That echo is removed too, to first order; left in,
it lets noise pass for structure when rows have a dozen samples.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lowrank_envs.support.checks import Floats, require_memory
from lowrank_envs.support.factors import entries
from lowrank_envs.support.jit import compiled

_SWEEPS, _MOST_SWEEPS = 25, 200
_SETTLED = 1e-3
_TINY, _MOST_BETA = 1e-300, 1e12
# What is kept for each row or column and component: the shares' sum and variance, the echo, the mean share.
_SUM, _DOUBT, _ECHO, _MEAN = range(4)


class Latent(NamedTuple):
    rows: Floats  # F, (S, r)
    cols: Floats  # Gᵀ, (S, r)
    alpha: Floats
    beta: float

    def at(self, counts: csr_array) -> Floats:
        """The probability of each stored entry."""
        return entries(self.rows, self.cols, entry_rows(counts), counts.indices)


def entry_rows(matrix: csr_array) -> Any:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def marginal(counts: csr_array) -> Floats:
    """The law of the next state, with the flat smoothing that predicts a left-out sample best."""
    totals = counts.sum(axis=0)
    values, times = np.unique(np.ceil(totals[totals > 0]), return_counts=True)
    added = np.geomspace(1e3, 1e-3, 25)[:, None]
    left_out = (values - 1 + added) / (max(values @ times - 1, 0) + added * len(totals))
    smoothed = totals + added[np.argmax(np.log(left_out) @ (values * times))]
    return smoothed / smoothed.sum()


def start(counts: csr_array, features: Floats) -> Latent:
    """First factors from spectral features (S, r) of the rows, which lie in a cone with r edges.

    Successive projection finds the edges, a few k-means steps take the noise out of them, and a row's
    weights are its coordinates along them.
    """
    rank, rest, corners = features.shape[1], features.copy(), []
    for _ in range(rank):
        lengths = np.einsum("ik,ik->i", rest, rest)
        corners.append(lengths.argmax())
        rest -= np.outer(rest @ rest[corners[-1]], rest[corners[-1]] / (lengths.max() + _TINY))
    edges = features[corners]
    for _ in range(5):
        unit = edges / (np.linalg.norm(edges, axis=1, keepdims=True) + _TINY)
        members = (features @ unit.T).argmax(axis=1) == np.arange(rank)[:, None]
        edges = (members @ features + 1e-9 * edges) / (members.sum(axis=1, keepdims=True) + 1e-9)
    rows = np.maximum(features @ np.linalg.pinv(edges, 1e-8), 0) + 0.02 / rank
    rows /= rows.sum(axis=1, keepdims=True)
    cols = counts.T @ rows**2
    cols = cols / cols.sum(axis=0) + 1e-3 / len(cols)
    beta = len(cols) / 2 if rank > 1 else _MOST_BETA  # a lone component is the marginal
    return Latent(rows, cols / cols.sum(axis=0), np.full(rank, 2 / rank), beta)


def fit(counts: csr_array, first: Latent, effort: float = 1.0) -> Latent:
    """Improve ``first``. Counts may be fractional; the larger they are, the more sweeps are worth making."""
    (size, rank), base, visits = first.rows.shape, marginal(counts), counts.sum(axis=1)
    require_memory(
        (4 * rank + 60) * counts.nnz + 100 * rank * size,
        f"a fit of rank {rank} to {counts.nnz:,} distinct transitions between {size:,} states",
    )
    shares = np.empty((counts.nnz, rank), np.float32)
    by_row, by_col = np.zeros((2, size, 4, rank))
    state = counts.indptr.astype(int), counts.indices.astype(int), counts.data, shares, by_row, by_col
    _assign(*state, np.ascontiguousarray(first.rows), np.ascontiguousarray(first.cols))
    alpha, beta, seen = first.alpha, first.beta, visits[visits > 0]
    for sweep in range(int(effort * min(_SWEEPS * np.sqrt(max(1, seen.sum() / counts.nnz)), _MOST_SWEEPS))):
        totals = by_col[:, _SUM].sum(axis=0).clip(0)
        others = np.maximum(totals - 1, 0) + beta
        _echo(by_row, alpha, np.ones(size))
        _echo(by_col, np.full(rank, beta), base)
        moved, from_alpha, from_beta = _sweep(*state, alpha, beta * base, 1 / others)
        # Each prior is scaled by the samples that it explained over those that it was expected to.
        alpha = np.clip(from_alpha / (seen / (np.maximum(seen - 1, 0) + alpha.sum())).sum(), 1e-4, 1e3)
        beta = float(np.clip(from_beta / (totals / others).sum(), 1e-2, _MOST_BETA))
        if sweep > 3 and moved < _SETTLED * np.sqrt(counts.nnz * seen.sum()):
            break
    rows, cols = by_row[:, _SUM].clip(0) + alpha, by_col[:, _SUM].clip(0) + beta * base[:, None]
    return Latent(rows / rows.sum(axis=1, keepdims=True), cols / cols.sum(axis=0), alpha, beta)


@compiled
def _assign(
    starts: Any, targets: Any, counts: Any, shares: Any, by_row: Any, by_col: Any, rows: Any, cols: Any
) -> None:
    """Share each entry among the components as the factors say, and add the shares up."""
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            j, total = targets[entry], 0.0
            for k in range(shares.shape[1]):
                total += rows[i, k] * cols[j, k]
            for k in range(shares.shape[1]):
                shares[entry, k] = rows[i, k] * cols[j, k] / total
                by_row[i, _SUM, k] += counts[entry] * shares[entry, k]
                by_col[j, _SUM, k] += counts[entry] * shares[entry, k]


@compiled
def _echo(sums: Any, prior: Any, weights: Any) -> None:
    """The echo is x/(1 − x), where x is the share of information lost by not seeing the components."""
    for i in range(len(sums)):
        n = mass = 0.0
        for k in range(len(prior)):
            n += sums[i, _SUM, k]
            mass += sums[i, _SUM, k] + weights[i] * prior[k]
        for k in range(len(prior) if n > 1 else 0):
            held = max(sums[i, _SUM, k], 0.0) + weights[i] * prior[k]
            lost = sums[i, _DOUBT, k] / (held * max(1 - held / mass, 1e-9))
            lost = min(lost * (n - 1) / n * mass / (mass - 1), 0.9)
            sums[i, _ECHO, k] = lost / (1 - lost)
            sums[i, _MEAN, k] = held / mass
            sums[i, _DOUBT, k] = 0.0


@compiled
def _sweep(
    starts: Any, targets: Any, counts: Any, shares: Any, by_row: Any, by_col: Any,
    alpha: Any, base: Any, scale: Any,
) -> tuple[float, Any, float]:  # fmt: skip
    """Share each entry anew, given all other samples. Returns the mass moved and that due to each prior."""
    rank = len(alpha)
    weights, evidence, from_alpha = np.zeros(rank), np.zeros(rank), np.zeros(rank)
    moved = from_beta = 0.0
    for i in range(len(starts) - 1):
        # Read the row's columns once in a tight loop, where the waits for memory overlap.
        for entry in range(starts[i], starts[i + 1]):
            j = targets[entry]
            moved += 0.0 * (by_col[j, _SUM, 0] + by_col[j, _ECHO, 0] + by_col[j, _MEAN, rank - 1] + base[j])
        for entry in range(starts[i], starts[i + 1]):
            j, count = targets[entry], counts[entry]
            prior, total, of_prior = base[j], 0.0, 0.0
            for k in range(rank):
                old = shares[entry, k]
                row = by_row[i, _SUM, k] - old - by_row[i, _ECHO, k] * (old - by_row[i, _MEAN, k])
                col = by_col[j, _SUM, k] - old - by_col[j, _ECHO, k] * (old - by_col[j, _MEAN, k])
                row = (max(row, 0.0) + alpha[k]) * scale[k]
                evidence[k] = max(col, 0.0) + prior
                weights[k] = row * evidence[k]
                total += weights[k]
                of_prior += row
            inverse = 1.0 / total
            from_beta += count * inverse * of_prior * prior
            for k in range(rank):
                share = np.float64(np.float32(weights[k] * inverse))
                change, doubt = count * (share - shares[entry, k]), count * share * (1 - share)
                shares[entry, k] = share
                by_row[i, _SUM, k] += change
                by_col[j, _SUM, k] += change
                by_row[i, _DOUBT, k] += doubt
                by_col[j, _DOUBT, k] += doubt
                from_alpha[k] += count * inverse * evidence[k]
                moved += abs(change)
    for k in range(rank):
        from_alpha[k] *= alpha[k] * scale[k]
    return moved, from_alpha, from_beta

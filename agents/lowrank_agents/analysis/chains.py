"""``lowrank estimate`` on transitions: fit the chain, check it on held-out moves, and write it by label."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats
from lowrank_envs.tables import Pairs, read_table, write_csv

from ..reporting import outputs
from ..reporting.terminal import Block, Table, listing, number
from ..transitions.estimate import TransitionEstimate
from ..transitions.estimators import estimate_transitions

OUTPUTS = ("estimate.csv", "estimate.png")
MAX_WRITTEN_ENTRIES = 4_000_000  # about 50 MB of text
_HELD_OUT = 0.2  # the usual share: the rest gives nearly the same fit
_FEWEST_MOVES = 20  # with fewer, a held-out loss says nothing
_SHOWN_STATES = 10
_SHOWN_VALUES = 10  # singular values drawn beyond the rank
_DRAWN_SIDE = 400  # about the picture's pixels
_PSEUDO_COUNTS = np.geomspace(0.01, 1e6, 49)  # the smoothings that the rival may choose from


def report_chain(
    pairs: Pairs | str | os.PathLike[str],
    out: str | os.PathLike[str],
    rank: int | None = None,
    method: str = "refined",
    seed: int = 0,
    *,
    stale: Sequence[str] = (),
) -> list[Block]:
    """Estimate a Markov chain from a file's transitions, and write ``estimate.csv`` and ``estimate.png``.

    Args:
        pairs: a file of transition pairs or trajectories, or what ``read_table`` made of it.
        out: the folder for the outputs. Only our own earlier ones are replaced.
        rank: of the transition matrix; by default, chosen from the data.
        method: ``"refined"``, or ``"spectral"`` for the paper's estimator.
        seed: chooses the transitions that are held out.
        stale: other outputs of ours, which are removed from the folder.

    Returns:
        The report, as lines of text and tables.
    """
    table = pairs if isinstance(pairs, Pairs) else read_table(pairs)
    if not isinstance(table, Pairs):
        raise ValueError(f"transition pairs or trajectories are needed, but the file holds {table}")
    folder = Path(out)
    names = sorted({*OUTPUTS, *stale})
    outputs.check(folder, names)
    factors.require_scannable((len(table.labels),) * 2)
    estimate = _fit(table, table.weights, rank, method)
    blocks: list[Block] = [f"Rank {estimate.rank}{' (chosen from the data)' * (rank is None)}."]
    blocks += _likeliest_moves(table, estimate)
    blocks += _ends(table, estimate)
    blocks += _held_out(table, rank, method, seed)
    with outputs.writing(folder, names):
        blocks += _write(folder / OUTPUTS[0], table, estimate)
        _draw(folder / OUTPUTS[1], table, estimate)
    return [*blocks, f"Wrote {', '.join(OUTPUTS)} in {folder}"]


def _fit(pairs: Pairs, weights: Floats | None, rank: int | None, method: str) -> TransitionEstimate:
    kept = slice(None) if weights is None else weights > 0
    return estimate_transitions(
        pairs.states[kept],
        pairs.next_states[kept],
        n_states=len(pairs.labels),
        rank=rank,
        method=method,
        weights=None if weights is None else weights[kept],
    )


def _row(estimate: TransitionEstimate, state: int) -> Floats:
    return estimate.predict(np.full(estimate.n_states, state), np.arange(estimate.n_states))


def _likeliest_moves(pairs: Pairs, estimate: TransitionEstimate) -> list[Block]:
    visits = estimate.visits
    rows = []
    for state in np.argsort(-visits, kind="stable")[: min(_SHOWN_STATES, np.count_nonzero(visits))]:
        chances = _row(estimate, state)
        best = chances.argmax()
        rows.append([pairs.labels[state], pairs.labels[best], number(chances[best]), f"{visits[state]:,.0f}"])
    return ["The states seen most:", Table(["State", "Likeliest next", "Probability", "Moves"], rows, 2)]


def _ends(pairs: Pairs, estimate: TransitionEstimate) -> list[Block]:
    blocks: list[Block] = []
    if estimate.is_end.any():
        ends = listing(pairs.labels, estimate.is_end)
        blocks.append(f"Journeys end in {ends}: no move leads on, and the estimate stays there.")
    unknown = (estimate.visits == 0) & ~estimate.is_end
    if unknown.any():
        blocks.append(
            f"{unknown.sum():,} state(s) are never left, but too rarely reached to be called ends, "
            f"so their rows are a guess: {listing(pairs.labels, unknown)}."
        )
    return blocks


def _held_out(pairs: Pairs, rank: int | None, method: str, seed: int) -> list[Block]:
    """The log loss of a fit to four fifths of the moves on the other fifth, beside that of counts."""
    rng = np.random.default_rng(seed)
    weights = np.ones(len(pairs.states)) if pairs.weights is None else pairs.weights
    if pairs.weights is None:
        test = (rng.permutation(len(weights)) < _HELD_OUT * len(weights)).astype(float)
    else:
        test = rng.binomial(np.minimum(weights, 2**62).astype(np.int64), _HELD_OUT).astype(float)
    if weights.sum() < _FEWEST_MOVES or not 0 < test.sum() < weights.sum():
        return []
    train = weights - test
    size = len(pairs.labels)
    counts = sparse.csr_array((train, (pairs.states, pairs.next_states)), (size, size))
    tested = sparse.csr_array((test, (pairs.states, pairs.next_states)), (size, size))
    tested.eliminate_zeros()
    moves = tested.tocoo()
    times = moves.data

    def log_loss(chances: Floats) -> float:
        return float(-np.average(np.log(chances), weights=times)) if chances.all() else np.inf

    seen = counts[moves.row, moves.col]
    leaving = counts.sum(axis=1)[moves.row]
    arriving = counts.sum(axis=0) + 0.5
    marginal = arriving[moves.col] / arriving.sum()
    fitted = _fit(pairs, train, rank, method).predict(moves.row, moves.col)
    smoothed = ((seen + pseudo * marginal) / (leaving + pseudo) for pseudo in _PSEUDO_COUNTS)
    losses = {
        "Low rank": log_loss(fitted),
        "Plain counts": log_loss(seen / np.where(leaving > 0, leaving, 1)),
        "Counts, at their best smoothing": min(map(log_loss, smoothed)),
        "Ignoring the current state": log_loss(marginal),
    }
    blocks: list[Block] = [
        f"Fit on {times.sum():,.0f} samples that were held out; lower is better:",
        Table(["Method", "Log loss (nats)"], [[name, f"{loss + 0.0:.4g}"] for name, loss in losses.items()]),
        f"Plain counts give no chance to {np.average(seen == 0, weights=times):.1%} of them.",
    ]
    gains = np.log(np.maximum(fitted, 1e-300) / marginal)
    gain = np.average(gains, weights=times)
    error = np.sqrt(np.average((gains - gain) ** 2, weights=times) / times.sum())
    if method == "refined" and gain <= 2 * error:
        blocks.append("The data have almost no signal: the current state does not help to predict the next.")
    return blocks


def _write(path: Path, pairs: Pairs, estimate: TransitionEstimate) -> list[Block]:
    """The whole matrix, or a line for each move seen if that is too large."""
    labels = pairs.labels
    if len(labels) ** 2 <= MAX_WRITTEN_ENTRIES:
        rows = ([label, *_row(estimate, state).tolist()] for state, label in enumerate(labels))
        write_csv(path, ["", *labels], rows)
        return []
    states, nexts = np.divmod(np.unique(pairs.states * len(labels) + pairs.next_states), len(labels))
    seen = zip(states.tolist(), nexts.tolist(), estimate.predict(states, nexts).tolist(), strict=True)
    write_csv(path, ["from", "to", "probability"], ([labels[s], labels[t], p] for s, t, p in seen))
    return [
        f"The matrix has over {MAX_WRITTEN_ENTRIES:,} entries, so only those seen are written, one a line."
    ]


def _angles(features: Any) -> Floats:
    """A key that puts states with like futures side by side: the direction of their leading features."""
    first, second, third = np.pad(features[:, :3], ((0, 0), (0, 2)))[:, :3].T
    return np.arctan2(third, second) if third.any() else np.arctan2(second, np.abs(first))


def _draw(path: Path, pairs: Pairs, estimate: TransitionEstimate) -> None:
    """The data's spectrum, and the estimate, sorted and thinned out if it is large."""
    from ..reporting import figures
    from . import plots

    size = estimate.n_states
    order = np.argsort(_angles(estimate.left), kind="stable")
    shown = order[np.linspace(0, size - 1, min(size, _DRAWN_SIDE)).astype(int)]
    image = estimate.predict(shown.repeat(len(shown)), np.tile(shown, len(shown))).reshape(len(shown), -1)
    labels = [pairs.labels[state] for state in shown]
    with figures.figure(path, 1, 2, (6, 5.5), width_ratios=(2, 3)) as ((spectrum, heat),):
        plots.draw_spectrum(spectrum, estimate.spectrum(estimate.rank + _SHOWN_VALUES), estimate.rank)
        spectrum.set_ylim(top=1.1 * spectrum.get_ylim()[1])
        plots.draw_matrix(heat, image, labels, labels, logarithmic=True)
        heat.set(title="Estimated transition probability", ylabel="from, sorted", xlabel="to, sorted")

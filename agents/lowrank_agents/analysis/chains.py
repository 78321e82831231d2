"""``lowrank estimate`` on transitions: fit the chain, check it on held-out moves, and write it by label."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.tables import Pairs, read_table, write_csv

from ..reporting import outputs
from ..reporting.terminal import Block, Table, listing, number
from ..spectral.splits import CLEAR, held_counts, z_score
from ..transitions.estimate import TransitionEstimate
from ..transitions.estimators import estimate_transitions

OUTPUTS = ("estimate.csv", "estimate.png")
MAX_WRITTEN_ENTRIES = 4_000_000  # about 50 MB of text
_FEWEST_MOVES = 20  # with fewer, a held-out loss says nothing, nor does staying put
_SHOWN = 10  # states, ends, and singular values beyond the rank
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
    estimate = estimate_transitions(
        table.states, table.next_states, len(table.labels), rank, method, weights=table.weights
    )
    blocks: list[Block] = [f"Rank {estimate.rank}{' (chosen from the data)' * (rank is None)}."]
    blocks += ["The states seen most:", _likeliest_moves(table, estimate)]
    blocks += _ends(table, estimate)
    blocks += _held_out(estimate, rank, method, seed)
    with outputs.writing(folder, names):
        blocks += _write(folder / OUTPUTS[0], table, estimate)
        _draw(folder / OUTPUTS[1], table, estimate)
    return [*blocks, f"Wrote {', '.join(OUTPUTS)} in {folder}"]


def _row(estimate: TransitionEstimate, state: int) -> Floats:
    return estimate.predict(state, np.arange(estimate.n_states))


def _seen_most(estimate: TransitionEstimate) -> Ints:
    return np.argsort(-estimate.visits, kind="stable")[: min(_SHOWN, np.count_nonzero(estimate.visits))]


def _likeliest_moves(pairs: Pairs, estimate: TransitionEstimate) -> Table:
    rows = []
    for state in _seen_most(estimate):
        best = _row(estimate, state).argmax()
        span = " to ".join(map(number, estimate.interval(state, best)))
        figures = [number(float(estimate.predict(state, best))), span, f"{estimate.visits[state]:,.0f}"]
        rows.append([pairs.labels[state], pairs.labels[best], *figures])
    return Table(["State", "Likeliest next", "Probability", "95% interval", "Moves"], rows, 2)


def _ends(pairs: Pairs, estimate: TransitionEstimate) -> list[Block]:
    blocks: list[Block] = []
    arrivals = estimate.counts.sum(axis=0)
    loops = estimate.counts.diagonal()
    is_end = estimate.is_end | ((loops == estimate.visits) & (loops >= _FEWEST_MOVES) & (arrivals > loops))
    if is_end.any():
        ends = np.argsort(-arrivals * is_end, kind="stable")[: min(_SHOWN, is_end.sum())]
        chances = estimate.absorption(np.arange(estimate.n_states)[:, None], ends)
        rows = [[pairs.labels[state], *map(number, chances[state])] for state in _seen_most(estimate)]
        starts = np.maximum(estimate.visits - arrivals, 0)
        if starts.any():
            rows.insert(0, ["(a new journey)", *map(number, starts @ chances / starts.sum())])
        blocks.append(f"Journeys end in {listing(pairs.labels, is_end)}. The chance of each end:")
        blocks.append(Table(["From", *(pairs.labels[end] for end in ends)], rows))
    unknown = (estimate.visits == 0) & ~estimate.is_end
    if unknown.any():
        blocks.append(
            f"{unknown.sum():,} state(s) are never left, but too rarely reached to be called ends, "
            f"so their rows are a guess: {listing(pairs.labels, unknown)}."
        )
    return blocks


def _held_out(estimate: TransitionEstimate, rank: int | None, method: str, seed: int) -> list[Block]:
    """The log loss of a fit to four fifths of the moves on the other fifth, beside that of counts."""
    moves = estimate.counts.tocoo()
    test = held_counts(moves.data, seed)
    train = np.maximum(moves.data - test, 0)
    if moves.data.sum() < _FEWEST_MOVES or not (test.any() and train.any()):
        return []
    rest = estimate_transitions(moves.row, moves.col, estimate.n_states, rank, method, weights=train)
    rows = moves.row[test > 0]
    cols = moves.col[test > 0]
    seen = train[test > 0]
    times = test[test > 0]
    leaving = rest.visits[rows]
    arriving = rest.counts.sum(axis=0) + 0.5
    marginal = arriving[cols] / arriving.sum()
    fitted = rest.predict(rows, cols)
    smoothed = ((seen + pseudo * marginal) / (leaving + pseudo) for pseudo in _PSEUDO_COUNTS)

    def log_loss(chances: Floats) -> float:
        return float(-np.average(np.log(chances), weights=times)) if chances.all() else np.inf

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
    if method == "refined" and z_score(np.log(np.maximum(fitted, 1e-300) / marginal), times) <= CLEAR:
        blocks.append("The data have almost no signal: the current state does not help to predict the next.")
    return blocks


def _write(path: Path, pairs: Pairs, estimate: TransitionEstimate) -> list[Block]:
    """The whole matrix, or a line for each move seen if that is too large."""
    labels = pairs.labels
    if len(labels) ** 2 <= MAX_WRITTEN_ENTRIES:
        rows = ([label, *_row(estimate, state).tolist()] for state, label in enumerate(labels))
        write_csv(path, ["", *labels], rows)
        return []
    states, nexts = estimate.counts.nonzero()
    seen = zip(states.tolist(), nexts.tolist(), estimate.predict(states, nexts).tolist(), strict=True)
    write_csv(path, ["from", "to", "probability"], ([labels[s], labels[t], p] for s, t, p in seen))
    return [f"With over {MAX_WRITTEN_ENTRIES:,} entries, only those seen are written, one a line."]


def _draw(path: Path, pairs: Pairs, estimate: TransitionEstimate) -> None:
    """The data's spectrum, and the estimate, sorted and thinned out if it is large."""
    from ..reporting import figures
    from . import plots

    # The direction of their leading features puts states with like futures side by side.
    first, second, third = np.pad(estimate.left, ((0, 0), (0, 2)))[:, :3].T
    order = np.argsort(np.arctan2(third, second) if third.any() else np.arctan2(second, np.abs(first)))
    shown = order[np.linspace(0, len(order) - 1, min(len(order), _DRAWN_SIDE)).astype(int)]
    labels = [pairs.labels[state] for state in shown]
    with figures.figure(path, 1, 2, (6, 5.5), width_ratios=(2, 3)) as ((spectrum, heat),):
        plots.draw_spectrum(spectrum, estimate.spectrum(estimate.rank + _SHOWN), estimate.rank)
        spectrum.set_ylim(top=1.1 * spectrum.get_ylim()[1])
        plots.draw_matrix(heat, estimate.predict(shown[:, None], shown), labels, labels, logarithmic=True)
        heat.set(title="Estimated transition probability", ylabel="from, sorted", xlabel="to, sorted")

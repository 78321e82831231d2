"""``lowrank estimate``: fit a user's table, check the fit on held-out data, and write it by label."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.tables import Pairs, RewardLog, write_csv

from ..reporting import figures
from ..reporting.terminal import Block, Table, number
from ..rewards.estimators import estimate_rewards
from ..spectral.svd import truncated_svd
from ..transitions.estimators import estimate_transitions
from . import plots
from .entries import NO_SIGNAL, describe

OUTPUTS = ("estimate.csv", "estimate_stderr.csv", "estimate.png")
MAX_WRITTEN_ENTRIES = 4_000_000
HELD_OUT = 0.2
_FEWEST_SAMPLES = 20
_SHOWN_ENTRIES, _SHOWN_VALUES, _DRAWN_SIDE = 5, 10, 400


class _Data(NamedTuple):
    """Where the samples lie, and the names of the three columns of a long table."""

    rows: Ints
    cols: Ints
    row_labels: tuple[str, ...]
    col_labels: tuple[str, ...]
    names: tuple[str, str, str]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_labels), len(self.col_labels)

    def summed(self, weights: Floats, part: Any = slice(None)) -> sparse.csr_array:
        return sparse.csr_array((weights[part], (self.rows[part], self.cols[part])), self.shape)

    def held_out(self, seed: int) -> Bools:
        return np.random.default_rng(seed).permutation(len(self.rows)) < HELD_OUT * len(self.rows)


def report_rewards(log: RewardLog, out: Path, rank: int | None, method: str, seed: int) -> list[Block]:
    factors.require_scannable(log.shape)
    data = _Data(log.rows, log.cols, log.row_labels, log.col_labels, ("row", "col", "reward"))

    def fit(part: Any) -> Any:
        return estimate_rewards(log.rows[part], log.cols[part], log.rewards[part], log.shape, rank, method)

    estimate = fit(slice(None))
    blocks: list[Block] = [
        f"Rank {estimate.rank}{' (chosen from the data)' * (rank is None)}. The noise has deviation "
        f"{number(estimate.noise_std)}, and the residual about the low rank {number(estimate.residual_std)}."
    ]
    if len(log.rewards) >= _FEWEST_SAMPLES:
        test = data.held_out(seed)
        guesses = {"Low rank": fit(~test).predict(log.rows[test], log.cols[test])}
        guesses |= _plain_means(data, log.rewards, test)
        errors = {name: np.sqrt(np.mean((guess - log.rewards[test]) ** 2)) for name, guess in guesses.items()}
        blocks += _held_out_table("RMSE", errors, test)
        if estimate.has_signal and errors["Low rank"] >= errors["Overall mean"]:
            blocks.append("The fit predicts no better than the overall mean: do not rely on its ranking.")
    if estimate.has_signal:
        blocks += ["The highest estimates:", *describe(log, estimate, _highest(estimate))]
    else:
        blocks.append(f"{NO_SIGNAL} No entries are ranked.")
    blocks += _write(out / OUTPUTS[0], data, estimate.predict)
    _write(out / OUTPUTS[1], data, estimate.stderr)
    counts = data.summed(np.ones(len(log.rewards)))
    centred = data.summed(log.rewards - log.rewards.mean()).multiply(counts.power(-1))
    left, right = estimate.mean_factors
    title = "Estimated mean reward" if estimate.has_signal else "Almost no signal: differences are noise"
    keys = -left @ right.mean(axis=0), -right @ left.mean(axis=0)
    values = truncated_svd(centred, min(estimate.rank + _SHOWN_VALUES, *log.shape))[1]
    _draw(out / OUTPUTS[2], data, estimate, values, keys, title)
    return [*blocks, f"Wrote {', '.join(OUTPUTS)} in {out}"]


def _plain_means(data: _Data, rewards: Floats, test: Bools) -> dict[str, Floats]:
    mean, at = rewards[~test].mean(), (data.rows[test], data.cols[test])
    sums, counts = data.summed(rewards - mean, ~test), data.summed(np.ones(len(rewards)), ~test)
    by_row, by_col = (sums.sum(axis=axis) / np.maximum(counts.sum(axis=axis), 1) for axis in (1, 0))
    return {
        "Cell means (overall mean where unseen)": mean + sums[at] / np.maximum(counts[at], 1),
        "Row and column means": mean + by_row[at[0]] + by_col[at[1]],
        "Overall mean": np.full(test.sum(), mean),
    }


def _highest(estimate: Any) -> Ints:
    arms = np.concatenate(
        [start + factors.largest(block, _SHOWN_ENTRIES) for start, block in estimate.blocks()]
    )
    return arms[np.argsort(-estimate.predict(*np.divmod(arms, estimate.shape[1])))[:_SHOWN_ENTRIES]]


def report_transitions(pairs: Pairs, out: Path, rank: int | None, method: str, seed: int) -> list[Block]:
    factors.require_scannable((len(pairs.labels),) * 2)
    data = _Data(pairs.states, pairs.next_states, pairs.labels, pairs.labels, ("from", "to", "probability"))

    def fit(part: Any) -> Any:
        return estimate_transitions(
            data.rows[part], data.cols[part], n_states=len(pairs.labels), rank=rank, method=method
        )

    estimate = fit(slice(None))
    blocks: list[Block] = [f"Rank {estimate.rank}{' (chosen from the data)' * (rank is None)}."]
    if unleft := np.count_nonzero(estimate.visits == 0):
        blocks.append(f"{unleft:,} state(s) are never left in the data, so their rows are a guess.")
    if len(data.rows) >= _FEWEST_SAMPLES:
        test = data.held_out(seed)
        chances = {"Low rank": fit(~test).predict(data.rows[test], data.cols[test])} | _plain_counts(
            data, test
        )
        blocks += _held_out_table(
            "Log loss (nats)", {name: _log_loss(p) for name, p in chances.items()}, test
        )
        blocks.append(f"Plain counts give no chance to {np.mean(chances['Plain counts'] == 0):.1%} of them.")
        gains = np.log(np.maximum(chances["Low rank"], 1e-300) / chances["Ignoring the current state"])
        if method == "refined" and gains.mean() <= 2 * gains.std() / len(gains) ** 0.5:
            blocks.append(
                "The data have almost no signal: the current state does not help to predict the next."
            )
    blocks += _write(out / OUTPUTS[0], data, estimate.predict)
    key = _angles(estimate.left)
    values = estimate.spectrum(estimate.rank + _SHOWN_VALUES)
    _draw(out / OUTPUTS[2], data, estimate, values, (key, key), "Estimated transition probability")
    return [*blocks, f"Wrote {OUTPUTS[0]}, {OUTPUTS[2]} in {out}"]


def _plain_counts(data: _Data, test: Bools) -> dict[str, Floats]:
    counts, rows, cols = data.summed(np.ones(len(test)), ~test), data.rows[test], data.cols[test]
    seen, leaving, arriving = counts[rows, cols], counts.sum(axis=1)[rows], counts.sum(axis=0) + 0.5
    marginal = arriving[cols] / arriving.sum()
    smoothed = ((seen + weight * marginal) / (leaving + weight) for weight in np.geomspace(0.01, 1e6, 49))
    return {
        "Plain counts": seen / np.maximum(leaving, 1),
        "Counts, at their best smoothing": min(smoothed, key=_log_loss),
        "Ignoring the current state": marginal,
    }


def _log_loss(chances: Floats) -> float:
    return float(-np.log(chances).mean()) if chances.all() else np.inf


def _held_out_table(measure: str, losses: dict[str, float], test: Bools) -> list[Block]:
    return [
        f"Fit on {test.sum():,} samples that were held out; lower is better:",
        Table(["Method", measure], [[name, f"{loss + 0.0:.4g}"] for name, loss in losses.items()]),
    ]


def _write(path: Path, data: _Data, values: Callable[[Ints, Ints], Floats]) -> list[Block]:
    """The whole matrix, or a line for each entry seen if that is too large."""
    m, n = data.shape
    if m * n <= MAX_WRITTEN_ENTRIES:
        lines = (
            [label, *values(np.full(n, row), np.arange(n)).tolist()]
            for row, label in enumerate(data.row_labels)
        )
        write_csv(path, ["", *data.col_labels], lines)
        return []
    rows, cols = np.divmod(np.unique(data.rows * n + data.cols), n)
    seen = zip(rows.tolist(), cols.tolist(), values(rows, cols).tolist(), strict=True)
    write_csv(path, data.names, ([data.row_labels[r], data.col_labels[c], value] for r, c, value in seen))
    return [
        f"The matrix has over {MAX_WRITTEN_ENTRIES:,} entries, so only those seen are written, one a line."
    ]


def _angles(features: Floats) -> Floats:
    """A key that puts states with like futures side by side: the direction of their leading features."""
    first, second, third = np.pad(features[:, :3], ((0, 0), (0, 2)))[:, :3].T
    return np.arctan2(third, second) if third.any() else np.arctan2(second, np.abs(first))


def _draw(
    path: Path, data: _Data, estimate: Any, values: Floats, keys: tuple[Floats, Floats], title: str
) -> None:
    """The data's spectrum, and the estimate sorted by ``keys`` and thinned out if it is large."""
    rows, cols = (
        np.argsort(key, kind="stable")[np.linspace(0, len(key) - 1, min(len(key), _DRAWN_SIDE)).astype(int)]
        for key in keys
    )
    image = estimate.predict(rows.repeat(len(cols)), np.tile(cols, len(rows))).reshape(len(rows), -1)
    with figures.figure(path, 1, 2, (6, 5.5), width_ratios=(2, 3)) as ((spectrum, heat),):
        plots.draw_spectrum(spectrum, values, estimate.rank)
        labels = [data.row_labels[row] for row in rows], [data.col_labels[col] for col in cols]
        plots.draw_matrix(heat, image, *labels, logarithmic=data.names[2] == "probability")
        heat.set(title=title, ylabel=f"{data.names[0]}, sorted", xlabel=f"{data.names[1]}, sorted")

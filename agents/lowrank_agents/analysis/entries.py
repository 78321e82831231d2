"""Entries of a user's matrix, by label, with their estimates: and which of them to try next."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lowrank_envs.support import checks
from lowrank_envs.support.checks import Ints
from lowrank_envs.tables import RewardLog, write_csv

from ..bandits.thompson import LowRankThompson
from ..reporting.terminal import Block, Table
from ..rewards.estimate import RewardEstimate
from ..rewards.estimators import estimate_rewards

NO_SIGNAL = "The data have almost no signal: the entries do not differ by more than noise would explain."
MAX_SUGGESTIONS = 10_000
_Z95 = 1.96


def _lines(log: RewardLog, estimate: RewardEstimate | None, arms: Ints) -> Iterator[list[Any]]:
    """Labels, results so far, and the estimate of the mean with its 95% interval."""
    rows, cols = np.divmod(arms, log.shape[1])
    tried = np.sort(log.rows * log.shape[1] + log.cols)
    counts = np.searchsorted(tried, arms, "right") - np.searchsorted(tried, arms)
    means = errors = np.full(len(arms), np.nan)
    if estimate is not None:
        means, errors = estimate.predict(rows, cols), _Z95 * estimate.stderr(rows, cols)
    for row, col, count, mean, error in zip(rows, cols, counts, means, errors, strict=True):
        yield [log.row_labels[row], log.col_labels[col], count, mean, mean - error, mean + error]


def describe(log: RewardLog, estimate: RewardEstimate | None, arms: Ints) -> list[Block]:
    lines, beyond = [], False
    span = log.rewards.min(initial=np.inf), log.rewards.max(initial=-np.inf)
    for row, col, count, mean, low, high in _lines(log, estimate, arms):
        # Enough digits to tell the ends of the interval apart, whatever the offset.
        digits = int(np.clip(3 + np.log10(abs(mean) / (high - low)), 3, 10)) if high > low and mean else 4
        figures = [f"{mean:.{digits}g}", f"[{low:.{digits}g}, {high:.{digits}g}]"] if estimate else ["", ""]
        lines.append([row, col, str(count), *figures])
        beyond = beyond or bool(estimate and abs(mean - np.clip(mean, *span)) > 1e-3 * np.ptp(span) > 0)
    table = Table(["Row", "Column", "Results", "Estimate", "95% interval"], lines, labels=2)
    return [table, *["Some estimates lie beyond every result: the model knows of no bounds."] * beyond]


def suggest(
    log: RewardLog, count: int, repeats: bool, minimise: bool, rank: int | None, seed: int, out: Path | None
) -> list[Block]:
    """A batch of Thompson sampling, told every result so far."""
    checks.whole(count, "count", 1, MAX_SUGGESTIONS)
    (m, n), sign = log.shape, -1 if minimise else 1
    agent = LowRankThompson(shape=log.shape, rank=rank, seed=seed)
    tried = log.rows * n + log.cols
    agent.tell(tried, sign * log.rewards)
    untried = m * n - len(np.unique(tried))
    blocks: list[Block] = []
    if not repeats and not untried:
        blocks.append("Every entry has been tried, so these are entries to repeat.")
    elif not repeats and untried < count:
        blocks.append(f"Only {untried} entries are untried; --repeats also suggests those that were tried.")
    arms = agent.ask(min(count, untried), fresh=True) if untried and not repeats else agent.ask(count)
    estimate = None
    if len(tried) < 2:
        blocks.append("There are too few results for estimates, so these entries only explore.")
    else:
        estimate = estimate_rewards(log.rows, log.cols, log.rewards, log.shape, rank)
        if estimate.has_signal:
            arms = arms[np.argsort(-sign * estimate.predict(*np.divmod(arms, n)), kind="stable")]
            blocks.append(f"To try next (rank {estimate.rank}); some are picked because they are uncertain:")
        else:
            blocks.append(f"{NO_SIGNAL} These entries only explore; none is known to be better than another.")
    blocks += describe(log, estimate, arms)
    if out is not None:
        write_csv(out, ["row", "col", "results", "estimate", "low", "high"], _lines(log, estimate, arms))
        blocks.append(f"Wrote {out}")
    return blocks

"""``lowrank estimate`` on rewards: fit a table, check the fit on held-out data, and write it by label."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Bools, Floats
from lowrank_envs.tables import FactorLog, Status, write_csv
from lowrank_envs.tables.results import matrix_sides

from ..campaign.campaign import Campaign
from ..campaign.space import SUMMARY
from ..campaign.surface import LowRankSurface, Settings, Surface, low_rank_fit
from ..reporting import outputs
from ..reporting.terminal import Block, Table, number
from ..rewards.estimate import RewardEstimate
from .chains import MAX_WRITTEN_ENTRIES
from .entries import NO_SIGNAL, FilePath, campaign_of, cautions, describe, opened, result_counts

OUTPUTS = ("estimate.csv", "estimate_stderr.csv", "estimate.png")
MAX_WRITTEN_LINES = 100_000
"""Of combinations. Each costs exact inference the square of the results, so larger matrices get loadings."""
_HELD_OUT = 0.2  # the usual share: the rest gives nearly the same fit
_FEWEST_TO_CHECK = 20  # with fewer results, a held-out error says nothing
_FEWEST_TO_DISMISS = 50  # with fewer, a signal may well be there and not show
_SHOWN_ENTRIES = 5
_DRAWN_ENTRIES = 10


def report_rewards(
    source: Any,
    out: FilePath,
    rank: int | None = None,
    method: str = "refined",
    seed: int = 0,
    *,
    features: Sequence[FilePath] = (),
    **settings: Any,
) -> list[Block]:
    """Estimate the mean result of every combination in a file, and write the estimates and a picture.

    Args:
        source: a log or a matrix: the file, or what the reader made of it.
        out: the folder for the outputs. Only our own earlier ones are replaced.
        rank: asserts a rank; by default, the model is chosen from the data.
        method: ``"refined"``, or ``"spectral"`` for the paper's estimator of a matrix.
        seed: chooses the results that are held out.
        features: files of descriptors, each with a factor's levels in its first column.
        **settings: other keywords of ``Campaign``, such as ``minimise``, ``noise`` and ``bounds``.

    Returns:
        The report, as lines of text and tables.
    """
    log = _without_constants(opened(source))
    folder = Path(out)
    outputs.check(folder, OUTPUTS)
    is_matrix = len(log.shape) == 2
    if is_matrix:
        factors.require_scannable((log.shape[0], log.shape[1]))
    elif method == "spectral":
        raise ValueError(f"the spectral method needs two factors, but there are {len(log.shape)}")
    large = is_matrix and not features and MAX_WRITTEN_LINES < math.prod(log.shape) <= MAX_WRITTEN_ENTRIES
    settings |= {"rank": rank, "method": method if large or method != "refined" else None}
    campaign = campaign_of(log, features, **settings)
    surface = campaign.surface
    if surface is None:
        raise ValueError("there are too few results to estimate from: it takes two")
    low_rank = surface.estimate if isinstance(surface, LowRankSurface) else None
    if low_rank is None and is_matrix:  # for its rank
        low_rank = low_rank_fit(surface.seen, Settings(noise=campaign.noise, bounds=campaign.bounds))
    blocks = [*_model(surface, low_rank, rank), *cautions(log, campaign)]
    blocks += _held_out(log, surface, seed, features, settings)
    best = campaign.best(_DRAWN_ENTRIES)
    effects = campaign.effects()
    ranked = surface.has_signal or surface.seen.total < _FEWEST_TO_DISMISS
    if ranked:
        doubt = "" if surface.has_signal else "With so few results, these differences could be chance. "
        blocks.append(f"{doubt}The {'lowest' if campaign.minimise else 'highest'} estimates:")
        blocks += [*describe(log, campaign, best[:_SHOWN_ENTRIES]), *_importance(effects)]
    else:
        blocks.append(f"{NO_SIGNAL} No entries are ranked.")
    from .picture import Findings, draw  # loads Matplotlib

    with outputs.writing(folder, OUTPUTS):
        blocks += (
            _write_matrices(folder, log, surface)
            if is_matrix
            else _write_lines(folder, log, campaign, surface)
        )
        draw(folder / OUTPUTS[2], Findings(log, campaign, surface, best, effects, low_rank, ranked))
    written = OUTPUTS if is_matrix else OUTPUTS[::2]
    return [*blocks, f"Wrote {', '.join(written)} in {folder}"]


def _without_constants(log: FactorLog) -> FactorLog:
    """A log in which only two factors vary is a matrix."""
    sides = matrix_sides(log)
    if len(sides) != 2:
        return log
    names = tuple(log.names[side] for side in sides)
    levels = tuple(log.levels[side] for side in sides)
    return replace(log, names=names, levels=levels, entries=log.entries[:, sides])


def _model(surface: Surface, low_rank: RewardEstimate | None, rank: int | None) -> list[Block]:
    chosen = "" if low_rank is None else f"Rank {low_rank.rank}{' (chosen from the data)' * (rank is None)}. "
    noise = f"The noise has deviation {number(surface.noise_std)}"
    if not isinstance(surface, LowRankSurface):
        return [f"{chosen}The estimates are sums of effects and interactions, solved exactly. {noise}."]
    fit = surface.estimate
    blocks: list[Block] = [
        f"{chosen}{noise}, and the residual about the low rank {number(fit.residual_std)}."
    ]
    if fit.likelihood.name != "gaussian":
        blocks.append(f"The noise is taken to be {fit.likelihood.name}; --noise and --bounds override that.")
    return blocks


def _held_out(
    log: FactorLog, surface: Surface, seed: int, features: Sequence[FilePath], settings: dict[str, Any]
) -> list[Block]:
    """The error of a fit to four fifths of the results on the other fifth, beside that of plain means."""
    measured = np.flatnonzero(log.status == Status.RESULT)
    if len(measured) < _FEWEST_TO_CHECK:
        return []
    test = np.zeros(len(log.status), bool)
    test[np.random.default_rng(seed).permutation(measured)[: math.ceil(_HELD_OUT * len(measured))]] = True
    train = ~test & (log.status == Status.RESULT)
    rest = campaign_of(log, features, train, **settings).surface
    assert rest is not None
    guesses = {"Low rank": rest.estimates(log.entries[test])} | _plain_means(log, train, test)
    errors = {
        name: math.sqrt(np.average((guess - log.rewards[test]) ** 2, weights=log.weights[test]))
        for name, guess in guesses.items()
    }
    blocks: list[Block] = [
        f"Fit on {test.sum():,} samples that were held out; lower is better:",
        Table(["Method", "RMSE"], [[name, f"{error:.4g}"] for name, error in errors.items()]),
    ]
    if (
        surface.has_signal
        and test.sum() >= _FEWEST_TO_DISMISS
        and errors["Low rank"] >= errors["Overall mean"]
    ):
        blocks.append("The fit predicts no better than the overall mean: do not rely on its ranking.")
    return blocks


def _plain_means(log: FactorLog, train: Bools, test: Bools) -> dict[str, Floats]:
    weights = np.where(train, log.weights, 0.0)
    mean = np.average(log.rewards[train], weights=weights[train])
    gaps = np.where(train, log.rewards - mean, 0.0)

    def effect(groups: Any) -> Floats:
        return (np.bincount(groups, weights * gaps) / np.maximum(np.bincount(groups, weights), 1))[
            groups[test]
        ]

    cells = np.unique(np.ravel_multi_index(tuple(log.entries.T), log.shape), return_inverse=True)[1]
    margins = "Row and column means" if len(log.shape) == 2 else "Means of the levels"
    return {
        "Cell means (overall mean where unseen)": mean + effect(cells),
        margins: mean + np.sum([effect(levels) for levels in log.entries.T], axis=0),
        "Overall mean": np.full(test.sum(), mean),
    }


def _importance(effects: pd.DataFrame) -> list[Block]:
    alone = effects[effects["other"].isna()]
    lines = [[name, f"{share:.0%}"] for name, _, share in alone.itertuples(False, None)]
    for name, other, share in effects[effects["other"].notna()][:1].itertuples(False, None):
        lines.append([f"{name} with {other} (the strongest interaction)", f"{share:.0%}"])
    return ["How much each factor matters:", Table(["Factor", "Share of the variance"], lines)]


def _write_matrices(folder: Path, log: FactorLog, surface: Surface) -> list[Block]:
    """The estimates and their standard errors: whole, or a line for each entry seen if that is too large."""
    m, n = log.shape
    whole = m * n <= MAX_WRITTEN_ENTRIES
    entries = np.indices((m, n)).reshape(2, -1).T if whole else surface.seen.levels.T
    for name, values in zip(OUTPUTS, (surface.estimates(entries), surface.stderr(entries)), strict=False):
        if whole:
            rows = (
                [label, *row.tolist()] for label, row in zip(log.levels[0], values.reshape(m, n), strict=True)
            )
            write_csv(folder / name, ["", *log.levels[1]], rows)
        else:
            labels = [
                np.array(levels, object)[codes] for levels, codes in zip(log.levels, entries.T, strict=True)
            ]
            write_csv(folder / name, ["row", "col", "reward"], zip(*labels, values.tolist(), strict=True))
    note = f"The matrix has over {MAX_WRITTEN_ENTRIES:,} entries, so only those seen are written, one a line."
    return [] if whole else [note]


def _write_lines(folder: Path, log: FactorLog, campaign: Campaign, surface: Surface) -> list[Block]:
    """A line for each combination, the best first; or for those seen and the best, if there are too many."""
    whole = math.prod(log.shape) <= MAX_WRITTEN_LINES
    if whole:
        entries = np.indices(log.shape).reshape(len(log.shape), -1).T
    else:
        best = campaign.space.entries(campaign.best(_DRAWN_ENTRIES**2))
        entries = np.unique(np.concatenate([surface.seen.levels.T, best]), axis=0)
    table = campaign.predict(campaign.space.frame(entries))
    table.insert(len(log.names), "results", result_counts(log, entries).astype(int), allow_duplicates=True)
    table = table.sort_values(SUMMARY[0], ascending=campaign.minimise, kind="stable")
    write_csv(folder / OUTPUTS[0], list(table.columns), table.itertuples(False, None))
    note = f"There are over {MAX_WRITTEN_LINES:,} combinations, so only those seen and the best are written."
    return [] if whole else [note]

"""``lowrank estimate`` on rewards: fit a table, check the fit on held-out data, and write it by label."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lowrank_envs.support import factors
from lowrank_envs.tables import write_csv
from lowrank_envs.tables.results import squeezed

from ..campaign.campaign import Campaign
from ..campaign.objective import Objective
from ..reporting import outputs
from ..reporting.terminal import Block, Table, number
from ..rewards.estimate import RewardEstimate
from ..rewards.observations import Observations
from ..rewards.refined import additive
from ..spectral.splits import HELD_SHARE, folds
from .chains import MAX_WRITTEN_ENTRIES
from .entries import NO_SIGNAL, SHOWN, FilePath, campaign_of, cautions, describe, opened, result_counts

OUTPUTS = ("estimate.csv", "estimate_stderr.csv", "estimate.png")
MAX_WRITTEN_LINES = 100_000  # combinations in estimate.csv, each counted once for every block
_FEWEST_TO_CHECK = 20  # with fewer results, a held-out error says nothing
_ENOUGH_TO_TELL = 50  # results: with fewer, a signal may well be there and not show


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
        **settings: other keywords of ``Campaign``, such as ``minimise``, ``blocks`` and ``bounds``.

    Returns:
        The report, as lines of text and tables.
    """
    log = opened(source) if settings.get("blocks") else squeezed(opened(source))
    is_matrix = len(log.names) == 2 and not settings.get("blocks")
    folder = Path(out)
    outputs.check(folder, OUTPUTS)
    if is_matrix:
        factors.require_scannable((log.shape[0], log.shape[1]))
    campaign = campaign_of(log, features, rank=rank, method=method, **settings)
    objective = campaign.objective
    if objective is None:
        raise ValueError("there are too few results to estimate from: it takes two")
    model = objective.model
    held = _held_out(campaign, objective, seed)
    blocks = [_method(model), *cautions(log, campaign), *_errors(held, model)]
    best = campaign.best(SHOWN)
    effects = campaign.effects()
    ranked = model.has_signal or len(model.outliers) > 0 or objective.seen.total < _ENOUGH_TO_TELL
    if ranked:
        doubt = "" if model.has_signal else "No pattern is certain, so these differences could be chance. "
        blocks.append(f"{doubt}The {'lowest' if campaign.minimise else 'highest'} estimates:")
        blocks += [describe(campaign, best[: SHOWN // 2]), *_importance(effects)]
    else:
        blocks.append(f"{NO_SIGNAL} No entries are ranked.")
    from .picture import draw  # loads Matplotlib

    title = "" if ranked else "Almost no signal: differences are noise"
    with outputs.writing(folder, OUTPUTS):
        blocks += (_write_matrices if is_matrix else _write_lines)(folder, campaign, objective)
        draw(folder / OUTPUTS[2], campaign, best, effects, held, log.reward_name, title)
    return [*blocks, f"Wrote {', '.join(OUTPUTS if is_matrix else OUTPUTS[::2])} in {folder}"]


def _method(model: RewardEstimate) -> str:
    shares = [f"{name} {share:.0%}" for name, share in model.weights.items()]
    method = model.method if len(shares) == 1 else f"an average of {', '.join(shares)}"
    rank = f" (rank {model.rank})" if "low rank" in model.weights else ""
    return f"Method: {method}{rank}. The noise is {model.noise}, with deviation {number(model.noise_std)}."


def _held_out(campaign: Campaign, objective: Objective, seed: int) -> pd.DataFrame:
    """Results beside their predictions by cross-validation, which stops once its folds hold enough."""
    trials = campaign.trials
    runs = pd.DataFrame({"arm": campaign.space.arms(trials.entries), "result": trials.results})
    runs = runs.assign(weight=trials.weights)[~runs["arm"].isin(objective.model.penalised)].dropna()
    tests = [runs[:0].assign(**{"This method": 0.0})]
    for _, test in runs.groupby(folds(len(runs), round(1 / HELD_SHARE), seed)):
        if len(runs) < _FEWEST_TO_CHECK or sum(map(len, tests)) >= _ENOUGH_TO_TELL:
            break
        rest = runs.drop(test.index)
        seen = Observations.of(objective.seen.shape, *(rest[column].to_numpy() for column in rest))
        arms = test["arm"].to_numpy()
        mean = np.average(seen.means, weights=seen.counts)
        guesses: dict[str, Any] = {"This method": objective.fit(seen=seen).means(arms)}
        guesses["Additive fit"] = additive(seen).means(arms)
        if objective.seen.repeats:
            guesses["Cell means"] = pd.Series(seen.means, seen.arms).reindex(arms, fill_value=mean).to_numpy()
        tests.append(test.assign(**guesses, **{"Overall mean": mean}))
    return pd.concat(tests)


def _errors(held: pd.DataFrame, model: RewardEstimate) -> list[Block]:
    if held.empty:
        return []
    squares = held.loc[:, "This method":].sub(held["result"], axis=0) ** 2
    errors = (held["weight"] @ squares / held["weight"].sum()) ** 0.5
    table = Table(["Method", "RMSE"], [[str(name), f"{error:.4g}"] for name, error in errors.items()])
    blocks: list[Block] = [f"Error on {len(held):,} results that were held out; lower is better:", table]
    if model.has_signal and errors["This method"] >= errors["Overall mean"]:
        blocks.append("The fit predicts no better than the overall mean: do not rely on it where untried.")
    return blocks


def _importance(effects: pd.DataFrame) -> list[Block]:
    lines = [[name, f"{share:.0%}"] for name, other, share in effects.to_numpy() if pd.isna(other)]
    for name, other, share in effects.dropna().to_numpy()[:1]:
        lines.append([f"{name} with {other} (the strongest interaction)", f"{share:.0%}"])
    return ["How much each factor matters:", Table(["Factor", "Share of the variance"], lines)]


def _write_matrices(folder: Path, campaign: Campaign, objective: Objective) -> list[Block]:
    """The estimates and their standard errors: whole, or a line for each entry seen if that is too large."""
    space = campaign.space
    rows, cols = space.factors
    whole = math.prod(space.shape) <= MAX_WRITTEN_ENTRIES
    arms = np.add.outer(rows.ranks * len(cols.levels), cols.ranks) if whole else objective.seen.arms
    means, variances = objective.model.moments(arms.ravel())
    for name, values in zip(OUTPUTS, (means, np.sqrt(variances)), strict=False):
        if whole:
            lines = zip(rows.levels, values.reshape(arms.shape), strict=True)
            write_csv(folder / name, ["", *cols.levels], ([label, *line.tolist()] for label, line in lines))
        else:
            table = space.frame(space.entries_of(arms), estimate=values)
            write_csv(folder / name, ["row", "col", "reward"], table.itertuples(False, None))
    note = f"The matrix has over {MAX_WRITTEN_ENTRIES:,} entries, so only those seen are written, one a line."
    return [] if whole else [note]


def _write_lines(folder: Path, campaign: Campaign, objective: Objective) -> list[Block]:
    """A line for each combination, the best first; or for those seen and the best, if there are too many."""
    space = campaign.space
    region = space.region(space.chosen)
    whole = region.size * len(objective.blocks) <= MAX_WRITTEN_LINES
    if whole:
        arms = region.all()
    else:
        arms = np.union1d(objective.ranked, space.arms(space.entries(campaign.best(SHOWN**2))))
    table = campaign.predict(space.frame(space.entries_of(arms), shown=False))
    values = objective.value(arms, lambda _: table["estimate"].to_numpy())
    table = table.iloc[np.argsort(-values, kind="stable")]
    table.insert(int(space.chosen.sum()), "results", result_counts(campaign, table), allow_duplicates=True)
    write_csv(folder / OUTPUTS[0], list(table.columns), table.itertuples(False, None))
    note = f"There are over {MAX_WRITTEN_LINES:,} combinations, so only those seen and the best are written."
    return [] if whole else [note]

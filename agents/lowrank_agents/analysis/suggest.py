"""``lowrank suggest``: the next batch for the campaign in a file, and the sheet that records it."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lowrank_envs.tables import FactorLog, Status, add_lines, write_csv

from ..campaign.campaign import Campaign
from ..campaign.space import SUMMARY
from ..reporting import outputs
from ..reporting.terminal import Block
from .entries import NO_SIGNAL, FilePath, campaign_of, cautions, describe, opened, result_counts

PENDING = "pending"
Where = dict[str, Any] | None


def suggest(
    source: Any,
    count: int = 8,
    out: FilePath | None = None,
    *,
    append: bool = False,
    where: Where = None,
    features: Sequence[FilePath] = (),
    seed: int = 0,
    **settings: Any,
) -> list[Block]:
    """Ask the campaign in a file for a batch.

    Args:
        source: a log, a matrix or a list of levels: the file, or what the reader made of it.
        count: how many combinations.
        out: a CSV file for the batch. Only our own earlier output is replaced, and only if it is unchanged.
        append: whether to add the batch to the source itself, marked as pending. Naming a sheet as its own
            ``out`` does the same.
        where: for some factors, the level to use or a list of those allowed, as text.
        features: files of descriptors, each with a factor's levels in its first column.
        seed: of every random choice.
        **settings: other keywords of ``Campaign``, such as ``minimise`` and ``repeats``.

    Returns:
        The report, as lines of text and tables.
    """
    log = opened(source)
    target = None if out is None else Path(out)
    header = {name.casefold() for name in log.origin.grid.header} if log.origin else set()
    is_ours = header >= set(SUMMARY)
    if target is not None and log.origin and target.exists() and target.samefile(log.origin.path):
        is_sheet = is_ours or len(log.names) != 2 or not (log.status == Status.RESULT).any()
        if not (append or is_sheet):
            raise ValueError(f"the output would replace {out}: change --out, or add to it with --append")
        append = True
        target = None
    if target is not None:
        if target.suffix.lower() in (".xlsx", ".xlsm", ".npy", ".gz"):
            raise ValueError(f"--out writes plain CSV, not {target.suffix}: name a .csv file")
        outputs.check(target.parent, [target.name])
    campaign = campaign_of(log, features, seed=seed, **settings)
    batch = campaign.ask(count, where)
    blocks = cautions(log, campaign)
    if 0 < len(batch) < count:
        blocks.append(f"Only {len(batch)} entries are untried; --repeats also suggests the others.")
    if batch.empty and (append or len(campaign.pending)):
        return [*blocks, "Every entry has been tried or is pending, so only --repeats has more to suggest."]
    if batch.empty:
        blocks.append("Every entry has been tried, so these are entries to repeat.")
        batch = campaign.ask(count, where, repeats=True)
    blocks += [_basis(campaign), describe(campaign, batch)]
    if append:
        lines = _pending_lines(log, batch, where)
        if header & set(SUMMARY) and not is_ours:  # the user's own columns have those names
            lines = lines.drop(columns=list(SUMMARY))
        add_lines(log, lines.to_dict("records"))
        blocks.append(f"Added {len(batch)} line(s) marked {PENDING}: put each result in that word's place.")
    if target is not None:
        with outputs.writing(target.parent, [target.name]):
            _write(target, log, campaign, batch, where)
        blocks.append(f"Wrote {target}")
    return blocks


def _basis(campaign: Campaign) -> str:
    """What the picks rest on."""
    objective = campaign.objective
    if objective is None or objective.too_early:
        return "There are too few results to go by, so these entries explore the levels."
    if not objective.guides:
        return f"{NO_SIGNAL} These entries only explore; none is known to be better than another."
    doubt = "No pattern is certain yet, so the estimates are a guess. " * (not objective.model.has_signal)
    return f"{doubt}To try next; some are picked because they are uncertain:"


def _pending_lines(log: FactorLog, batch: pd.DataFrame, where: Where) -> pd.DataFrame:
    """The batch as lines of a sheet. A block is blank unless ``where`` gives it one level."""
    lines = batch.reindex(columns=[*log.names], fill_value="")
    for name, levels in (where or {}).items():
        if name not in batch and np.size(levels) == 1:
            lines[name] = str(np.ravel(levels)[0])
    lines[log.reward_name] = PENDING
    return lines.join(batch[list(SUMMARY)].map(lambda value: float(f"{value:.6g}")))


def _write(path: Path, log: FactorLog, campaign: Campaign, batch: pd.DataFrame, where: Where) -> None:
    """A matrix's entries with their counts; or lines to fill in, below every level if they start a sheet."""
    if len(log.names) == 2 and log.form != "levels" and not campaign.space.blocks:
        batch.insert(2, "results", result_counts(campaign, batch), allow_duplicates=True)
        write_csv(path, ["row", "col", "results", *SUMMARY], batch.itertuples(False, None))
        return
    offers = [] if campaign.objective else zip_longest(*log.levels, fillvalue="")
    rows = [[*levels, *[""] * (1 + len(SUMMARY))] for levels in offers]
    rows += _pending_lines(log, batch, where).to_numpy().tolist()
    write_csv(path, [*log.names, log.reward_name, *SUMMARY], rows)

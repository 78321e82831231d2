"""``lowrank suggest``: the next batch for the campaign in a file, and the sheet that keeps its books."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from lowrank_envs.tables import FactorLog, Status, add_lines, write_csv

from ..campaign.campaign import Campaign
from ..campaign.space import SUMMARY
from ..reporting import outputs
from ..reporting.terminal import Block
from .entries import NO_SIGNAL, FilePath, campaign_of, cautions, describe, opened, result_counts

PENDING = "pending"


def suggest(
    source: Any,
    count: int = 8,
    out: FilePath | None = None,
    *,
    append: bool = False,
    where: dict[str, Any] | None = None,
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
    if target is not None and log.origin is not None and _is_same(target, log.origin.path):
        if not (append or _is_sheet(log)):
            raise ValueError(f"the output would replace {out}: change --out, or add to it with --append")
        append = True
        target = None
    if target is not None:
        if target.suffix.lower() in (".xlsx", ".xlsm", ".npy", ".gz"):
            raise ValueError(
                f"--out writes plain CSV, not {target.suffix}; --append adds to a file of any format"
            )
        outputs.check(target.parent, [target.name])
    campaign = campaign_of(log, features, seed=seed, **settings)
    batch = campaign.ask(count, where)
    blocks = cautions(log, campaign)
    if 0 < len(batch) < count:
        blocks.append(
            f"Only {len(batch)} entries are untried; --repeats also suggests those that were tried."
        )
    if batch.empty and len(campaign.pending):
        return [*blocks, "Every entry has been tried or is pending, so there is nothing new to suggest."]
    if batch.empty:
        if append:
            return [*blocks, "Every entry has been tried; --repeats adds some of them again."]
        blocks.append("Every entry has been tried, so these are entries to repeat.")
        batch = campaign.ask(count, where, repeats=True)
    blocks += [_basis(campaign), *describe(log, campaign, batch)]
    if append:
        add_lines(log, _pending_lines(log, batch))
        blocks.append(f"Added {len(batch)} line(s) marked {PENDING}: put each result in that word's place.")
    if target is not None:
        with outputs.writing(target.parent, [target.name]):
            _write(target, log, campaign, batch)
        blocks.append(f"Wrote {target}")
    return blocks


def _is_same(path: Path, other: Path) -> bool:
    return path.exists() and other.exists() and path.samefile(other)


def _is_sheet(log: FactorLog) -> bool:
    """Anything but a matrix, or a log of two factors, that has results and that we have not written to."""
    ours = log.origin is not None and set(SUMMARY) <= set(log.origin.grid.row_text(0))
    return ours or len(log.names) != 2 or not (log.status == Status.RESULT).any()


def _basis(campaign: Campaign) -> str:
    """What the picks rest on."""
    surface = campaign.surface
    if surface is not None and surface.guides:
        doubt = "" if surface.has_signal else "No pattern is certain yet, so the estimates are a best guess. "
        return f"{doubt}To try next; some are picked because they are uncertain:"
    if surface is None or surface.too_early:
        return "There are too few results to go by, so these entries cover the levels evenly."
    return f"{NO_SIGNAL} These entries only explore; none is known to be better than another."


def _pending_lines(log: FactorLog, batch: pd.DataFrame) -> list[dict[Any, Any]]:
    """The batch with a column of results before the estimates, whose digits are cut to what a sheet needs."""
    lines = batch.copy()
    lines[list(SUMMARY)] = lines[list(SUMMARY)].map(lambda value: float(f"{value:.6g}"))
    lines.insert(len(log.names), log.reward_name, PENDING)
    return lines.to_dict("records")


def _write(path: Path, log: FactorLog, campaign: Campaign, batch: pd.DataFrame) -> None:
    """A matrix's entries with their counts; or lines to fill in, below every level if they start a sheet."""
    if len(log.names) == 2 and log.form != "levels":
        counts = result_counts(log, campaign.space.entries(batch)).astype(int).tolist()
        lines = zip(batch.itertuples(False, None), counts, strict=True)
        write_csv(
            path, ["row", "col", "results", *SUMMARY], ([*at[:2], count, *at[2:]] for at, count in lines)
        )
        return
    header = [*log.names, log.reward_name, *SUMMARY]
    offers = [] if campaign.surface else zip_longest(*log.levels, fillvalue="")
    rows = [[*levels, *[""] * (1 + len(SUMMARY))] for levels in offers]
    write_csv(path, header, [*rows, *(list(line.values()) for line in _pending_lines(log, batch))])

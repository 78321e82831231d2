"""What ``suggest`` and ``estimate`` share: a file's campaign, and its combinations as a table to print."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.tables import FactorLog, Features, Status, as_log, cells, read_features, read_log

from ..campaign.campaign import Campaign
from ..campaign.surface import LowRankSurface
from ..reporting.terminal import Block, Table

FilePath = str | os.PathLike[str]

NO_SIGNAL = "The data have almost no signal: the entries do not differ by more than noise would explain."
_SHOWN_SUSPECTS = 10


def opened(source: Any) -> FactorLog:
    """The log in a file, or in what the reader made of one."""
    return read_log(source) if isinstance(source, str | os.PathLike) else as_log(source)


def campaign_of(
    source: Any, features: Sequence[FilePath] = (), lines: Bools | None = None, **settings: Any
) -> Campaign:
    """The campaign that a file records.

    Args:
        source: a log, a matrix or a list of levels: the file, or what the reader made of it.
        features: files of descriptors, each with a factor's levels in its first column.
        lines: which lines of the log to use; left out, all.
        **settings: keywords of ``Campaign``.

    Returns:
        A campaign whose levels are the file's texts. It has been told the results and the failed runs, and
        what the file marks as pending is pending.
    """
    log = opened(source)
    tables: dict[str, pd.DataFrame] = {}
    for path in features:
        name, table = _descriptors(log, read_features(path), path)
        tables[name] = table if name not in tables else tables[name].join(table, rsuffix=" again")
    campaign = Campaign(dict(zip(log.names, log.levels, strict=True)), features=tables, **settings)
    used = np.ones(len(log.status), bool) if lines is None else lines
    told = used & _is_told(log)
    campaign.tell(labelled(log, log.entries[told]), log.rewards[told], weights=log.weights[told])
    campaign.reserve(labelled(log, log.entries[used & (log.status == Status.PENDING)]))
    return campaign


def _is_told(log: FactorLog) -> Bools:
    return (log.status == Status.RESULT) | (log.status == Status.FAILED)


def _descriptors(log: FactorLog, features: Features, path: FilePath) -> tuple[str, pd.DataFrame]:
    """The factor that a file describes: by its name, or else the one whose levels it lists."""
    names = [name for name in log.names if name.casefold() == features.factor.casefold()]
    if not names:
        pairs = zip(log.names, log.levels, strict=True)
        names = [name for name, levels in pairs if set(levels) <= set(features.levels)]
    if len(names) != 1:
        raise ValueError(f"{path}: its first column must be named for one of {', '.join(log.names)}")
    levels = log.levels[log.names.index(names[0])]
    by_value = {cells.value(level): level for level in levels}  # 0.10 describes the level 0.1
    index = [text if text in levels else by_value.get(cells.value(text), text) for text in features.levels]
    return names[0], pd.DataFrame(features.values, index, features.names)


def labelled(log: FactorLog, entries: Ints) -> pd.DataFrame:
    """A column of labels for each factor."""
    columns = zip(log.names, log.levels, entries.T, strict=True)
    return pd.DataFrame(
        {name: pd.Categorical.from_codes(codes, pd.Index(levels)) for name, levels, codes in columns}
    )


def result_counts(log: FactorLog, entries: Ints) -> Floats:
    """How many results the log has of each entry."""
    measured = log.status == Status.RESULT
    arms = np.ravel_multi_index(tuple(log.entries[measured].T), log.shape)
    order = np.argsort(arms)
    totals = np.append(0.0, log.weights[measured][order].cumsum())
    wanted = np.ravel_multi_index(tuple(entries.T), log.shape)
    return totals[arms[order].searchsorted(wanted, "right")] - totals[arms[order].searchsorted(wanted)]


def factor_titles(log: FactorLog) -> list[str]:
    """What to print above each factor."""
    return ["Row", "Column"] if log.names == ("row", "col") else list(log.names)


def describe(log: FactorLog, campaign: Campaign, frame: pd.DataFrame) -> list[Block]:
    """An answer of the campaign as a table, with the number of results that each combination has."""
    counts = result_counts(log, campaign.space.entries(frame))
    lines = []
    for (*labels, mean, low, high), count in zip(frame.itertuples(False, None), counts, strict=True):
        # Enough digits to tell the ends of the interval apart, whatever the offset.
        digits = (
            int(np.clip(3 + np.log10(abs(mean) / (high - low)), 3, 10)) if 0 < high - low < abs(mean) else 3
        )
        figures = [f"{mean:.{digits}g}", f"[{low:.{digits}g}, {high:.{digits}g}]"]
        lines.append([*labels, f"{count:,.0f}", *(["", ""] if np.isnan(mean) else figures)])
    header = [*factor_titles(log), "Results", "Estimate", "95% interval"]
    return [Table(header, lines, labels=len(log.names))]


def cautions(log: FactorLog, campaign: Campaign) -> list[Block]:
    """What the model has not used: descriptors, or results that look like slips, by their lines."""
    suspects = campaign.suspects
    numbers = log.lines[_is_told(log)][suspects.index]
    estimates = campaign.predict(suspects)["estimate"]
    found = list(zip(numbers, suspects.itertuples(False, None), estimates, strict=True))
    found.sort(key=lambda suspect: -abs(suspect[1][-1] - suspect[2]))
    blocks: list[Block] = [
        f"Line {number} looks suspect: {', '.join(labels)} has {result:.6g}, where about {estimate:.3g} is "
        "expected. It counts for little; correct it, or run it again."
        for number, (*labels, result), estimate in found[:_SHOWN_SUSPECTS]
    ]
    if len(found) > _SHOWN_SUSPECTS:
        blocks.append(f"So do {len(found) - _SHOWN_SUSPECTS:,} more.")
    if isinstance(campaign.surface, LowRankSurface) and any(f.descriptors for f in campaign.space.factors):
        blocks.append("These estimates come from the low-rank fit, which does not use the features.")
    return blocks

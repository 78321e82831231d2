"""What ``suggest`` and ``estimate`` share: a file's campaign, and its combinations as a table to print."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lowrank_envs.support.checks import Ints, require_memory
from lowrank_envs.support.labels import MISSING, spelling
from lowrank_envs.tables import FactorLog, Status, as_log, read_features, read_log

from ..campaign.campaign import Campaign
from ..campaign.factor import Factor
from ..reporting.terminal import Block, Table, listing

FilePath = str | os.PathLike[str]

NO_SIGNAL = "The data have almost no signal: the entries do not differ by more than noise would explain."
TOLD = (Status.RESULT, Status.FAILED)
SHOWN = 10  # lines in a list of the report, or of its picture
_NESTED_ODDS = 1000  # against a column's levels going with another's by chance


def opened(source: Any) -> FactorLog:
    """The log in a file, or in what the reader made of one."""
    return read_log(source) if isinstance(source, str | os.PathLike) else as_log(source)


def campaign_of(source: Any, features: Sequence[FilePath] = (), **settings: Any) -> Campaign:
    """The campaign that a file records.

    Args:
        source: a log, a matrix or a list of levels: the file, or what the reader made of it.
        features: files of descriptors, each with a factor's levels in its first column.
        **settings: keywords of ``Campaign``.

    Returns:
        A campaign whose levels are the file's texts. It has been told the results and the failed runs, and
        what the file marks as pending is pending.
    """
    log = opened(source)
    factors = dict(zip(log.names, log.levels, strict=True))
    entries = log.entries.clip(0)
    for name, column in zip(log.names, entries.T, strict=True):
        offered = log.offered.get(name)
        if offered and MISSING not in (positions := Factor(name, offered).find(factors[name])):
            factors[name] = offered  # the other labels are only measurements of these
            column[:] = positions[column]
    campaign = Campaign(factors, features=_descriptors(factors, features), **settings)
    space = campaign.space
    if (blank := np.argwhere((log.entries == MISSING) & space.chosen)).size:
        line, factor = blank[0]
        raise ValueError(f"line {log.lines[line]} needs a label for {log.names[factor]!r}, which is no block")
    campaign.space = replace(space, allowed=_existing(pd.DataFrame(entries * space.chosen), space.shape))
    told = np.isin(log.status, TOLD)
    campaign.trials.record(entries[told], log.rewards[told], log.weights[told])
    campaign.trials.reserve(entries[log.status == Status.PENDING])
    return campaign


def _existing(runs: pd.DataFrame, shape: tuple[int, ...]) -> Ints | None:
    """The entries that can exist, if a factor fixes others, as a treatment's code does; otherwise None."""
    groups = {factor: _fixed_by(runs, factor, shape) for factor in range(len(shape))}
    if not any(groups.values()):
        return None
    allowed = pd.DataFrame({"all": [0]})
    for factor in sorted(groups, key=lambda factor: -len(groups[factor])):
        lines = pd.DataFrame({factor: range(shape[factor])})
        if groups[factor]:
            lines = runs[[factor, *groups[factor]]].drop_duplicates()
        if factor not in allowed:
            require_memory(32 * len(shape) * len(allowed) * len(lines), "listing the combinations that exist")
        allowed = allowed.merge(lines.assign(all=0))
    return allowed[list(runs)].to_numpy()


def _fixed_by(runs: pd.DataFrame, factor: int, shape: tuple[int, ...]) -> list[int]:
    """The other factors that have one level for each of this one's, more often than chance allows."""
    first = runs.drop_duplicates(factor).set_index(factor, drop=False)
    complete = [other for other, size in enumerate(shape) if 1 < size == first[other].nunique()]
    if factor not in complete:
        return []
    fixed = [at for at in complete if at != factor and runs[factor].map(first[at]).equals(runs[at])]
    # Repeats of one run say nothing, unless the factor spells out every combination of several others.
    if fixed and (len(fixed) == 1 or math.prod(shape[other] for other in fixed) != shape[factor]):
        runs = runs.drop_duplicates()
    later = runs[runs.duplicated(factor)]
    surprise = -sum(np.log(later[at].map(runs[at].value_counts(normalize=True))).sum() for at in fixed)
    return fixed if surprise > math.log(_NESTED_ODDS) else []


def _descriptors(factors: dict[str, Any], paths: Sequence[FilePath]) -> dict[str, pd.DataFrame]:
    """Each file describes the factor that it names, or else the one whose levels it lists."""
    tables: dict[str, pd.DataFrame] = {}
    for path in paths:
        read = read_features(path)
        names = [name for name in factors if spelling(name) == spelling(read.factor)]
        names = names or [name for name, levels in factors.items() if set(levels) <= set(read.levels)]
        if len(names) != 1:
            raise ValueError(f"{path}: its first column must be named for one of {', '.join(factors)}")
        name = names[0]
        known = {spelling(level): level for level in set(factors[name]) - set(read.levels)}
        index = [known.get(spelling(text), text) for text in read.levels]
        table = pd.DataFrame(read.values, index, read.names)
        tables[name] = tables[name].join(table, rsuffix=" again") if name in tables else table
    return tables


def result_counts(campaign: Campaign, frame: pd.DataFrame) -> Ints:
    """How many results each combination of an answer has, in all blocks together."""
    space = campaign.space
    trials = campaign.trials
    weights = pd.Series(trials.weights * ~np.isnan(trials.results))
    totals = weights.groupby(space.arms(trials.entries, space.chosen)).sum()
    return totals.reindex(space.arms(space.entries(frame)), fill_value=0).to_numpy().astype(np.int64)


def describe(campaign: Campaign, frame: pd.DataFrame) -> Table:
    """An answer of the campaign as a table, with the number of results that each combination has."""
    lines = []
    counts = result_counts(campaign, frame)
    for (*labels, mean, low, high), count in zip(frame.itertuples(False, None), counts, strict=True):
        digits = 3
        if 0 < high - low < abs(mean):  # enough to tell the ends apart, whatever the offset
            digits = min(int(3 + np.log10(abs(mean) / (high - low))), 10)
        figures = [f"{mean:.{digits}g}", f"[{low:.{digits}g}, {high:.{digits}g}]"]
        lines.append([*labels, f"{count:,}", *(["", ""] if np.isnan(mean) else figures)])
    names = [{"row": "Row", "col": "Column"}.get(name, name) for name in frame.columns[:-3]]
    return Table([*names, "Results", "Estimate", "95% interval"], lines, labels=len(names))


def cautions(log: FactorLog, campaign: Campaign) -> list[Block]:
    """How the file was understood, and its extreme results by their lines."""
    space = campaign.space
    objective = campaign.objective
    suspects = campaign.suspects
    numbers = log.lines[np.isin(log.status, TOLD)][suspects.index]
    blocks: list[Block] = [
        f"Line {number} looks suspect: {', '.join(labels)} has {result:.6g}, far from what is expected. "
        "It sways no other estimate; check it."
        for number, (*labels, result) in zip(numbers[:SHOWN], suspects.itertuples(False, None), strict=False)
    ]
    if len(suspects) > SHOWN:
        blocks.append(f"So do {len(suspects) - SHOWN:,} more.")
    if measured := listing(log.names, np.less(space.shape, log.shape)):
        blocks.append(f"Settings of {measured} are taken as measurements of the levels that the file lists.")
    if space.allowed is not None:
        blocks.append("Some columns fix the levels of others, so they are combined only as in the file.")
    if space.blocks:
        blocks.append(f"Estimates are averages over {listing(log.names, ~space.chosen)}.")
    if objective and len(objective.model.penalised):
        blocks.append("Results far worse than all others are taken for penalties, and count as failures.")
    if objective and objective.failures_have_pattern:
        blocks.append("The failures show a pattern, so combinations are weighed by their chance of success.")
    if objective and any(space.descriptors) and "Gaussian process" not in objective.model.weights:
        blocks.append("The method behind these estimates does not use the features.")
    return blocks

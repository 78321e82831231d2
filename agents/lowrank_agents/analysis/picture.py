"""The picture of a campaign: the best combinations, the factors that matter, the strongest interaction."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter
from scipy import sparse

from lowrank_envs.support.checks import Ints
from lowrank_envs.tables import FactorLog

from ..campaign.campaign import Campaign
from ..campaign.effects import averaged
from ..campaign.surface import Surface
from ..reporting import figures
from ..reporting.figures import COLOURS, short
from ..rewards.estimate import RewardEstimate
from ..spectral.svd import truncated_svd
from . import plots

_SHOWN_TERMS = 10
_SHOWN_LEVELS = 24
_SHOWN_VALUES = 10  # singular values drawn beyond the rank
_MATRIX_SIDE = 200  # about half the panel's pixels
_PAIR_SIDE = 32  # fewer than of a matrix, since each cell is an average over the other factors
_LABEL_WIDTH = 72  # characters for all the levels of a combination


class Findings(NamedTuple):
    """What the report has found.

    Attributes:
        log: the file's log.
        campaign: its campaign.
        surface: the campaign's model.
        best: ``campaign.best()``.
        effects: ``campaign.effects()``.
        low_rank: the low-rank fit; a matrix has one.
        ranked: False if the differences are noise.
    """

    log: FactorLog
    campaign: Campaign
    surface: Surface
    best: pd.DataFrame
    effects: pd.DataFrame
    low_rank: RewardEstimate | None
    ranked: bool


def draw(path: Path, found: Findings) -> None:
    """Four panels. The last is a matrix's spectrum, or else the levels of the factor that matters most."""
    with figures.figure(path, 2, 2, (6.5, 4.8)) as ((best, shares), (pair, last)):
        _draw_best(best, found)
        _draw_shares(shares, found.effects)
        _draw_pair(pair, found)
        if len(found.log.shape) == 2 and found.low_rank is not None:
            _draw_spectrum(last, found.surface, found.low_rank.rank)
        else:
            _draw_levels(last, found)
        if not found.ranked:
            best.figure.suptitle("Almost no signal: differences are noise", fontweight="bold")


def _draw_best(axes: Any, found: Findings) -> None:
    names = found.log.names
    width = max(_LABEL_WIDTH // len(names) - 2, 8)
    lines = found.best[list(names)].itertuples(False, None)
    labels = [", ".join(short(level, width) for level in levels) for levels in lines]
    places = np.arange(len(labels))
    axes.hlines(places, found.best["low"], found.best["high"], color=COLOURS[0])
    axes.plot(found.best["estimate"], places, "o", color=COLOURS[0])
    axes.set_yticks(places, labels, fontsize=7)
    axes.invert_yaxis()
    axes.set(title="The best combinations, with 95% intervals", xlabel=short(found.log.reward_name))


def _draw_shares(axes: Any, effects: pd.DataFrame) -> None:
    alone = effects["other"].isna()
    shown = pd.concat([effects[alone][:_SHOWN_TERMS], effects[~alone][:3]])
    terms = [[name for name in term if not pd.isna(name)] for term in shown[["factor", "other"]].to_numpy()]
    colours = [COLOURS[len(term) - 1] for term in terms]
    bars = axes.barh(np.arange(len(shown)), shown["share"], color=colours)
    axes.bar_label(bars, [f"{share:.0%}" for share in shown["share"]], padding=3)
    axes.set_yticks(np.arange(len(shown)), [" × ".join(short(name, 16) for name in term) for term in terms])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(title="How much each factor matters", xlabel="Share of the estimates' variance")
    axes.set_xlim(0, max(1.15 * shown["share"].max(), 0.1))


def _draw_pair(axes: Any, found: Findings) -> None:
    log = found.log
    pairs = found.effects.dropna()
    if pairs.empty:
        axes.set_axis_off()
        return
    pair = [log.names.index(name) for name in pairs.iloc[0][["factor", "other"]]]
    is_matrix = len(log.shape) == 2
    levels = {
        factor: _sorted_levels(found, factor, _MATRIX_SIDE if is_matrix else _PAIR_SIDE) for factor in pair
    }
    labels = [[log.levels[factor][level] for level in shown] for factor, shown in levels.items()]
    plots.draw_matrix(axes, averaged(found.surface, levels), labels[0], labels[1], logarithmic=False)
    title = "Estimated mean reward" if is_matrix else "The strongest interaction, averaged over the rest"
    axes.set(title=title, ylabel=short(log.names[pair[0]]), xlabel=short(log.names[pair[1]]))


def _draw_levels(axes: Any, found: Findings) -> None:
    log = found.log
    factor = log.names.index(found.effects.loc[found.effects["other"].isna(), "factor"].iloc[0])
    shown = _sorted_levels(found, factor, _SHOWN_LEVELS)
    places = np.arange(len(shown))
    axes.plot(averaged(found.surface, {factor: shown}), places, "o", color=COLOURS[0])
    axes.set_yticks(places, [short(log.levels[factor][level]) for level in shown], fontsize=7)
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.25)
    axes.set(title=f"{short(log.names[factor])}, averaged over the rest", xlabel=short(log.reward_name))


def _sorted_levels(found: Findings, factor: int, most: int) -> Ints:
    """Settings in their order, and other levels from the best to the worst; thinned out if they are many."""
    order = np.arange(found.log.shape[factor])
    numbers = found.log.numbers[factor]
    if numbers is not None and found.campaign.space.factors[factor].similarity().informed:
        order = numbers.argsort()
    else:
        means = averaged(found.surface, {factor: order})
        order = np.argsort(means if found.campaign.minimise else -means, kind="stable")
    return order[np.linspace(0, len(order) - 1, min(len(order), most)).astype(int)]


def _draw_spectrum(axes: Any, surface: Surface, rank: int) -> None:
    seen = surface.seen
    kept = ~np.isin(seen.arms, surface.suspects)
    means = seen.means[kept]
    centred = sparse.csr_array((means - means.mean(), tuple(seen.levels[:, kept])), seen.shape)
    plots.draw_spectrum(axes, truncated_svd(centred, min(rank + _SHOWN_VALUES, *seen.shape))[1], rank)

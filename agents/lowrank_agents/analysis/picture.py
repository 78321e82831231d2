"""The picture of a campaign: the best combinations, what matters, the main interaction, the held-out fit."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from pandas import DataFrame, concat, isna

from ..campaign.campaign import Campaign
from ..campaign.effects import SAMPLE
from ..campaign.objective import BACKGROUNDS
from ..reporting import figures
from ..reporting.figures import COLOURS, short
from . import plots
from .entries import SHOWN, result_counts

_LABEL_WIDTH = 72  # characters for all the levels of a combination


def draw(
    path: Path, campaign: Campaign, best: DataFrame, shares: DataFrame, held: DataFrame, unit: str, title: str
) -> None:
    """Four panels. ``held`` has results beside their predictions, and ``unit`` names them."""
    with figures.figure(path, 2, 2, (6.5, 4.8)) as ((top, bars), (pair, fit)):
        _draw_best(top, campaign, best, unit)
        _draw_shares(bars, shares)
        _draw_pair(pair, campaign, shares.dropna(), unit)
        _draw_held_out(fit, held, unit)
        top.figure.suptitle(title, fontweight="bold")


def _draw_best(axes: Axes, campaign: Campaign, best: DataFrame, unit: str) -> None:
    levels = best.iloc[:, :-3]
    width = max(_LABEL_WIDTH // levels.shape[1] - 2, 8)
    lines = [tuple(levels.columns), *levels.itertuples(False, None)]
    places = np.arange(1, len(lines))
    axes.hlines(places, best["low"], best["high"], color=COLOURS[0])
    measured = result_counts(campaign, levels) > 0
    for kept, label, face in ((measured, "measured", COLOURS[0]), (~measured, "untried", "white")):
        axes.plot(best["estimate"][kept], places[kept], "o", color=COLOURS[0], mfc=face, label=label)
    axes.set_yticks([0, *places], [", ".join(short(text, width) for text in line) for line in lines], size=7)
    axes.get_yticklabels()[0].set_fontweight("bold")
    axes.set(title="The best combinations, with 95% intervals", xlabel=unit, ylim=(len(lines), -0.5))
    axes.legend(loc="upper right", ncols=2)


def _draw_shares(axes: Axes, effects: DataFrame) -> None:
    alone = effects["other"].isna()
    shown = concat([effects[alone][:SHOWN], effects[~alone][:3]])
    terms = [[name for name in term if not isna(name)] for term in shown[["factor", "other"]].to_numpy()]
    bars = axes.barh(np.arange(len(shown)), shown["share"], color=[COLOURS[len(term) - 1] for term in terms])
    axes.bar_label(bars, [f"{share:.0%}" for share in shown["share"]], padding=3)
    axes.set_yticks(np.arange(len(shown)), [" × ".join(short(name, 16) for name in term) for term in terms])
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(title="How much each factor matters", xlabel="Share of the estimates' variance")
    axes.set_xlim(0, max(1.15 * shown["share"].max(), 0.1))


def _draw_pair(axes: Axes, campaign: Campaign, pairs: DataFrame, unit: str) -> None:
    """The first of the pairs. Settings stand in their order, and other levels from the best to the worst."""
    space = campaign.space
    objective = campaign.objective
    if objective is None or pairs.empty:
        axes.set_axis_off()
        return
    paired = space.named(list(pairs.iloc[0][["factor", "other"]]))
    others = space.region(~paired).sample(BACKGROUNDS, np.random.default_rng(0))
    most = int(np.sqrt(SAMPLE / len(others)))
    sides = [space.region(space.named([space.names[at]])).all() for at in np.flatnonzero(paired)]
    rows, cols = (side[np.linspace(0, len(side) - 1, min(len(side), most), dtype=int)] for side in sides)
    arms = np.add.outer(rows, cols)
    cells = np.add.outer(arms, others)
    estimates = objective.model.typical(cells.ravel()).reshape(cells.shape)
    image = np.ma.masked_where(np.isin(cells, objective.model.penalised), estimates).mean(axis=2)
    labels = []
    for axis, place in enumerate(np.flatnonzero(paired)):
        factor = space.factors[place]
        if not factor.covariance().informed:
            order = np.argsort(-objective.sign * image.mean(axis=1 - axis), kind="stable")
            image = image.take(order, axis)
            arms = arms.take(order, axis)
        labels.append(list(factor.column(space.entries_of(arms.take(0, 1 - axis))[:, place])))
        (axes.yaxis, axes.xaxis)[axis].set_label_text(short(factor.name))
    plots.draw_matrix(axes, image, labels[0], labels[1], logarithmic=False)
    ran = np.setdiff1d(objective.seen.arms, objective.model.penalised)
    measured = np.isin(arms, space.arms(space.entries_of(ran), paired))
    failed = np.isin(arms, space.arms(campaign.trials.entries, paired)) & ~measured
    for marked, marker in ((measured, "o"), (failed, "X")):
        y, x = np.nonzero(marked)
        axes.scatter(x, y, min(36, 4000 / arms.size), "white", marker=marker, ec="black", lw=0.2)
    axes.set_title(f"Estimated {unit}{', averaged over the rest' * (len(others) > 1)}: • measured, × failed")


def _draw_held_out(axes: Axes, held: DataFrame, unit: str) -> None:
    results, predictions = held[["result", "This method"]].to_numpy().T
    if not len(results):
        axes.text(0.5, 0.5, "Too few results to hold any out", ha="center")
        axes.set_axis_off()
        return
    axes.axline((results[0], results[0]), slope=1, color=COLOURS[6], linewidth=0.8)
    axes.scatter(predictions, results, s=np.clip(1000 / len(results), 2, 16), color=COLOURS[0], alpha=0.6)
    axes.set(title="Held-out results", xlabel="Predicted without them", ylabel=f"Measured {unit}")

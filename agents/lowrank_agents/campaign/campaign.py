"""``Campaign``: experiments on labelled factors, with data frames in and out."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from lowrank_envs.support import checks
from lowrank_envs.support import factors as grids
from lowrank_envs.support.checks import Bools, Floats, Ints
from lowrank_envs.support.interrupts import Deferred
from lowrank_envs.support.seeding import Purpose, stream

from ..agent import storage
from ..rewards.estimate import RewardEstimate
from ..rewards.estimators import METHODS
from ..rewards.kinds import checked_settings, from_values
from ..rewards.observations import Observations
from . import acquisition, effects
from .objective import Objective
from .region import NO_ARMS
from .space import SUMMARY, Space
from .trials import TrialLog

FORMAT = storage.Format("campaign", 2)
MAX_BATCH = 10_000


class Campaign:
    """Finds the best combination of any number of factors in few experiments, and keeps their log.

    Args:
        factors: a dict from each factor's name to its levels, or a data frame with a line for each allowed
            combination. Levels that are numbers use their spacing.
        minimise: whether lower results are better.
        features: descriptors of levels: a dict from a factor's name to a data frame indexed by level, to a
            dict by level, or to an array in the order of the levels. A data frame that names its factor in a
            column may be given alone, or in a list.
        seed: of every random choice.
        blocks: the factors that cannot be chosen, such as site or plate. Answers average over them.
        repeats: whether a combination that was tried may be asked again, which suits noisy results.
        rank: asserts that the table has at most this rank; left out, the model is chosen from the data.
        noise: the kind of noise, as for ``estimate_rewards``; left out, it is learned.
        bounds: (low, high), within which every mean lies; left out, they are learned.
        method: asserts a method of ``estimate_rewards``; left out, it is chosen from the data.

    Attributes:
        space: the factors and their levels.
        trials: what was told, and what is pending.
    """

    saved: ClassVar = {"space": "space", "books": "trials", "generator": "_rng"}
    transient: ClassVar = ("_objective",)

    def __init__(
        self,
        factors: Mapping[Any, Any] | pd.DataFrame,
        minimise: bool = False,
        features: Any = None,
        seed: int | None = None,
        *,
        blocks: Sequence[Any] = (),
        repeats: bool = False,
        rank: int | None = None,
        noise: str | None = None,
        bounds: tuple[float, float] | None = None,
        method: str | None = None,
    ) -> None:
        self.space = Space.of(factors, () if blocks is None else blocks).described(features)
        self.minimise = _flag(minimise, "minimise")
        self.repeats = _flag(repeats, "repeats")
        self.rank = None if rank is None else grids.checked_rank(rank, self.space.shape)
        self.noise, self.bounds = checked_settings(noise, bounds)
        self.method = None if method is None else checks.one_of(method, "method", METHODS)
        self._rng = stream(seed, Purpose.AGENT)
        self.trials = TrialLog(self.space.chosen)
        self._objective: Objective | None = None

    def ask(
        self, count: int = 1, where: Mapping[Any, Any] | None = None, *, repeats: bool | None = None
    ) -> pd.DataFrame:
        """The combinations to run next. They are pending until they are told or cancelled.

        Args:
            count: how many. Fewer come back if fewer are left. With repeats, a batch names a combination
                twice only once it has named them all.
            where: for some factors, the level to use or a list of those allowed; for a block, the levels to
                average over.
            repeats: overrides the campaign's setting.

        Returns:
            A column for each factor but the blocks, then the ``estimate`` of the mean result and its 95%
            interval from ``low`` to ``high``, which are NaN until there are two results. The repeat of an
            extreme result comes first, and then the best estimate.
        """
        count = checks.whole(count, "count", 1, MAX_BATCH)
        repeats = self.repeats if repeats is None else _flag(repeats, "repeats")
        space = self.space
        trials = self.trials
        objective = self._within(where)
        pending = space.arms(trials.pending, space.chosen)
        region = space.region(space.chosen, where).without(pending)
        extremes = region.open(objective.unconfirmed)[:count] if repeats and objective else NO_ARMS
        region = region.without(extremes if repeats else self._done(where))
        wanted = min(count - len(extremes), region.size)
        if wanted and objective and (objective.guides or objective.failures_have_pattern):
            unknown = np.concatenate([objective.failed, pending, extremes])
            picks = acquisition.pick(objective, region, wanted, unknown, self._rng)
        else:
            used = np.append(space.arms(trials.entries, space.chosen), pending)
            picks = acquisition.cover(region, used, wanted, self._rng)
        arms = np.append(extremes, picks)
        if repeats and len(arms):
            arms = np.resize(arms, count)
        batch = self._answer(objective, arms)
        losses = batch["estimate"].to_numpy() * (1 if self.minimise else -1)
        order = np.lexsort([losses, np.arange(len(arms)) >= len(extremes)])
        trials.reserve(space.entries_of(arms[order]))
        return batch.take(order).reset_index(drop=True)

    def tell(self, batch: Any, results: Any, *, weights: Any = None) -> None:
        """Report results: of any combinations, asked or not, in any order.

        A setting as measured, such as 89.6, counts as the level nearby. Any other new level joins its factor.

        Args:
            batch: a data frame with a column for each factor, a list of dicts, or one dict.
            results: one for each line, in their order, or the name of the column that holds them. NaN is a
                run that failed: it counts as tried, and teaches only where runs fail.
            weights: of how many runs each result is the mean; left out, one.
        """
        table = self.space.table(batch, blocks=True)
        values = self._checked_results(table, results)
        times = np.ones(len(values)) if weights is None else checks.finite(weights, "weights").ravel()
        space, entries = self.space.told(table, self.trials.pending)
        with Deferred():
            self.trials.record(entries, values, times)
            self.space = space
            self._objective = None

    def predict(self, frame: Any, level: float = 0.95) -> pd.DataFrame:
        """Estimate the mean result of any combinations.

        Args:
            frame: the combinations, as for ``tell``. Blocks that it leaves out are averaged over.
            level: the chance that an interval holds the mean.

        Returns:
            A data frame like that of ``ask``, in the order and with the index given.
        """
        level = checks.number(level, "level", 0, 1, strict=True)
        table = self.space.table(frame)
        given = self.space.named(table.columns)
        arms = self.space.arms(self.space.entries(table))
        objective = self.objective and self.objective.within(np.zeros(1, np.int64), ~given)
        return self._answer(objective, arms, level, given).set_axis(table.index)

    def best(self, count: int = 10, where: Mapping[Any, Any] | None = None) -> pd.DataFrame:
        """The allowed combinations with the best estimates, tried or not, weighed by their chance of success.

        Args:
            count: how many.
            where: as for ``ask``.

        Returns:
            A data frame like that of ``ask``, the best first. It is empty until there is a result.
        """
        count = checks.whole(count, "count", 1, MAX_BATCH)
        objective = self._within(where)
        region = self.space.region(self.space.chosen, where)
        if objective is None:  # one result, or none
            measured = self.trials.entries[~np.isnan(self.trials.results)]
            return self._answer(None, region.spanned(self.space.arms(measured, self.space.chosen)))
        arms = np.sort(objective.shortlist(region, count, np.random.default_rng(0)))
        return self._answer(objective, arms[np.argsort(-objective.value(arms), kind="stable")[:count]])

    def effects(self) -> pd.DataFrame:
        """How much each factor matters, and each pair beyond what its two factors do alone.

        Returns:
            The columns ``factor``, ``other`` (the second of a pair, or missing) and ``share``, which is of
            the variance of the estimates over the allowed combinations. The largest share comes first.
        """
        if self.surface is None:
            raise ValueError("effects need at least two results")
        region = self.space.region(True).without(self.surface.outliers)
        lines = effects.shares(self.surface.typical, region, self.space.names)
        return pd.DataFrame(lines, columns=["factor", "other", "share"])

    def add(self, more: Mapping[Any, Any] | pd.DataFrame, features: Any = None) -> None:
        """Offer more to choose from.

        Args:
            more: a dict from factors to new levels; or, if the campaign has a table of allowed combinations,
                a data frame of further ones.
            features: descriptors, as for the constructor. They replace those of the factors that they name.
        """
        self.space = self.space.widened(more).described(features)
        self._objective = None

    def reserve(self, batch: Any) -> None:
        """Mark combinations as pending that were not asked here.

        Args:
            batch: the combinations, as for ``tell``.
        """
        self.trials.reserve(self.space.entries(self.space.table(batch)))

    def cancel(self, batch: Any) -> None:
        """Give up pending combinations, which may then be asked again.

        Args:
            batch: the combinations, as for ``tell``. ``campaign.pending`` cancels them all.
        """
        self.trials.release(self.space.entries(self.space.table(batch)))

    @property
    def pending(self) -> pd.DataFrame:
        """The combinations that were asked and not yet told, the oldest first."""
        return self.space.frame(self.trials.pending, shown=False)

    @property
    def results(self) -> pd.DataFrame:
        """Every run that was told, in that order, with its ``result``: NaN if it failed."""
        return self.space.frame(self.trials.entries, result=self.trials.results)

    @property
    def suspects(self) -> pd.DataFrame:
        """The lines of ``results`` that are extreme. They keep their own estimates, and sway no others."""
        trials = self.trials
        model = self.surface
        if model is None:
            return self.results.iloc[:0]
        extremes = pd.Series(model.outlier_rewards, model.outliers).reindex(self.space.arms(trials.entries))
        lines = np.flatnonzero(np.isclose(extremes, trials.results, atol=0))
        return self.space.frame(trials.entries[lines], result=trials.results[lines]).set_axis(lines)

    @property
    def surface(self) -> RewardEstimate | None:
        """The model of the results, on the grid of the sorted levels; None until there are two."""
        return None if self.objective is None else self.objective.model

    @property
    def objective(self) -> Objective | None:
        """What every pick and ranking rests on; None until there are two results."""
        if self._objective is None and self.trials.weights[~np.isnan(self.trials.results)].sum() >= 2:
            asserted: dict[str, Any] = {"rank": self.rank, "noise": self.noise, "bounds": self.bounds}
            asserted["method"] = self.method or "refined"
            self._objective = Objective(self.space, self.trials, -1 if self.minimise else 1, **asserted)
        return self._objective

    def save(self, path: storage.FilePath) -> None:
        """Write the campaign, so that ``load`` goes on exactly as it would have. The file holds no code.

        Args:
            path: the file, which is replaced atomically.
        """
        levels = {factor.name: factor.levels for factor in self.space.factors}
        storage.save(path, self, {"factors": levels, "blocks": self.space.blocks}, FORMAT)

    @classmethod
    def load(cls, path: storage.FilePath) -> Self:
        """Read a campaign.

        Args:
            path: what ``save`` wrote.

        Returns:
            The campaign, with its results and what is pending.
        """
        return storage.load(path, cls, FORMAT)

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.space.shape))
        return f"<Campaign of {shape}: {len(self.trials.results)} told, {len(self.trials.pending)} pending>"

    def _done(self, where: Mapping[Any, Any] | None) -> Ints:
        """The arms that were tried in the blocks that ``where`` allows: in any, or if all were, in each."""
        space = self.space
        blocks = space.region(~space.chosen, where)
        tried = np.unique(space.region(True, where).spanned(space.arms(self.trials.entries)))
        arms, counts = np.unique(space.arms(space.entries_of(tried), space.chosen), return_counts=True)
        return arms if space.region(space.chosen, where).without(arms).size else arms[counts >= blocks.size]

    def _within(self, where: Mapping[Any, Any] | None) -> Objective | None:
        """The objective, averaged over the levels that ``where`` gives a block, or else over those seen."""
        named = ~self.space.chosen & self.space.named(where if isinstance(where, Mapping) else ())
        given = self.space.region(named, where).all()
        return self.objective and self.objective.within(given, ~self.space.chosen & ~named)

    def _answer(
        self, objective: Objective | None, arms: Ints, level: float = 0.95, shown: Bools | bool = False
    ) -> pd.DataFrame:
        """The arms by label, each with its mean result over the blocks and the two ends of its interval."""
        summary = np.full((len(SUMMARY), len(arms)), np.nan)
        if objective and len(arms):
            summary = objective.model.averaged(arms[:, None] + objective.blocks, level)
        columns = dict(zip(SUMMARY, summary, strict=True))
        return self.space.frame(self.space.entries_of(arms), shown, **columns)

    def _checked_results(self, table: pd.DataFrame, results: Any) -> Floats:
        if isinstance(results, str):
            if results not in table.columns:
                raise ValueError(f"there is no column {results!r} of results among {list(table.columns)}")
            results = table[results]
        if isinstance(results, pd.Series) and not results.index.equals(table.index):
            same_lines = len(results) == len(table) and set(results.index) == set(table.index)
            if same_lines:  # pandas would pair them in one way, and their positions in another
                raise ValueError("the results have the batch's index in another order: sort them alike")
        values = checks.floats(results, "results").ravel()
        if self.noise is not None:  # refuse now what it cannot explain, and not at the next ask
            told = np.concatenate([self.trials.results, values])
            told = checks.rewards(told[~np.isnan(told)], "results")
            from_values(Observations.of((1,), np.zeros(len(told), np.int64), told), self.noise, self.bounds)
        return values


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, but got {value!r}")
    return bool(value)

"""The result of an evaluation, and what tables and vectors share in making one."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from lowrank_envs.support.checks import Bools, Floats

N_FOLDS = 3  # of cross-fitting; each costs a plan
_FOLD_VARIANCE = 1.5  # each fold also chose the others' plans, so their mean varies 1 to 2 times as much
_FOLLOWING = 0.75  # the share of a plan's choices that a policy must repeat to share its luck


class PolicyValue(NamedTuple):
    """The expected discounted return of a policy.

    Attributes:
        estimate: the best guess. With a ``support`` under a half it is only the middle of the interval.
        low: the lower end of the confidence interval.
        high: its upper end.
        support: the share of the policy's discounted steps that the data back. After a step that they do not
            back, they back none, and the interval allows for any return that the rewards could give.
    """

    estimate: float
    low: float
    high: float
    support: float

    def __str__(self) -> str:
        return f"{self.estimate:.4g} ({self.low:.4g} to {self.high:.4g}), support {self.support:.0%}"


class Question(NamedTuple):
    """What an evaluation is asked.

    Attributes:
        starts: (S,) weights of states, or (k, d) observations.
        gamma: the discount.
        sampled: whether the starts are those of the episodes seen, which are a sample of all.
        z: the normal quantile of the interval.
        least, most: the extremes of any return.
    """

    starts: Floats
    gamma: float
    sampled: bool = False
    z: float = 0.0
    least: float = -math.inf
    most: float = math.inf

    def of_folds(self) -> "Question":
        """The same, with an interval that allows for the correlation of the folds."""
        return self._replace(z=self.z * math.sqrt(_FOLD_VARIANCE))

    def answer(self, estimate: float, low: float, high: float, support: float) -> PolicyValue:
        """These figures, within the range of the returns."""
        estimate, low, high = np.clip([estimate, low, high], self.least, self.most).tolist()
        if support < 1 / 2 and math.isfinite(high - low):
            estimate = (low + high) / 2
        rounding = 1e-9 * abs(estimate)
        return PolicyValue(estimate, min(low, estimate - rounding), max(high, estimate + rounding), support)

    def cross_fitted(self, in_sample: PolicyValue, held_out: PolicyValue, luck: float = 0.0) -> PolicyValue:
        """The value of a plan, from that on the steps that chose it and that of the folds' plans on others.

        The first is too high, by up to the ``luck`` that the plan could select. The second is the estimate.
        It tends to be too low, since those plans had fewer steps, so the interval also reaches to the first.
        """
        high = max(in_sample.high - luck, held_out.high)
        return self.answer(held_out.estimate, min(in_sample.low, held_out.low), high, in_sample.support)


def return_range(gamma: float, going: Floats, ending: Floats) -> tuple[float, float]:
    """The extreme returns, from the rewards of steps that go on and of those that end. Any step may end."""
    for_ever = going[going != 0] * (1 / (1 - gamma) if gamma < 1 else math.inf)
    returns = np.concatenate([[0.0], for_ever, ending])
    if not returns.any():  # nothing shows the scale of the rewards
        return -math.inf, math.inf
    return float(returns.min()), float(returns.max())


def start_variance(values: Floats, counts: Floats, spread: float) -> float:
    """The variance of the mean value of the starts seen, ``counts`` of each.

    A few starts say little of the others, so the ``spread``, a variance, of all logged values counts as one.
    """
    mean = np.average(values, weights=counts)
    return float((counts @ (values - mean) ** 2 + spread) / counts.sum() ** 2)


def follows_plan(agreement: Floats, weights: Floats, contested: Iterable[Bools]) -> bool:
    """Whether a policy derives from the plan: it sides with it even where a plan from other steps does not.

    Args:
        agreement: in some logged states, the chance that the policy takes the plan's action.
        weights: of those states.
        contested: for each fold, where the plan made without it differs. It is read only as far as needed.
    """
    excess = weights * (agreement - _FOLLOWING)
    return excess.sum() >= 0 and all(excess[states].sum() >= 0 for states in contested)


def select(steps: Any, chosen: Any) -> Any:
    """Some rows of a named tuple of columns, in which an absent column is empty."""
    return steps._make(column[chosen] if len(column) else column for column in steps)

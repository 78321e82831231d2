"""What every estimate of mean rewards offers, whichever method of inference made it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from lowrank_envs.support import factors
from lowrank_envs.support.checks import Floats, Ints

from .likelihood import Likelihood, quantile


class RewardModel(ABC):
    """The posterior of each entry's mean reward. A method supplies ``moments``, and may refine the rest.

    Entries are given as a flat array of *arms*: ``np.ravel_multi_index(entry, shape)``.

    Attributes:
        shape: the number of levels of each factor.
        method: the usual name of the method, as a report prints it.
        likelihood: the kind of reward, with the bounds of its mean.
    """

    shape: tuple[int, ...]
    method: str
    likelihood: Likelihood

    @abstractmethod
    def moments(self, arms: Ints) -> tuple[Floats, Floats]:
        """The posterior of some entries' mean rewards.

        Args:
            arms: the entries.

        Returns:
            The means and the variances.
        """

    def means(self, arms: Ints) -> Floats:
        """Estimate mean rewards.

        Args:
            arms: the entries.

        Returns:
            The posterior means.
        """
        return self.moments(arms)[0]

    def typical(self, arms: Ints) -> Floats:
        """A quick approximation of ``means``, for a search of many entries.

        Args:
            arms: the entries.

        Returns:
            A value for each.
        """
        return self.means(arms)

    def stderrs(self, arms: Ints) -> Floats:
        """How far the estimates may be from the mean rewards.

        Args:
            arms: the entries.

        Returns:
            The standard errors.
        """
        return np.sqrt(self.moments(arms)[1])

    def summary(self, arms: Ints, level: float = 0.95) -> Floats:
        """Estimates with their intervals.

        Args:
            arms: the entries.
            level: the share of such intervals that should hold their mean.

        Returns:
            Three lines: the means, the low ends and the high ends.
        """
        means, variances = self.moments(arms)
        z = NormalDist().inv_cdf((1 + level) / 2)
        ends = [quantile(self.likelihood, means, np.sqrt(variances), end) for end in (-z, z)]
        return np.array([means, *ends])

    def top(self, count: int = 1) -> Ints:
        """Search every entry for the largest means.

        Args:
            count: how many.

        Returns:
            Their arms, the best first.
        """
        found = []
        for arms in self.arm_blocks():
            means = self.means(arms)
            high = means >= means[factors.largest(means, count)].min()
            keys = np.array([self._tie_breaks(arms[high]), means[high]])
            best = np.lexsort(-keys)[:count]
            found.append((arms[high][best], keys[:, best]))
        arms, keys = map(np.hstack, zip(*found, strict=True))
        return arms[np.lexsort(-keys)[:count]]

    def _tie_breaks(self, arms: Ints) -> Floats:
        return np.zeros(len(arms))

    def arm_blocks(self) -> Iterator[Ints]:
        """Walk over every entry in order, a few whole rows at a time.

        Returns:
            Runs of arms that are small enough to build.
        """
        m, n = factors.folded_shape(self.shape)
        return (np.arange(rows.start * n, rows.stop * n) for rows in factors.row_blocks((m, n)))

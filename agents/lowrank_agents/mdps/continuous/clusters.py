"""The model of a block MDP: observations are noisy copies of a few hidden states, whose moves are counted.

Du, Krishnamurthy, Jiang, Agarwal, Dudík and Langford (2019), "Provably efficient RL with Rich Observations
via Latent State Decoding", https://arxiv.org/abs/1901.09018, with clustering as the decoder. The noise is
taken to have one covariance for all states, and distances are measured in its units. Too many clusters are
made at first, and those that the noise could explain merge.
"""

from typing import Any

import numpy as np
from scipy.special import chdtri

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.jit import compiled
from lowrank_envs.support.spaces import Spaces

from ...transitions.counts import count_matrix
from .choices import Choices
from .constants import MOST_LANDMARKS, NEGLIGIBLE, SUBSAMPLE
from .history import LoggedSteps
from .model import FiniteModel, Forecast, unfamiliarity
from .neighbours import Index, Place, Singles, group_means, k_means, singles, spread, squared_distances

_SEEDS = 512  # of the first, too fine clustering; states that it misses are found as outliers
_LEAST_MEMBERS = 3  # on average, or the noise cannot be measured
_RESTARTS = 2  # the second begins in the noise's units, as the first measured them
_GAP = 4.0  # in deviations of the noise; cutting up one cloud of points leaves gaps of up to 3.8
_LARGEST_HEAD_START = 10.0  # twice the log odds that its size gives a cluster, lest an outlier split it
_LEAST_MARGIN = 4.0  # the median log odds of a point's cluster over the next; cutting one cloud gives under 3


class Clusters:
    """Centres that follow their members, and are born where an observation fits none, while there is room.

    Args:
        mean: (d,), of the observations.
        whitening: (d, r), to coordinates in which the noise is standard.

    Attributes:
        outlying: the squared distance from a centre that noise hardly ever reaches.
        distinct: whether there are several clusters, which stand clearly apart.
    """

    def __init__(self, mean: Floats, whitening: Floats) -> None:
        self.mean = mean
        self.whitening = whitening
        self.outlying = float(chdtri(whitening.shape[1], NEGLIGIBLE))
        self.distinct = True
        self._columns = np.zeros((whitening.shape[1], MOST_LANDMARKS), np.float32)
        self._sizes = np.zeros(MOST_LANDMARKS)

    @property
    def centres(self) -> Singles:
        """(K, r), in the noise's units."""
        return self._columns.T[self._sizes > 0]

    def whiten(self, observations: Any) -> Singles:
        """(n, r), observations in the noise's units."""
        return singles((observations - self.mean) @ self.whitening)

    def admit(self, observations: Any, sizes: Any = 1) -> Ints:
        """Let each observation in turn, or mean of so many, join a cluster or found one, and say which."""
        labels = np.empty(len(observations), np.int64)
        points = self.whiten(observations)
        weights = np.full(len(labels), sizes, float)
        room = np.empty(MOST_LANDMARKS, np.float32)
        _admit(self._columns, self._sizes, self.outlying, points, weights, labels, room)
        return labels


@compiled
def _admit(
    columns: Singles, sizes: Floats, outlying: float, points: Any, weights: Any, labels: Ints, distances: Any
) -> None:
    size = len(columns)
    count = 0
    for row in range(len(points)):
        while count < len(sizes) and sizes[count]:
            count += 1
        squared_distances(columns, points[row], distances, count)
        best = 0
        least = np.inf
        for cluster in range(count):
            excess = distances[cluster] - size / sizes[cluster]
            if excess - _LARGEST_HEAD_START < least:
                excess -= min(2 * np.log(sizes[cluster]), _LARGEST_HEAD_START)
            if excess < least:
                least = excess
                best = cluster
        if 0 < count < len(sizes):
            variance = 1 / sizes[best] + 1 / weights[row]
            if distances[best] > max(_GAP**2 + size * variance, outlying * variance):
                best = count
        sizes[best] += weights[row]
        for axis in range(size):
            columns[axis, best] += weights[row] / sizes[best] * (points[row, axis] - columns[axis, best])
        labels[row] = best


def find_clusters(observations: Floats, exact: bool = False) -> Clusters:
    """Cluster (n, d) observations. If they are ``exact``, only find units that tell any two of them apart."""
    mean = observations.mean(axis=0)
    deviations = observations.std(axis=0)
    deviations[deviations == 0] = deviations.max() or 1.0
    if exact:
        return Clusters(mean, np.diag(1 / (NEGLIGIBLE * deviations)))
    varying = np.ptp(observations, axis=0) > 0
    standardising = np.diag(1 / deviations)[:, varying]
    points = standard = (observations - mean) @ standardising
    for _ in range(_RESTARTS):
        labels = k_means(points, points[spread(points, min(len(points) // _LEAST_MEMBERS, _SEEDS))], 2)[2]
        merged = True
        while merged:
            centres, sizes, labels = group_means(observations, labels)
            offsets = standard - ((centres - mean) @ standardising)[labels]
            clusters = Clusters(mean, standardising @ _whitening(offsets, len(centres)))
            largest_first = np.argsort(-sizes, kind="stable")
            clusters.admit(centres[largest_first], sizes[largest_first])
            points = clusters.whiten(observations)
            (labels, *_), squares = Index(clusters.centres).nearest(points, 2)
            merged = len(clusters.centres) < len(centres)
    clusters.distinct = np.median(squares[-1] - squares[0]) / 2 >= _LEAST_MARGIN
    return clusters


def _whitening(residuals: Floats, n_clusters: int) -> Floats:
    """The inverse root of the residuals' covariance, with its chance correlations shrunk away."""
    freedom = len(residuals) - n_clusters
    covariance = residuals.T @ residuals / freedom
    deviations = np.sqrt(np.diag(covariance) + NEGLIGIBLE**2)
    correlations = covariance / np.outer(deviations, deviations)
    np.fill_diagonal(correlations, 0)
    size = len(deviations)
    chance = min(1, size * (size - 1) / freedom / ((correlations**2).sum() + 1e-12))
    variances, directions = np.linalg.eigh((1 - chance) * correlations + np.eye(size))
    return directions / np.sqrt(variances.clip(NEGLIGIBLE)) / deviations[:, None]


class ClusterModel(FiniteModel):
    """The landmarks are the clusters, as many as the steps show. How the steps are batched changes nothing.

    Attributes:
        last_discovery: the number of the last step that was the first of its cluster and action.
    """

    description = "counts between clusters"

    def __init__(self, steps: LoggedSteps, spaces: Spaces, most: int | None, rng: Any) -> None:
        self.choices = Choices(spaces)
        rows = np.arange(len(steps.observations))  # the newest states are common only among the latest
        rows = np.union1d(rng.permutation(rows)[: 2 * SUBSAMPLE], rows[-2 * SUBSAMPLE :])
        sample = rng.permutation(np.unique(steps.observations[rows], axis=0)).astype(float)
        self._clusters = find_clusters(sample, steps.are_discrete() or len(sample) < _LEAST_MEMBERS)
        self._origin = steps.origin
        self._labels = np.empty(0, np.int64)
        self.extend(steps)

    def extend(self, steps: LoggedSteps) -> None:
        clusters = self._clusters
        new = steps.observations[len(self._labels) :]
        blocks = np.array_split(new, 1 + len(new) // SUBSAMPLE)  # which bounds the memory
        self._labels = np.concatenate([self._labels, *map(clusters.admit, blocks)])
        self._index = Index(clusters.centres)
        self.landmarks = self._origin + clusters.mean + clusters.centres @ np.linalg.pinv(clusters.whitening)
        self.reward_range = np.array([steps.rewards.min(), steps.rewards.max()])
        self.can_end = bool(steps.terminated.any())

        size = len(self.landmarks)
        n_choices = len(self.choices)
        states = self._labels[steps.sources]
        going = ~steps.terminated
        pairs = states * n_choices + self.choices.indices(steps.actions)
        rows = np.arange(size * n_choices)
        visits, onward = (np.bincount(chosen, minlength=len(rows)) for chosen in (pairs, pairs[going]))
        rewards, continuing = (  # an untried pair has the mean of all
            np.where(visits, np.bincount(pairs, column, len(rows)) / np.maximum(visits, 1), column.mean())
            for column in (steps.rewards, going)
        )
        stuck = rows[onward == 0]  # a pair that never went on stays where it is
        sources = np.append(pairs[going], stuck)
        targets = np.append(self._labels[steps.targets[going]], stuck // n_choices)
        kernel = count_matrix(sources, targets, 1 / np.maximum(onward, 1)[sources], (len(rows), size))
        self.mdp = Forecast(kernel, rewards, continuing)
        self.visits = visits.reshape(size, n_choices).astype(float)
        self.allowed = np.ones(self.visits.shape, bool)
        if not steps.allowed.all():
            self.allowed[np.unique(states)] = group_means(steps.allowed, states)[0] > 0
        self.last_discovery = np.unique(pairs, return_index=True)[1].max()

    def place(self, observations: Floats) -> Place:
        labels, squares = self._index.nearest(self._clusters.whiten(observations - self._origin), 1)
        return Place(labels, np.ones(labels.shape), squares)

    def forecast(self, observations: Floats, actions: Any) -> Forecast:
        pairs = self.place(observations).indices[0] * len(self.choices) + self.choices.indices(actions)
        return Forecast(*(part[pairs] for part in self.mdp))

    def samples_of(self, steps: LoggedSteps) -> Floats:
        """(n,), how often each step's pair was counted: never, unless it fits one of distinct clusters."""
        labels, _, squares = self.place(steps.states)
        fits = (squares[0] < 2 * self._clusters.outlying) & self._clusters.distinct
        return fits * self.visits[labels[0], self.choices.indices(steps.actions)]

    def distrust(self, pessimism: float) -> Floats:
        return np.where(self.visits, np.minimum(pessimism * self.novelty(), 1), 1)

    def novelty(self) -> Floats:
        return unfamiliarity(self.visits)

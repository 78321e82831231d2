"""Landmarks spread among the observations by farthest-point sampling, and how well the steps cover them."""

import numpy as np
from scipy.spatial.distance import cdist

from lowrank_envs.support.checks import Floats

from .choices import Choices
from .constants import SUBSAMPLE
from .coordinates import Coordinates
from .dynamics import Sample
from .history import LoggedSteps
from .model import FiniteModel, unfamiliarity
from .neighbours import NEIGHBOURS, Index, Place, spread
from .regression import MOST_SAMPLES

_CANDIDATES = 128  # the landmarks among which a point's neighbours are sought
GENERALISATION = 10.0  # a regression also learns from afar, so each sample nearby stands for this many
_NEARBY = 20  # steps for each action: so many of the nearest show what was tried at a landmark


class LandmarkModel(FiniteModel):
    """The base of the models that regress on a sample of the steps. It spreads up to ``most`` landmarks.

    Attributes:
        coordinates: from observations to points.
        points: (K, r), the landmarks. They are denser where the steps are, but not in proportion.
        index: searches among them.
    """

    def __init__(self, steps: LoggedSteps, choices: Choices, most: int, rng: np.random.Generator) -> None:
        self.choices = choices
        clean = steps.without_outliers()
        self.reward_range = np.array([clean.rewards.min(), clean.rewards.max()])
        self.can_end = bool(clean.terminated.any())
        order = rng.permutation(len(clean.rewards))
        kept = np.arange(len(order)) < MOST_SAMPLES
        kept[np.flatnonzero(clean.terminated[order])[:SUBSAMPLE]] = True  # endings may be rare
        drawn = clean.select(order[kept])
        self._actions = drawn.actions
        codes = choices.encode(drawn.actions)
        effects = np.column_stack([drawn.rewards, drawn.terminated])
        self.coordinates = Coordinates(drawn.states, codes, drawn.next_states, effects)
        points, reached = map(self.coordinates.points, (drawn.states, drawn.next_states))
        self._sample = Sample(points, codes, drawn.rewards, reached, drawn.terminated)

        sparsity = Index(points[:SUBSAMPLE]).nearest(points, NEIGHBOURS)[1][-1]
        priorities = 1 / np.sqrt(sparsity + 1e-3 * sparsity.mean() + 1e-12)
        chosen = spread(points, min(most, (len(points) + 1) // 2), priorities)
        self.points = points[chosen]
        self.landmarks = self.coordinates.observations(self.points)
        self.index = Index(self.points, _CANDIDATES)
        self.visits = np.zeros((len(chosen), len(choices)))
        self.extend(steps)
        self.allowed = np.ones(self.visits.shape, bool)
        if not choices.continuous:  # nothing is known of a discrete action that was never taken
            self.allowed = drawn.allowed[chosen] & self.visits.any(axis=0)

    def extend(self, steps: LoggedSteps) -> None:
        """Only the visits change: the landmarks and the regressions stay as they were fitted."""
        new = steps.select(slice(int(self.visits.sum()), None))
        cells = self.index.labels(self.coordinates.points(new.states))
        np.add.at(self.visits, (cells, self.choices.indices(new.actions)), 1)

    def place(self, observations: Floats) -> Place:
        return self.index.locate(self.coordinates.points(observations))

    def distrust(self, pessimism: float) -> Floats:
        if not pessimism:
            return np.zeros(self.visits.shape)
        return np.minimum(pessimism * unfamiliarity(GENERALISATION * self._smoothed_visits()[0]), 1)

    def novelty(self) -> Floats:
        visits, widths = self._smoothed_visits()
        return widths / widths.max() * unfamiliarity(visits)

    def _smoothed_visits(self) -> tuple[Floats, Floats]:
        """The (K, A) visits under a Gaussian kernel, and its (K, 1) widths, which all hold as many steps."""
        squares = cdist(self.points, self.points, "sqeuclidean")
        within = self.visits.sum(axis=1)[squares.argsort(axis=1)].cumsum(axis=1) < _NEARBY * len(self.choices)
        widths = np.take_along_axis(np.sort(squares), within[:, :-1].sum(axis=1, keepdims=True), 1) + 1e-12
        return np.exp(-squares / widths) @ self.visits, widths

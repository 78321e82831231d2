"""The pieces of the finite model, each against a known answer."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lowrank_agents.mdps.continuous.clusters import find_clusters
from lowrank_agents.mdps.continuous.coordinates import Coordinates
from lowrank_agents.mdps.continuous.dynamics import MeanStep, Sample
from lowrank_agents.mdps.continuous.history import History
from lowrank_agents.mdps.continuous.neighbours import Index, singles, spread
from lowrank_envs.record import Transitions


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("candidates", [None, 128])
def test_nearest_agrees_with_all_distances(rng, candidates):
    landmarks = rng.uniform(0, 100, size=(1000, 2))
    points = rng.uniform(0, 100, size=(20, 2))
    indices, squares = Index(landmarks, candidates).nearest(points, 5)
    distances = cdist(landmarks, points, "sqeuclidean")
    assert np.array_equal(indices, distances.argsort(axis=0)[:5])
    assert squares == pytest.approx(np.sort(distances, axis=0)[:5], rel=1e-3)


def test_spread_takes_each_distinct_point_once():
    points = singles(np.array([[0.0], [0], [1], [10], [10]]))
    assert spread(points, 5).tolist() == [0, 3, 2]


def test_a_mixture_of_landmarks_has_the_point_as_its_mean(rng):
    landmarks = rng.random((300, 2))
    points = singles(rng.uniform(0.2, 0.8, (200, 2)))
    indices, weights, _ = Index(landmarks).locate(points)
    assert weights.min() >= 0
    assert weights.sum(axis=0) == pytest.approx(1)
    drift = np.linalg.norm(np.einsum("mn,mnd->nd", weights, landmarks[indices]) - points, axis=1)
    plain = np.linalg.norm(landmarks[indices].mean(axis=0) - points, axis=1)
    assert drift.mean() < plain.mean() / 5


def test_history_stores_an_observation_once_however_lanes_interleave(rng):
    paths = 1e9 + rng.normal(size=(11, 3, 2))
    history = History(2)
    for before, after in pairwise(paths):
        history.add(Transitions(np.zeros(3, int), np.zeros(3), before, after, *np.zeros((2, 3), bool)))
    steps = history.first(30)
    assert len(steps.observations) == 33
    assert steps.origin + steps.observations[steps.sources] == pytest.approx(
        paths[:-1].reshape(30, 2), abs=1e-5
    )
    assert steps.origin + steps.observations[steps.targets] == pytest.approx(
        paths[1:].reshape(30, 2), abs=1e-5
    )


@pytest.mark.parametrize("size", [2, 20])
def test_clusters_are_found_in_any_units(rng, size):
    centres = np.stack(np.divmod(np.arange(9), 3), axis=1) if size == 2 else np.eye(size)[:9]
    labels = rng.integers(9, size=900)
    observations = (centres[labels] + 0.07 * rng.normal(size=(900, size))) * np.logspace(-4, 4, size) + 50
    clusters = find_clusters(observations)
    found = Index(clusters.centres).labels(clusters.whiten(observations))
    assert clusters.distinct
    assert len(clusters.centres) == len(set(zip(labels, found, strict=True)))  # none mixes two states
    assert np.count_nonzero(np.bincount(found) > 10) == 9


@pytest.mark.parametrize("shape", [(900, 1), (900, 3), (900, 20)])
def test_one_cloud_has_no_clusters(rng, shape):
    assert not find_clusters(rng.random(shape)).distinct
    assert not find_clusters(rng.normal(size=shape)).distinct


def test_coordinates_keep_the_state_and_drop_the_noise(rng):
    hidden = rng.normal(size=(1000, 2))
    mixing = rng.normal(size=(2, 30))
    before, after = (np.hstack([hidden @ mixing, rng.normal(size=(1000, 10))]) for _ in range(2))
    coordinates = Coordinates(before, np.zeros((1000, 1)), after, np.zeros((1000, 1)))
    points = coordinates.points(before)
    assert points.shape == (1000, 2)
    assert np.abs(coordinates.observations(points) - before)[:, :30].mean() < 0.05


def test_the_step_learns_motion_walls_endings_and_their_pay(rng):
    def step(points, pushes):
        moved = points + 0.3 * np.column_stack([pushes, np.sin(2 * points[:, 0])])
        moved[:, 0] = moved[:, 0].clip(-1.5)
        ended = moved[:, 1] > 1.2
        return moved, -(points[:, 0] ** 2) + 50 * ended, ended

    points = singles(rng.uniform(-1.5, 1.5, (1700, 2)))
    codes = singles(rng.uniform(-1, 1, (1700, 1)))
    reached, rewards, ended = step(points, codes)
    learned = MeanStep(
        Sample(points[200:], codes[200:], rewards[200:], singles(reached[200:]), ended[200:]), rng
    )
    path, paid, running = learned.repeat(points[:200], codes[:200, None], 1)
    assert np.abs(path[1, :, :2] - reached[:200])[~ended[:200]].max() < 0.03
    assert np.mean((running[1] < 0.5) == ended[:200]) >= 0.99
    errors = np.abs(paid[0] - rewards[:200])
    assert np.median(errors[~ended[:200]]) < 0.02
    assert np.median(errors[ended[:200]]) < 0.5


def test_paths_stay_on_the_surface_that_the_data_lie_on(rng):
    def on_circle(angles):
        return singles(1.4 * np.column_stack([np.cos(angles), np.sin(angles)]))

    angles = rng.uniform(-np.pi, np.pi, 1000)
    reached = on_circle(angles + 0.3 + 0.2 * np.sin(3 * angles))
    codes = np.zeros((1000, 1), np.float32)
    learned = MeanStep(Sample(on_circle(angles), codes, np.zeros(1000), reached, np.zeros(1000, bool)), rng)
    ends = learned.repeat(reached[:50], codes[:1], 20)[0][-1, :, :2]
    assert np.median(np.abs(np.linalg.norm(ends, axis=1) - 1.4)) < 0.05

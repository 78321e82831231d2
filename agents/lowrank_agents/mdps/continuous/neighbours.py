"""Geometry among points: nearest neighbours, interpolation, farthest-point sampling and k-means.

Interpolation is barycentric: a point is the mean of its mixture of landmarks. Plain kernel weights would pull
it toward wherever landmarks are dense, and a planner would take those pulls for moves. So the weights are
tilted, one axis at a time, until their mean is right. That is raking, which approaches the local
maximum-entropy coordinates of Arroyo and Ortiz (2006), doi:10.1002/nme.1534.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lowrank_envs.support.checks import Floats, Ints
from lowrank_envs.support.jit import compiled

from .constants import ROUNDS

Singles = NDArray[np.float32]

NEIGHBOURS = 13  # enough to surround a point in four or five dimensions
_CLOSE = 0.007  # of a neighbourhood's squared radius: weights and tilts stop growing within this distance
_SWEEPS = 4
_LEAST_FACTOR = 0.2  # on a weight in one tilt, which keeps it positive outside the landmarks' hull


def singles(values: Any) -> Singles:
    """The values as the contiguous float32 array that the compiled code takes."""
    return np.ascontiguousarray(values, np.float32)


class Place(NamedTuple):
    """n points as mixtures of their m nearest landmarks. Each array is (m, n), with the nearest first."""

    indices: Ints
    weights: Floats
    squared_distances: Floats

    def mix(self, table: Floats) -> Floats:
        """Interpolate a table that has a row for each landmark."""
        return np.einsum("mn,mn...->n...", self.weights, table.take(self.indices, axis=0))

    def matrix(self, n_landmarks: int, together: int = 1) -> sparse.csr_array:
        """The weights, with a column for each landmark. Each row sums those of ``together`` points."""
        starts = np.arange(0, self.weights.size + 1, together * len(self.weights))
        entries = self.weights.T.flatten(), self.indices.T.flatten(), starts
        matrix = sparse.csr_array(entries, shape=(len(starts) - 1, n_landmarks))
        matrix.sum_duplicates()
        return matrix


class Index:
    """Searches among (K, d) ``points``.

    With ``candidates`` it is an inverted file. The first points, which must be spread among all, are centres
    of cells, and a query is compared only with so many points around its nearest centre.
    """

    def __init__(self, points: Any, candidates: int | None = None) -> None:
        self._points = centres = singles(points)
        members = np.arange(len(points))[None]
        if candidates and candidates < len(points):
            centres = centres[: len(points) // NEIGHBOURS]
            members = Index(points).nearest(centres, candidates)[0].T.copy()
        self._cells = singles(centres[: len(members)].T), singles(points[members].swapaxes(1, 2)), members

    def nearest(self, queries: Any, count: int) -> tuple[Ints, Floats]:
        """The indices and the squared distances of up to ``count`` points, (count, n), nearest first."""
        shape = min(count, len(self._points)), len(queries)
        found = np.empty(shape, np.int64), np.empty(shape)
        _nearest(*self._cells, singles(queries), *found, np.empty(len(self._points), np.float32))
        return found

    def labels(self, queries: Any) -> Ints:
        """(n,), the point that is nearest to each query."""
        return self.nearest(queries, 1)[0][0]

    def locate(self, queries: Singles) -> Place:
        """Write (n, d) queries as mixtures of the points."""
        indices, squares = self.nearest(queries, NEIGHBOURS)
        weights = np.empty(squares.shape)
        offsets = np.empty((queries.shape[1], *squares.shape), np.float32)
        _rake(self._points, queries, indices, squares, weights, offsets, np.empty((3, len(queries))))
        return Place(indices, weights, squares)


@compiled
def squared_distances(columns: Singles, point: Singles, out: Singles, count: int) -> None:
    """From the point to each of the first ``count`` columns. Held as columns, the points vectorise."""
    for k in range(count):
        out[k] = 0.0
    for axis in range(len(columns)):
        coordinate = point[axis]
        for k in range(count):
            gap = columns[axis, k] - coordinate
            out[k] += gap * gap


@compiled
def argmin(values: Singles, count: int) -> int:
    """Of the first ``count`` values, none negative. Their bits order as they do, and integers vectorise."""
    least: Any = 0x7FFFFFFFFFFFFFFF
    for k in range(count):
        key = np.int64(np.float32(values[k]).view(np.int32)) << 32 | k
        least = key if key < least else least
    return least & 0xFFFFFFFF


@compiled
def _nearest(
    centres: Singles, cells: Singles, members: Ints, queries: Singles, found: Ints, squares: Any, room: Any
) -> None:
    n_cells, size = members.shape
    for row in range(len(queries)):
        squared_distances(centres, queries[row], room, n_cells)
        cell = argmin(room, n_cells)
        squared_distances(cells[cell], queries[row], room, size)
        for place in range(len(found)):
            best = argmin(room, size)
            found[place, row] = members[cell, best]
            squares[place, row] = room[best]
            room[best] = np.inf


@compiled
def _rake(
    points: Singles, queries: Singles, indices: Ints, squares: Floats, weights: Any, offsets: Any, sums: Any
) -> None:
    """The loops over the queries are innermost, so that they vectorise."""
    size, count, n_queries = offsets.shape
    for k in range(count):
        for row in range(n_queries):
            # The kernel vanishes at the furthest landmark, so the weights are continuous in the query.
            share = squares[k, row] / (squares[count - 1, row] + 1e-30)
            weights[k, row] = (1 - share) * (1 - share) / (share + _CLOSE) + 1e-9
            for axis in range(size):
                offsets[axis, k, row] = points[indices[k, row], axis] - queries[row, axis]
    n_tilts = _SWEEPS * size
    for tilt in range(n_tilts + 1):  # the last has no slope, and only makes the weights sum to one
        axis = tilt % size
        for row in range(n_queries):
            sums[0, row] = sums[1, row] = sums[2, row] = 0.0
        for k in range(count):
            for row in range(n_queries):
                weight = weights[k, row]
                offset = offsets[axis, k, row]
                sums[0, row] += weight
                sums[1, row] += weight * offset
                sums[2, row] += weight * offset * offset
        for row in range(n_queries):  # the sums become a scale, the mean offset, and the slope that undoes it
            scale = sums[0, row] = 1 / sums[0, row]
            mean = sums[1, row] = scale * sums[1, row]
            variance = scale * sums[2, row] - mean * mean + _CLOSE * squares[count - 1, row] + 1e-30
            sums[2, row] = (tilt < n_tilts) * mean / variance
        for k in range(count):
            for row in range(n_queries):
                factor = 1 - sums[2, row] * (offsets[axis, k, row] - sums[1, row])
                weights[k, row] *= sums[0, row] * (factor if factor > _LEAST_FACTOR else _LEAST_FACTOR)


def spread(points: Any, count: int, priorities: Any = 1.0) -> Ints:
    """The indices of up to ``count`` distinct points, each as far as can be from those before it.

    ``priorities`` has a factor on the squared distances of each of the (n, d) points.
    """
    points = singles(points)
    columns = singles(points.T)
    factors = singles(priorities)
    distances, least = np.full((2, len(points)), np.inf, np.float32)
    chosen = [0]
    while len(chosen) < count:
        squared_distances(columns, points[chosen[-1]], distances, len(points))
        furthest = np.minimum(least, distances * factors, out=least).argmax()
        if not least[furthest]:
            break
        chosen.append(int(furthest))
    return np.array(chosen)


def k_means(points: Any, centres: Any, rounds: int = ROUNDS) -> tuple[Floats, Ints, Ints]:
    """Lloyd's algorithm. It gives the centres that keep members, their sizes, and each point's centre."""
    for _ in range(rounds):
        centres, sizes, labels = group_means(points, Index(centres).labels(points))
    return centres, sizes, labels


def group_means(points: Any, labels: Ints) -> tuple[Floats, Ints, Ints]:
    """The mean and the number of the points with each label that occurs, and each point's place in those."""
    _, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(points[groups.argsort(kind="stable")], sizes.cumsum() - sizes, dtype=float)
    return sums / sizes[:, None], sizes, groups

"""Families of random mean rewards over any number of factors.

An instance has a table of loadings, (levels, rank), for each factor. An entry's mean is the sum over the
rank of the product of its levels' loadings (a CP decomposition): for two factors, M = left @ right.T.
"""

import math
from collections.abc import Callable

import numpy as np

from ..support import checks, factors
from ..support.checks import Floats
from ..support.factors import Shape
from ..support.seeding import Purpose, stream

Loadings = list[Floats]


def gaussian(rng: np.random.Generator, shape: Shape, rank: int) -> Loadings:
    """Standard normal loadings, scaled to a largest absolute entry of 1."""
    loadings = [rng.standard_normal((size, rank)) for size in shape]
    left, right = factors.fold(loadings)
    blocks = factors.row_blocks((len(left), len(right)))
    loadings[0] = loadings[0] / max(np.abs(left[block] @ right.T).max() for block in blocks)
    return loadings


def mixture(rng: np.random.Generator, shape: Shape, rank: int) -> Loadings:
    """Each level of the first factor is a Dirichlet(0.5) mixture of uniform profiles: means in [0, 1]."""
    shares = rng.dirichlet(np.full(rank, 0.5), shape[0])
    profiles = [rng.random((size, rank)) for size in shape[1:]]
    return [shares, *profiles] if profiles else [shares * rng.random(rank)]


def homogeneous(rng: np.random.Generator, shape: Shape, rank: int) -> Loadings:
    """Loadings of unit length, so that all leverages are alike. With d factors, the length is in ℓ_d."""
    loadings = [rng.standard_normal((size, rank)) for size in shape]
    return [table / np.linalg.norm(table, len(shape), axis=1)[:, None] for table in loadings]


def plant_gap(loadings: Loadings, gap: float) -> Loadings:
    """Align the loadings of the best entry, and rescale them until it stands ``gap`` above the second."""
    left, right = factors.fold(loadings)
    cols = factors.row_argmax(left, right)
    row = int(factors.entries(left, right, np.arange(len(left)), cols).argmax())
    arm = row * len(right) + int(cols[row])
    best = np.unravel_index(arm, [len(table) for table in loadings])
    direction = loadings[0][best[0]] if len(loadings) == 2 else np.abs(loadings[0][best[0]])

    def scaled(scale: float) -> Loadings:
        tables = [table.copy() for table in loadings]
        for table, level in zip(tables, best, strict=True):
            table[level] = direction * scale
        return tables

    if len(loadings) == 2 or len(left) * len(right) == 1:
        return scaled(_matrix_scale(*factors.fold(scaled(1.0)), row, int(cols[row]), gap))

    def shortfall(scale: float) -> float:
        return gap + _runner_up(scaled(scale), arm) - scale ** len(loadings)

    from scipy.optimize import brentq

    # By Hölder's inequality no other entry exceeds scale^(d − 1), so a scale of 1 + gap is enough.
    return scaled(brentq(shortfall, -1.0 if len(loadings) == 1 else 0.0, 1 + gap))


def _matrix_scale(left: Floats, right: Floats, row: int, col: int, gap: float) -> float:
    """The scale s of a matrix, in closed form.

    The best entry is s², and every other is at most max(s·a, b): a is the largest other entry of its row or
    column, and b the largest entry outside both.
    """
    other_rows = np.delete(left, row, axis=0)
    other_cols = np.delete(right, col, axis=0)
    a = np.concatenate([other_cols @ left[row], other_rows @ right[col]]).max(initial=-1.0)
    b = -np.inf
    if other_rows.size and other_cols.size:
        blocks = factors.row_blocks((len(other_rows), len(other_cols)))
        b = max((other_rows[block] @ other_cols.T).max() for block in blocks)
    return max((a + np.sqrt(a * a + 4 * gap)) / 2, np.sqrt(max(b + gap, 0.0)))


def _runner_up(loadings: Loadings, arm: int) -> float:
    """The largest entry but that of ``arm``."""
    left, right = factors.fold(loadings)
    row, col = divmod(arm, len(right))
    largest = -np.inf
    for block in factors.row_blocks((len(left), len(right))):
        values = left[block] @ right.T
        if block.start <= row < block.stop:
            values[row - block.start, col] = -np.inf
        largest = max(largest, values.max())
    return largest


FAMILIES: dict[str, Callable[[np.random.Generator, Shape, int], Loadings]] = {
    "gaussian": gaussian,
    "mixture": mixture,
    "homogeneous": homogeneous,
}


def draw_loadings(family: str, shape: Shape, rank: int, gap: float | None, seed: int) -> Loadings:
    """A random instance of the family, for a checked shape."""
    rank = factors.checked_rank(rank, shape)
    checks.one_of(family, "family", FAMILIES)
    folded = factors.folded_shape(shape)
    factors.require_scannable(folded)
    checks.require_memory(16 * sum(folded) * rank, f"the factors of {math.prod(shape):,} entries")
    if gap is not None and family != "homogeneous":
        raise ValueError(f"gap= needs family='homogeneous', not {family!r}")
    loadings = FAMILIES[family](stream(checks.whole(seed, "instance_seed"), Purpose.INSTANCE), shape, rank)
    return loadings if gap is None else plant_gap(loadings, checks.number(gap, "gap", strict=True))

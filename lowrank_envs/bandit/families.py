"""Families of random reward matrices. Each gives ``left`` (m, r) and ``right`` (n, r): M = left @ right.T."""

from collections.abc import Callable

import numpy as np

from ..support import checks, factors
from ..support.checks import Floats
from ..support.seeding import Purpose, stream

Factors = tuple[Floats, Floats]


def gaussian(rng: np.random.Generator, m: int, n: int, rank: int) -> Factors:
    """Standard normal factors, scaled to a largest absolute entry of 1."""
    left, right = rng.standard_normal((m, rank)), rng.standard_normal((n, rank))
    largest = max(np.abs(left[block] @ right.T).max() for block in factors.row_blocks((m, n)))
    return left / largest, right


def mixture(rng: np.random.Generator, m: int, n: int, rank: int) -> Factors:
    """Each row is a Dirichlet(0.5) mixture of uniform profiles, so the means lie in [0, 1]."""
    return rng.dirichlet(np.full(rank, 0.5), m), rng.random((n, rank))


def homogeneous(rng: np.random.Generator, m: int, n: int, rank: int) -> Factors:
    """Factors of unit length, so that all leverages are alike."""
    left, right = rng.standard_normal((m, rank)), rng.standard_normal((n, rank))
    return left / np.linalg.norm(left, axis=1)[:, None], right / np.linalg.norm(right, axis=1)[:, None]


def plant_gap(left: Floats, right: Floats, gap: float) -> Factors:
    """Rescale the factors of the best entry until it stands ``gap`` above the second.

    With that row and column aligned and scaled by s, the best entry is s², and every other is at most
    max(s·a, b): a is the largest other entry of the row or column, and b the largest entry outside both.
    """
    cols = factors.row_argmax(left, right)
    row = int(factors.entries(left, right, np.arange(len(left)), cols).argmax())
    col = cols[row]
    left, right = left.copy(), right.copy()
    right[col] = left[row]
    others_left, others_right = np.delete(left, row, axis=0), np.delete(right, col, axis=0)
    a = np.concatenate([others_right @ left[row], others_left @ right[col]]).max(initial=-1.0)
    b = -np.inf
    if others_left.size and others_right.size:
        b = max(
            (others_left[part] @ others_right.T).max()
            for part in factors.row_blocks((len(others_left), len(others_right)))
        )
    scale = max((a + np.sqrt(a * a + 4 * gap)) / 2, np.sqrt(max(b + gap, 0.0)))
    left[row] *= scale
    right[col] *= scale
    return left, right


FAMILIES: dict[str, Callable[[np.random.Generator, int, int, int], Factors]] = {
    "gaussian": gaussian,
    "mixture": mixture,
    "homogeneous": homogeneous,
}


def draw_factors(family: str, shape: tuple[int, int], rank: int, gap: float | None, seed: int) -> Factors:
    shape = checks.matrix_shape(shape)
    rank = checks.matrix_rank(rank, shape)
    checks.one_of(family, "family", FAMILIES)
    factors.require_scannable(shape)
    checks.require_memory(16 * sum(shape) * rank, f"the factors of a {shape[0]:,} x {shape[1]:,} matrix")
    if gap is not None and family != "homogeneous":
        raise ValueError(f"gap= needs family='homogeneous', not {family!r}")
    left, right = FAMILIES[family](
        stream(checks.whole(seed, "instance_seed"), Purpose.INSTANCE), *shape, rank
    )
    return (left, right) if gap is None else plant_gap(left, right, checks.number(gap, "gap", strict=True))

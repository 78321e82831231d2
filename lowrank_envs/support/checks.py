"""Checks of input. Each returns the value in its working type or raises a ValueError that names the cause."""

import math
import numbers
import os
import sys
from collections.abc import Collection, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

DEFAULT_MEMORY_LIMIT_GB = 4.0
LARGEST_REWARD = 1e60
_INT64 = np.dtype(np.int64)
_FLOAT64 = np.dtype(np.float64)


def indices(values: ArrayLike, size: int, name: str) -> Ints:
    """Whole numbers in ``[0, size)`` as int64, in the shape given."""
    array = np.asarray(values)
    if array is not values and np.ma.is_masked(values):
        raise ValueError(f"{name} must have no masked values")
    if array.dtype is not _INT64:
        if array.dtype.kind not in "iuf":
            raise ValueError(f"{name} must be whole numbers, not values of type {array.dtype}")
        if array.dtype.kind == "f":
            _refuse(array, array != np.floor(array), f"{name} must be whole numbers")
    if array.size == 1:
        valid = 0 <= array.item() < size
    elif array.dtype is _INT64:  # negative numbers are huge when read as unsigned: one pass, not two
        valid = array.size == 0 or int(array.view(np.uint64).max()) < size
    else:
        valid = array.size == 0 or (array.min().item() >= 0 and array.max().item() < size)
    if not valid:
        wide = array.astype(np.float64)
        _refuse(array, (wide < 0) | (wide >= size), f"{name} must be in the range 0 to {size - 1}")
    return array if array.dtype is _INT64 else array.astype(np.int64)


def index(value: Any, size: int, name: str) -> int:
    """One whole number in ``[0, size)``, given as an int, a NumPy integer or an array of one item."""
    if (type(value) is int or type(value) is np.int64) and 0 <= (plain := int(value)) < size:
        return plain
    array = indices(value, size, name)
    if array.size != 1:
        raise ValueError(f"{name} must be one whole number, not {array.size} of them")
    return array.item()


def finite(values: ArrayLike, name: str) -> Floats:
    """Finite numbers as float64, in the shape given."""
    array = floats(values, name)
    if not (math.isfinite(array.item()) if array.size == 1 else np.isfinite(array).all()):
        _refuse(array, ~np.isfinite(array), f"{name} must be finite, with no NaN or infinity")
    return array


def rewards(values: ArrayLike, name: str = "rewards") -> Floats:
    """Finite numbers that are small enough for sums of their squares to stay finite."""
    array = floats(values, name)
    if array.size == 1:
        valid = abs(array.item()) <= LARGEST_REWARD
    else:
        valid = array.size == 0 or -LARGEST_REWARD <= array.min() <= array.max() <= LARGEST_REWARD
    if not valid:
        too_large = np.abs(finite(array, name)) > LARGEST_REWARD
        _refuse(array, too_large, f"{name} must be at most {LARGEST_REWARD:g} in size")
    return array


def floats(values: ArrayLike, name: str) -> Floats:
    """Real numbers as float64, in the shape given; NaN and infinity pass, and missing values become NaN."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        if array is not values and np.ma.is_masked(values):
            array = np.where(np.ma.asarray(values).mask, np.nan, array)
        if array.dtype == object and "pandas" in sys.modules:
            array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
        return array if array.dtype is _FLOAT64 else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def _refuse(array: NDArray[Any], bad: Any, rule: str) -> None:
    if np.any(bad):
        first = np.flatnonzero(bad)[0]
        position = ", ".join(str(axis) for axis in np.unravel_index(first, array.shape))
        where = f" at position {position}" if array.size > 1 else ""
        raise ValueError(f"{rule}, but got {array.flat[first]}{where}")


def same_length(**arrays: Sized) -> None:
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{len(array)} {name}" for name, array in arrays.items())
        raise ValueError(f"lengths must be equal, but got {lengths}")


def whole(value: Any, name: str, low: int = 0, high: float = math.inf) -> int:
    """A whole number in ``[low, high]``; ``1e5`` counts as one."""
    if not (_is_real(value) and low <= value <= high and value == int(value)):
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be a whole number {bounds}, but got {value!r}")
    return int(value)


def number(value: Any, name: str, low: float = 0.0, high: float = math.inf, *, strict: bool = False) -> float:
    """A finite number in ``[low, high]``, or in ``(low, high)`` if ``strict``."""
    if not (_is_real(value) and (low < value < high if strict else low <= value <= high)):
        bounds = f"above {low:g}" if strict else f"of at least {low:g}"
        if high < math.inf:
            bounds += f" and below {high:g}" if strict else f" and at most {high:g}"
        raise ValueError(f"{name} must be a finite number {bounds}, but got {value!r}")
    return float(value)


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def one_of(value: Any, name: str, options: Collection[str]) -> str:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"unknown {name} {value!r}: choose from {', '.join(options)}")
    return value


def matrix_shape(shape: Any) -> tuple[int, int]:
    if np.shape(shape) != (2,):
        raise ValueError(f"shape must be a pair (rows, columns), but got {shape!r}")
    return whole(shape[0], "the number of rows", 1), whole(shape[1], "the number of columns", 1)


def matrix_rank(rank: Any, shape: tuple[int, int]) -> int:
    return whole(rank, f"the rank of a {shape[0]} x {shape[1]} matrix", 1, min(shape))


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse a job that needs more than the limit, which ``LOWRANK_MEMORY_GB`` changes."""
    limit = float(os.environ.get("LOWRANK_MEMORY_GB", DEFAULT_MEMORY_LIMIT_GB))
    if n_bytes > limit * 1e9:
        raise ValueError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB of memory, above the limit of {limit:g} GB "
            "(the environment variable LOWRANK_MEMORY_GB sets it)"
        )

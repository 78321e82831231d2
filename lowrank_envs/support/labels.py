"""The one rule for labels and ids, for files, data frames and campaigns alike.

- Equal values are one label, and so are 1 and 1.0.
- Labels with the same ``spelling``, such as ``DMF`` and ``dmf``, are probably one label typed twice. They are
  never merged. A file or a campaign refuses them unless the user declares both; ``encode`` warns.
- Labels that hardly repeat are the ids of lines, from which nothing can be learned: ``refuse_ids``.
"""

import numbers
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import checks
from .checks import Bools, Ints

Labels = tuple[Any, ...] | None

MISSING = -1  # the code of a missing value, or of an unknown label, where the caller allows one
SMALLEST_ID = 1000  # numbers that stay below this are positions: their unused places cost next to nothing
SPARSEST_POSITIONS = 10  # larger ones are ids if fewer than one in so many positions up to them is used
THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # its mark may be a decimal point, or part thousands
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})([.,]\d+([eE][-+]\d+)?)?")


def spelling(label: Any) -> str | float:
    """What the spellings of one label share: a number's value, or text without case, spacing or a full stop.

    ``"90"``, ``"90.0"`` and ``90`` share one. ``"007"`` is no number, and ``"1.000"`` may be a thousand.
    """
    if isinstance(label, float):
        return float(label)
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    if _PLAIN_NUMBER.fullmatch(text):
        value = float(text.replace(",", "."))
        if not (value.is_integer() and THOUSANDS.fullmatch(text)):
            return value
    if text[-2:-1].isalpha():
        return text.removesuffix(".")
    return text


def second_spelling(labels: Iterable[Any], accepted: Iterable[Any] = ()) -> tuple[Any, Any] | None:
    """The first label that is spelled like an earlier or an ``accepted`` one, after that one."""
    first = {spelling(label): label for label in accepted}
    for label in labels:
        if (known := first.setdefault(spelling(label), label)) is not label:
            return known, label
    return None


def refuse_ids(name: str, lines: int, shape: tuple[int, int]) -> None:
    """Refuse a column with a new label on most lines, if its matrix would be too large to hold.

    Args:
        name: what the column is called in the refusal.
        lines: how many values it has.
        shape: its number of labels, and that of the matrix's other side.
    """
    if 2 * shape[0] > lines:
        ids = f"{name} looks like unique ids ({shape[0]:,} labels on {lines:,} lines)"
        checks.require_memory(8 * shape[0] * shape[1], f"{ids}: their {shape[0]:,} x {shape[1]:,} matrix")


def encode(
    *columns: Any, size: int | None, name: str, missing: bool = False, spare: bool = False
) -> tuple[list[Ints], int, Labels]:
    """Codes for columns that share one set of values.

    Numbers are positions, unless no size is given and they are large and far apart: then they are ids, coded
    in rising order. Text, dates and the like are coded in order of appearance, and categoricals in theirs.

    Args:
        *columns: arrays, lists or Series.
        size: the number of values, if it is known.
        name: what the columns are called in a refusal.
        missing: whether NaN, None, ``pd.NA`` and masked values get the code ``MISSING``, or are refused.
        spare: whether ``size`` may exceed the number of labels. The last codes then have none.

    Returns:
        The flat codes of each column, the number of values, and their labels, or None for positions.
    """
    present, absent = zip(*(_read(column, name, missing) for column in columns), strict=True)
    declared = [level for column in columns for level in _categories(column)]
    labels = None
    if declared or any(values.dtype == object and len(values) for values in present):
        import pandas as pd

        parts = [np.fromiter(declared, object), *(values.astype(object) for values in present)]
        joined, distinct = pd.factorize(np.concatenate(parts))
        codes = np.split(joined.astype(np.int64), np.cumsum(list(map(len, parts))))[1:-1]
        labels = tuple(distinct)
        if not declared and (pair := second_spelling(labels)):
            advice = "spell them alike, or pass a pandas Categorical if they differ"
            warnings.warn(f"{name} have both {pair[0]!r} and {pair[1]!r}: {advice}", stacklevel=3)
        if size is not None and (size < len(labels) or (size > len(labels) and not spare)):
            raise ValueError(f"{name} have {len(labels)} distinct labels, but the size given is {size}")
    elif not size and (ids := _ids(present)) is not None:
        codes = [np.searchsorted(ids, values) for values in present]
        labels = tuple(map(int, ids.tolist()))
    else:
        codes = [checks.indices(values, size or 2**62, name) for values in present]
    size = size or len(labels or ()) or 1 + max(int(found.max(initial=0)) for found in codes)
    for place, gaps in enumerate(absent):
        if gaps.any():
            full = np.full(len(gaps), MISSING)
            full[~gaps] = codes[place]
            codes[place] = full
    return codes, size, labels


def lookup(values: Any, labels: Labels, size: int, name: str, unknown: bool = False) -> Ints:
    """The codes of labels, or of positions. Where labels are numbers, numbers are labels.

    Args:
        values: one value, or an array of any shape.
        labels: from ``encode``.
        size: the number of codes.
        name: what the values are called in a refusal.
        unknown: whether a label that was never seen gets the code ``MISSING``, or is refused.

    Returns:
        The codes, in the shape given.
    """
    present, _ = _read(values, name, missing=False)
    are_labels = present.dtype == object or _categories(values)
    if labels is None or not (are_labels or isinstance(labels[0], numbers.Real)):
        return checks.indices(present.reshape(np.shape(values)), size, name)
    import pandas as pd

    codes = pd.Index(labels, tupleize_cols=False).get_indexer(pd.Index(present, tupleize_cols=False))
    if (codes < 0).any() and not unknown:
        raise ValueError(f"{name} have the unknown label {present.item(codes.argmin())!r}")
    return codes.astype(np.int64).reshape(np.shape(values))


def _categories(column: Any) -> list[Any]:
    return list(getattr(getattr(column, "dtype", None), "categories", ()))


def _read(column: Any, name: str, missing: bool) -> tuple[NDArray[Any], Bools]:
    """The values that are present, flat, as numbers or else as objects; and where any are missing."""
    values = np.asarray(column).ravel()
    absent = np.ma.getmaskarray(column).ravel() if np.ma.isMaskedArray(column) else False
    # NumPy turns nullable integers into floats, which would merge large ids.
    is_nullable = values.dtype.kind == "f" and hasattr(getattr(column, "dtype", None), "na_value")
    if values.dtype.kind in "iuf" and not is_nullable:
        absent = absent | np.isnan(values)
        values = values[~absent] if absent.any() else values
    else:
        import pandas as pd

        # As objects, NumPy's own dates would be bare numbers, and a list's NaN among text would be "nan".
        values = np.asarray(pd.Index(values) if values.dtype.kind in "Mm" else column, dtype=object).ravel()
        absent = absent | pd.isna(values)
        values = values[~absent]
        if pd.api.types.infer_dtype(values) in ("integer", "floating"):
            values = np.array(values.tolist())
    if absent.any() and not missing:
        raise ValueError(f"{name} have {absent.sum()} missing value(s): NaN, None, NA or masked")
    return values, absent


def _ids(columns: Sequence[NDArray[Any]]) -> NDArray[Any] | None:
    """The distinct numbers, if they are whole, large and too far apart to be positions."""
    filled = [column for column in columns if len(column)]
    largest = max((column.max().item() for column in filled), default=0)
    if not SMALLEST_ID <= largest < np.inf:
        return None
    for stop in (int(largest), None):  # the first values nearly always tell positions, at far less cost
        distinct = np.unique(np.concatenate([column[:stop] for column in filled]))
        if SPARSEST_POSITIONS * len(distinct) > largest:
            return None
    return None if (distinct % 1).any() else distinct

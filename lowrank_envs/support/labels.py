"""Labelled columns, such as those of a data frame, as the whole numbers that estimators work on."""

from typing import Any

import numpy as np

from . import checks
from .checks import Ints

Labels = tuple[Any, ...] | None


def encode(*columns: Any, size: int | None, name: str) -> tuple[list[Ints], int, Labels]:
    """Codes for columns that share one set of values, the size of that set, and its labels.

    Numbers are codes already. Text and categoricals are labels, coded in order of appearance.
    """
    if not any(_is_labelled(column) for column in columns):
        codes = [checks.indices(column, 2**62 if size is None else size, name).ravel() for column in columns]
        return codes, size or 1 + max(int(code.max(initial=0)) for code in codes), None
    import pandas as pd

    arrays = [np.asarray(column, dtype=object).ravel() for column in columns]
    joined, labels = pd.factorize(np.concatenate(arrays))
    if (joined < 0).any():
        raise ValueError(f"{name} have {np.count_nonzero(joined < 0)} missing label(s)")
    if size is not None and size != len(labels):
        raise ValueError(f"{name} have {len(labels)} distinct labels, but the size given is {size}")
    ends = np.cumsum([len(array) for array in arrays])[:-1]
    return np.split(joined.astype(np.int64), ends), len(labels), tuple(labels)


def lookup(values: Any, labels: Labels, size: int, name: str) -> Ints:
    """The codes of labels, or of codes, in the shape given. Where labels are numbers, numbers are labels."""
    if labels is None or (isinstance(labels[0], str) and not _is_labelled(values)):
        return checks.indices(values, size, name)
    import pandas as pd

    array = np.asarray(values, dtype=object)
    codes = pd.Index(labels, dtype=object).get_indexer(pd.Index(array.ravel(), dtype=object))
    if (codes < 0).any():
        raise ValueError(f"{name} have the unknown label {array.flat[codes.argmin()]!r}")
    return codes.astype(np.int64).reshape(array.shape)


def _is_labelled(column: Any) -> bool:
    dtype = column.dtype if hasattr(column, "dtype") else np.asarray(column).dtype
    return dtype.kind in "OUST"

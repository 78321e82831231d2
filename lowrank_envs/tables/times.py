"""Columns of dates and times, and the order in which they put the lines of a trajectory."""

import re
import warnings

import numpy as np

from ..support.checks import Ints
from .grid import Grid

_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?)([ T,]+\d.*)?|\d\d?:\d\d.*")
_HINT = "or keep the file's order with --skip"


def date_columns(body: Grid) -> list[int]:
    """The columns that start and end with a date or a time of day, whatever they are called."""
    wordy = np.flatnonzero(body.rows(slice(1)).wordy().any(axis=0)).tolist()
    return [
        place
        for place in wordy
        if all(_DATE.fullmatch(body.texts[code]) for code in body.filled(place)[[0, -1]])
    ]


def order_in_time(column: Grid, name: str, episodes: Ints) -> Ints:
    """The lines, one episode after another and each in order of time."""
    column.refuse(np.isnan(column.values)[column.codes], f"is no time: fill it in, {_HINT} {name!r}")
    readings = _dates(column, name) if column.wordy().any() else [column.numbers()[:, 0]]
    orders = [_order(times, name, episodes) for times in readings]
    if not np.array_equal(orders[0], orders[-1]):
        raise ValueError(
            f"the order of {name!r} depends on whether the day or the month comes first: "
            f"write dates as 2026-03-30, {_HINT} {name!r}"
        )
    return orders[0]


def _dates(column: Grid, name: str) -> list[np.ndarray]:
    """The time of each line, in each way that all can be read: as ISO dates, or day or month first."""
    import pandas as pd

    used, inverse = np.unique(column.codes[:, 0], return_inverse=True)
    texts = [column.texts[code] for code in used]
    with warnings.catch_warnings(action="ignore"):
        readings = [pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)]
        if readings[0].hasnans:
            readings = [
                pd.to_datetime(texts, dayfirst=day, errors="coerce", utc=True) for day in (False, True)
            ]
    unread = min((reading.isna() for reading in readings), key=np.sum)
    column.refuse(
        np.asarray(unread)[inverse], f"is no date like the others: write it as 2026-03-30, {_HINT} {name!r}"
    )
    return [
        reading.tz_convert(None).to_numpy().view(np.int64)[inverse]
        for reading in readings
        if not reading.hasnans
    ]


def _order(times: np.ndarray, name: str, episodes: Ints) -> Ints:
    """Lines of equal time keep the file's order, forwards or backwards, if the file has one."""
    filed = np.argsort(episodes, kind="stable")
    joined = np.diff(episodes[filed]) == 0
    steps = np.diff(times[filed])[joined]
    if (steps >= 0).all():
        return filed
    if (steps <= 0).all():
        return len(times) - 1 - np.argsort(episodes[::-1], kind="stable")
    order = np.lexsort((times, episodes))
    if (np.diff(times[order])[joined] == 0).any():
        raise ValueError(
            f"{name!r} repeats and is out of order, as if there were several trajectories: "
            f"name the column that tells them apart with --columns episode=NAME, {_HINT} {name!r}"
        )
    return order

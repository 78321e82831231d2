"""Guesses about a matrix's labels and margins, checked against its numbers."""

import re
import warnings

import numpy as np

from ..support.checks import Floats
from . import roles
from .grid import BLANK, Grid, Labels

_MARGINS = {"total", "grandtotal", "sum", "all", "overall", "mean", "average", "avg", "median"}
_LAST_MARGINS = 3  # how many lines at the end may be margins, as in mean, deviation and count
_COINCIDENCE = 0.02  # a line is a margin if data would match the others' mean or sum less often than this
_OTHER_SCALE = 10  # labels are told from data if their typical sizes differ by this factor
_SORTED_LINES = 4  # data are rarely in rising order over so many lines


def check_labels(grid: Grid, values: Floats, labelled: bool) -> None:
    """Refuse numbers that were taken for labels but look like data, and the reverse."""
    first_row = grid.values[grid.codes[0]]
    seen = values[np.isfinite(values)]
    if not labelled:
        counts_up = len(first_row) > 2 and np.array_equal(first_row, np.arange(len(first_row)))
        if counts_up and (seen % 1).any():
            raise ValueError(
                "its first line, 0, 1, 2, ..., may be labels: say --labels columns or --labels none"
            )
        return
    if grid.codes[0, 0] == BLANK or not seen.size:
        return
    corner, *others = grid.row_text(0)
    first_col = grid.values[grid.codes[1:, 0]]
    numeric_row = not np.isinf(first_row[1:]).any()
    numeric_col = not np.isinf(first_col).any()
    if numeric_col and not numeric_row:
        is_id = roles.plain(corner) in ("id", "index", "row", "unnamed0") or re.search(
            r"(?i)[\W_]id$", corner
        )
        if _continues(corner, others) or not (is_id or _are_labels(first_col, seen, _SORTED_LINES)):
            raise ValueError(
                f"its first column, {corner!r}, could hold labels or data: "
                "say --labels both if they are labels, or --labels columns if they are data"
            )
    if numeric_row and not numeric_col and not _are_labels(first_row[1:], seen, 1):
        raise ValueError(
            f"its first line, {corner!r}, could hold labels or data: "
            "say --labels both if they are labels, or --labels rows if they are data"
        )


def _are_labels(edge: Floats, data: Floats, sorted_lines: int) -> bool:
    """Whether numbers are unlike the data: sorted, evenly spaced, round, or of another size."""
    if np.isnan(edge).any():
        return False
    steps = np.diff(edge)
    if (steps > 0).all() and len(edge) >= sorted_lines:
        return True
    if len(edge) > 1 and ((steps == 1).all() or (len(edge) > 2 and np.allclose(steps, steps[0]))):
        return True
    if any(not (edge % unit).any() and np.mean(data % unit > 0) > 0.5 for unit in (1, 5)):
        return True
    size = np.median(np.abs(edge))
    return bool(size > _OTHER_SCALE * np.abs(data).max() or _OTHER_SCALE * size < np.abs(data).min())


def _continues(label: str, others: list[str]) -> bool:
    """Whether a label belongs to one series with another, as ``c3`` with ``c2``, or ``C`` with ``B``."""

    def pattern(text: str) -> str:
        return re.sub(r"[-+.,\d]+|^[A-Za-z]$", "0", text)

    return pattern(label) in map(pattern, others[:1] + others[-1:])


def refuse_margins(
    body: Grid, values: Floats, rows: Labels | None, cols: Labels | None, trusted: bool
) -> None:
    """Refuse a row or column that is the sum or mean of the others. If ``trusted``, only by its label."""
    shared = set(rows or ()) & set(cols or ())
    for labels, table, codes, side in (
        (rows, values, body.codes, "row"),
        (cols, values.T, body.codes.T, "column"),
    ):
        size = len(labels or ())
        if labels is None or size < 3:
            continue
        for place in (*range(max(size - _LAST_MARGINS, 2), size), 0):
            label = labels[place]
            rest = slice(place) if place else slice(1, None)
            is_word = not label.startswith("=")  # a formula such as =SUM(A1) is only a label here
            said = (is_word and roles.plain(label) in _MARGINS) or (shared == {label} and place == size - 1)
            if not said and (trusted or _continues(label, list(labels[rest]))):
                continue
            if _is_margin(table[place], table[rest], _rounding(body, codes[place]), said):
                raise ValueError(
                    f"the {side} {label!r} holds totals or means of the others, and not data: delete it, "
                    f"or leave it out with --skip {label!r}"
                    + "; if it is data, say --labels both"
                    * (not said)
                )


def _rounding(body: Grid, codes: np.ndarray) -> float:
    """Half a unit of the last digit that a line shows."""
    decimals = (re.search(r"[.,](\d+)|$", body.texts[code]) for code in codes)
    return 0.5 * 10.0 ** -max(len(match[1] or "") if match else 0 for match in decimals)


def _is_margin(line: Floats, rest: Floats, rounding: float, said: bool) -> bool:
    known = np.isfinite(line) & np.isfinite(rest).any(axis=0)
    if not known.any():
        return False
    line = line[known]
    rest = rest[:, known]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        low = np.nanmin(rest, axis=0)
        high = np.nanmax(rest, axis=0)
        # A pivot table averages the raw results and not its cells, so its margin only lies among them.
        if said and ((low - rounding <= line) & (line <= high + rounding)).all():
            return True
        spread = np.maximum(high, line) - np.minimum(low, line)
        for margin, terms in ((np.nansum(rest, axis=0), len(rest) ** 0.5), (np.nanmean(rest, axis=0), 1)):
            slack = rounding * (1 + terms * bool((rest % 1).any())) + 1e-9 * np.abs(line)
            close = np.abs(margin - line) <= slack
            if (
                close.any()
                if said
                else close.all() and np.minimum(2 * slack / spread, 1).prod() < _COINCIDENCE
            ):
                return True
    return False

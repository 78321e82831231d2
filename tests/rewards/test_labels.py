import datetime

import numpy as np
import pandas as pd
import pytest

from lowrank_envs.support.labels import MISSING, encode, lookup, spelling

DAYS = pd.to_datetime(["2024-03-02", "2024-03-01", "2024-03-02"])


def coded(column, **settings):
    (codes,), size, labels = encode(column, **{"size": None, "name": "rows"} | settings)
    return codes.tolist(), size, labels


@pytest.mark.parametrize(
    "column",
    [
        [0, None, 2],
        [0, np.nan, 2],
        [0, pd.NA, 2],
        pd.Series([0, None, 2], dtype="Int64"),
        pd.array([0, None, 2], dtype="UInt8"),
        np.ma.array([0, 99, 2], mask=[0, 1, 0]),
    ],
)
def test_a_missing_number_is_refused_or_marked(column):
    assert coded(column, missing=True) == ([0, MISSING, 2], 3, None)
    with pytest.raises(ValueError, match="1 missing"):
        coded(column)


@pytest.mark.parametrize(
    "column",
    [
        ["a", np.nan, "b"],
        pd.Series(["a", pd.NA, "b"], dtype="string"),
        pd.Categorical(["a", None, "b"]),
        np.ma.array(["a", "z", "b"], mask=[0, 1, 0]),
    ],
)
def test_a_missing_label_is_no_label(column):
    assert coded(column, missing=True) == ([0, MISSING, 1], 2, ("a", "b"))


def test_a_categorical_keeps_its_levels_and_their_order():
    column = pd.Series(pd.Categorical([9, 5], categories=[5, 7, 9]))
    assert coded(column) == ([2, 0], 3, (5, 7, 9))


@pytest.mark.parametrize(
    "column",
    [DAYS, pd.Series(DAYS), DAYS.to_numpy("M8[ns]"), DAYS.to_numpy().astype("M8[D]"), list(DAYS), DAYS.date],
)
def test_dates_are_labels(column):
    codes, size, labels = coded(column)
    assert (codes, size) == ([0, 1, 0], 2)
    assert pd.Timestamp(labels[1]) == pd.Timestamp("2024-03-01")
    assert lookup(column, labels, 2, "rows").tolist() == codes
    assert lookup(column[1], labels, 2, "rows") == lookup(1, labels, 2, "rows") == 1


def test_a_date_is_found_in_any_spelling():
    labels = coded(DAYS)[2]
    for day in ("2024-03-01", np.datetime64("2024-03-01"), datetime.datetime(2024, 3, 1)):
        assert lookup(day, labels, 2, "rows") == 1


@pytest.mark.parametrize("first", [2019, 10**9, 2**62 + 1, 2**63 + 1])
def test_large_numbers_are_ids(first):
    codes, size, labels = coded([first + 1, first, first + 1])
    assert (codes, size, labels) == ([1, 0, 1], 2, (first, first + 1))
    assert lookup(first + 1, labels, 2, "rows") == 1
    assert lookup([0], labels, 2, "rows", unknown=True) == [MISSING]


def test_nullable_ids_stay_distinct():
    column = pd.Series([2**60, None, 2**60 + 1], dtype="Int64")
    assert coded(column, missing=True) == ([0, MISSING, 1], 2, (2**60, 2**60 + 1))


def test_positions_stay_positions():
    assert coded([999, 3])[1:] == (1000, None)
    assert coded(np.arange(0, 5001, 5).repeat(9))[1:] == (5001, None)
    assert coded([2019], size=3000)[1:] == (3000, None)


def test_the_spellings_of_one_label():
    for same in ([90, 90.0, "90", " 90.0", np.int64(90)], ["DMF", "dmf ", "Dmf."], [0.1, "0.10", "0,1"]):
        assert len(set(map(spelling, same))) == 1
    different = [7, "007", 1, "1.000", True, 2**62, 2**62 + 1, "a b", "ab"]
    assert len(set(map(spelling, different))) == len(different)


def test_two_spellings_stay_apart_with_a_warning_unless_both_are_declared():
    with pytest.warns(UserWarning, match="'DMF' and 'dmf'"):
        assert coded(["DMF", "dmf"])[1] == 2
    assert coded(pd.Categorical(["DMF", "dmf"]))[1] == 2

"""A guess about a matrix's shape is checked against its numbers."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from lowrank_envs.tables import Status, as_log, read_table

VALUES = [[58, 43, 17], [31, 22, 4]]


@pytest.mark.parametrize(
    "content",
    [
        '"a","b","c" / "p",58,43,17 / "q",31,22,4',
        '"a" "b" "c" / "p 1" 58 43 17 / "q 1" 31 22 4',
        "a\tb\tc / 1\t58\t43\t17 / 2\t31\t22\t4",
        "5.8e+01 4.3e+01 1.7e+01 / 3.1e+01 2.2e+01 4.0e+00",
        "  58  43  17 /   31  22   4",
        "# my yields / 58 43 17 / 31 22 4",
        "metal a b c / p 58 43 17 / q 31 22 4",
        "metal | a | b | c / p | 58 | 43 | 17 / q | 31 | 22 | 4",
        "metal;a;b;c / p;58,0 %;43 %;17 % / q;31%;22%;4%",
        ",metal,a,b,c / 0,p,58,43,17 / 1,q,31,22,4",
        "heat,a,b,c / 20,58,43,17 / 80,31,22,4",
        "year,a,b,c / 2021,58,43,17 / 2019,31,22,4",
        "metal,80,40,20 / p,58,43,17 / q,31,22,4",
    ],
)
def test_the_forms_that_programs_write(content, read):
    assert_array_equal(read(content).values, VALUES)


def test_names_with_spaces_are_still_one_column(read):
    assert read("Room 9 / Room 1 / Room 2 / Room 9").labels == ("Room 1", "Room 2", "Room 9")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c / 58,43,17 / 31,22,4", "'a'.*--labels columns"),
        ("a,b,c / 31,22,4 / 58,43,17", "--labels columns"),
        ("V1,V2,V3 / 1,22,4 / 2,43,17", "--labels columns"),
        ("p,58,43,17 / q,31,22,4", "--labels rows"),
        ("0,1,2 / 0.58,0.43,0.17 / 0.31,0.22,0.04", "--labels columns"),
        ("x,a,b,c / p,58,43,17 / q,31,22,4 / Gesamt,89,65,21", "row 'Gesamt'"),
        ("x,a,b,c / 合計,89,65,21 / p,58,43,17 / q,31,22,4", "row '合計'"),
        ("x,a,b,c,Moyenne / p,58,43,17,39.3 / q,31,22,4,19.0", "column 'Moyenne'"),
        ("x,a,b,c,Mittel,SD / p,58,43,17,39.33,20.7 / q,31,22,4,19,13.7", "column 'Mittel'"),
        ("x,a,b,Alle / p,58,43,52 / q,31,22,24 / Alle,41,30,37", "'Alle'"),
        ("x;a;b / p;2.480;975 / q;860;1.130", "'2.480' is ambiguous"),
        ("x;a;b / p;2,480;975 / q;860;1,130", "'2,480' is ambiguous"),
        ("x,a,b / p,58%,0.43", "'0.43' is ambiguous"),
    ],
)
def test_a_guess_that_the_numbers_deny_is_refused(content, message, read):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_margins_can_be_skipped_and_data_are_not_taken_for_them(read):
    pivot = "x,a,b,c,All / p,58,43,17,118 / q,31,22,4,57 / All,89,65,21,175"
    assert_array_equal(read(pivot, skip="All").values, VALUES)
    assert read("x,c1,c2,c3 / r1,10,20,30 / r2,20,40,60 / r3,30,60,90").values.shape == (3, 3)
    assert read("x,a,b / p,1.125,2 / q,3,2.375").values.max() == 3
    rng = np.random.default_rng(0)
    for high in [2, 6, 100] * 20:
        frame = pd.DataFrame(
            rng.integers(high, size=(3, 4)), ["Pd", "Ni", "Cu"], ["DMF", "THF", "oil", "water"]
        )
        assert_array_equal(read(frame.to_csv()).values, frame)


def test_rounded_means_of_large_numbers_are_a_margin(read):
    rng = np.random.default_rng(0)
    for _ in range(10):
        frame = pd.DataFrame(rng.uniform(0, 1e5, (3, 8)), ["Pd", "Ni", "Cu"]).add_prefix("site ")
        frame.loc["Mittel"] = frame.mean()
        with pytest.raises(ValueError, match="row 'Mittel'"):
            read(frame.to_csv(float_format="%.2f"))


def test_a_matrix_marks_failed_and_pending_cells(read):
    log = as_log(read(",a,b / p,1,failed / q,pending,"))
    assert log.status.tolist() == [Status.RESULT, Status.FAILED, Status.PENDING]


def test_workbooks_are_refused_for_the_real_cause(tmp_path):
    path = tmp_path / "book.xlsx"
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet("Yields")
    for line in (["Week 3"], ["row", "col", "reward"], ["Pd", "DMF", 61], ["Pd", "THF", 40]):
        sheet.append(line)
    sheet.merge_cells("A1:C1")
    book.save(path)
    assert (
        read_table(path, sheet="yields").rewards.tolist()
        == read_table(path, sheet=2).rewards.tolist()
        == [61, 40]
    )
    for options, message in (({}, "--sheet chooses 'Yields'"), ({"sheet": "Data"}, "no sheet 'Data'")):
        with pytest.raises(ValueError, match=message):
            read_table(path, **options)
    sheet.merge_cells("A3:A4")
    book.save(path)
    with pytest.raises(ValueError, match="A3:A4 are merged"):
        read_table(path, sheet=2)
    sheet["C4"] = "=C3/2"
    book.save(path)
    with pytest.raises(ValueError, match="formula in cell C4 has no stored value"):
        read_table(path, sheet=2)

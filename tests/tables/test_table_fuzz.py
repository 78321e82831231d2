"""Any bytes give a table or a ValueError, and any table that can be written is read back."""

import csv
import gzip
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lowrank_envs.tables import KINDS, read_table

PIECES = [
    *',,,;\t\n\n\n\r" .-07aé',
    "row",
    "col",
    "reward",
    "state",
    "from",
    "to",
    "NA",
    "1e999",
    "1,5",
    "\0",
]
LABELS = st.text("abNA07 é東,;'\"=$[]|", min_size=1, max_size=6).filter(
    lambda t: t == t.strip() and t[0] != "'"
)


def seeds():
    book, sheet, array = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append([1, 2])
    book.save(sheet)
    np.save(array, np.eye(3))
    log = b"state,action,reward,next_state,done\na,x,1,b,0\nb,y,2,a,1\n"
    return {
        "a.csv": log,
        "a.csv.gz": gzip.compress(log, mtime=0),
        "a.xlsx": sheet.getvalue(),
        "a.npy": array.getvalue(),
    }


def outcome(path, **options):
    try:
        table = read_table(path, **options)
    except ValueError as error:
        assert str(error).startswith(f"{path}: ")
        assert type(error.__context__) is ValueError
        return "refused"
    assert not np.isinf(getattr(table, "values", getattr(table, "rewards", 0))).any()
    return type(table).__name__


def test_random_text(tmp_path):
    rng, path, seen = np.random.default_rng(0), tmp_path / "fuzz.csv", set()
    for trial in range(600):
        head = rng.choice(["", "", "row,col,reward\na,b,1\n", "from,to\na,b\n", "1,2\n"])
        path.write_bytes((head + "".join(rng.choice(PIECES, rng.integers(12)))).encode())
        seen.add(outcome(path, kind=KINDS[trial % 10] if trial % 10 < len(KINDS) else None))
    assert seen >= {"refused", "Matrix", "RewardLog", "Pairs"}


@pytest.mark.parametrize(("name", "content"), seeds().items(), ids=seeds())
def test_damaged_files(name, content, tmp_path):
    rng, path, seen = np.random.default_rng(0), tmp_path / name, set()
    for trial in range(60):
        damaged = bytearray(content[: rng.integers(1, len(content))] if trial % 2 else content)
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        path.write_bytes(damaged)
        seen.add(outcome(path))
    assert "refused" in seen


@settings(max_examples=60)
@given(
    st.lists(LABELS, min_size=2, max_size=4, unique=True),
    st.lists(LABELS, min_size=2, max_size=4, unique=True),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_labelled_matrix_is_read_back(tmp_path_factory, rows, cols, mark, encoding):
    values = np.random.default_rng(0).normal(size=(len(rows), len(cols)))
    path = tmp_path_factory.getbasetemp() / "matrix.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        lines = [[label, *line] for label, line in zip(rows, values.tolist(), strict=True)]
        csv.writer(file, delimiter=mark).writerows([["", *cols], *lines])
    matrix = read_table(path)
    assert (matrix.row_labels, matrix.col_labels) == (tuple(rows), tuple(cols))
    assert (matrix.values == values).all()

"""Adding lines to the user's own file loses nothing in it."""

import gzip
import zipfile

import openpyxl
import pytest
from openpyxl.worksheet.table import Table

from lowrank_envs.tables import Status, add_lines, read_log, write

RUNS = [
    {"metal": "Ni", "heat": "0,5", "yield": "pending"},
    {"metal": "=Cu", "heat": "80", "yield": "pending"},
]
BEFORE = 'Étude 3\r\n\r\nmetal;heat;yield;notes\r\nPd; 80 ;61,5;"two\nlines"\r\nNi;0,5;;soon\r\nPd;0,5;7;'
AFTER = BEFORE.replace(";;soon", ";pending;soon") + "\r\n'=Cu;80;pending;\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_keeps_its_form(encoding, read, tmp_path):
    add_lines(read(BEFORE.encode(encoding), reader=read_log), RUNS)
    assert (tmp_path / "table.csv").read_bytes() == AFTER.encode(encoding)


def test_a_zipped_file_and_a_skipped_column(read, tmp_path):
    log = read(gzip.compress(BEFORE.encode()), "log.csv.gz", read_log, skip="notes")
    add_lines(log, RUNS)
    assert gzip.decompress((tmp_path / "log.csv.gz").read_bytes()) == AFTER.encode()
    with pytest.raises(ValueError, match="changed since it was read"):
        add_lines(log, RUNS)


@pytest.mark.parametrize(
    "content",
    [
        "metal,solvent / Pd,DMF / Ni,THF / Cu,",
        ",metal,solvent,result / 0,Pd,DMF,1 / 1,Ni,THF,2 / 2,Cu,THF,3",
        '"metal","solvent","result" / "1","Pd","DMF",1 / "2","Ni","THF",2 / "3","Cu","THF",3',
        "Pd,DMF,1 / Pd,THF,2 / Ni,THF,2 / Cu,THF,3",
        "metal,DMF,THF / Pd,1, / Ni,,2 / Cu,,3",
        '"DMF","THF" / "Pd",1,NA / "Ni",NA,2 / "Cu",NA,3',
    ],
)
def test_any_sheet_is_read_again_with_its_pending_run(content, read, tmp_path):
    before = read(content, reader=read_log)
    run = dict(zip(before.names, ("Cu", "DMF"), strict=True))
    add_lines(before, [run | {before.reward_name: "pending", "estimate": 1.5, "low": 1.0, "high": 2.0}])
    after = read_log(tmp_path / "table.csv")
    (pending,) = after.entries[after.status == Status.PENDING]
    assert (after.names, after.levels) == (before.names, before.levels)
    assert [levels[code] for levels, code in zip(after.levels, pending, strict=True)] == ["Cu", "DMF"]
    assert sum(after.status == Status.RESULT) == sum(before.status == Status.RESULT)


def test_a_workbook_keeps_its_other_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    book = openpyxl.Workbook()
    for line in (["metal", "heat", "yield"], ["Pd", 80, 61], ["Pd", 20, 7]):
        book.active.append(line)
    book.create_sheet("Ideas").append(["try copper"])
    book.save(path)
    add_lines(read_log(path), RUNS[1:])
    book = openpyxl.load_workbook(path)
    assert [(cell.value, cell.data_type) for cell in book.active[4]] == [
        ("=Cu", "s"),
        (80, "n"),
        ("pending", "s"),
    ]
    assert book["Ideas"]["A1"].value == "try copper"


@pytest.mark.parametrize("extra", ["formula", "table", "xl/connections.xml", "customXml/item1.xml"])
def test_a_workbook_that_would_lose_anything_is_refused(extra, tmp_path):
    path = tmp_path / "book.xlsx"
    book = openpyxl.Workbook()
    for line in (["metal", "heat", "yield"], ["Pd", 80, 61], ["Pd", 20, 7]):
        book.active.append(line)
    book.create_sheet("Ideas")["A1"] = "=1+1" if extra == "formula" else 2
    if extra == "table":
        book.active.add_table(Table(displayName="runs", ref="A1:C3"))
    book.save(path)
    if extra.endswith(".xml"):
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(extra, "<part/>")
    saved = path.read_bytes()
    with pytest.raises(ValueError, match=r"would lose.*--out"):
        add_lines(read_log(path), RUNS)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"book.xlsx": saved}


def test_a_filled_cell_of_an_untried_line_stays(read, tmp_path):
    log = read("metal,heat,yield,estimate,low,high / Ni,80,61,,, / Ni,20,NA,7777,,", reader=read_log)
    add_lines(log, [{"metal": "Ni", "heat": "20", "yield": "pending", "estimate": 1.5, "low": 1.0}])
    assert (tmp_path / "table.csv").read_text().splitlines()[-1] == "Ni,20,pending,7777,1,"


def test_a_new_column_leaves_quotes_and_spaces_alone(read, tmp_path):
    log = read('metal,heat,yield / "Pd", 80,61 / Pd,"20",7', reader=read_log)
    add_lines(log, [{"metal": "Ni", "heat": "20", "yield": "pending", "low": 1.0}])
    assert (tmp_path / "table.csv").read_text().splitlines()[1:3] == ['"Pd", 80,61,', 'Pd,"20",7,']


def test_a_second_writer_is_refused_while_the_first_is_at_work(read, tmp_path, monkeypatch):
    log = read(BEFORE.encode(), reader=read_log)
    edited = write._edited_text

    def interrupted(*arguments):
        monkeypatch.undo()
        with pytest.raises(ValueError, match="another run"):
            add_lines(log, RUNS[:1])
        return edited(*arguments)

    monkeypatch.setattr(write, "_edited_text", interrupted)
    add_lines(log, RUNS)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [AFTER.encode()]

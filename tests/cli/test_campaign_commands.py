"""suggest and estimate on any number of factors, from a list of levels to the picture."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from lowrank_agents.analysis.entries import campaign_of

NAMES = ["ligand", "base", "heat"]
LEVELS = "ligand,base,heat\nA,KOAc,90\nB,=CsF,105\nC,,120\nD,,\nE,,\nF,,\n"


def run(table):
    return (
        10 * (table["ligand"].map(ord) - 64)
        + 8 * (table["base"] == "KOAc")
        + table["heat"].astype(float) / 10
    )


@pytest.fixture
def log(tmp_path):
    """100 of 150 combinations, with a little noise."""
    rng = np.random.default_rng(0)
    levels = [list("ABCDEFGHIJ"), ["KOAc", "CsF", "DBU"], [60, 75, 90, 105, 120]]
    table = pd.MultiIndex.from_product(levels, names=NAMES).to_frame().sample(100, random_state=rng)
    table["yield"] = run(table) + rng.normal(0, 1, 100)
    table.to_csv(tmp_path / "log.csv", index=False)
    return table.reset_index(drop=True)


@pytest.mark.parametrize(
    ("start", "again"),
    [
        ("levels.csv --out sheet.csv", "sheet.csv --out sheet.csv"),
        ("sheet.csv --append", "sheet.csv --append"),
    ],
)
def test_a_whole_campaign_lives_in_one_sheet(start, again, lowrank, tmp_path):
    path = tmp_path / "sheet.csv"
    (tmp_path / start.split()[0]).write_text(LEVELS)
    assert lowrank(f"suggest {start} --count 4")[0] == 0
    asked = []
    for words in (["failed"], ["n.d."], [], []):
        assert lowrank(f"suggest {again} --count 5")[0] == 0
        sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
        waiting = sheet[sheet["result"] == "pending"]
        asked += waiting[NAMES].itertuples(False, None)
        sheet.loc[waiting.index, "result"] = [*words, *run(waiting).astype(str)[len(words) :]]
        sheet.to_csv(path, index=False)
    assert len(set(asked)) == len(asked) == 24
    assert ("F", "KOAc", "120") in asked
    assert "'=CsF" in set(sheet["base"])
    assert "Only 12 entries are untried" in lowrank(f"suggest {again} --count 20")[1]
    before = path.read_bytes()
    assert "has been tried or is pending" in lowrank(f"suggest {again}")[1]
    assert path.read_bytes() == before


def test_a_blank_is_untried_but_a_failed_run_is_not(lowrank, tmp_path):
    (tmp_path / "log.csv").write_text(
        "metal,solvent,yield\nPd,THF,6\nPd,DMF,4\nNi,THF,failed\nNi,DMF,n.d.\nCu,DMF,2\nCu,THF,NA\n"
    )
    assert lowrank("suggest log.csv --out next.csv")[0] == 0
    assert pd.read_csv(tmp_path / "next.csv").iloc[:, :3].to_numpy().tolist() == [["Cu", "THF", 0]]


def test_suggest_estimate_and_python_give_the_same_figures(lowrank, log, tmp_path):
    assert lowrank("suggest log.csv --where base=DBU --where base=CsF --minimise --out next.csv")[0] == 0
    code, printed = lowrank("estimate log.csv --minimise --out out")
    batch = pd.read_csv(tmp_path / "next.csv")
    table = pd.read_csv(tmp_path / "out" / "estimate.csv")
    assert (code, len(table), table["results"].sum(), table["ligand"][0]) == (0, 150, 100, "A")
    assert table["estimate"].to_numpy() == pytest.approx(run(table).to_numpy(), abs=3)
    assert "KOAc" not in set(batch["base"])
    assert batch["estimate"].is_monotonic_increasing
    in_python = campaign_of(tmp_path / "log.csv").predict(batch.astype(str))
    for other in (batch[NAMES].merge(table), in_python):
        assert other["high"].to_numpy() == pytest.approx(batch["high"].to_numpy(), rel=1e-5)
    for text in ("The lowest estimates", "the strongest interaction", "Additive fit"):
        assert text in printed
    assert "suspect" not in printed
    weights = campaign_of(tmp_path / "log.csv").surface.weights
    assert [name in printed.splitlines()[2] for name in (*weights, "(rank")] == [True] * len(weights) + [
        "low rank" in weights
    ]
    assert (tmp_path / "out" / "estimate.png").stat().st_size


def test_the_suspect_line_is_named(lowrank, log, tmp_path):
    log.loc[40, "yield"] *= 10
    log.loc[3, "yield"] = np.nan
    log.to_csv(tmp_path / "log.csv", index=False)
    printed = lowrank("suggest log.csv")[1]
    assert printed.count("suspect") == printed.count("Line 42 looks suspect") == 1


def test_features_rank_a_ligand_never_tried_and_bounds_hold(lowrank, log, tmp_path):
    with (tmp_path / "log.csv").open("a") as file:
        file.write("poor,,,\nrich,,,\n")
    sizes = {"rich": 11, "poor": 0} | {level: ord(level) - 64 for level in "ABCDEFGHIJ"}
    pd.Series(sizes, name="size").rename_axis("Ligand").to_csv(tmp_path / "ligands.csv")
    assert lowrank("suggest log.csv --features ligands.csv --bounds 0,120 --count 1 --out next.csv")[0] == 0
    batch = pd.read_csv(tmp_path / "next.csv")
    assert (batch["ligand"].item(), batch["high"].item()) == ("rich", 120)


def test_blocks_stay_blank_in_a_sheet_unless_they_are_given(lowrank, log, tmp_path):
    for where in ("", "--where base=DBU"):
        assert lowrank(f"suggest log.csv --blocks base --repeats --count 2 --append {where}")[0] == 0
    sheet = pd.read_csv(tmp_path / "log.csv", keep_default_na=False)[100:]
    assert sheet["base"].tolist() == ["", "", "DBU", "DBU"]
    assert not sheet.duplicated(["ligand", "heat"]).any()
    assert "line 102 needs a label for 'base'" in lowrank("suggest log.csv")[1]
    assert lowrank("estimate log.csv --blocks base,heat --out out")[0] == 0
    table = pd.read_csv(tmp_path / "out" / "estimate.csv")
    assert list(table.columns) == ["ligand", "results", "estimate", "low", "high"]
    assert table["estimate"].to_numpy() == pytest.approx(np.arange(100, 0, -10) + 8 / 3 + 9, abs=1.5)


def test_a_log_in_which_two_factors_vary_gives_a_matrix(lowrank, log, tmp_path):
    log[log["base"] == "CsF"][:15].to_csv(tmp_path / "log.csv", index=False)
    assert "spectral" in lowrank("estimate log.csv --method spectral --out out")[1]
    assert list(pd.read_csv(tmp_path / "out" / "estimate.csv").columns[1:]) == ["75", "90", "105", "120"]


def test_a_column_of_the_users_own_estimates_is_left_alone(lowrank, log, tmp_path):
    log[:10].assign(estimate=500).to_csv(tmp_path / "log.csv", index=False)
    assert lowrank("suggest log.csv --append --count 2")[0] == 0
    sheet = pd.read_csv(tmp_path / "log.csv")
    assert list(sheet.columns) == [*log.columns, "estimate"]
    assert sheet["estimate"].fillna(0).tolist() == [500] * 10 + [0, 0]


def test_measured_settings_in_a_sheet_count_as_its_levels(tmp_path):
    runs = "A,KOAc,89.6,5\nB,KOAc,121,7\nC,KOAc,104.8,6\n"
    (tmp_path / "sheet.csv").write_text("ligand,base,heat,yield\nA,,90,\nB,,105,\nC,KOAc,120,\n" + runs)
    campaign = campaign_of(tmp_path / "sheet.csv")
    assert campaign.results["heat"].tolist() == ["90", "120", "105"]
    assert len(campaign.ask(99)) == 6


CODED = [(f"T{3 * seed + gap}", f"s{seed}", f"g{gap}") for seed in range(2) for gap in range(3)]


@pytest.mark.parametrize(
    ("lines", "size"),
    [
        (CODED * 3, 6),  # a code for each pair of levels
        ([(*run, block) for run in CODED for block in "xyz"][1:], 18),
        (
            [(f"l{a}", f"n{a}", f"b{b}", f"k{b}") for a in range(5) for b in range(4) if a != b],
            20,
        ),  # two names
        (CODED, 36),  # a start, which has had no chance to cross them
        (
            [(f"r{a}", f"c{b}", f"t{(a + b) % 4}") for a in range(4) for b in range(4)] * 2,
            64,
        ),  # a Latin square
    ],
)
def test_columns_are_crossed_unless_one_fixes_another(lines, size, tmp_path):
    table = pd.DataFrame(lines).add_prefix("factor ")
    table.assign(result=np.sin(np.arange(len(lines)))).to_csv(tmp_path / "log.csv", index=False)
    assert len(campaign_of(tmp_path / "log.csv").best(999)) == size


def test_suggest_loads_no_compiler_and_no_plots(log, tmp_path):
    code = (
        "import sys; from lowrank_agents.cli.app import app;"
        "app(['suggest', 'log.csv'], standalone_mode=False);"
        "sys.exit(bool({'numba', 'matplotlib', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True).returncode == 0

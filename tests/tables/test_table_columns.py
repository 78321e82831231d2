"""A column that could change the answer is used, refused by name, or skipped because the user said so."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowrank_envs.tables import FactorLog, RewardLog, Status, as_log, read_features, read_log, read_matrix

STEPS = "state,action,reward,next_state"


def moves(pairs):
    return [pairs.labels[s] + pairs.labels[t] for s, t in zip(pairs.states, pairs.next_states, strict=True)]


@pytest.mark.parametrize(
    ("flags", "cells", "ended"),
    [
        ("dones", ("1", "0"), [True, False]),
        ("Is Terminal", ("no", "yes"), [False, True]),
        ("done,truncated", ("1,1", "1,0"), [False, True]),
        ("TimeLimit.truncated,Dones", ("True,True", "False,True"), [False, True]),
        ("terminated,truncated", ("1,1", "0,1"), [True, False]),
        ("terminated,done,episode,t", ("0,1,0,5", "1,1,1,0"), [False, True]),
    ],
)
def test_an_end_is_read_and_a_time_limit_is_none(flags, cells, ended, read):
    steps = read(f"{STEPS},{flags} / a,x,1,b,{cells[0]} / b,x,2,a,{cells[1]}")
    assert steps.terminated.tolist() == ended


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (f"{STEPS},fertig / a,x,1,b,0 / b,x,2,a,1", "fertig"),
        (f"{STEPS},fini / a,x,1,b,1 / b,x,2,a,1", "fini"),
        (f"{STEPS},done,Zeitlimit / a,x,1,b,1,1 / b,x,2,a,1,0", "Zeitlimit"),
        ("from,to,Anzahl / a,a,9 / a,b,1", "Anzahl"),
        ("Kunde,state / k,a / l,b / k,b / l,a", "Kunde"),
        ("Schritt,state / 3,a / 2,b / 1,a", "Schritt"),
        ("row,col,reward,operator / a,x,1,Kim / b,x,2, / b,y,3,Kim", "operator"),
        ("row,col,reward,purity / a,x,1,0.91 / b,x,2,0.85 / b,y,3,0.7", "purity"),
        (
            "row,col,reward,Tag / a,x,1,2026-01-02 / b,x,2,2026-01-02 / a,y,3,2026-01-03 / b,y,3,2026-01-03",
            "Tag",
        ),
        ("row,col,N,reward / a,x,50,1 / a,x,100,2", "N"),
        ("metal,DMF,THF,oil,Notiz / Pd,61,40,12,gut / Ni,30,21,6,", "Notiz"),
        ("metal,maker,DMF,THF / Pd,first,61,40 / Ni,second,30,21", "maker"),
    ],
)
def test_an_unknown_column_is_refused_by_name_until_it_is_skipped(content, name, read):
    with pytest.raises(ValueError, match=f"'{name}'.*--skip"):
        read(content)
    assert read(content, skip=[name]) is not None


def test_naming_the_columns_skips_the_others(read):
    content = "row,col,heat,reward / a,x,20,1 / a,x,80,3"
    log = read(content, columns={"row": "row", "col": "col"})
    assert (log.shape, log.notes) == ((1, 1), ("Columns not used: 'heat'.",))
    assert as_log(read(content, columns={"factor": ["heat", 1]})).names == ("heat", "row")
    assert moves(read("from,to,season / a,b,wet / b,a,dry", columns={"from": 1, "to": 2})) == ["ab", "ba"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Customer ID,state / k,a / l,c / k,b / l,d", ["ab", "cd"]),
        ("user,session,state / k,1,a / k,1,b / k,2,c / l,2,a / k,2,d", ["ab", "cd"]),
        ("Datum,state / 14.03.2026,c / 02.03.2026,b / 27.02.2026,a", ["ab", "bc"]),
        ("when,state / 1/2/2026 9:00,b / 12/31/2025 9:00,a / 1/2/2026 10:00,c", ["ab", "bc"]),
        ("time,state / 2026-01-01T12:00+05:00,a / 2026-01-01T09:00Z,b", ["ab"]),
        ("t,state / 10,c / 9,b / 9,a", ["ab", "bc"]),
        ("step,user,state / 2,k,b / 1,l,c / 1,k,a / 2,l,d", ["ab", "cd"]),
        (",state / 0,a / 1,b / 2, / 3,c / 4,d", ["ab", "cd"]),
        ("state / 1 / 2.0 / NA / 2 / 01", ["12", "201"]),
    ],
)
def test_each_trajectory_is_taken_alone_and_in_order_of_time(content, expected, read):
    assert moves(read(content)) == expected


def test_counts_are_weights(read):
    for name in ("count", "N", "Frequency", "weight"):
        pairs = read(f"{name},from,to / 900,a,a / 100,a,b")
        assert (pairs.weights.tolist(), "1,000 transitions" in str(pairs)) == ([900, 100], True)
    assert read(f"{STEPS},count / a,x,1,b,7").weights.tolist() == [7]
    means = read("row,col,reward,count / a,x,1,3 / a,x,5,1 / b,x,9,0", reader=read_matrix)
    assert_array_equal(means.values, [[2], [np.nan]])


def test_whole_numbers_are_one_state_however_they_are_written(read):
    steps = read(f"{STEPS},done / 7,0,0,1.0,0 / 1,0.0,0,007,0 / 007,0,0,7.000000e+00,0 / 7,0,1,NA,1")
    assert (steps.labels, steps.action_labels) == (("1", "007", "7"), ("0",))


@pytest.mark.parametrize(
    "content",
    [
        "Conditions,,Outcome / metal,solvent,yield / Pd,DMF,61 / Ni,THF,21",
        ",metal,solvent,result / 0,Pd,DMF,61 / 1,Ni,THF,21",
        "Unnamed: 0,Metall,Solvens,Ausbeute / 7,Pd,DMF,61 / 3,Ni,THF,21",
        '"metal" "solvent" "result" / "1" "Pd" "DMF" 61 / "2" "Ni" "THF" 21',
        "run,metal,solvent,result,notes / A1,Pd,DMF,61,cloudy / A2,Ni,THF,21,",
        "user,item,rating,timestamp / Pd,DMF,61,881250949 / Ni,THF,21,881250949 / ",
        "metal,solvent,heat,yield / Pd,DMF,20,61% / Ni,THF,20,21 %",
    ],
)
def test_columns_that_change_nothing_leave_a_log_of_two_factors(content, read):
    log = read(content)
    assert isinstance(log, RewardLog)
    assert_array_equal(log.cell_means().values, [[np.nan, 21], [61, np.nan]])


def test_a_log_of_three_factors_with_every_status(read):
    lines = [
        "Pd,DMF,20,61",
        "Pd,DMF,80.0,n.d.",
        "Ni,DMF,80,Failed (leak)",
        "Ni,THF,20,NA",
        "Ni,THF,80,Pending",
    ]
    log = read(" / ".join(["Screen 3", "", "metal,solvent,heat,yield", *lines, "Cu,,,"]))
    assert isinstance(log, FactorLog)
    assert (log.names, log.reward_name) == (("metal", "solvent", "heat"), "yield")
    assert log.levels == (("Cu", "Ni", "Pd"), ("DMF", "THF"), ("20", "80"))
    assert (log.numbers[0], log.numbers[2].tolist(), log.lines.tolist()) == (None, [20, 80], [4, 5, 6, 7, 8])
    assert log.status.tolist() == [
        Status.RESULT,
        Status.FAILED,
        Status.FAILED,
        Status.UNTRIED,
        Status.PENDING,
    ]
    assert_array_equal(log.entries[2], [1, 0, 1])
    assert log.offered == {"metal": ("Cu", "Ni"), "solvent": ("THF",), "heat": ("20",)}
    assert read("metal,site,yield / Pd,A,61 / Ni,,pending", reader=read_log).entries[1].tolist() == [0, -1]


@pytest.mark.parametrize(
    ("content", "form", "shape"),
    [
        ("metal,solvent,heat / Pd,DMF,20 / Ni,THF,80 / Cu,,", "levels", (3, 2, 2)),
        ("metal,solvent,heat / Pd,DMF,20 / Ni,THF,80", "levels", (2, 2, 2)),
        ("metal,solvent / Pd,DMF / ,THF / ,water", "levels", (1, 3)),
        ("heat,metal,solvent / 20,Pd,DMF / ,Ni,THF / ,,water", "levels", (1, 2, 3)),
        ("metal,heat,hours / Pd,90,1 / Ni,105,2 / Cu,,", "levels", (3, 2, 2)),
        ("metal,solvent / Pd,DMF / Pd,THF", "log", (1, 2)),
        ("Metall,Grad,Solvens,Ausbeute / Pd,20,DMF, / Pd,80,THF,", "log", (1, 2, 2)),
        ("metal,heat,result / Pd,20, / Ni,80,", "log", (2, 2)),
        (",DMF,THF / Pd,, / Ni,,", "matrix", (2, 2)),
    ],
)
def test_an_experiment_before_its_first_result(content, form, shape, read):
    log = read(content, reader=read_log)
    assert (log.form, log.shape, (log.status == Status.UNTRIED).all()) == (form, shape, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("row,col,reward / a,DMF,1 / b,dmf,2", "'dmf' and 'DMF'"),
        ("row,col,reward / a,DMF,1 / b,DMF.,2", "look like one label"),
        ("row,col,reward / a,x,1 / row,col,reward / b,x,2", "line 3.*repeats the header"),
        ('row,col,reward / a,x,"1,200.5"', "no thousands separator"),
        ("from,to / Straße,STRASSE", "look like one label"),
        ("row,col,reward / a,0.1,1 / b,0.10,2", "'0.10' and '0.1'"),
        ("row,col,reward / a,x,1 / b,x,6l", "'6l' is not a finite number"),
        ("row,col,reward / a,x,1 / b,x,inf", "'inf' is not a finite number"),
        ("row,col,reward / a,x,high / b,x,low", "'high' is not a finite number"),
        ("von,nach,Anzahl / a,a,9 / a,b,1 / b,a,4", "count=NAME"),
        ("row,col,reward / a,x,1 / a,y,2 / b,x,4 / Summe,alle,7", "total of the lines above"),
        ("row,col,reward / a,x,1 / a,y,2 / b,x,4 / Total,,7", "total of the lines above"),
        ("from,to,count / a,b,-1", "'-1' is not a count"),
        ("t,state / 0,a / 1,b / 0,c / 1,d", "several trajectories"),
        ("date,state / 01/02/2026,a / 02/01/2026,b", "day or the month"),
        ("time,state / early,a / late,b", "'early' is no date"),
        ("user_id,page / k,a / l,c / k,b / l,a", "looks like a log.*state=NAME"),
        ("lr,decay,score / 0.1,0.3,7 / 0.2,0.5,9", "looks like a log.*reward=NAME"),
        ("yield,hours,heat / 5.5,1,20 / 7,2,20 / 30,1,80 / 41,3,80", "looks like a log.*reward=NAME"),
        ("1,2 / x,y / 3,4", "line 2, column 1: 'x'"),
        ("metal:DMF / Pd:61 / Ni:30", "one column"),
    ],
)
def test_what_is_ambiguous_is_refused(content, message, read):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("word", ["quant.", "trace", "scheduled", "no reaction", "#DIV/0!", "lost label"])
def test_a_word_that_is_no_known_mark_is_refused_with_its_line(word, read):
    with pytest.raises(ValueError, match=f"line 3, column 3: '{word}'.*failed, pending"):
        read(f"metal,solvent,yield / Pd,DMF,61 / Ni,DMF,{word} / Ni,THF,21")


@pytest.mark.parametrize("units", [",,°C,", ",,deg C,percent", "-,-,K,-", "-,-,-,-", "name,name,[K],"])
def test_a_line_of_units_is_no_run(units, read):
    log = read(f"metal,solvent,heat,yield / {units} / Pd,DMF,20,61 / Ni,THF,80,21")
    assert (log.levels[2], log.lines.tolist()) == (("20", "80"), [3, 4])
    assert log.notes[0] == "Skipped line 2, which gives units."


def test_a_first_run_with_a_word_for_a_number_is_no_line_of_units(read):
    assert read("metal,solvent,heat,yield / Pd,DMF,rt,failed / Ni,THF,80,21").levels[2] == ("80", "rt")
    assert read("metal,solvent,heat / Pd,DMF,rt / Ni,THF,80", reader=read_log).levels[2] == ("80", "rt")
    assert read("metal,DMF,THF / ,%,% / Pd,61,40 / Ni,30,21").row_labels == ("Pd", "Ni")


@pytest.mark.parametrize(
    "content",
    [
        "heat,hours,conversion / 20,1,5 / 20,2,7 / 80,1,30 / 80,2,41",
        "run,heat,hours,conversion / 1,20,1,5 / 2,20,2,7 / 3,80,1,30 / 4,80,2,41",
    ],
)
def test_a_log_of_numbers_only_is_refused_until_its_results_are_named(content, read):
    with pytest.raises(ValueError, match=r"looks like a log.*--columns reward=NAME"):
        read(content)
    for log in (
        read(content, columns={"reward": "conversion"}),
        read(content.replace("conversion", "yield")),
    ):
        assert_array_equal(log.cell_means().values, [[5, 7], [30, 41]])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("path,count / a > b > c,3 / b,9 / a > c,2", {}),
        ("n;Journeys / 3;a->b->c / 2;a → c", {}),
        ("route,users / a>b>c,3 / a>c,2", {"columns": {"path": "route", "count": "users"}}),
        ("a > b > c,3 / a > c,2", {"columns": {"path": 1, "count": 2}}),
    ],
)
def test_journeys_in_one_cell_are_a_chain(content, options, read):
    pairs = read(content, **options)
    assert (moves(pairs), pairs.weights.tolist()) == (["ab", "bc", "ac"], [3, 3, 2])


def test_arrows_under_another_name_are_journeys_or_labels_as_the_user_says(read):
    content = "route,users / a > b > c,3 / a > c,2"
    with pytest.raises(ValueError, match=r"'route' may hold journeys.*--columns path=1"):
        read(content)
    assert read(content, kind="matrix").row_labels == ("a > b > c", "a > c")
    assert read("aisle,shop,rating / Home > Pans,x,3 / Home > Pots,y,2").shape == (2, 2)


def test_labels_that_look_alike_can_be_kept_apart(read):
    assert read("row,col,reward / Co,x,1 / CO,x,2", columns={"verbatim": "row"}).row_labels == ("CO", "Co")


def test_descriptors(read):
    features = read("metal;mass;radius / Pd;106,4;137 / Ni;58,7;", reader=read_features)
    assert (features.factor, features.levels, features.names) == ("metal", ("Pd", "Ni"), ("mass", "radius"))
    assert_array_equal(features.values, [[106.4, 137], [58.7, np.nan]])
    with pytest.raises(ValueError, match="'Pd' is described twice"):
        read("metal,mass / Pd,1 / Pd,2", reader=read_features)

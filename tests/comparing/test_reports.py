"""Intervals, summaries, slopes, and the files for a paper."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from lowrank_agents.agent.build import library_code
from lowrank_agents.comparing import latex, plots, statistics
from lowrank_agents.comparing.comparison import Comparison
from lowrank_agents.comparing.folder import Experiment, Point
from lowrank_agents.reporting.terminal import markdown

AWKWARD = r"[_a] 50% & $x^2$ #1 {b} ~\input{c} <|> -- " + '"`é γ 東'


@pytest.fixture
def no_figures():
    """Here they are drawn."""


def made_up(score, agents=("a", "b"), seeds=5, sizes=(10, 100, 1000), name="size"):
    """A comparison whose regret is ``score(agent, seed, size)``."""
    problems = [{"env": "Env-v0", "settings": {name: size}, "access": "episodes"} for size in sizes]
    points = [Point(one, {name: str(size)}, "") for one, size in zip(problems, sizes, strict=True)]
    records = [
        {
            "run": problem | {"agent": agent, "seed": seed},
            "code": {"library": library_code()},
            "told": {},
            "versions": {},
            "scores": [{"samples": 9, "regret": score(agent, seed, size), "seconds": 1.0}],
        }
        for problem, size in zip(problems, sizes, strict=True)
        for agent in agents
        for seed in range(seeds)
    ]
    return Comparison(Experiment(points, list(agents), list(range(seeds)), 9, 1, []), records, {}, None)


def held(samples, *means):
    """How often the intervals hold each mean."""
    _, low, high = np.transpose([statistics.mean(sample) for sample in samples])
    return [np.mean((low <= mean) & (mean <= high)) for mean in means]


def test_intervals_cover_the_mean_and_reject_one_that_is_a_deviation_off():
    true, planted = held(np.random.default_rng(0).normal(size=(300, 10)), 0, 1)
    assert 0.92 <= true <= 0.98
    assert planted < 0.3


@pytest.mark.parametrize("seeds", [5, 10])
@pytest.mark.parametrize("shape", ["normal", "exponential"])
def test_intervals_cover_on_few_seeds_and_skewed_scores(shape, seeds):
    true, planted = held(getattr(np.random.default_rng(0), shape)(1, size=(600, seeds)), 1, 4)
    assert 0.89 <= true <= 0.985
    assert planted < 0.2


@pytest.mark.parametrize("seeds", [1, 2, 4])
def test_fewer_than_five_seeds_give_no_interval(seeds):
    result = made_up(lambda agent, seed, size: 1 + seed**2, seeds=seeds)
    assert result.summary[["low", "high", "difference_low", "median_low"]].isna().all(axis=None)
    assert "[" not in str(result)


def test_robust_figures_stand_beside_the_mean():
    scores = {"a": [5, 5, 5, 5, 5, 5, 5, 5], "b": [1, 2, 3, 4, 4, 4, 5, 977]}
    summary = made_up(lambda agent, seed, size: scores[agent][seed], seeds=8, sizes=[1]).summary
    line = summary.set_index(["agent", "metric"]).loc["b", "regret"]
    assert line[["mean", "median", "iqm", "difference", "improvement"]].tolist() == [
        125,
        4,
        3.75,
        120,
        6.5 / 8,
    ]
    assert (line["low"], line["median_low"], line["median_high"]) == (0, 1, 977)
    assert line["improvement_low"] < 0.5 < line["improvement_high"] < 1


def test_a_sweep_has_the_slope_of_its_power_law():
    noise = np.random.default_rng(0)
    result = made_up(lambda agent, seed, size: size ** {"a": 0.5, "b": 1}[agent] * noise.lognormal(0, 0.1))
    root, linear = result.slopes.query("metric == 'regret'").itertuples()
    assert root.low < 0.5 < root.high < linear.low < 1 < linear.high
    (panel,) = plots.sweeps(result._experiment, result.summary, result.slopes)
    assert panel.slopes == {"a": root.slope, "b": linear.slope}
    axes = Figure().subplots()
    plots._draw_panel(axes, panel, {"a": "a", "b": "b"})
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")


@pytest.mark.parametrize("sizes", [(0, 1), ("small", "large")])
def test_values_without_a_logarithm_have_no_slope(sizes):
    assert made_up(lambda *_: 1.0, sizes=sizes).slopes.empty


def test_a_swept_name_may_be_that_of_a_column():
    results = made_up(lambda agent, seed, size: size, name="seed").results
    assert (set(results["seed"]), set(results["env_seed"])) == (set(range(5)), {"10", "100", "1000"})


def test_text_is_no_markup():
    assert markdown(["<b>*x*</b> [a](b) $c$ |\n"]) == "\\<b>\\*x\\*\\</b> [a]\\(b) \\$c\\$ \\|\\\\n\n"
    assert latex.text(r"a_b & 5% \x{} --") == r"a\_b \& 5\% \textbackslash{}x\{\} -{}-"


def test_awkward_labels_reach_every_report_as_text(tmp_path):
    result = made_up(lambda agent, seed, size: seed * (agent == "=a"), ("=a", AWKWARD), sizes=("$", "%"))
    result.write(tmp_path)
    assert set(pd.read_csv(tmp_path / "results.csv")["agent"]) == {"'=a", AWKWARD}
    assert b"/Type3" not in (tmp_path / "sweep.pdf").read_bytes()
    assert r"\input{c}" not in (tmp_path / "summary.tex").read_text(encoding="utf-8")
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("the rest needs pdflatex and pdftotext")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{summary}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, check=True, capture_output=True)
    printed = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, text=True)
    for piece in ("50% &", "#1 {b}", r"\input{c} <|> --", "γ [U+6771]"):
        assert piece in printed


def test_the_command_sweeps_over_a_file_and_writes_its_reports(lowrank, tmp_path):
    (tmp_path / "yields.csv").write_text(",a,b\nx,10,\ny,30,70\n")
    line = "compare yields.csv --set noise_std=1,5 --agents MOSS,random --steps 100 --checkpoints 3 --jobs 0"
    code, printed = lowrank(line)
    assert code == 0
    assert "a 2 x 2 matrix" in printed
    assert "1 blank cell(s) of means took" in printed
    (folder,) = tmp_path.glob("lowrank-compare-*")
    results = pd.read_csv(folder / "results.csv")
    assert set(results.groupby(["agent", "seed", "noise_std"])["samples"].max()) == {100}
    assert len(results.query("samples == 100")) == 2 * 5 * 2
    assert f"numpy {np.__version__}" in (folder / "summary.md").read_text()
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    widths = re.findall(rb"/MediaBox \[ 0 0 ([\d.]+)", (folder / "curves.pdf").read_bytes())
    assert [float(width) / 72 for width in widths] == pytest.approx([3.3] * 4)
    assert str(Comparison.load(folder)) == (folder / "summary.md").read_text(encoding="utf-8")

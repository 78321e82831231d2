"""The paper's claims, measured."""

import numpy as np
import pandas as pd
import pytest

from lowrank_agents.paper import claims
from lowrank_agents.paper.reproduce import reproduce


@pytest.fixture
def one_small_sweep(monkeypatch):
    small = claims.SWEEPS["estimation"][0]._replace(points=[20_000, 320_000])
    monkeypatch.setitem(claims.SWEEPS, "estimation", [small])


def test_a_fitted_exponent_agrees_with_the_true_one_and_rejects_a_wrong_one(monkeypatch):
    def errors(seed, samples):
        error = samples**-0.5 * np.random.default_rng([seed, samples]).lognormal(0, 0.1)
        return {"right": error, "wrong": error}

    sweep = claims.Sweep("error", errors, "samples", "T", [1, 4, 16, 64], {"right": -0.5, "wrong": -1})
    monkeypatch.setitem(claims.SWEEPS, "estimation", [sweep])
    right, wrong = reproduce("estimation", jobs=0).exponents.itertuples()
    assert right.low < -0.5 < right.high
    assert right.verdict == "agrees"
    assert float(wrong.verdict.removeprefix("above by ")) == pytest.approx(0.5, abs=0.05)


def test_the_command_and_python_measure_the_root_t_rate(lowrank, tmp_path, one_small_sweep):
    code, printed = lowrank("reproduce --only estimation --seeds 3 --jobs 0 --out out")
    assert (code, printed.count(" agrees")) == (0, 2)
    assert (tmp_path / "out" / "estimation.png").exists()
    written = pd.read_csv(tmp_path / "out" / "claims.csv")["value"].tolist()
    assert len(written) == 2 * 2 * 3
    assert reproduce("estimation", seeds=3, jobs=0).measurements["value"].tolist() == pytest.approx(written)


@pytest.mark.parametrize(
    ("line", "message"), [("--only proofs", "unknown part"), ("--out .", "would replace")]
)
def test_bad_input_is_named_and_changes_nothing(line, message, lowrank, tmp_path):
    (tmp_path / "claims.md").write_text("mine")
    code, printed = lowrank(f"reproduce {line}")
    assert (code, message in printed) == (1, True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("claims.md", "mine")]


def test_each_claim_measures_what_its_sweeps_predict():
    for measure, sweep in {one.measure: one for part in claims.SWEEPS.values() for one in part}.items():
        small = {"size": 10} | ({"closeness": 4} if measure is claims.stopping_time else {"samples": 20_000})
        measured = measure(0, **small)
        assert all(0 <= measured[name] < np.inf for name in sweep.predicted)
        if measure is claims.value_gaps:
            assert 0 < measured["worst reward tried"] <= measured["ℓ₁ bound"]

"""The report on a chain."""

import gzip

import pandas as pd
import pytest

from lowrank_agents.analysis import chains
from lowrank_envs.tables import read_matrix


def report(content, folder):
    (folder / "moves.csv.gz").write_bytes(gzip.compress(content.encode()))
    return " ".join(map(str, chains.report_chain(folder / "moves.csv.gz", folder / "out")))


def test_counts_are_weights_in_the_fit_and_in_its_check(tmp_path):
    printed = report("from,to,count\nA,A,900\nA,B,100\nB,A,50\nB,B,950\n", tmp_path)
    estimate = read_matrix(tmp_path / "out" / "estimate.csv")
    assert estimate.values.diagonal() == pytest.approx([0.9, 0.95], abs=0.01)
    assert ("held out" in printed, "no signal" in printed) == (True, False)
    assert (tmp_path / "out" / "estimate.png").stat().st_size


def test_ends_are_named_and_a_large_chain_is_written_by_line(tmp_path, monkeypatch):
    monkeypatch.setattr(chains, "MAX_WRITTEN_ENTRIES", 8)
    journeys = "".join(f"{user},home\n{user},cart\n{user},bought\n" for user in range(100))
    assert "Journeys end in 'bought'" in report(f"user,state\n{journeys}", tmp_path)
    lines = pd.read_csv(tmp_path / "out" / "estimate.csv")
    assert list(lines["from"] + ">" + lines["to"]) == ["cart>bought", "home>cart"]
    assert lines["probability"].min() > 0.95


def test_moves_that_ignore_the_state_have_no_signal(tmp_path):
    assert "no signal" in report("from,to\n" + "A,A\nA,B\nB,A\nB,B\n" * 100, tmp_path)

"""The paths that large counts take, on small ones."""

import sys

import numpy as np
import pytest

from lowrank_agents import estimate_chain, estimate_transitions
from lowrank_agents.transitions.factorisation import em, parallel
from lowrank_envs.support import progress, threads


def sampled(n):
    rng = np.random.default_rng(0)
    kernel = rng.dirichlet(np.full(3, 0.3), 150) @ rng.dirichlet(np.ones(150), 3)
    return kernel, np.divmod(rng.choice(150**2, n, p=kernel.ravel() / 150), 150)


@pytest.mark.parametrize("n", [20_000, 300_000], ids=["sparse", "dense"])
def test_blocks_of_rows_are_as_accurate_and_the_same_on_any_cores(n, monkeypatch):
    kernel, pairs = sampled(n)
    with monkeypatch.context() as patch:
        patch.setattr(em, "_PLENTY", np.inf)
        whole = estimate_transitions(*pairs).to_dense()
    monkeypatch.setattr(parallel, "BLOCK", 1000)
    results = []
    for n_threads in (1, 3):
        monkeypatch.setattr(threads, "allowed_threads", lambda n_threads=n_threads: n_threads)
        results.append(estimate_transitions(*pairs).to_dense())
    np.testing.assert_array_equal(*results)
    assert not np.array_equal(results[0], whole)
    assert np.abs(results[0] - kernel).sum() < 1.03 * np.abs(whole - kernel).sum()


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_fit_shows_progress_in_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    estimate_chain(np.arange(300) % 7)
    assert ("Estimating transitions" in capsys.readouterr().err) == terminal

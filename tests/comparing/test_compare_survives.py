"""Kills, failures and clusters: results stay whole and identical."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pandas as pd
import pytest

from lowrank_agents.comparing import workers

COMMAND = [sys.executable, "-c", "from lowrank_agents.cli.app import main; main()"]
LOCAL = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}

# While the file "hold" exists, the run with seed 2 says which process it is in, and waits.
USERS_MODULE = """
import os, pathlib, time
import numpy as np

class Mine:
    def __init__(self, env, seed):
        self.env, self.seed = env, seed

    def learn(self, steps):
        folder = pathlib.Path({folder!r})
        if self.seed == 2 and (folder / "hold").exists():
            (folder / "draft").write_text(str(os.getpid()))
            (folder / "draft").rename(folder / "waiting")
            while (folder / "hold").exists():
                time.sleep(0.02)
        self.env.reset()
        for action in np.random.randint(self.env.action_space.n, size=steps):
            self.env.step(action)

    def predict(self, observations, deterministic):
        return [0], None
"""
LINE = "compare means.csv --agents my_agents:Mine,random --steps 50 --seeds 4 --checkpoints 2"


@pytest.fixture
def project(tmp_path, lowrank):
    """A user's folder, with the results of an undisturbed run in ``calm``."""
    (tmp_path / "my_agents.py").write_text(USERS_MODULE.format(folder=str(tmp_path)))
    (tmp_path / "means.csv").write_text("1,2,3\n4,5,6\n")
    assert lowrank(f"{LINE} --out calm --jobs 0")[0] == 0
    (tmp_path / "hold").touch()
    yield tmp_path
    (tmp_path / "hold").unlink(missing_ok=True)
    del sys.modules["my_agents"]


def scores(folder):
    return pd.read_csv(folder / "results.csv").drop(columns="seconds")


def contents(folder):
    return {file: file.read_bytes() for file in folder.glob("*.json")}  # a kill may leave a draft beside them


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def heed_interrupts():
    """Tests run as a background job inherit an ignored SIGINT, which a user's terminal does not."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def started(stack, command, **options):
    process = stack.enter_context(
        subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=heed_interrupts, **options)
    )
    stack.callback(process.kill)
    return process


@pytest.mark.parametrize(("stop", "jobs"), [("SIGKILL", 2), ("SIGINT", 1)])
def test_an_interrupted_command_resumes_with_identical_results(stop, jobs, project, lowrank):
    with ExitStack() as stack:
        process = started(
            stack, [*COMMAND, *LINE.split(), "--out", "out", "--jobs", str(jobs)], stdout=subprocess.PIPE
        )
        wait_until(lambda: (project / "waiting").exists())
        assert "another comparison is running" in lowrank(f"{LINE} --out out")[1]
        process.send_signal(getattr(signal, stop))
        process.communicate(timeout=60)  # the pipe closes only when every worker has gone too
        assert process.returncode != 0
    kept = contents(project / "out" / "runs")
    assert 3 <= len(kept) < 8
    (project / "hold").unlink()
    code, printed = lowrank(f"{LINE} --out out --jobs 0")
    assert (code, "Resuming" in printed) == (0, True)
    assert scores(project / "out").equals(scores(project / "calm"))
    assert kept.items() <= contents(project / "out" / "runs").items()


def test_a_cluster_that_loses_a_worker_gives_identical_results(project, tmp_path_factory, lowrank):
    distributed = pytest.importorskip("distributed")
    elsewhere = tmp_path_factory.mktemp("cluster")  # holds neither the matrix nor the user's module

    def kill_the_waiting_worker():
        wait_until(lambda: (project / "waiting").exists())
        pair[int((project / "waiting").read_text())].kill()
        (project / "hold").unlink()

    with ExitStack() as stack:
        address = stack.enter_context(distributed.LocalCluster(n_workers=0, **LOCAL)).scheduler_address
        worker = [sys.executable, "-m", "dask", "worker", address, "--nthreads", "1", "--no-nanny"]
        worker += ["--local-directory", ".", "--host", "127.0.0.1", "--no-dashboard"]
        worker += ["--dashboard-address", "127.0.0.1:0"]
        pair = {process.pid: process for process in (started(stack, worker, cwd=elsewhere) for _ in range(2))}
        killing = stack.enter_context(ThreadPoolExecutor(1)).submit(kill_the_waiting_worker)
        assert lowrank(f"{LINE} --out out --scheduler {address}")[0] == 0
        killing.result()
    assert scores(project / "out").equals(scores(project / "calm"))


def test_a_worker_that_dies_loses_only_its_own_job_and_the_next_has_one_thread(monkeypatch):
    def job(name):
        return os._exit(1) if name is None else os.environ[name]

    monkeypatch.setenv("NUMBA_NUM_THREADS", "8")
    outcomes = dict(workers.locally(job, [None, "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"], 1))
    assert isinstance(outcomes.pop(None), Exception)
    assert list(outcomes.values()) == ["1", "1"]


def test_a_failing_run_is_reported_and_the_others_are_kept(lowrank, tmp_path):
    line = "compare --steps 50 --seeds 2 --checkpoints 2 --jobs 0 --out out --agents random,"
    code, printed = lowrank(line + "moss(subset=0)")
    assert code == 1
    assert "FAILED moss(subset=0), seed 1: ValueError: subset" in printed
    assert "Traceback" not in printed
    assert "Traceback" in (tmp_path / "out" / "runs" / "failures.txt").read_text()
    assert set(scores(tmp_path / "out")["agent"]) == {"random"}
    code, printed = lowrank(line + "moss(subset=3)")
    assert (code, "Resuming: 2 of 4" in printed) == (0, True)


def test_a_cluster_with_no_worker_left_says_so_and_gives_up(monkeypatch, caplog):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "PATIENCE", 0.3)
    monkeypatch.setattr(workers, "LOG_EVERY", 0.1)
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **LOCAL) as cluster:
        outcomes = workers.on_cluster(time.sleep, [0.5] * 50, cluster.scheduler_address, [])
        next(outcomes)
        cluster.scale(0)
        with pytest.raises(ValueError, match="no Dask worker is left"):
            list(outcomes)
    assert "No Dask worker is left. Waiting for a worker" in caplog.text

import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import lowrank_envs  # noqa: F401  (registers the ids)
from lowrank_agents.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def real_data():
    """The folder of public data sets that LOWRANK_DATA names; they are not part of the project."""
    folder = os.environ.get("LOWRANK_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set LOWRANK_DATA to the folder of real data sets")
    return Path(folder)


@pytest.fixture
def lowrank(monkeypatch, capsys, tmp_path):
    """Run the command in this process, in an empty folder: its exit code, and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["lowrank", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return stop.value.code or 0, printed.out + printed.err

    return run

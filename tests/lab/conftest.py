import sys

import pytest

from lowrank_agents.lab.cli import main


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

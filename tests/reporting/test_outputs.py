"""Nothing of the user's is replaced, and nothing stale of ours is left."""

import os
import stat
from pathlib import Path

import pytest

from lowrank_agents.cli.arguments import output_folder
from lowrank_agents.reporting import outputs
from lowrank_envs.support.files import atomic_write

NAMES = ["a.csv", "b.csv"]


def write(path, content=b"ours"):
    with atomic_write(path) as file:
        file.write(content)


def run(folder, *names):
    with outputs.writing(folder, NAMES):
        for name in names:
            write(folder / name)


def test_our_outputs_are_replaced_and_stale_ones_removed(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    run(tmp_path, *NAMES)
    run(tmp_path, "a.csv")
    assert {path.name for path in tmp_path.iterdir()} == {"a.csv", "thesis.txt", outputs.RECORD}


@pytest.mark.parametrize(("earlier", "message"), [([], "no record"), (NAMES, "has been changed")])
def test_the_users_file_is_refused(earlier, message, tmp_path):
    run(tmp_path, *earlier)
    (tmp_path / "b.csv").write_text("typed in")
    with pytest.raises(ValueError, match=message):
        run(tmp_path, *NAMES)
    assert (tmp_path / "b.csv").read_text() == "typed in"


def test_an_interrupted_run_can_be_repeated(tmp_path):
    with pytest.raises(KeyboardInterrupt), outputs.writing(tmp_path, NAMES):
        write(tmp_path / "a.csv", b"first")
        raise KeyboardInterrupt
    run(tmp_path, *NAMES)
    assert (tmp_path / "a.csv").read_bytes() == b"ours"


def test_default_folders_are_distinct():
    files = ("y.2024.csv", "y.2025.csv.gz", "y.2026", "y.csv")
    folders = [output_folder(None, "plan", Path(file), []).name for file in files]
    assert folders == [f"lowrank-plan-{name}" for name in ("y.2024", "y.2025", "y.2026", "y")]
    assert output_folder(None, "plan", Path("y.xlsx"), [], "a/b").name == "lowrank-plan-y-a_b"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and pipes")
def test_a_write_keeps_permissions_and_goes_through_links_and_pipes(tmp_path):
    file = tmp_path / "file"
    file.write_text("old")
    file.chmod(0o640)
    (tmp_path / "soft").symlink_to(file)
    write(tmp_path / "soft", b"soft")
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"soft", 0o640)
    (tmp_path / "hard").hardlink_to(file)
    write(tmp_path / "hard", b"hard")
    assert file.read_bytes() == b"hard"
    os.mkfifo(tmp_path / "a.csv")
    reader = os.open(tmp_path / "a.csv", os.O_RDONLY | os.O_NONBLOCK)
    run(tmp_path, "a.csv")
    assert (os.read(reader, 9), (tmp_path / "a.csv").is_fifo()) == (b"ours", True)
    os.close(reader)

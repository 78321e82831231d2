import pytest

from lowrank_envs.tables import read_table


@pytest.fixture
def read(tmp_path):
    """Write a file, in which a slash between spaces starts a new line, and read it."""

    def read(content, name="table.csv", reader=read_table, **options):
        data = content.replace(" / ", "\n").encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(data)
        return reader(tmp_path / name, **options)

    return read

import os
from pathlib import Path

import pytest
from hypothesis import settings

import lowrank_envs  # noqa: F401  (registers the ids)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def real_data():
    """The folder of public data sets that LOWRANK_DATA names; they are not part of the project."""
    folder = os.environ.get("LOWRANK_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set LOWRANK_DATA to the folder of real data sets")
    return Path(folder)

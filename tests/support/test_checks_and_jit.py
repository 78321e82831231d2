import numba
import numpy as np
import pandas as pd
import pytest

from lowrank_agents import UCB
from lowrank_envs.support import jit


@pytest.mark.parametrize(
    "rewards", [np.ma.masked_array([1.0, 5.0], [0, 1]), pd.array([1.0, pd.NA]), [1.0, pd.NA], [1.0, None]]
)
def test_a_missing_reward_is_refused(rewards):
    agent = UCB(shape=(2, 2))
    with pytest.raises(ValueError, match="position 1"):
        agent.tell([0, 1], rewards)
    assert agent.num_timesteps == 0


def test_a_masked_arm_is_refused():
    with pytest.raises(ValueError, match="masked"):
        UCB(shape=(2, 2)).tell(np.ma.masked_array([0, 1], [0, 1]), [1.0, 2.0])


def test_other_peoples_functions_compile(monkeypatch):
    monkeypatch.setattr(jit._Notice, "given", False)
    names = {}
    exec("def double(x): return 2 * x", names)
    assert names["double"].__module__ is None
    assert numba.njit(names["double"])(2) == 4

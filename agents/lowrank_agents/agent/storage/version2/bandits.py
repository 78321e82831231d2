"""What the bandit agents held in format 2."""

from typing import Any

import numpy as np

from ..version1.shared import Migration, Tree


def _search(state: Tree, agent: Any) -> Tree:
    """A round listed each pull."""
    planned = state["round"]
    return state | {"round": planned | {"ends": 1 + np.arange(len(planned.get("arms", ())))}}


def _counting(state: Tree, agent: Any) -> Tree:
    """A sampler held the observations."""
    return state | {"observations": state.get("sampler", state)["observations"]}


def _lucb(state: Tree, agent: Any) -> Tree:
    arms = state["arms"]
    return state | {"pool": {"subset": np.sort(arms), "queue": arms}} if agent.subset else state


MIGRATIONS: dict[str, Migration] = {"CountingAgent": _counting, "BestEntryAgent": _search, "LUCB": _lucb}

"""What the bandit agents that seek reward held in format 1."""

from typing import Any

import numpy as np

from ....rewards.observations import state_from_sums
from .shared import Migration, Tree


def _counting(old: Tree, agent: Any) -> Tree:
    """The observations, from the arm table of a baseline or the cells of a low-rank agent."""
    if "_table" in old:
        table = old["_table"]
        arms, counts, means = (table[name][table["counts"] > 0] for name in ("arms", "counts", "means"))
        # The table did not say whether the rewards were 0 or 1, but their sums and scatter show it.
        ones = counts * means
        binary = np.allclose(ones, ones.round()) and np.isclose(table["scatter"], ones @ (1 - means))
    else:
        table = old["_chain"]["cells"] if "_chain" in old else old["_cells"]
        rows, columns = table["_places"][:, : table["size"]]
        counts, means = table["_moments"][:, : table["size"]]
        arms = rows * agent.shape[1] + columns
        binary = table["binary"]
    return {"observations": state_from_sums(agent.shape, arms, counts, means, table["scatter"], bool(binary))}


def _index_agent(old: Tree, agent: Any) -> Tree:
    table = old["_table"]
    if old["_per_row"]:
        played = table["arms"][: table["width"]]
        return {"column order": np.append(played, np.setdiff1d(np.arange(agent.shape[1]), played))}
    return {"pool": {"subset": np.sort(table["arms"]), "queue": table["arms"]}} if agent.subset else {}


MIGRATIONS: dict[str, Migration] = {
    "BanditAgent": lambda old, agent: {"contextual": old["contextual"], "asked by row": old["contextual"]},
    "CountingAgent": _counting,
    "IndexAgent": _index_agent,
    "LRB": lambda old, agent: {"kept": old["_kept"]},
    "ExploreThenCommit": lambda old, agent: {"committed": old["_committed"]},
}

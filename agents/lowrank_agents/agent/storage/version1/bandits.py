"""What the bandit agents held in format 1."""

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


def _search(old: Tree, agent: Any) -> Tree:
    new: Tree = {"stopping time": old["stopping_time"], "leader": old["_leader"]}
    if "_round" in old:
        planned = old["_round"]
        arms = planned["_arms"]
        new["round"] = {"arms": arms, "size": len(arms), "told": planned["_told"], "asked": planned["_asked"]}
    told = old["_round"]["_told"] if "_round" in old else old["_cells"]["total"] * (old["epoch"] == 1)
    if old["num_timesteps"] == told and old["stopping_time"] is None:
        new["leader"] = None  # the first round is not over, and 0 stood in
    return new


def _guess_and_verify(old: Tree, agent: Any) -> Tree:
    """``certify`` is read from the settings again, for its default has changed. No bet is on old rewards."""
    return {
        "certify": agent.certify,
        "verifying": bool(old.get("certify")) and old["stopping_time"] is not None,
        "verifier": {"bets on rivals": {"stake on new cells": 0.0}},
    }


def _sme_ae(old: Tree, agent: Any) -> Tree:
    told = old["_cells"]["total"]
    return {
        "round": {"size": old["_wanted"], "told": told},
        "epoch": old["epoch"],
        "candidates": old["_candidates"],
        "rivals": old["n_candidates"] - 1,
    }


MIGRATIONS: dict[str, Migration] = {
    "BanditAgent": lambda old, agent: {"contextual": old["contextual"], "asked by row": old["contextual"]},
    "CountingAgent": _counting,
    "IndexAgent": _index_agent,
    "LRB": lambda old, agent: {"kept": old["_kept"]},
    "ExploreThenCommit": lambda old, agent: {"committed": old["_committed"]},
    "BestEntryAgent": _search,
    "GuessAndVerify": _guess_and_verify,
    "SMEAE": _sme_ae,
    "LUCB": lambda old, agent: {"arms": old["_table"]["arms"]},
}

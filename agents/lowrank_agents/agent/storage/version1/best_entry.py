"""What the searches for a best entry held in format 1."""

from typing import Any

from .shared import Migration, Tree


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
    "BestEntryAgent": _search,
    "GuessAndVerify": _guess_and_verify,
    "SMEAE": _sme_ae,
    "LUCB": lambda old, agent: {"arms": old["_table"]["arms"]},
}

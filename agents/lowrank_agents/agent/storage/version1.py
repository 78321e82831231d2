"""Opening agents of format 1, which held every attribute under its own name.

A migration is a function ``(old, agent) -> new``. ``old`` has the attributes of format 1, with a dictionary
for each object; ``agent`` is a blank one built from the stored settings; and ``new`` has declared state by
its names in format 2. Those of an agent's bases run first. What none gives stays as in the blank agent.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from lowrank_envs.support.spaces import Spaces

from ...rewards.observations import state_from_sums
from . import state

Tree = dict[str, Any]
Migration = Callable[[Tree, Any], Tree]


def migrate(old: Tree, agent: Any) -> Tree:
    """The state in format 2 of a blank ``agent``, from its attributes in format 1."""
    new = {name: old[name] for name in state.setting_names(agent) if name in old}
    new |= {state.OWN + name: old[name] for name in state.undeclared(agent) if name in old}
    for migration in migrations_for(agent, _MIGRATIONS):
        new |= migration(old, agent)
    return new


def migrations_for(agent: Any, by_class: dict[str, Migration]) -> list[Migration]:
    """Those that are listed under the name of the agent's class, or of a base, if that is ours."""
    names = [base.__name__ for base in reversed(type(agent).__mro__) if state.is_ours(base)]
    return [by_class[name] for name in names if name in by_class]


def _agent(old: Tree, agent: Any) -> Tree:
    sizes = old["spaces"]
    observations: spaces.Space[Any]
    if sizes["n_states"] and not sizes["observation_ndim"]:
        observations = spaces.Discrete(sizes["n_states"], start=sizes["state_start"])
    else:
        shape = (sizes["n_states"] or 1,) * sizes["observation_ndim"]
        observations = spaces.Box(0, 1, shape, np.float32)
    actions = spaces.Discrete(sizes["n_actions"], start=sizes["action_start"])
    return {
        "generator": old["rng"],
        "num_timesteps": old["num_timesteps"],
        "samples_seen": old["num_timesteps"],
        "spaces": {"description": Spaces(observations, actions).description},
    }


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


def _model_agent(old: Tree, agent: Any) -> Tree:
    experience = old["_experience"]
    tally = experience["tally"]
    transitions = {
        "keys": tally["_keys"],
        "counts": tally["_counts"],
        "waiting": [(keys, None) for keys in tally["_waiting"]],
    }
    learner = {
        "n_samples": old["num_timesteps"],
        "experience": {
            "transitions": transitions,
            "visits": experience["visits"].astype(float),
            "endings": experience["endings"].astype(float),
            "arrivals": experience["arrivals"].astype(float),
            "ended_in": experience["ended_in"],
            "origin": experience["_origin"],
            "sums": experience["_sums"],
            "squares": experience["_squares"],
        },
    }
    if "_round_end" in old:
        learner["round_end"] = old["_round_end"]
        learner["steps"] = old["_steps"]
        learner["spent"] = experience["visits"].sum(axis=0)
    return {"learner": learner}


def _low_rank_q(old: Tree, agent: Any) -> Tree:
    visits = old["visits"]
    n_states, n_actions = visits.shape
    counts, next_states, row_starts = old["_successors"]
    pairs = np.repeat(np.arange(visits.size), np.diff(row_starts))
    states, actions = np.divmod(pairs, n_actions)
    keys = (actions * n_states + states) * n_states + next_states
    went_on = np.bincount(pairs, counts, visits.size).reshape(visits.shape)
    queued = np.zeros(visits.shape, bool)
    queued.flat[old["_queue"]] = True
    sampled = ((visits > 0) | queued) & old["anchors"]
    return {
        "experience": {
            "transitions": {"waiting": [(keys, counts.astype(float))]},
            "visits": visits.astype(float),
            "endings": visits - went_on,
            "arrivals": np.bincount(next_states, counts, n_states).astype(float),
            "origin": 0.0 if visits.any() else None,
            "sums": old["_sums"][0],
            "squares": old["_sums"][1],
        },
        "anchor_rows": sampled.all(axis=1),
        "anchor_cols": sampled.all(axis=0),
    }


_MIGRATIONS: dict[str, Migration] = {
    "Agent": _agent,
    "BanditAgent": lambda old, agent: {"contextual": old["contextual"], "asked by row": old["contextual"]},
    "CountingAgent": _counting,
    "IndexAgent": _index_agent,
    "LRB": lambda old, agent: {"kept": old["_kept"]},
    "ExploreThenCommit": lambda old, agent: {"committed": old["_committed"]},
    "BestEntryAgent": _search,
    "GuessAndVerify": _guess_and_verify,
    "SMEAE": _sme_ae,
    "LUCB": lambda old, agent: {"arms": old["_table"]["arms"]},
    "ModelAgent": _model_agent,
    "OfflineRL": lambda old, agent: {"labels": old["labels"], "action_labels": old["action_labels"]},
    "QLearning": lambda old, agent: {"q_values": old["q_values"], "visits": old["visits"]},
    "LowRankQ": _low_rank_q,
}

"""What the MDP agents held in format 1. Their samples carry over; their steering is worked out anew."""

from typing import Any

import numpy as np

from .shared import Migration, Tree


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


def _offline(old: Tree, agent: Any) -> Tree:
    return {"labels": old["labels"], "action_labels": old["action_labels"]}


def _q_learning(old: Tree, agent: Any) -> Tree:
    return {"q_values": old["q_values"], "visits": old["visits"]}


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


MIGRATIONS: dict[str, Migration] = {
    "ModelAgent": _model_agent,
    "OfflineRL": _offline,
    "QLearning": _q_learning,
    "LowRankQ": _low_rank_q,
}

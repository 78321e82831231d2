"""Opening agents of format 2, which held facts and derived state side by side.

Loading drops every name that is no fact today. A migration, ``(state, agent) -> state``, is needed only where
a fact has another name or form.
"""

from typing import Any

import numpy as np

from .version1 import Migration, Tree, migrations_for


def migrate(state: Tree, agent: Any) -> Tree:
    """Today's facts for a blank ``agent``, from its state in format 2."""
    for migration in migrations_for(agent, _MIGRATIONS):
        state = migration(state, agent)
    return state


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


def _model_agent(state: Tree, agent: Any) -> Tree:
    """Steps on vectors had no record of time limits."""
    if "experience" in state["learner"]:
        return _add_outcomes(state, agent)
    if columns := state["learner"].get("history", {}).get("columns"):
        columns["truncated"] = np.zeros_like(columns["terminated"])
    return state


def _add_outcomes(state: Tree, agent: Any) -> Tree:
    """Give each outcome of a pair the pair's mean reward, and bound the rewards by one deviation about it."""
    experience = state.get("learner", state)["experience"]
    visits = experience["visits"]
    divisors = np.where(visits > 0, visits, 1)
    means = experience["sums"] / divisors
    deviations = np.sqrt(np.maximum(experience["squares"] / divisors - means**2, 0))
    origin = experience["origin"] or 0.0
    experience["references"] = means
    experience["reward_bounds"] = origin + np.array(
        [
            [(means - deviations)[kind].min(initial=np.inf), (means + deviations)[kind].max(initial=-np.inf)]
            for kind in (visits > experience["endings"], experience["endings"] > 0)
        ]
    )
    return state


_MIGRATIONS: dict[str, Migration] = {
    "CountingAgent": _counting,
    "BestEntryAgent": _search,
    "LUCB": _lucb,
    "ModelAgent": _model_agent,
    "LowRankQ": _add_outcomes,
}

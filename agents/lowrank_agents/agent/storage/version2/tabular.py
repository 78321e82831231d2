"""What the MDP agents on tables held in format 2: rewards summed by pair, and not by outcome."""

from typing import Any

import numpy as np

from ..version1.shared import Migration, Tree


def _add_outcomes(state: Tree, agent: Any) -> Tree:
    """Give each outcome of a pair the pair's mean reward, and bound the rewards by one deviation about it."""
    experience = state.get("learner", state).get("experience")
    if experience is None:  # it learns on vectors
        return state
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


MIGRATIONS: dict[str, Migration] = {"ModelAgent": _add_outcomes, "LowRankQ": _add_outcomes}

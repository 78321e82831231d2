"""Whether an environment's ``step()`` follows its table ``P``. Taxi with a fickle passenger does not."""

import contextlib
import copy
import math
from collections import Counter
from typing import Any

import numpy as np

_STEPS = 5000  # Taxi's passenger is then picked up about 25 times
_EPISODE = 100  # steps before a reset, so that what happens once an episode is seen often
_EVIDENCE = math.log(1e6)  # a true table is refused once in a million, by Ville's inequality
_DEVIATIONS = 5  # of the sum of rewards about the table's, which noise explains
_ROUNDING = 1e-6


def require_followed(env: Any) -> None:
    """Walk a copy of the environment, and raise a ``ValueError`` if the table does not describe the walk."""
    twin = _copy(env)
    rng = np.random.default_rng(0)
    visits: Counter[Any] = Counter()
    seen: Counter[Any] = Counter()
    evidence = 0.0
    residuals = np.zeros(_STEPS)
    state = twin.reset(seed=0)[0]
    for step in range(_STEPS):
        pair = int(state), _action(env.P[int(state)], int(state), env.action_space, rng)
        state, reward, terminated, truncated, _ = twin.step(pair[1])
        outcome = int(state), bool(terminated)
        listed = [(p, paid) for p, target, paid, end in env.P[pair[0]][pair[1]] if (target, end) == outcome]
        probability = sum(p for p, _ in listed)
        if not probability:
            raise _refusal(env, f"action {pair[1]} led from state {pair[0]} to {state}, which it rules out")
        # The likelihood ratio of the walk's own frequencies against the table.
        evidence += math.log((seen[pair, outcome] + probability) / (visits[pair] + 1) / probability)
        if evidence > _EVIDENCE:
            raise _refusal(env, "its moves have other probabilities")
        visits[pair] += 1
        seen[pair, outcome] += 1
        residuals[step] = min((reward - paid for _, paid in listed), key=abs)
        if terminated or truncated or (step + 1) % _EPISODE == 0:
            state = twin.reset()[0]
    differs = np.abs(residuals) > _ROUNDING
    noisy = differs.mean() > 0.5 and abs(residuals.sum()) < _DEVIATIONS * np.linalg.norm(residuals)
    if differs.any() and not noisy:
        raise _refusal(env, "it pays other rewards")


def _action(outcomes: Any, state: int, space: Any, rng: np.random.Generator) -> int:
    """The first of two random actions that may leave the state, so that the walk gets further."""
    first, second = (space.start + (space.n * rng.random(2)).astype(int)).tolist()
    return first if any(target != state for _, target, _, _ in outcomes[first]) else second


def _copy(env: Any) -> Any:
    """A copy that draws nothing, and shares only the table and what cannot be copied, such as a window."""
    twin = object.__new__(type(env))
    vars(twin).update(vars(env), render_mode=None)
    for name, value in vars(twin).items():
        if name != "P":
            with contextlib.suppress(TypeError):
                vars(twin)[name] = copy.deepcopy(value)
    return twin


def _refusal(env: Any, cause: str) -> ValueError:
    return ValueError(f"step() of {env} does not follow its table P: {cause}")

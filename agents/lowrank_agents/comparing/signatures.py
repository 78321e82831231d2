"""What a user's classes take, read from their signatures."""

import inspect


def parameters(target: type) -> set[str]:
    """The keywords that a constructor takes, following ``**settings`` up to the classes that name them."""
    names: set[str] = set()
    for base in target.__mro__[:-1]:
        if "__init__" in vars(base):
            own = inspect.signature(vars(base)["__init__"]).parameters.values()
            names |= {one.name for one in own if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}
            if not any(one.kind is one.VAR_KEYWORD for one in own):
                break
    return names - {"self", "env"}


def plans_for_rewards(target: type) -> bool:
    """Whether a class has ``plan(rewards, ...)``. An agent that learns rewards plans with no argument."""
    if not callable(plan := getattr(target, "plan", None)):
        return False
    after_self = list(inspect.signature(plan).parameters.values())[1:]
    if not after_self:
        return False
    first = after_self[0]
    by_position = first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
    return by_position and (first.default is first.empty or first.name == "rewards")

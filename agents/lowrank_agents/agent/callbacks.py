"""Callbacks as Stable-Baselines3 calls them: its own objects, plain functions, and lists of either."""

import inspect
from collections.abc import Callable
from typing import Any


class Callbacks:
    """Calls each callback once for each step of the environment's lanes.

    Attributes:
        foreign: those that are objects of Stable-Baselines3.
    """

    def __init__(self, callback: Any = None) -> None:
        given = callback if isinstance(callback, list | tuple) else [callback]
        given = [item for item in given if item is not None]
        self.foreign = [item for item in given if hasattr(item, "init_callback")]
        self._functions = [_on_step(item) for item in given if not hasattr(item, "init_callback")]
        self._locals: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self.foreign or self._functions)

    def start(self, agent: Any, total_timesteps: int) -> None:
        self._locals = {"self": agent, "total_timesteps": total_timesteps}
        for callback in self.foreign:
            callback.init_callback(agent)
            callback.on_training_start(self._locals, {})

    def announce(self, event: str) -> None:
        """Call the method of that name, such as ``on_rollout_start``."""
        for callback in self.foreign:
            getattr(callback, event)()

    def step(self, latest: dict[str, Any]) -> bool:
        """Show every callback the latest step, and return whether all want to go on."""
        self._locals.update(latest)
        answers = []
        for callback in self.foreign:
            callback.update_locals(self._locals)
            answers.append(callback.on_step())
        for function in self._functions:
            answer = function(self._locals)
            answers.append(answer is None or answer)
        return all(answers)


def _on_step(function: Any) -> Callable[[dict[str, Any]], Any]:
    """A function takes ``(locals, globals)`` as in Stable-Baselines3, or else the agent alone."""
    if not callable(function):
        raise ValueError(f"a callback must be a function or a BaseCallback, but got {function!r}")
    try:
        inspect.signature(function).bind({}, {})
    except TypeError:
        return lambda names: function(names["self"])
    return lambda names: function(names, {})

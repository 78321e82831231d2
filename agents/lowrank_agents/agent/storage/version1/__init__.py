"""Opening agents of format 1, which held every attribute under its own name.

A migration is a function ``(old, agent) -> new``. ``old`` has the attributes of format 1, with a dictionary
for each object; ``agent`` is a blank one built from the stored settings; and ``new`` has declared state by
its names in the file. Each module here lists its migrations in ``MIGRATIONS``, by the name of the class whose
state they give. Those of an agent's bases run first. What none of them gives stays as in the blank agent.
"""

from typing import Any

from .. import state
from . import bandits, mdps, shared

_MIGRATIONS = shared.MIGRATIONS | bandits.MIGRATIONS | mdps.MIGRATIONS


def migrate(old: dict[str, Any], agent: Any) -> dict[str, Any]:
    """The state in format 2 of a blank ``agent``, from its attributes in format 1."""
    new = {name: old[name] for name in state.setting_names(agent) if name in old}
    new |= {state.OWN + name: old[name] for name in state.undeclared(agent) if name in old}
    for base in reversed(type(agent).__mro__):
        if state.is_ours(base) and base.__name__ in _MIGRATIONS:
            new |= _MIGRATIONS[base.__name__](old, agent)
    return new

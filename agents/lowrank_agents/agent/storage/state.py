"""Declared state: which attributes of an object are stored, and how a new object takes them back.

A class declares, and its subclasses add to it::

    saved: ClassVar = {"name in the file": "_attribute"}    # facts; it may be a property with a setter
    cached: ClassVar = {"name in the file": "_attribute"}   # derived from the facts, and stored beside them
    transient = ("_attribute",)                             # never stored

    def _rebuild(self) -> None: ...                         # optional: derive what is cached from the facts
    def _restored(self) -> None: ...                        # optional: derive what is transient

Facts are the observations, what is pending and the generator: every later release reads them. The cache lets
the code that wrote a file resume exactly. Any other code drops it, and calls ``_rebuild``.

An attribute can be renamed with no change to any file. One that is named like a parameter of the
constructor is a setting. Any other is *undeclared*: only users' subclasses have those, and they are stored
under their own names.

A stored attribute holds a plain value, an array, a generator, a container of those, or an object that the
constructor builds. Such an object declares its state in the same way, and is filled in place.
"""

import inspect
from collections import deque
from collections.abc import Iterable
from typing import Any

from .values import Fields, is_container, is_plain

OWN = "own "
"""Comes before the name of an undeclared attribute in a file, so that it collides with no declared one."""

CACHE = "cache"
"""The name under which an object's derived state is stored."""


class UnstorableError(ValueError):
    """A value would not come back as it is."""

    def __init__(self, where: str, value: Any, cause: str = "which cannot be stored") -> None:
        super().__init__(f"{where} holds a {type(value).__name__}, {cause}")


def _declarations(kind: type, name: str) -> list[Any]:
    """What the class and its bases declare under that name. A user's class may use it for its own ends."""
    bases = [base for base in reversed(kind.__mro__) if name != "cached" or is_ours(base)]
    declared = [vars(base).get(name) for base in bases]
    return [names for names in declared if isinstance(names, dict | tuple | list | set)]


def _stored(kind: type, *declarations: str) -> dict[str, str]:
    """The attribute for each name in the file."""
    tables = [table for name in declarations for table in _declarations(kind, name)]
    return {name: attribute for table in tables for name, attribute in dict(table).items()}


def _declared(kind: type) -> dict[str, str]:
    return _stored(kind, "saved", "cached")


def is_ours(kind: type) -> bool:
    """Whether the class is this library's."""
    return kind.__module__.startswith("lowrank_")


def _parameters(kind: type) -> set[str]:
    """The parameters of this library's constructors, from which an object's settings are rebuilt."""
    if not _declared(kind):
        return set()
    constructors = [
        vars(base)["__init__"] for base in filter(is_ours, kind.__mro__) if "__init__" in vars(base)
    ]
    return {name for constructor in constructors for name in inspect.signature(constructor).parameters}


def _unlisted(holder: Any) -> list[str]:
    listed = set(_declared(type(holder)).values()).union(*_declarations(type(holder), "transient"))
    return [name for name in vars(holder) if name not in listed]


def undeclared(holder: Any) -> list[str]:
    """The attributes that are neither saved, transient nor settings."""
    parameters = _parameters(type(holder))
    return [name for name in _unlisted(holder) if name not in parameters]


def setting_names(holder: Any) -> list[str]:
    """The attributes that show a setting of the constructor."""
    parameters = _parameters(type(holder))
    return [name for name in _unlisted(holder) if name in parameters]


def fields_of(holder: Any, where: str, also: Iterable[str] = ()) -> Fields:
    """The state of an object, with the attributes ``also``. ``where`` names the object in an error."""
    attributes = _stored(type(holder), "saved") | {name: name for name in also}
    attributes |= {OWN + name: name for name in undeclared(holder)}
    fields = _captured(holder, attributes, where)
    if cached := _stored(type(holder), "cached"):
        fields[CACHE] = _captured(holder, cached, where)
    return fields


def _captured(holder: Any, attributes: dict[str, str], where: str) -> Fields:
    fields = Fields()
    for name, attribute in attributes.items():
        try:
            fields[name] = capture(getattr(holder, attribute), f"{where}.{attribute}")
        except RecursionError:
            raise UnstorableError(f"{where}.{attribute}", holder, "which refers to itself") from None
    return fields


def capture(value: Any, where: str) -> Any:
    """A value with each object in it replaced by its ``Fields``."""
    if is_plain(value):
        return value
    if is_container(value):
        return _map_items(value, lambda key, item: capture(item, f"{where}[{key!r}]"), where)
    if _is_record(value):
        return Fields({name: capture(getattr(value, name), f"{where}.{name}") for name in value._fields})
    if inspect.isroutine(value) or inspect.isclass(value):
        return Fields()  # code is never stored: it is the constructor's
    if _declared(type(value)) or _lives_in_attributes(value):
        return fields_of(value, where)
    raise UnstorableError(where, value)


def _is_record(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _lives_in_attributes(value: Any) -> bool:
    """Whether ``vars`` shows all of an object, which Python's own protocol for copying tells."""
    try:
        recipe = list(value.__reduce_ex__(2))
    except (TypeError, ValueError):
        return False
    recipe.append(None)  # it may end before the state
    _, arguments, state, *items = recipe
    hidden = arguments not in ((), (type(value),)) or any(part is not None for part in items)
    return not hidden and hasattr(value, "__dict__") and set(state or ()) == set(vars(value))


def _map_items(container: Any, change: Any, where: str) -> Any:
    """A container of the same type, with ``change(key or position, item)`` in place of each item."""
    if isinstance(container, dict | set | frozenset):
        for key in container:
            if not _is_data(key):
                raise UnstorableError(where, key, "which cannot be stored as a key")
        changed = container.copy()
        if isinstance(changed, dict):
            for key, item in changed.items():
                changed[key] = change(key, item)
        return changed
    items = [change(position, item) for position, item in enumerate(container)]
    return deque(items, container.maxlen) if isinstance(container, deque) else type(container)(items)


def _is_data(key: Any) -> bool:
    return all(map(_is_data, key)) if type(key) in (tuple, frozenset) else is_plain(key)


def fill(holder: Any, fields: dict[str, Any], where: str, exact: bool = True) -> None:
    """Give a newly built object its stored state. What is not stored stays as the constructor made it.

    Args:
        holder: the object.
        fields: its state, by the names in the file.
        where: names the object in an error.
        exact: whether this very code wrote the state. If not, only the facts are taken.
    """
    kind = type(holder)
    attributes = _stored(kind, "saved") | {name: name for name in _unlisted(holder)}
    attributes |= {name: name.removeprefix(OWN) for name in fields if name.startswith(OWN)}
    if exact and (cached := _stored(kind, "cached")):
        attributes |= cached
        fields = fields | fields[CACHE]
        del fields[CACHE]
    elif _declared(kind):
        fields = {name: stored for name, stored in fields.items() if name in attributes}
    for name, stored in fields.items():
        if name not in attributes:
            raise ValueError(f"{where} has no state named {name!r}")
        attribute = attributes[name]
        is_property = isinstance(getattr(kind, attribute, None), property)
        blank = None if is_property else getattr(holder, attribute, None)
        object.__setattr__(holder, attribute, rebuild(stored, blank, f"{where}.{attribute}", exact))
    if not exact and _declared(kind) and hasattr(holder, "_rebuild"):
        holder._rebuild()
    if hasattr(holder, "_restored"):
        holder._restored()


def rebuild(stored: Any, blank: Any, where: str, exact: bool = True) -> Any:
    """The value that was captured as ``stored``. ``blank`` is what a new object holds in its place."""
    is_object = not (is_plain(blank) or is_container(blank))
    if isinstance(stored, dict) and is_object:
        if _is_record(blank):
            return type(blank)(
                *(rebuild(stored[name], getattr(blank, name), where, exact) for name in blank._fields)
            )
        fill(blank, stored, where, exact)
        return blank
    if isinstance(stored, Fields):
        raise ValueError(f"{where} holds an object that the constructor does not build")
    if is_container(stored):
        blanks = dict(enumerate(blank)) if isinstance(blank, list | tuple | deque) else blank
        blanks = blanks if isinstance(blanks, dict) else {}
        return _map_items(
            stored, lambda key, item: rebuild(item, blanks.get(key), f"{where}[{key!r}]", exact), where
        )
    return stored


def require_same_types(value: Any, copy: Any, where: str) -> None:
    """Refuse a value whose rebuilt ``copy`` differs from it in a type or a function, at any depth."""
    if inspect.isroutine(value) or inspect.isclass(value):
        same = getattr(value, "__code__", value) == getattr(copy, "__code__", copy)
    else:
        same = type(value) is type(copy)
    if not same:
        raise UnstorableError(where, value, "and the constructor builds another in its place")
    if isinstance(value, dict):
        parts = [(item, copy[key]) for key, item in value.items()]
    elif isinstance(value, list | tuple | deque):
        parts = list(zip(value, copy, strict=True))
    elif hasattr(value, "__dict__") and not (inspect.isroutine(value) or inspect.isclass(value)):
        parts = [(getattr(value, name), getattr(copy, name)) for name in undeclared(value)]
    else:
        parts = []
    for part, copied in parts:
        require_same_types(part, copied, where)

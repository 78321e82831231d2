"""A whole object to a file and back: its class by name, its settings and its declared state."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..build import library_code
from . import archive, state, values, version1, version2
from .archive import AGENT, FilePath, Format

Stored = TypeVar("Stored")

_ADVICE = (
    "an attribute may hold numbers, text, arrays, generators, containers of those, and objects that the "
    "constructor builds; list any other in the class's `transient`"
)


def save(path: FilePath, holder: Any, settings: dict[str, Any], form: Format = AGENT) -> None:
    """Write an object, or refuse it by the name of what would not come back.

    Args:
        path: the file, which is replaced atomically.
        holder: an object whose class declares its state.
        settings: keywords with which the class builds a blank object of the same sizes.
        form: the kind of file.
    """
    name = type(holder).__name__
    arrays: values.Arrays = {}
    try:
        captured = {key: state.capture(value, f"the setting {key}") for key, value in settings.items()}
        fields = state.fields_of(holder, name, state.setting_names(holder))
        content = {
            "class": name,
            "code": library_code(),
            "settings": {key: values.encode(value, arrays) for key, value in captured.items()},
            "state": values.encode(fields, arrays),
        }
        if not state.is_ours(type(holder)):
            _rehearse(holder, captured, fields)
    except ValueError as error:
        raise ValueError(f"cannot save this {name}: {error} ({_ADVICE})") from None
    archive.write(path, form, content, arrays)


def _rehearse(holder: Any, settings: dict[str, Any], fields: values.Fields) -> None:
    """Load what a user's subclass adds, so that a file that would not open is never written."""
    name = type(holder).__name__
    settings = {key: state.rebuild(value, None, f"the setting {key}") for key, value in settings.items()}
    try:
        blank = type(holder)(**_without_env(type(holder), settings))
    except Exception as error:
        raise ValueError(f"its constructor fails with no environment and {settings}: {error!r}") from None
    for attribute in state.undeclared(holder):
        where = f"{name}.{attribute}"
        copy = state.rebuild(fields[state.OWN + attribute], getattr(blank, attribute, None), where)
        state.require_same_types(getattr(holder, attribute), copy, where)


def _without_env(kind: type, settings: dict[str, Any]) -> dict[str, Any]:
    return {"env": None} | settings if hasattr(kind, "set_env") else settings


def load(path: FilePath, kind: Callable[..., Stored], form: Format = AGENT) -> Stored:
    """Read what ``save`` wrote, in this release or an earlier one.

    Args:
        path: the file.
        kind: the class, which must be the one that the file names.
        form: the kind of file.

    Returns:
        A new object, built from the stored settings and given the stored state.
    """
    assert isinstance(kind, type)
    version, content, arrays = archive.read(path, form)
    if content["class"] != kind.__name__:
        raise ValueError(f"{path} holds a saved {content['class']}, not a {kind.__name__}")
    try:
        settings = {key: values.decode(code, arrays) for key, code in content["settings"].items()}
        fields = values.decode(content["state"], arrays)
        holder = kind(**_without_env(kind, settings))
        if form == AGENT and version < 2:
            fields = version1.migrate(fields, holder)
        if form == AGENT and version < 3:
            fields = version2.migrate(fields, holder)
        state.fill(holder, fields, kind.__name__, exact=content.get("code") == library_code())
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or does not fit this {kind.__name__}: {error!r}") from error
    return holder

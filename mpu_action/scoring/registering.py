"""What the registries of scorers and backbones ask of a class, which may come from a user's plug-in."""

import inspect
from typing import Any

from mpu_action.errors import InputError

IMPORT_HINT = "If it is a plug-in's, pass --import with that file or module, or in Python import it first"


def is_plugin(defined: type) -> bool:
    return defined.__module__.partition(".")[0] != "mpu_action"


def register(registry: dict[str, Any], name: str, defined: type, base: type) -> None:
    """Add a class under a name. Only the same class may take it again, as when a notebook's cell is rerun."""
    if not issubclass(defined, base):
        raise InputError(f"{defined.__name__} must derive from {base.__name__}")
    if inspect.isabstract(defined):
        lacking = ", ".join(sorted(defined.__abstractmethods__))  # type: ignore[attr-defined]
        raise InputError(f"{defined.__name__} must implement {lacking}")
    earlier = registry.get(name, defined)
    if (earlier.__module__, earlier.__qualname__) != (defined.__module__, defined.__qualname__):
        raise InputError(
            f"there is already a {base.__name__.lower()} named {name!r}, from {earlier.__module__}"
        )
    registry[name] = defined

"""The backbone interface and the backbones. Making one imports no torch; starting it does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpu_action.backbones.base import Backbone, register_backbone

__all__ = ["Backbone", "register_backbone"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `--help` stays quick."""
    if name in __all__:
        return getattr(import_module("mpu_action.backbones.base"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

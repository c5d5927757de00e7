"""Open-set action recognition with evidential deep learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpu_action.recognizer.recognizer import Prediction, Recognizer, Segment

__version__ = "0.1.0"
__all__ = ["Prediction", "Recognizer", "Segment"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `--help` stays quick."""
    if name in __all__:
        return getattr(import_module("mpu_action.recognizer.recognizer"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

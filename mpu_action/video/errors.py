"""The error for a video that cannot be read."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from mpu_action.errors import InputError, some


class VideoError(InputError):
    """A video that cannot be read: `path` is the file, `cause` says why."""

    def __init__(self, path: str | os.PathLike[str], cause: str) -> None:
        super().__init__(path, cause)  # these arguments are what pickle rebuilds it from
        self.path = Path(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class UnfitClipError(InputError):
    """Frames that a model cannot take. A caller that knows their file raises it as a `VideoError`."""


def note_left_out(faults: Iterable[VideoError], note: Callable[[str], None], words: str = "Left out") -> None:
    """Warn of videos that cannot be read, once for each kind of cause."""
    by_cause: dict[str, list[VideoError]] = {}
    for fault in faults:
        by_cause.setdefault(re.sub(r"\d+", "", fault.cause), []).append(fault)
    for first, *others in by_cause.values():
        alike = f" (likewise {some([str(each.path) for each in others])})" if others else ""
        note(f"{words} {first}{alike}")

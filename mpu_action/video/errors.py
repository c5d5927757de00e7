"""The error for a video that cannot be read."""

import os
from pathlib import Path

from mpu_action.errors import InputError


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

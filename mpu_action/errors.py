"""The error that users can act on."""

import sys
from collections.abc import Sequence


class InputError(Exception):
    """Bad input or set-up. The message names the file and the cause; the command line prints it alone."""


def some(names: Sequence[str]) -> str:
    """The start of a list, for a message."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def require_opencv() -> None:
    """Say how to mend an OpenCV that cannot be imported."""
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        # MMAction2 and MMEngine require OpenCV builds that link to desktop libraries such as libGL.
        raise InputError(
            f"OpenCV cannot start ({error}). This command puts the build for servers in its place:\n"
            f"  {sys.executable} -m pip install --force-reinstall --no-deps opencv-python-headless"
        ) from None

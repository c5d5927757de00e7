"""The error that users can act on."""

from collections.abc import Sequence


class InputError(Exception):
    """Bad input or set-up. The message names the file and the cause; the command line prints it alone."""


def some(names: Sequence[str]) -> str:
    """The start of a list, for a message."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")

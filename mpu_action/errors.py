"""The error that users can act on."""


class InputError(Exception):
    """Bad input or set-up. The message names the file and the cause; the command line prints it alone."""

"""The progress bar of all long jobs."""

import sys

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str, done: int = 0) -> tqdm:
    """Shows the time left on stderr: live in a terminal, and seldom where that is a log file."""
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        initial=done,
        smoothing=0.02,
        dynamic_ncols=True,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
    )

"""The progress bar of all long jobs."""

import io
import sys

from tqdm import tqdm


class _WholeLines(io.TextIOBase):
    """Prints each state of a bar on its own line, for log files, where a bar cannot redraw itself."""

    _last = ""

    def write(self, text: str) -> int:
        line = text.strip()
        if line and line != self._last:
            print(line, file=sys.stderr, flush=True)
            self._last = line
        return len(text)


def progress_bar(description: str, total: int, unit: str, done: int = 0, quiet: bool = False) -> tqdm:
    """Shows the time left on stderr: live in a terminal, and twice a minute anywhere else."""
    if quiet:
        return tqdm(disable=True)
    style = (
        {"dynamic_ncols": True}
        if sys.stderr.isatty()
        else {"file": _WholeLines(), "ncols": 0, "mininterval": 30, "maxinterval": 60, "delay": 2}
    )
    return tqdm(desc=description, total=total, unit=unit, initial=done, smoothing=0.02, **style)

"""What a long job shows while it works: its progress bar and its warnings."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tqdm import tqdm

from mpu_action.text import printable

LOGGER = logging.getLogger("mpu_action")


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


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def log_on_stderr() -> Iterator[None]:
    """For our own commands: print all that the package logs. A host program sets up `logging` itself."""
    handler, level, propagate = _AboveTheBar(), LOGGER.level, LOGGER.propagate
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
        LOGGER.propagate = propagate


@dataclass
class Notes:
    """Collects a job's warnings for the report. Calling it adds one, and logs it unless `quiet`."""

    quiet: bool
    texts: list[str] = field(default_factory=list)

    def __call__(self, text: str) -> None:
        self.texts.append(printable(text))
        if not self.quiet:
            LOGGER.warning(self.texts[-1])

    def bar(self, description: str, total: int, done: int = 0, unit: str = "clip") -> tqdm:
        return progress_bar(description, total, unit, done, self.quiet)

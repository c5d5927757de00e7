"""Running a command while its memory is watched. It reads /proc, so it needs Linux."""

import contextlib
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Run:
    output: str
    started_at: float  # as `time.time` gives it
    seconds: float
    peak_mb: float  # the process's own peak, plus the most that its children held at once


def watched(command: Sequence[object]) -> Run:
    own = children = 0.0
    with tempfile.TemporaryFile("w+") as out:
        start = time.time()
        with subprocess.Popen(list(map(str, command)), stdout=out) as process:
            while process.poll() is None:
                own = max(own, megabytes(f"{process.pid}/status", "VmHWM"))
                # A forked child shares most of its pages, which Pss divides among the sharers.
                children = max(
                    children, sum(megabytes(f"{pid}/smaps_rollup", "Pss") for pid in below(process.pid))
                )
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)
        seconds = time.time() - start
        if process.returncode:
            raise SystemExit(f"{command[1]} failed")
        out.seek(0)
        return Run(out.read(), start, seconds, own + children)


def below(pid: int) -> list[int]:
    """Its children, theirs and so on."""
    found: list[int] = []
    with contextlib.suppress(OSError):  # it has just ended
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            found += map(int, file.read_text().split())
    return found + [each for child in found for each in below(child)]


def megabytes(file: str, key: str) -> float:
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{key}:\s*(\d+)", Path("/proc", file).read_text(), re.MULTILINE):
            return int(found[1]) * 1024 / 1e6
    return 0.0

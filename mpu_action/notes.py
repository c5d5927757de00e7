"""The warnings and progress that a long job shows while it works."""

import sys
from dataclasses import dataclass, field

from tqdm import tqdm

from mpu_action.progress import progress_bar
from mpu_action.text import printable


@dataclass
class Notes:
    """Collects a job's warnings for the report. Calling it adds one, and shows it unless `quiet`."""

    quiet: bool
    texts: list[str] = field(default_factory=list)

    def __call__(self, text: str) -> None:
        self.texts.append(printable(text))
        if not self.quiet:
            tqdm.write(f"Warning: {self.texts[-1]}", file=sys.stderr)

    def bar(self, description: str, total: int, done: int = 0) -> tqdm:
        return progress_bar(description, total, "clip", done, self.quiet)

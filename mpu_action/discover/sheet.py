"""Writing the CSV in which the user names the groups. `labels.names_sheet` reads it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpu_action.errors import InputError
from mpu_action.files import final_path, write_text
from mpu_action.formats import VERSIONS
from mpu_action.labels.clip_table import read_clip_table
from mpu_action.progress import Notes
from mpu_action.report.tables_formats import as_csv

SHEET = "names.csv"
_HEADER = ("discovered_group", "label", "suggestions", "closest", "path", "link", "format_version")


@dataclass(frozen=True)
class Entry:
    """One row. Its subject is a clip's path or, for a whole group, the number of its clips."""

    group: int | None
    closest: str
    subject: Path | int
    suggestions: tuple[str, ...] = ()


def write_sheet(file: Path, entries: Sequence[Entry]) -> None:
    """Write each clip's relative path, for when videos and CSV move together, and its absolute link.

    Being ASCII, the link also survives a spreadsheet that saves in an encoding without the name's letters.
    """

    def place(subject: Path | int) -> tuple[str, str]:
        if isinstance(subject, int):
            return f"all {subject} clips", ""
        return relative_path(subject, file.parent), _real(subject).as_uri()

    rows = [
        (
            each.group,
            "",
            " / ".join(each.suggestions),
            each.closest,
            *place(each.subject),
            VERSIONS["sheet of names"],
        )
        for each in entries
    ]
    write_text(file, "\ufeff" + as_csv([_HEADER, *rows]))  # without the mark, Excel misreads UTF-8


def relative_path(video: Path, folder: Path) -> str:
    """The video's path from `folder`. Links are resolved first, since `..` leaves the real folder."""
    real = _real(video)
    try:
        return Path(os.path.relpath(real, final_path(folder).resolve())).as_posix()
    except ValueError:  # on another drive
        return real.as_posix()


def _real(video: Path) -> Path:
    """The path with its folders resolved. A link keeps its own name, which may tell its recording."""
    return video.parent.resolve() / video.name


def check_unfilled(file: Path) -> None:
    """Refuse to replace a filled sheet, since the commands for later models name it."""
    if not file.exists():
        return
    try:
        if not any(row.label for row in read_clip_table(file, [file.parent], None, Notes(quiet=True)).rows):
            return
    except InputError:
        pass
    raise InputError(f"{file}: it has been filled in or changed, and stays as it is. Choose another --out")

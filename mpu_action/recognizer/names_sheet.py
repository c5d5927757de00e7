"""The CSV that `discover` writes, the user fills and `fit` reads.

Each group has a row of its own, and so has each clip. No row relies on its place, so they may be sorted.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mpu_action import __version__
from mpu_action.errors import InputError, some
from mpu_action.files import write_text
from mpu_action.recognizer.clip_table import Row, as_key, folded, read_clip_table
from mpu_action.recognizer.notes import Notes
from mpu_action.report.tables_formats import as_csv

NAME = "names.csv"
_VERSION = 1
_HEADER = ("discovered_group", "label", "closest", "path", "link", "format_version")
_WHOLE_GROUP = re.compile(r"all \d+ clips?")
_LEAVE_OUT = ("-", "–", "—", "−", "n/a")  # a spreadsheet may turn the first dash into another


@dataclass(frozen=True)
class Entry:
    """A clip, or with the number of its clips a whole group."""

    group: int | None
    closest: str
    subject: Path | int


def write_sheet(file: Path, entries: Sequence[Entry]) -> None:
    """The path still holds when videos and CSV move together, and the link when the CSV moves alone.

    Being ASCII, the link also survives a spreadsheet that saves in an encoding without the name's letters.
    """

    def place(subject: Path | int) -> tuple[str, str]:
        if isinstance(subject, int):
            return f"all {subject} clips", ""
        return relative_path(subject, file.parent), _real(subject).as_uri()

    rows = [(each.group, "", each.closest, *place(each.subject), _VERSION) for each in entries]
    write_text(file, "\ufeff" + as_csv([_HEADER, *rows]))  # without the mark, Excel misreads UTF-8


def relative_path(video: Path, folder: Path) -> str:
    """From `folder`, whose `..` is that of the real folder where it is a link."""
    real = _real(video)
    try:
        return Path(os.path.relpath(real, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return real.as_posix()


def _real(video: Path) -> Path:
    """A link to a video keeps its own name, which may tell its recording."""
    return video.parent.resolve() / video.name


def check_unfilled(file: Path) -> None:
    """A filled sheet stays where it is, since the commands for later models name it."""
    if not file.exists():
        return
    try:
        if not any(row.label for row in read_clip_table(file)):
            return
    except InputError:
        pass
    raise InputError(f"{file}: it has been filled in or changed, and stays as it is. Choose another --out")


def named_clips(file: Path, rows: list[Row], note: Notes) -> list[Row]:
    """The clips to learn from, each with its own label or else its group's."""
    _check_version(file, rows)
    whole = [row for row in rows if _WHOLE_GROUP.fullmatch(folded(row.path))]
    names = _group_names(file, whole)
    clips = [
        replace(row, label=row.label or names.get(_group(row), ""))
        for row in rows
        if not _WHOLE_GROUP.fullmatch(folded(row.path))
    ]
    if empty := sorted(names.keys() - {_group(row) for row in clips}):
        note(f"In {file}, these groups have a name but no rows of clips: {some(empty)}.")
    named = [row for row in clips if row.label and folded(row.label) not in _LEAVE_OUT]
    if not named:
        raise InputError(
            f"{file}: no clip has a name yet. Type a group's name into the label column of its row "
            "'all … clips', and save the file as CSV"
        )
    if unnamed := [_group(row) for row in clips if not row.label]:
        places = [f"group {group}" if group else "no group" for group in dict.fromkeys(unnamed)]
        note(f"Skipped the clips that have no name in {file}: {len(unnamed)}, in {some(places)}.")
    return named


def _group(row: Row) -> str:
    return as_key(row.discovered_group or "")


def _group_names(file: Path, rows: list[Row]) -> Mapping[str, str]:
    named: dict[str, Row] = {}
    for row in (row for row in rows if row.label):
        if not _group(row):
            raise InputError(f"{file}, line {row.line}: the number of the group is missing")
        if folded((first := named.setdefault(_group(row), row)).label) != folded(row.label):
            raise InputError(
                f"{file}: group {_group(row)} is {first.label!r} on line {first.line} and {row.label!r} on "
                f"line {row.line}. Give each run of `discover` to `fit` as a file of its own"
            )
    return {group: row.label for group, row in named.items()}


def _check_version(file: Path, rows: list[Row]) -> None:
    for row in rows:
        if (version := as_key(row.version)).isdecimal() and int(version) > _VERSION:
            raise InputError(
                f"{file}, line {row.line}: the format version is {version}, and mpu-action {__version__} "
                f"reads up to {_VERSION}; upgrade mpu-action"
            )

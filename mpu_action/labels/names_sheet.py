"""Reading the CSV that `discover` wrote, once the user has typed names into it.

Each group has a row of its own, and so has each clip. No row relies on its place, so they may be sorted.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mpu_action.errors import InputError, some
from mpu_action.formats import check_version
from mpu_action.labels.clip_table import Row, as_key, folded
from mpu_action.text import Note

_WHOLE_GROUP = re.compile(r"all \d+ clips?")
_LEAVE_OUT = ("-", "–", "—", "−", "n/a")  # a spreadsheet may turn the first dash into another


def named_clips(file: Path, rows: list[Row], note: Note) -> list[Row]:
    """The clips to learn from, each with its own label or else its group's."""
    for row in rows:
        if (version := as_key(row.version)).isdecimal():
            check_version(f"{file}, line {row.line}", "sheet of names", int(version))
    names = _group_names(file, [row for row in rows if _WHOLE_GROUP.fullmatch(folded(row.path))])
    clips = [row for row in rows if not _WHOLE_GROUP.fullmatch(folded(row.path))]
    clips = [replace(row, label=row.label or names.get(_group(row), "")) for row in clips]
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

"""The labelled videos that a model learns from: folders, CSV files or lists."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mpu_action.errors import InputError
from mpu_action.files import as_path
from mpu_action.recognizer.model_folder import REPORT, is_model_folder
from mpu_action.recognizer.notes import Notes, some
from mpu_action.recognizer.videos import (
    SUFFIXES,
    Frames,
    Video,
    as_video,
    videos_under,
    visible_entries,
)
from mpu_action.video.errors import VideoError
from mpu_action.video.lists import recording_of
from mpu_action.video.text import read_text

_Rows = list[tuple[int, list[str]]]  # those that are not empty, each after its line number

_MOST_TITLE_ROWS = 10
_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}
_COLUMNS = {
    "path": ("path", "video", "file", "filename", "clip"),
    "label": ("label", "class", "action"),
    "group": ("group", "recording"),
}


@dataclass(frozen=True)
class Example:
    video: Video
    name: str  # for messages
    label: str
    group: str | None = None  # the recording, where it is known
    digest: str = ""


def gather(
    videos: Any, labels: Sequence[Any] | None, groups: Sequence[Any] | None, fps: float, note: Notes
) -> list[Example]:
    """Without `labels`, `videos` is one or more folders and CSV files."""
    given = [videos] if isinstance(videos, str | os.PathLike) else list(videos)
    if labels is None:
        if groups is not None or not all(isinstance(each, str | os.PathLike) for each in given):
            raise InputError("give `labels`, one for each video, or else only folders and CSV files")
        examples = [example for each in given for example in _from_source(as_path(each), note)]
        return _with_one_spelling(examples, note)
    groups = [None] * len(given) if groups is None else groups
    if not len(given) == len(labels) == len(groups):
        raise InputError(f"there are {len(given)} videos, {len(labels)} labels and {len(groups)} groups")
    examples = [
        example_of(as_video(each, fps), number, _cell(label), _cell(group))
        for number, (each, label, group) in enumerate(zip(given, labels, groups, strict=True))
    ]
    if unlabelled := [example.name for example in examples if not example.label]:
        note(f"Left out the videos that have no label: {some(unlabelled)}.")
    return [example for example in examples if example.label]


def example_of(video: Video, number: int, label: str, group: str | None = None) -> Example:
    return Example(
        video, f"array {number}" if isinstance(video, Frames) else str(video), label, group or None
    )


def with_named_groups(examples: list[Example], pattern: str | None, note: Notes) -> list[Example]:
    """Take missing groups from the file names: by `pattern`, or else as UCF-101 and HMDB-51 name them."""
    try:
        expression = None if pattern is None else re.compile(pattern)
    except re.error as error:
        raise InputError(f"the group pattern {pattern!r} is not a regular expression: {error}") from None

    def group_of(example: Example) -> str | None:
        if example.group or isinstance(example.video, Frames):
            return example.group
        name = example.video.name
        if expression is None:
            return None if (recording := recording_of(name)) == name else recording
        match = expression.search(name)
        return match[1 if expression.groups else 0] or None if match else None

    grouped = [replace(example, group=group_of(example)) for example in examples]
    unmatched = [example.name for example in grouped if example.group is None]
    if expression is not None and unmatched:
        if len(unmatched) == len(grouped):
            raise InputError(f"the group pattern {pattern!r} matches no file name, such as {unmatched[0]}")
        note(f"The group pattern does not match {some(unmatched)}.")
    return grouped


def _clean(text: object) -> str:
    # macOS stores accented letters in parts.
    return unicodedata.normalize("NFC", " ".join(str(text).split()))


def _cell(value: object) -> str:
    """Empty for a missing value, which pandas gives as NaN, or as an NA that prints so."""
    missing = value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>"))
    return "" if missing else _clean(value)


def _folded(text: str) -> str:
    """The same however it was typed."""
    return unicodedata.normalize("NFKC", _clean(text)).casefold()


def _from_source(source: Path, note: Notes) -> Iterable[Example]:
    if source.is_dir():
        return _from_folder(source, note)
    if not source.exists():
        raise InputError(f"{source}: no such folder or CSV file")
    if source.suffix.lower() in SUFFIXES:
        raise InputError(
            f"{source}: this is one video; give a folder with a sub-folder for each action, or a CSV"
        )
    return _from_csv(source, note)


def _from_folder(root: Path, note: Notes) -> list[Example]:
    entries, examples = visible_entries(root), []
    for folder in (entry for entry in entries if entry.is_dir()):
        found = list(videos_under(folder, (root.resolve(),)))
        if not found and not is_model_folder(root if folder.name == REPORT else folder):
            note(f"{folder} holds no videos, so the model will not know that action.")
        for each in found:
            if isinstance(each, VideoError):
                note(f"Left out {each}")
            else:
                examples.append(Example(each, str(each), _clean(folder.name)))
    if not examples:
        raise InputError(
            f"{root}: no videos in sub-folders. Put each action's clips in a sub-folder named after it"
        )
    splits = sorted({example.label for example in examples if example.label.casefold() in _SPLIT_NAMES})
    if len(splits) > 1:
        raise InputError(
            f"{root}: the sub-folders {some(splits)} look like parts of a data set, not actions. Give the "
            "one that holds a sub-folder for each action. If they are actions, list their clips in a CSV"
        )
    if loose := [str(entry) for entry in entries if entry.suffix.lower() in SUFFIXES and entry.is_file()]:
        note(f"Left out, since no action's sub-folder holds them: {some(loose)}.")
    return examples


def _from_csv(file: Path, note: Notes) -> list[Example]:
    places, rows = _table(file)
    examples, unlabelled = [], []
    for line, cells in rows:
        row = {key: cells[place] for key, place in places.items() if place < len(cells)}
        if cut := [text.partition("\n")[0] for text in row.values() if "\n" in text]:
            raise InputError(f"{file}: the cell {cut[0]!r} goes on to line {line}; is a quote left open?")
        if not row.get("path"):
            raise InputError(f"{file}, line {line}: the path is missing")
        if not row.get("label"):
            unlabelled.append(f"line {line}")
            continue
        path = _located(row["path"], file.parent)
        examples.append(example_of(path, line, _clean(row["label"]), _folded(row.get("group", ""))))
    if not examples:
        raise InputError(f"{file}: no row has both a path and a label")
    if unlabelled:
        note(f"Left out the rows of {file} that have no label: {some(unlabelled)}.")
    return examples


def _table(file: Path) -> tuple[dict[str, int], _Rows]:
    """Each column's place, and the rows of data. The delimiter is the one under which a header shows."""
    text = read_text(file)
    readings = [_rows(file, text, delimiter) for delimiter in ",;\t|"]
    for rows in readings:
        for number, (_, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
            header = [cell.casefold() for cell in cells]
            places = {
                key: header.index(name)
                for key, names in _COLUMNS.items()
                for name in names[::-1]
                if name in header
            }
            if {"path", "label"} <= places.keys():
                body = [row for row in rows[number + 1 :] if row[1] != cells]
                if long := [line for line, row in body if any(row[len(header) :])]:
                    raise InputError(
                        f"{file}, line {long[0]}: more cells than the header has; "
                        "put quotes around a name that holds the delimiter"
                    )
                return places, body
    for rows in readings:
        if rows and len(cells := rows[0][1]) > 1 and Path(cells[0]).suffix.lower() in SUFFIXES:
            return {"path": 0, "label": 1, "group": 2}, rows
    if not readings[0]:
        raise InputError(f"{file}: the file is empty")
    line, cells = readings[0][0]
    raise InputError(
        f"{file}, line {line}: expected the columns path, label and, if you like, group, "
        f"but found {','.join(cells)[:200]!r}"
    )


def _rows(file: Path, text: str, delimiter: str) -> _Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: not valid CSV ({error})") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _located(written: str, beside: Path) -> Path:
    """Relative to the CSV file, or else to the current folder."""
    spellings = [
        written,
        *(unicodedata.normalize(form, written.replace("\\", "/")) for form in ("NFC", "NFD")),
    ]
    candidates = [base / as_path(each) for base in (beside, Path()) for each in spellings]
    return next((each for each in candidates if os.path.exists(each)), candidates[0])  # noqa: PTH110


def _with_one_spelling(examples: list[Example], note: Notes) -> list[Example]:
    """Labels that differ only in letter case become the commonest of them."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(example.label for example in examples).most_common():
        if (kept := spellings.setdefault(_folded(label), label)) != label:
            note(f"The label {label!r} is taken to mean {kept!r}.")
    return [replace(example, label=spellings[_folded(example.label)]) for example in examples]

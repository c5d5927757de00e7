"""The labelled videos that a model learns from: folders, CSV files or lists."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mpu_action.errors import InputError, some
from mpu_action.files import as_path
from mpu_action.folders import visible_entries
from mpu_action.formats import REPORT, is_model_folder
from mpu_action.labels import names_sheet
from mpu_action.labels.clip_table import clean, folded, read_clip_table
from mpu_action.labels.lists import recording_of
from mpu_action.progress import Notes
from mpu_action.video.clips import Frames
from mpu_action.video.errors import VideoError
from mpu_action.video.sources import SUFFIXES, Video, as_video, each_video, videos_under

_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}


@dataclass(frozen=True)
class Example:
    video: Video
    name: str  # for messages
    label: str
    group: str | None = None  # the recording, where it is known
    digest: str = ""
    discovered: bool = False  # named in the CSV of `discover`


def gather(
    videos: Any, labels: Sequence[Any] | None, groups: Sequence[Any] | None, fps: float, note: Notes
) -> list[Example]:
    """Collect the labelled examples. Without `labels`, `videos` is one or more folders and CSV files."""
    given = [videos] if isinstance(videos, str | os.PathLike) else list(videos)
    if labels is None:
        if groups is not None or not all(isinstance(each, str | os.PathLike) for each in given):
            raise InputError("give `labels`, one for each video, or else only folders and CSV files")
        examples = _with_one_spelling([_from_source(as_path(each), note) for each in given], note)
        if examples and all(example.discovered for example in examples):
            note("The model will know only the discovered actions. To keep others, give their videos too.")
        return examples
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
    name = f"array {number}" if isinstance(video, Frames) else str(video)
    return Example(video, name, label, group or None)


def unlabelled_examples(videos: Any, fps: float, note: Notes | None = None) -> list[Example]:
    """Examples labelled by their folder's name. `note` is called for a folder that gives no video."""
    examples = []
    for number, video in enumerate(each_video(videos, fps)):
        if isinstance(video, VideoError):
            if note is None:
                raise video
            note(f"Left out {video}")
        elif isinstance(video, Frames):
            examples.append(example_of(video, number, "unknown"))
        elif os.path.lexists(video):
            examples.append(example_of(video, number, video.parent.name))
        else:
            raise VideoError(video, "no such file or folder")
    return examples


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


def _cell(value: object) -> str:
    """A label or group as clean text, or "" for a missing value: None, or pandas' NaN or NA."""
    missing = value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>"))
    return "" if missing else clean(value)


def _from_source(source: Path, note: Notes) -> list[Example]:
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
                examples.append(Example(each, str(each), clean(folder.name)))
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
    rows = read_clip_table(file)
    if any(row.start for row in rows):
        note(f"The start times in {file} are ignored: each video is one clip. Cut long videos first.")
    discovered = any(row.discovered_group is not None for row in rows)
    if discovered:
        rows = names_sheet.named_clips(file, rows, note)
    elif not any(row.label for row in rows):
        raise InputError(f"{file}: no row has both a path and a label")
    elif unlabelled := [f"line {row.line}" for row in rows if not row.label]:
        note(f"Left out the rows of {file} that have no label: {some(unlabelled)}.")
    return [
        replace(example_of(row.video(file), row.line, row.label, row.recording), discovered=discovered)
        for row in rows
        if row.label
    ]


def _with_one_spelling(sources: list[list[Example]], note: Notes) -> list[Example]:
    """Labels that differ only in letter case become the commonest of them.

    A discovered group never renames the class that it joins, however large it is.
    """
    examples = [example for source in sources for example in source]
    known = Counter(example.label for example in examples if not example.discovered)
    spellings: dict[str, str] = {}
    counts = (known, *(Counter(example.label for example in source) for source in sources))
    for label in dict.fromkeys(label for each in counts for label, _ in each.most_common()):
        if (kept := spellings.setdefault(folded(label), label)) != label:
            note(f"The label {label!r} is taken to mean {kept!r}.")
    _note_look_alikes(spellings.values(), note)
    return [replace(example, label=spellings[folded(example.label)]) for example in examples]


def _note_look_alikes(labels: Iterable[str], note: Notes) -> None:
    """Warn of labels like "pull ups" and "PullUps". They stay apart, as "1-12" and "11-2" may differ."""
    firsts: dict[str, str] = {}
    for label in labels:
        letters = re.sub(r"[\s_.,;:'’-]", "", folded(label))
        if (first := firsts.setdefault(letters, label)) != label:
            note(f"{label!r} and {first!r} will be two actions. If they are one, spell them alike.")

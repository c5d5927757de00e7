"""The lists of a prepared folder: of labelled clips, and of class names."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpu_action.errors import InputError, some
from mpu_action.labels.clip_table import folded, read_clip_table, unquoted
from mpu_action.labels.locating import FOLDER_AND_COUNT, locate
from mpu_action.text import Note, read_lines

HMDB51_CLASSES = tuple(
    """brush_hair cartwheel catch chew clap climb climb_stairs dive draw_sword dribble drink eat fall_floor
    fencing flic_flac golf handstand hit hug jump kick kick_ball kiss laugh pick pour pullup punch push pushup
    ride_bike ride_horse run shake_hands shoot_ball shoot_bow shoot_gun sit situp smile smoke somersault stand
    swing_baseball sword sword_exercise talk throw turn walk wave""".split()  # noqa: SIM905
)

# A folder of raw frames has its video's name without the extension.
_UCF101_NAME = re.compile(r"(v_[a-z]+_g\d+)_c\d+(?:\.\w+)?", re.IGNORECASE)
# Source video, class, visible body part, camera motion, people, viewpoint, quality, clip number.
_HMDB51_NAME = re.compile(
    rf"(.+?)_(?:{'|'.join(HMDB51_CLASSES)})_[a-z]_[cn]m_np\d+_[a-z]+_[a-z]+_\d+(?:\.\w+)?"
)
_CLASS_NUMBER = re.compile(r"[+-]?\d{1,18}")


@dataclass(frozen=True)
class ListedClip:
    """One line of a list: a path below the list's root, a label from 0, and the line's number from 1."""

    path: str
    label: int
    line: int
    group: str = ""  # as the user gave it

    @property
    def recording(self) -> str:
        return self.group or recording_of(self.path)


def read_list(
    file: Path, class_names: Sequence[str], root: Path, encoding: str | None, note: Note
) -> list[ListedClip]:
    """Read a list in any form that `fit` reads. Its labels are the classes' numbers or their names."""
    table = read_clip_table(file, [root], encoding, note)
    if not table.rows:
        raise InputError(f"{file}: the file lists no clips")
    if len({row.split for row in table.rows}) > 1:
        raise InputError(
            f"{file}: its rows belong to several splits, and this list is one; `prepare` parts them"
        )
    texts = {row.label for row in table.rows}
    # Of two classes that differ only in case, each keeps its own spelling.
    exact = {name: label for label, name in enumerate(class_names)}
    by_name = {folded(name): label for name, label in exact.items()}
    labels = {text: exact.get(text, by_name.get(folded(text))) for text in texts}
    if all(map(_CLASS_NUMBER.fullmatch, texts)) and (not table.has_header or None in labels.values()):
        labels = {text: int(text) for text in texts}
    clips = []
    # In a list that mixes numbers with other labels, the fault is among the others.
    for row in sorted(table.rows, key=lambda row: bool(_CLASS_NUMBER.fullmatch(row.label))):
        if (label := labels[row.label]) is None:
            raise InputError(
                f"{file}, line {row.line}: the label {row.label!r} is no class; give all clips the numbers "
                f"of their classes, or all the names, such as {some(class_names)}"
            )
        if not 0 <= label < len(class_names):
            raise InputError(
                f"{file}, line {row.line}: label {label} is out of range: "
                f"{len(class_names)} classes have the labels 0 to {len(class_names) - 1}"
            )
        path = _as_on_disk(row.path, root, table.may_have_count(row))
        clips.append(ListedClip(path, label, row.line, row.recording))
    return sorted(clips, key=lambda clip: clip.line)


def read_class_names(file: Path, encoding: str | None, note: Note) -> list[str]:
    """Read one name a line. A name's place among them, from 0, is its label."""
    lines: dict[str, int] = {}
    for number, line in read_lines(file, encoding, note):
        name = unicodedata.normalize("NFC", unquoted(line))
        if name in lines:
            raise InputError(f"{file}, line {number}: the class {name!r} is already on line {lines[name]}")
        lines[name] = number
    return list(lines)


def recording_of(path: str) -> str:
    """A key shared by clips cut from one recording, which a held-out split must keep together.

    UCF-101 and HMDB-51 name the recording in the file name. Any other clip is a recording of its own.
    """
    name = path.replace("\\", "/").rpartition("/")[2]
    match = _UCF101_NAME.fullmatch(name) or _HMDB51_NAME.fullmatch(name)
    return match[1] if match else path


def benchmark_of(path: str) -> str | None:
    """The data set, UCF-101 or HMDB-51, whose way of naming a clip follows, if either."""
    name = path.rpartition("/")[2]
    return "UCF-101" if _UCF101_NAME.fullmatch(name) else "HMDB-51" if _HMDB51_NAME.fullmatch(name) else None


def _as_on_disk(listed: str, root: Path, may_have_count: bool) -> str:
    path = listed.replace("\\", "/")
    if path.isascii() and not FOLDER_AND_COUNT.fullmatch(path):
        return path
    found = locate(path, [root], may_have_count=may_have_count)
    return (
        found if Path(path).is_absolute() or not found.is_relative_to(root) else found.relative_to(root)
    ).as_posix()

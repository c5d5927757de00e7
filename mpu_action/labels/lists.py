"""Lists of labelled clips, in MMAction2's "path label" format, and lists of class names."""

import os
import re
import unicodedata
from dataclasses import dataclass

from mpu_action.errors import InputError
from mpu_action.text import read_lines

HMDB51_CLASSES = tuple(
    """brush_hair cartwheel catch chew clap climb climb_stairs dive draw_sword dribble drink eat fall_floor
    fencing flic_flac golf handstand hit hug jump kick kick_ball kiss laugh pick pour pullup punch push pushup
    ride_bike ride_horse run shake_hands shoot_ball shoot_bow shoot_gun sit situp smile smoke somersault stand
    swing_baseball sword sword_exercise talk throw turn walk wave""".split()  # noqa: SIM905
)

_UCF101_NAME = re.compile(r"(v_[a-z]+_g\d+)_c\d+\.\w+", re.IGNORECASE)
# Source video, class, visible body part, camera motion, people, viewpoint, quality, clip number.
_HMDB51_NAME = re.compile(rf"(.+?)_(?:{'|'.join(HMDB51_CLASSES)})_[a-z]_[cn]m_np\d+_[a-z]+_[a-z]+_\d+\.\w+")
# From a spreadsheet or pandas, the label may follow a comma, stand in quotes or end in ".0".
_PATH_AND_LABEL = re.compile(r'(.*?[^\s,;])[\s,;]+"?([+-]?\d{1,18})(?:\.0+)?"?')


@dataclass(frozen=True)
class ListedClip:
    """One line of a list: a path below the list's root, a label from 0, and the line's number from 1."""

    path: str
    label: int
    line: int


def read_list(path: str | os.PathLike[str], num_classes: int) -> list[ListedClip]:
    """Read "path label" lines. The label is the last word, so a path may hold spaces."""
    clips = []
    for number, line in read_lines(path):
        match = _PATH_AND_LABEL.fullmatch(line)
        if not match:
            raise InputError(
                f"{path}, line {number}: expected a video's path, a space and a class number, "
                f"as in 'Run/clip1.avi 0', but found {line[:200]!r}"
            )
        label = int(match[2])
        if not 0 <= label < num_classes:
            raise InputError(
                f"{path}, line {number}: label {label} is out of range: "
                f"{num_classes} classes have the labels 0 to {num_classes - 1}"
            )
        clips.append(ListedClip(_unquoted(match[1]).replace("\\", "/"), label, number))
    return clips


def read_class_names(path: str | os.PathLike[str]) -> list[str]:
    """Read one name a line. A name's place among them, from 0, is its label."""
    lines: dict[str, int] = {}
    for number, line in read_lines(path):
        name = unicodedata.normalize("NFC", _unquoted(line))
        if name in lines:
            raise InputError(f"{path}, line {number}: the class {name!r} is already on line {lines[name]}")
        lines[name] = number
    return list(lines)


def recording_of(path: str) -> str:
    """A key shared by clips cut from one recording, which a held-out split must keep together.

    UCF-101 and HMDB-51 name the recording in the file name. Any other clip is a recording of its own.
    """
    name = path.replace("\\", "/").rpartition("/")[2]
    match = _UCF101_NAME.fullmatch(name) or _HMDB51_NAME.fullmatch(name)
    return match[1] if match else path


def _unquoted(text: str) -> str:
    """The text without the quotes that spreadsheets and "Copy as path" add."""
    return text[1:-1].replace('""', '"') if len(text) > 2 and text[0] == text[-1] == '"' else text

"""Reading a CSV of clips, however a spreadsheet has saved it."""

import csv
import io
import os
import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote_to_bytes

from mpu_action.errors import InputError
from mpu_action.files import as_path
from mpu_action.folders import spellings
from mpu_action.text import read_text
from mpu_action.video.sources import SUFFIXES

_Lines = list[tuple[int, list[str]]]  # those that are not empty, each after its number

_MOST_TITLE_ROWS = 10
_COLUMNS = {
    "path": ("path", "video", "file", "filename", "clip"),
    "label": ("label", "class", "action"),
    "recording": ("group", "recording"),
    "discovered_group": ("discovered_group", "discovered group"),
    "link": ("link",),
    "version": ("format_version", "format version"),
    "start": ("start_s", "start", "start_time", "time_start"),
}
_FORMULA_GUARD = re.compile(r"^'(?=\s*[=+@-])")  # as `as_csv` writes it
_FAILED_FORMULA = re.compile(r"#(NAME\?|REF!|VALUE!|DIV/0!)|Err:5\d\d")
# What R, pandas, databases and a failed lookup write for an empty cell. "None" and "null" do name actions.
_NO_VALUE = ("na", "#n/a", "<na>", "nan", "\\n")
_NO_RECORDING = ("n/a", "none", "null", "-", "?")
_FILE_LINK = re.compile(r"file://(?:/(?=[A-Za-z]:))?(.+)")


@dataclass(frozen=True)
class Row:
    line: int
    path: str
    label: str
    recording: str
    start: str  # of a part of the video, which `fit` cannot cut out
    # The rest come from `discover`.
    discovered_group: str | None  # None if the file has no such column
    link: str
    version: str

    def video(self, file: Path) -> Path:
        """The video's path: beside the CSV `file`, or else at its link, or else in the current folder."""
        beside, here = (
            [base / as_path(each) for each in spellings(self.path)] for base in (file.parent, Path())
        )
        link = _FILE_LINK.fullmatch(self.link)
        linked = [Path(os.fsdecode(unquote_to_bytes(link[1])))] if link else []
        return next((each for each in (*beside, *linked, *here) if os.path.exists(each)), beside[0])  # noqa: PTH110


def read_clip_table(file: Path) -> list[Row]:
    places, lines = _table(file)
    rows = []
    for line, cells in lines:
        row = {key: cells[place] if place < len(cells) else "" for key, place in places.items()}
        if cut := [text.partition("\n")[0] for text in row.values() if "\n" in text]:
            raise InputError(f"{file}: the cell {cut[0]!r} goes on to line {line}; is a quote left open?")
        row = {key: "" if text.casefold() in _NO_VALUE else text for key, text in row.items()}
        path, label = (_FORMULA_GUARD.sub("", row[key]) for key in ("path", "label"))
        if not path:
            raise InputError(f"{file}, line {line}: the path is missing")
        if _FAILED_FORMULA.fullmatch(label):
            raise InputError(
                f"{file}, line {line}: the label is {label}, since the spreadsheet took it for a formula; "
                "type it again with ' in front"
            )
        recording = _recording(row.get("recording", ""))
        discovered = row.get("discovered_group"), row.get("link", ""), row.get("version", "")
        rows.append(Row(line, path, clean(label), recording, row.get("start", ""), *discovered))
    return _with_whole_labels(rows)


def clean(text: object) -> str:
    # macOS stores accented letters in parts.
    return unicodedata.normalize("NFC", " ".join(str(text).split()))


def folded(text: str) -> str:
    """The text normalised for comparison, so that case, spacing and Unicode form do not matter."""
    return unicodedata.normalize("NFKC", clean(text)).casefold()


def as_key(cell: str) -> str:
    """The `folded` cell, with a whole number such as pandas' 3.0 or a spreadsheet's 3,00 as 3."""
    whole = re.fullmatch(r"(\d+)[.,]00?", key := folded(cell))
    return whole[1] if whole else key


def _recording(cell: str) -> str:
    """The recording's key, or "" for a placeholder such as "n/a", which must not group clips together."""
    return "" if cell.casefold() in _NO_RECORDING or _FAILED_FORMULA.fullmatch(cell) else as_key(cell)


def _with_whole_labels(rows: list[Row]) -> list[Row]:
    """If all labels are class numbers, restore those that pandas wrote as 3.0 to 3."""
    if not all(as_key(row.label).isdecimal() for row in rows if row.label):
        return rows
    return [replace(row, label=as_key(row.label)) for row in rows]


def _table(file: Path) -> tuple[dict[str, int], _Lines]:
    """Each column's place, and the rows of data. The delimiter is the one under which a header shows."""
    text = read_text(file)
    readings = [_lines(file, text, delimiter) for delimiter in ",;\t|"]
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
            return {"path": 0, "label": 1, "recording": 2}, rows
    if not readings[0]:
        raise InputError(f"{file}: the file is empty")
    line, cells = readings[0][0]
    raise InputError(
        f"{file}, line {line}: expected the columns path, label and, if you like, group, "
        f"but found {','.join(cells)[:200]!r}"
    )


def _lines(file: Path, text: str, delimiter: str) -> _Lines:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{file}, line {reader.line_num}: not valid CSV ({error})") from None
    return [(line, cells) for line, cells in rows if any(cells)]

"""Users' text: reading files as people really save them, and printing names safely."""

import codecs
import contextlib
import json
import locale
import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from mpu_action.errors import InputError

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OFFICE_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx, .ods and .numbers; .xls


def read_text(path: str | os.PathLike[str]) -> str:
    """Return a file's text with "\\n" line ends and no byte order marks.

    It may be UTF-8, UTF-16, UTF-32 with a mark, the system's own encoding, or Windows-1252.
    """
    try:
        data = Path(path).read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
    if data.startswith(_OFFICE_MARKS):
        raise InputError(f"{path}: not a text file; in a spreadsheet, use Save As and choose CSV")
    for encoding in _likely_encodings(data):
        with contextlib.suppress(UnicodeDecodeError):
            text = data.decode(encoding)
            if "\0" not in text:
                # Joining files leaves marks in the middle, and DOS tools end a file with Ctrl-Z.
                return text.replace("\ufeff", "").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path}: not a text file in a known encoding; save it as UTF-8 text")


def read_lines(path: str | os.PathLike[str]) -> list[tuple[int, str]]:
    """Return the lines that are not blank, stripped, each after its number in the file (from 1).

    A spreadsheet ends a row with a separator for each empty cell, so those are stripped too.
    """
    lines = (re.sub(r"[\s,;]+$", "", line).lstrip() for line in read_text(path).split("\n"))
    found = [(number, line) for number, line in enumerate(lines, 1) if line]
    if not found:
        raise InputError(f"{path}: the file is empty")
    return found


def read_json(path: str | os.PathLike[str]) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None


def printable(text: str) -> str:
    """The text with spaces for control characters, which could break a line or drive the terminal."""
    return "".join(" " if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char for char in text)


def _likely_encodings(data: bytes) -> list[str]:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return [encoding]
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if max(even, odd) > max(len(data) / 8, 4 * min(even, odd)):
        return ["utf-16-be" if even > odd else "utf-16-le"]
    return ["utf-8", locale.getpreferredencoding(False), "cp1252"]

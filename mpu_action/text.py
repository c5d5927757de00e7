"""Users' text: reading files as people really save them, and printing names safely."""

import json
import logging
import os
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mpu_action.errors import InputError

Note = Callable[[str], None]  # takes a warning for the user

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Each further candidate takes some short Windows-1252 files for its own, so the list stays short.
_LEGACY = ("cp1252", "cp1251", "gb18030", "cp932", "cp949")
# At even odds, one short Western list in ten passes for another script, and chardet takes no prior.
_ODDS: dict[str | None, int] = {"cp1252": 4}
_OFFICE_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx, .ods and .numbers; .xls
_warn: Note = logging.getLogger(__name__).warning


def read_text(path: str | os.PathLike[str], encoding: str | None = None, note: Note = _warn) -> str:
    """Return a file's text with "\\n" line ends and no byte order marks.

    A file that is not Unicode is read as `encoding`. Without one it is guessed, and `note` is told the guess.
    """
    import chardet  # a machine that only predicts need not have it

    data = _read_bytes(path)
    if data.startswith(_OFFICE_MARKS):
        raise InputError(f"{path}: not a text file; in a spreadsheet, use Save As and choose CSV")
    guesses = chardet.detect_all(
        data.rstrip(b"\x1a"),  # DOS tools end a file with Ctrl-Z
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        include_encodings=_UNICODE + _LEGACY,
        compat_names=False,
    )
    guess = max(guesses, key=lambda each: each["confidence"] * _ODDS.get(each["encoding"], 1))["encoding"]
    taken = guess if guess in _UNICODE else encoding or guess
    if taken is None:
        raise InputError(f"{path}: not a text file in a known encoding; save it as UTF-8 text")
    try:
        text = data.decode(taken).rstrip("\x1a")
    except LookupError:
        raise InputError(f"there is no text encoding {taken!r}; give a name such as cp1251") from None
    except UnicodeError:
        raise InputError(f"{path}: not valid {taken} text; save it as UTF-8, or give --encoding") from None
    if "\0" in text:
        raise InputError(f"{path}: not a text file, as it holds zero bytes; save it as UTF-8 text")
    if encoding is None and taken not in _UNICODE and not text.isascii():
        sample = next(line for line in text.splitlines(keepends=True) if not line.isascii()).strip()
        note(
            f"{path} is not Unicode, and was read as {taken}: {printable(sample[-60:])!r}. "
            "If that is garbled, give the right encoding with --encoding."
        )
    # Joining files leaves marks in the middle.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(
    path: str | os.PathLike[str], encoding: str | None = None, note: Note = _warn
) -> list[tuple[int, str]]:
    """Return the `filled_lines` of a file, which must have some."""
    if not (lines := filled_lines(read_text(path, encoding, note))):
        raise InputError(f"{path}: the file is empty")
    return lines


def filled_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each after its number (from 1).

    A spreadsheet ends a row with a separator for each empty cell, so those are stripped too.
    """
    lines = (line.strip().rstrip(",; \t\xa0") for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def read_json(path: str | os.PathLike[str]) -> Any:
    try:
        return json.loads(_read_bytes(path).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: not valid JSON, as it is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None


def printable(text: str) -> str:
    """The text with spaces for control characters, which could break a line or drive the terminal."""
    return "".join(" " if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char for char in text)


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None

"""Finding a user's files in folders."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries sorted by name, without hidden files and system folders."""
    names = sorted(entry.name for entry in os.scandir(folder))
    return [folder / name for name in names if not name.startswith(".") and name not in _SYSTEM_FOLDERS]


def files_under(
    folder: Path, suffixes: Collection[str], above: tuple[Path, ...] = ()
) -> Iterator[Path | OSError]:
    """Yield the files with these suffixes at any depth, and the error for a folder that cannot be read.

    Links are followed, except back to a folder on the way or in `above`.
    """
    if (real := folder.resolve()) in above:
        return
    try:
        entries = visible_entries(folder)
    except OSError as error:
        yield error
        return
    for entry in entries:
        if os.path.isdir(entry):  # noqa: PTH112 (Path's may raise)
            yield from files_under(entry, suffixes, (*above, real))
        elif entry.suffix.lower() in suffixes:
            yield entry


def spellings(listed: str) -> list[str]:
    """How a listed path may be spelt on disk: Windows writes backslashes, and macOS accents in parts."""
    forms = (unicodedata.normalize(form, listed.replace("\\", "/")) for form in ("NFC", "NFD"))
    return list(dict.fromkeys([listed, *forms]))

"""Writing files so that neither a crash nor a second run loses anything."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mpu_action.errors import InputError


def as_path(given: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises at a name such as ~clip.mp4)


def absolute(path: str | Path) -> str:
    return str(as_path(path).resolve())


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically, with the line ends it has."""
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def set_aside(folder: Path, names: Iterable[str]) -> None:
    """Move those of `names` that exist in `folder` into a new `previous-N` sub-folder, and say so."""
    existing = [name for name in names if (folder / name).exists()]
    if not existing:
        return
    candidates = (folder / f"previous-{number}" for number in itertools.count(1))
    previous = next(candidate for candidate in candidates if not candidate.exists())
    previous.mkdir()
    for name in existing:
        (folder / name).rename(previous / name)
    print(f"Moved the earlier {', '.join(existing)} to {previous}", file=sys.stderr)


def check_destination(folder: Path) -> None:
    """Refuse a folder that cannot be written, before the long work that would end in it."""
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not existing.is_dir():
        raise InputError(f"{existing}: this is a file, and it must be a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{existing}: no permission to write here")

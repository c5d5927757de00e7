"""Writing files so that neither a crash, a full disk nor a second run loses anything."""

import itertools
import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mpu_action.errors import InputError

_LOGGER = logging.getLogger(__name__)
_LOCK = ".mpu-action.lock"
_TRAINING_LOCK = ".mpu-action-training.lock"
# The work of `replacing`: "new" holds what is being written. While that is moved in, "old" holds what it
# replaces, and "moving" has an empty file for each new name.
_SAVING = ".mpu-action-saving"
_PARTIAL = re.compile(r"\..*\.\d+\.partial(\.\w+)?")


def as_path(given: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises at a name such as ~clip.mp4)


def absolute(path: str | Path) -> str:
    return str(as_path(path).resolve())


def check_destination(folder: Path) -> None:
    """Refuse a folder that cannot be written, before the long work that would end in it."""
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not existing.is_dir():
        raise InputError(f"{existing}: this is a file, and it must be a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{existing}: no permission to write here")


@contextmanager
def atomic_path(path: Path, scratch_folder: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` once the block has succeeded.

    It lies beside `path` or in `scratch_folder`, from which those of killed runs are cleared.
    """
    scratch = (scratch_folder or path.parent) / f".{path.stem}.{os.getpid()}.partial{path.suffix}"
    with _errors_naming(path, scratch):
        path.parent.mkdir(parents=True, exist_ok=True)
        _clear_partial_files(scratch.parent)
        with _holding(_lock_of(scratch), wait=True):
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


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Keep other writers out of a folder, and clear what a killed one left there.

    It waits for a writer that is at work, or else refuses. A folder that it made and that stays empty goes.
    """
    check_destination(folder)
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        with ExitStack() as held:
            with _errors_naming(folder, folder / _LOCK):
                folder.mkdir(parents=True, exist_ok=True)
                if not held.enter_context(_holding(folder / _LOCK, wait=False)):
                    if not wait:
                        raise InputError(
                            f"{folder}: another run is writing here; wait for it, or choose another folder"
                        )
                    _LOGGER.info("Waiting for another run that is writing in %s", folder)
                    held.enter_context(_holding(folder / _LOCK, wait=True))
                _clear_partial_files(folder)
                _end_replacement(folder)
            yield
    finally:
        with suppress(OSError):
            for each in made:
                each.rmdir()


@contextmanager
def held_for_training(folder: Path) -> Iterator[None]:
    """Refuse a second training in a folder. Unlike `locked`, it lets a test save its results there."""
    with _holding(folder / _TRAINING_LOCK, wait=False) as is_ours:
        if not is_ours:
            raise InputError(f"{folder}: another run is training here; wait for it, or choose another folder")
        yield


def is_being_written(folder: Path) -> bool:
    return (folder / _LOCK).exists()


@contextmanager
def replacing(folder: Path, names: Sequence[str], wait: bool = True) -> Iterator[Path]:
    """Yield an empty folder, whose content takes the place of `names` in `folder` if the block succeeds.

    Until then `folder` is locked and unchanged. What it had of `names` ends in a `previous-N` sub-folder.
    The first name is the first to leave and the last to arrive. Inside such a block, it yields `folder`.
    """
    if final_path(folder) != folder:
        yield folder
        return
    old, new, moving = (folder / _SAVING / name for name in ("old", "new", "moving"))
    with locked(folder, wait):
        try:
            with _errors_naming(folder, folder / _SAVING):
                new.mkdir(parents=True)
            yield new
            with _errors_naming(folder, folder / _SAVING):
                names = list(dict.fromkeys([*names, *_names_in(new)]))
                moving.mkdir()
                for name in _names_in(new):
                    (moving / name).touch()
                old.mkdir()
                for name in names:
                    if os.path.lexists(folder / name):
                        (folder / name).rename(old / name)
                for name in reversed(names):
                    if (new / name).exists():
                        (new / name).rename(folder / name)
        finally:
            with _errors_naming(folder, folder / _SAVING):
                _end_replacement(folder)


def set_aside(folder: Path, names: Sequence[str]) -> None:
    """Move those of `names` that exist in `folder` into a new `previous-N` sub-folder, and say so."""
    with replacing(folder, names):
        pass


def final_path(path: Path) -> Path:
    """Where a path that lies in a folder from `replacing` will be afterwards. Any other is unchanged."""
    parts = path.parts
    for place in range(len(parts)):
        if parts[place : place + 2] == (_SAVING, "new"):
            return Path(*parts[:place], *parts[place + 2 :])
    return path


def saved_path(path: Path) -> Path:
    """Where to read `path`: there, unless a run was killed when it had half replaced it."""
    old = path.parent / _SAVING / "old" / path.name
    return old if os.path.lexists(old) and _names_in(path.parent / _SAVING / "new") else path


def _end_replacement(folder: Path) -> None:
    """Complete a replacement if all its files have arrived, and else undo it. It may be cut off and rerun."""
    old, new, moving = (folder / _SAVING / name for name in ("old", "new", "moving"))
    if old.exists():
        if _names_in(new):
            for name in _names_in(moving):
                if not (new / name).exists() and (folder / name).exists():
                    (folder / name).rename(new / name)
            for name in _names_in(old):
                (old / name).rename(folder / name)
        if earlier := _names_in(old):
            candidates = (folder / f"previous-{number}" for number in itertools.count(1))
            previous = old.rename(next(each for each in candidates if not os.path.lexists(each)))
            _LOGGER.info("Moved the earlier %s to %s", ", ".join(earlier), previous)
        else:
            old.rmdir()
    if (folder / _SAVING).exists():
        shutil.rmtree(folder / _SAVING)


def _names_in(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.iterdir()) if folder.is_dir() else []


def _clear_partial_files(folder: Path) -> None:
    """Remove the scratch files whose writers are dead, as their free locks show."""
    for name in {name.removesuffix(".lock") for name in _names_in(folder)}:
        if _PARTIAL.fullmatch(name):
            # Another user's may be out of reach, and is no reason to stop.
            with suppress(OSError), _holding(_lock_of(folder / name), wait=False) as abandoned:
                if abandoned:
                    (folder / name).unlink(missing_ok=True)


def _lock_of(scratch: Path) -> Path:
    return scratch.with_name(f"{scratch.name}.lock")


@contextmanager
def _holding(lock_file: Path, wait: bool) -> Iterator[bool]:
    """Yield whether the lock was got. The system frees the lock of a process that dies."""
    from filelock import FileLock, Timeout  # slow to import, and predicting writes nothing

    lock = FileLock(lock_file, blocking=wait)
    with suppress(Timeout):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        if lock.is_locked:
            # filelock gives up a lock whose file is gone. Windows refuses, and there filelock removes it.
            with suppress(OSError):
                lock_file.unlink()
            lock.release()


@contextmanager
def _errors_naming(path: Path, scratch: Path) -> Iterator[None]:
    """Make an error of the disk name `path`, if it names no file or one of the hidden ones for it."""
    try:
        yield
    except OSError as error:
        named = str(error.filename or scratch)
        shown = final_path(path if named.startswith(str(scratch)) else Path(named))
        if error.errno is None:
            raise OSError(f"{shown}: {error}") from error
        raise OSError(error.errno, error.strerror, str(shown)) from error

"""Arrays on disk that only save work, in a folder for each way of computing them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mpu_action.arrays import Arrays, read_arrays
from mpu_action.errors import InputError
from mpu_action.files import atomic_path


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mpu-action"


class ArrayCache:
    """The entries under `root / name`. `setting` is how a user chooses another root."""

    def __init__(self, root: Path, name: str, setting: str) -> None:
        self._root, self._setting = root, setting
        self.folder = root / name
        with self._remedy_named():
            self.folder.mkdir(parents=True, exist_ok=True)

    def has(self, key: str) -> bool:
        return self._path(key).is_file()

    def get(self, key: str) -> Arrays | None:
        """An entry, or None if it is absent or fails its checksum."""
        try:
            return read_arrays(self._path(key))
        except (OSError, InputError):
            return None

    def put(self, key: str, arrays: Arrays) -> None:
        # Each write searches the scratch folder, so that is not the one with all the entries.
        with self._remedy_named(), atomic_path(self._path(key), self.folder.parent) as scratch:
            np.savez(scratch, **arrays)  # type: ignore[arg-type]

    @contextmanager
    def _remedy_named(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise type(error)(
                f"{self._root}: the feature cache cannot be written ({error.strerror or error}); "
                f"choose another folder with {self._setting}"
            ) from error

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.npz"

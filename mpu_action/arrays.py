"""Named NumPy arrays, and reading them from `.npz` archives without ever unpickling."""

import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import TypeVar

import numpy as np

from mpu_action.errors import InputError

Arrays = dict[str, np.ndarray]
_Value = TypeVar("_Value")

# What zipfile and NumPy raise between them for bytes that are not what the archive's index promised.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    SyntaxError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


def add_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {prefix + name: values for name, values in arrays.items()}


def strip_prefix(prefix: str, arrays: Mapping[str, _Value]) -> dict[str, _Value]:
    """The arrays whose names start with `prefix`, with it removed."""
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}


def read_arrays(path: Path, only: Collection[str] | None = None) -> Arrays:
    """The arrays of an archive: all of them, or those named in `only` that it has."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise InputError(f"{path}: it is not a NumPy .npz archive")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                members = {name: archive[name] for name in archive.files if only is None or name in only}
        except _DAMAGE as error:
            if "allow_pickle" in str(error):
                raise InputError(
                    f"{path}: it holds pickled objects, which could run code, so it is not loaded; save "
                    "plain arrays, and names with .astype(str)"
                ) from error
            raise InputError(f"{path}: the file is damaged or cut short ({error})") from error
    return {name: member for name, member in members.items() if isinstance(member, np.ndarray)}

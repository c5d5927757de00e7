"""The JSON manifests of a model and of its export, and the files whose checksums they hold."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mpu_action import __version__
from mpu_action.errors import InputError
from mpu_action.video.text import read_json


def versioned_text(kind: str, version: int, content: dict[str, Any]) -> str:
    head = {"format": f"mpu-action {kind}", "version": version, "written_by": __version__}
    return json.dumps(head | content, indent=2, ensure_ascii=False) + "\n"


def read_versioned(file: Path, kind: str, newest: int) -> dict[str, Any]:
    content = read_json(file)
    if not isinstance(content, dict) or content.get("format") != f"mpu-action {kind}":
        raise InputError(f"{file}: this is not an mpu-action {kind}")
    version = content.get("version")
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{file}: the file is damaged: the version is {version!r}")
    if version > newest:
        raise InputError(
            f"{file}: the {kind} has format version {version}, and mpu-action {__version__} reads up to "
            f"{newest}; upgrade mpu-action"
        )
    return content


@contextmanager
def damage_reported(file: Path) -> Iterator[None]:
    """Around code that takes a manifest's values at their word."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing or not known" if isinstance(error, KeyError) else error
        raise InputError(f"{file}: the file is damaged: {cause}") from None


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checked_bytes(file: Path, expected_sha256: str) -> bytes:
    if not file.is_file():
        raise InputError(f"{file}: the file is missing; copy the model's whole folder")
    content = file.read_bytes()
    if sha256(content) != expected_sha256:
        raise InputError(f"{file}: the file is damaged, cut off or from another model; copy the folder again")
    return content

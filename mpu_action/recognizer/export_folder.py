"""A model's `export/` sub-folder: `export.json`, `float32.onnx` and perhaps `int8.onnx`."""

import json
import math
import operator
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from mpu_action.errors import InputError
from mpu_action.files import set_aside, write_bytes, write_text
from mpu_action.recognizer.model_folder import EXPORT, read_manifest
from mpu_action.recognizer.stored import (
    checked_bytes,
    damage_reported,
    read_versioned,
    sha256,
    versioned_text,
)
from mpu_action.runtime import PRECISIONS

_MANIFEST = "export.json"
_VERSION = 1


@dataclass(frozen=True)
class Export:
    precision: str = "float32"
    threshold_shift: float = 0.0  # at that precision, from the model's own threshold
    view_frames: int | None = None  # for I3D and TSM
    early_stop: list[list[float]] = field(default_factory=list)  # see `EarlyStop.slacks`
    check: dict[str, Any] = field(default_factory=dict)  # JSON values, for people to read

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS or not math.isfinite(self.threshold_shift):
            raise ValueError(f"the precision is {self.precision!r} and the shift {self.threshold_shift}")
        if self.view_frames is not None and operator.index(self.view_frames) < 1:
            raise ValueError(f"view_frames is {self.view_frames}")
        if not all(len(pair) == 2 and min(pair) >= 0 for pair in self.early_stop):
            raise ValueError("early_stop must list pairs of positive numbers")


def has_export(folder: Path) -> bool:
    return (folder / EXPORT / _MANIFEST).is_file()


def write_export(folder: Path, export: Export, graphs: dict[str, bytes]) -> None:
    """`graphs` are by precision. An earlier export moves to a sub-folder."""
    checksums = {name: sha256(graph) for name, graph in graphs.items()}
    text = versioned_text(
        "export", _VERSION, {**asdict(export), "model": _identity(folder), "sha256": checksums}
    )
    set_aside(folder, [EXPORT])
    for name, graph in graphs.items():
        write_bytes(folder / EXPORT / f"{name}.onnx", graph)
    write_text(folder / EXPORT / _MANIFEST, text)


def read_export(folder: Path) -> Export:
    file = folder / EXPORT / _MANIFEST
    manifest = read_versioned(file, "export", _VERSION)
    with damage_reported(file):
        if manifest["model"] != _identity(folder):
            raise InputError(f"{file}: it was made from another model; run `mpu-action export` again")
        return Export(**{each.name: manifest[each.name] for each in fields(Export)})


def read_graph(folder: Path, precision: str) -> bytes:
    file, name = folder / EXPORT / _MANIFEST, "int8" if precision == "int8" else "float32"
    with damage_reported(file):
        return checked_bytes(
            file.with_name(f"{name}.onnx"), read_versioned(file, "export", _VERSION)["sha256"][name]
        )


def _identity(folder: Path) -> str:
    """Of all that decides an answer but the threshold and the names, which users may edit."""
    manifest = read_manifest(folder)
    return sha256(
        json.dumps([manifest.get(key) for key in ("backbone", "head", "sha256")], sort_keys=True).encode()
    )

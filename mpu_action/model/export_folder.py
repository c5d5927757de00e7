"""A model's `export/` sub-folder: `export.json`, `float32.onnx` and perhaps `int8.onnx`."""

import math
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from mpu_action.backbones.engines import PRECISIONS
from mpu_action.errors import InputError
from mpu_action.files import replacing, saved_path, write_bytes, write_text
from mpu_action.formats import EXPORT, checked_bytes, damage_reported, read_versioned, sha256, versioned_text
from mpu_action.model.folder import identity

_MANIFEST = "export.json"


@dataclass(frozen=True)
class Export:
    precision: str = "float32"
    threshold_shift: float = 0.0  # at that precision, from the model's own threshold
    early_stop: list[list[float]] = field(default_factory=list)  # see `EarlyStop.slacks`
    check: dict[str, Any] = field(default_factory=dict)  # JSON values, for people to read

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS or not math.isfinite(self.threshold_shift):
            raise ValueError(f"the precision is {self.precision!r} and the shift {self.threshold_shift}")
        if not all(len(pair) == 2 and min(pair) >= 0 for pair in self.early_stop):
            raise ValueError("early_stop must list pairs of positive numbers")


def export_manifest(folder: Path) -> Path:
    return saved_path(folder / EXPORT) / _MANIFEST


def has_export(folder: Path) -> bool:
    return export_manifest(folder).is_file()


def write_export(folder: Path, model_identity: str, export: Export, graphs: dict[str, bytes]) -> None:
    """Write the export of a model, with its graphs by precision. An earlier one moves to a sub-folder."""
    checksums = {name: sha256(graph) for name, graph in graphs.items()}
    text = versioned_text("export", {**asdict(export), "model": model_identity, "sha256": checksums})
    with replacing(folder, [EXPORT]) as new:
        if identity(folder) != model_identity:
            raise InputError(
                f"{folder}: another model was saved there meanwhile; run `mpu-action export` again"
            )
        for name, graph in graphs.items():
            write_bytes(new / EXPORT / f"{name}.onnx", graph)
        write_text(new / EXPORT / _MANIFEST, text)


def read_export(folder: Path) -> Export:
    file = export_manifest(folder)
    manifest = read_versioned(file, "export")
    with damage_reported(file):
        if manifest["model"] != identity(folder):
            raise InputError(f"{file}: it was made from another model; run `mpu-action export` again")
        return Export(**{each.name: manifest[each.name] for each in fields(Export)})


def read_graph(folder: Path, precision: str) -> bytes:
    file, name = export_manifest(folder), "int8" if precision == "int8" else "float32"
    with damage_reported(file):
        return checked_bytes(file.with_name(f"{name}.onnx"), read_versioned(file, "export")["sha256"][name])

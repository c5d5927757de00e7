"""A model on disk: `model.json`, `backbone.safetensors` and `head.safetensors`. Reading one runs no code."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from mpu_action.errors import InputError
from mpu_action.files import set_aside, write_bytes, write_text
from mpu_action.recognizer.backbone import Backbone, restore_backbone
from mpu_action.recognizer.heads import Head, restore_head
from mpu_action.recognizer.stored import (
    checked_bytes,
    damage_reported,
    read_versioned,
    sha256,
    versioned_text,
)

MANIFEST = "model.json"
REPORT = "report"
EXPORT = "export"
_VERSION = 1
_PARTS = ("backbone", "head")


@dataclass(frozen=True)
class Model:
    class_names: tuple[str, ...]
    backbone: Backbone
    head: Head
    threshold: float  # unknown iff the uncertainty is above it
    keep: float
    training: dict[str, Any] = field(default_factory=dict)  # JSON values, for people to read
    exported_from: Path | None = None  # an export stands in for the backbone and threshold of this folder


def is_model_folder(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def check_destination(folder: Path) -> None:
    """So that long work does not end in a folder that cannot be written."""
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not existing.is_dir():
        raise InputError(f"{existing}: this is a file, and a model is a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{existing}: no permission to write the model here")


def write_model(folder: Path, model: Model) -> None:
    """A model that is already there moves to a sub-folder."""
    check_destination(folder)
    if model.exported_from is not None:
        model = _without_export(model, model.exported_from)
    contents = {
        part: save({name: np.require(values, requirements="C") for name, values in arrays.items()})
        for part, arrays in zip(_PARTS, (model.backbone.weights, model.head.arrays), strict=True)
    }
    manifest = {
        "class_names": list(model.class_names),
        "threshold": model.threshold,
        "keep": model.keep,
        "training": model.training,
        "backbone": model.backbone.settings,
        "head": model.head.settings,
        "sha256": {part: sha256(content) for part, content in contents.items()},
    }
    text = versioned_text("model", _VERSION, manifest)
    # The manifest is first out and last in, so an interrupted save never leaves a folder that loads.
    set_aside(folder, [MANIFEST, *(f"{part}.safetensors" for part in _PARTS), REPORT, EXPORT])
    for part, content in contents.items():
        write_bytes(folder / f"{part}.safetensors", content)
    write_text(folder / MANIFEST, text)


def _without_export(model: Model, source: Path) -> Model:
    """An export holds no weights to save, so they are read again."""
    stored = read_model(source)
    ours, theirs = model.head.arrays, stored.head.arrays
    if ours.keys() != theirs.keys() or not all(np.array_equal(ours[name], theirs[name]) for name in ours):
        raise InputError(f"{source}: another model was saved there since this one was loaded from it")
    return stored


def read_manifest(folder: Path) -> dict[str, Any]:
    if not is_model_folder(folder):
        problem = f"not a model's folder, as it has no {MANIFEST}" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {problem}. `mpu-action fit` makes one")
    return read_versioned(folder / MANIFEST, "model", _VERSION)


def read_model(folder: Path, with_backbone_weights: bool = True) -> Model:
    manifest = read_manifest(folder)

    def arrays(part: str) -> dict[str, np.ndarray]:
        return load(checked_bytes(folder / f"{part}.safetensors", manifest["sha256"][part]))

    with damage_reported(folder / MANIFEST):
        weights = arrays("backbone") if with_backbone_weights else {}
        names, threshold = manifest["class_names"], float(manifest["threshold"])
        head = restore_head(manifest["head"], arrays("head"))
        if not math.isfinite(threshold):
            raise ValueError(f"the threshold is {threshold}")
        if not isinstance(names, list) or len(names) != manifest["head"]["classes"]:
            raise ValueError(f"class_names must list {manifest['head']['classes']} names")
        backbone = restore_backbone(manifest["backbone"], weights)
        return Model(
            tuple(map(str, names)), backbone, head, threshold, manifest["keep"], manifest["training"]
        )

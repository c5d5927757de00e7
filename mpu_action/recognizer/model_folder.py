"""A model on disk: `model.json`, `backbone.safetensors` and `head.safetensors`. Reading one runs no code."""

import hashlib
import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from mpu_action import __version__
from mpu_action.errors import InputError
from mpu_action.files import atomic_path, set_aside, write_text
from mpu_action.recognizer.backbone import Backbone, restore_backbone
from mpu_action.recognizer.heads import Head, restore_head
from mpu_action.video.text import read_text

MANIFEST = "model.json"
REPORT = "report"
_FORMAT = "mpu-action model"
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
    contents = {
        part: save({name: np.require(values, requirements="C") for name, values in arrays.items()})
        for part, arrays in zip(_PARTS, (model.backbone.weights, model.head.arrays), strict=True)
    }
    manifest = {
        "format": _FORMAT,
        "version": _VERSION,
        "written_by": __version__,
        "class_names": list(model.class_names),
        "threshold": model.threshold,
        "keep": model.keep,
        "training": model.training,
        "backbone": model.backbone.settings,
        "head": model.head.settings,
        "sha256": {part: hashlib.sha256(content).hexdigest() for part, content in contents.items()},
    }
    text = json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"
    # The manifest is first out and last in, so an interrupted save never leaves a folder that loads.
    set_aside(folder, [MANIFEST, *(f"{part}.safetensors" for part in _PARTS), REPORT])
    for part, content in contents.items():
        with atomic_path(folder / f"{part}.safetensors") as scratch:
            scratch.write_bytes(content)
    write_text(folder / MANIFEST, text)


def read_model(folder: Path) -> Model:
    file = folder / MANIFEST
    if not file.is_file():
        problem = f"not a model's folder, as it has no {MANIFEST}" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {problem}. `mpu-action fit` makes one")
    try:
        manifest = json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: the file is damaged ({error.msg})") from None
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        raise InputError(f"{file}: this is not an mpu-action model")
    version = manifest.get("version")
    if isinstance(version, int) and version > _VERSION:
        raise InputError(
            f"{file}: the model has format version {version}, and mpu-action {__version__} reads up to "
            f"{_VERSION}; upgrade mpu-action"
        )
    try:
        weights, arrays = (
            _arrays(folder / f"{part}.safetensors", manifest["sha256"][part]) for part in _PARTS
        )
        names, threshold = manifest["class_names"], float(manifest["threshold"])
        head = restore_head(manifest["head"], arrays)
        if version != _VERSION or not math.isfinite(threshold):
            raise ValueError(f"the version is {version!r} and the threshold {threshold}")
        if not isinstance(names, list) or len(names) != manifest["head"]["classes"]:
            raise ValueError(f"class_names must list {manifest['head']['classes']} names")
        backbone = restore_backbone(manifest["backbone"], weights)
        return Model(
            tuple(map(str, names)), backbone, head, threshold, manifest["keep"], manifest["training"]
        )
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing or not known" if isinstance(error, KeyError) else error
        raise InputError(f"{file}: the file is damaged: {cause}") from None


def _arrays(file: Path, sha256: str) -> dict[str, np.ndarray]:
    if not file.is_file():
        raise InputError(f"{file}: the file is missing; copy the model's whole folder")
    content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{file}: the file is damaged, cut off or from another model; copy the folder again")
    return load(content)

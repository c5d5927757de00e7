"""What a model needs of its backbone, and the backbones by name."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mpu_action.errors import InputError
from mpu_action.frames.moments import Clip

Arrays = dict[str, np.ndarray]

# The share of each frame's patches that DINOv2-small sees.
PRESETS = {"quality": 1.0, "fast": 1 / 3}
DEFAULT_PRESET = "quality"
PRESET_NETWORK = "facebook/dinov2-small"
_CHECKPOINT_SUFFIXES = (".pth", ".pt", ".ckpt", ".safetensors")


class Backbone(Protocol):
    """`settings` (JSON values, with a `kind`) and `weights` are all of it. Making one imports no torch."""

    settings: dict[str, Any]
    weights: Arrays

    def start(self) -> None:
        """Build the network, once, before `features` is called."""

    def features(self, clip: Clip) -> Arrays:
        """`moving` and `scene` (T, C), `motion`, and any outputs of a trained head. Safe in many threads."""


def choose_backbone(preset: str | None, name: str | Path | None) -> Backbone:
    """`name` is a timm model, one of facebook/dinov2-*, or the path of a checkpoint."""
    from mpu_action.recognizer import image_backbone

    if preset is not None and name is not None:
        raise InputError("a preset is a choice of backbone, so give either a preset or a backbone")
    if name is None:
        if (preset := preset or DEFAULT_PRESET) not in PRESETS:
            raise InputError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
        return image_backbone.dinov2(PRESET_NETWORK, PRESETS[preset])
    if Path(name).is_file() or Path(name).suffix.lower() in _CHECKPOINT_SUFFIXES:
        from mpu_action.recognizer.checkpoint_backbone import from_checkpoint

        return from_checkpoint(name)
    if str(name) in image_backbone.DINOV2_ARCHITECTURES:
        return image_backbone.dinov2(str(name))
    return image_backbone.from_timm(str(name))


def restore_backbone(settings: Mapping[str, Any], weights: Arrays) -> Backbone:
    from mpu_action.recognizer.checkpoint_backbone import CheckpointBackbone
    from mpu_action.recognizer.image_backbone import ImageBackbone

    kinds: dict[str, Any] = {"image": ImageBackbone, "checkpoint": CheckpointBackbone}
    return kinds[settings["kind"]](dict(settings), weights)


def fingerprint(backbone: Backbone) -> str:
    """It changes with any weight or preprocessing setting."""
    digest = hashlib.sha256(json.dumps(backbone.settings, sort_keys=True).encode())
    for name, values in sorted(backbone.weights.items()):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Those whose names start so, without that start."""
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}

"""Finding a backbone by its name or record. Importing this module registers the built-in kinds."""

from collections.abc import Mapping
from typing import Any

from mpu_action.arrays import Arrays
from mpu_action.backbones.base import BACKBONES, Backbone
from mpu_action.backbones.checkpoint import backbone as _checkpoint  # noqa: F401
from mpu_action.backbones.motion import pretrained
from mpu_action.backbones.presets import PRESET_NETWORK, PRESETS
from mpu_action.errors import InputError


def preset_backbone(preset: str) -> Backbone:
    if preset not in PRESETS:
        raise InputError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    return pretrained.dinov2(PRESET_NETWORK, PRESETS[preset])


def backbone_named(name: str) -> Backbone:
    """The backbone of the first registered kind that knows the name, or else an image network's."""
    found = (backbone.from_name(name) for backbone in BACKBONES.values())
    return next(filter(None, found), None) or pretrained.image_network(name)


def restore_backbone(record: Mapping[str, Any], weights: Arrays) -> Backbone:
    if record["kind"] not in BACKBONES:
        raise InputError(
            f"the model's backbone is of the kind {record['kind']!r}, which is not registered; import the "
            "module that defines it first"
        )
    backbone = BACKBONES[record["kind"]]
    return backbone(record["name"], backbone.settings_type(**record["settings"]), weights)

"""Finding a backbone by its name or record. Importing this module registers the built-in kinds."""

from dataclasses import replace

from mpu_action.backbones.base import BACKBONES, Backbone, restore_backbone
from mpu_action.backbones.checkpoint import backbone as _checkpoint  # noqa: F401
from mpu_action.backbones.joined.backbone import JoinedBackbone
from mpu_action.backbones.motion import pretrained
from mpu_action.backbones.presets import DINOV2, PRESETS, XCLIP
from mpu_action.backbones.video_transformer.backbone import VideoTransformerBackbone
from mpu_action.errors import InputError
from mpu_action.scoring.registering import is_plugin

__all__ = ["backbone_named", "preset_backbone", "restore_backbone"]

_FAST_PATCH_SHARE = 1 / 3
_XCLIP_SHARE = 0.3  # of the variance that the head sees, chosen by cross-validation


def preset_backbone(preset: str) -> Backbone:
    if preset not in PRESETS:
        raise InputError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    motion = pretrained.dinov2(DINOV2, _FAST_PATCH_SHARE if preset == "fast" else 1.0)
    if preset != "best":
        return motion
    try:
        video = VideoTransformerBackbone.from_name(XCLIP)
    except InputError as error:
        raise InputError(f"{error}. The preset 'quality' works without it") from None
    assert video is not None
    video.settings = replace(video.settings, short_side=None)  # a crop could lose an actor at the side
    return JoinedBackbone.of(video, motion, video.settings.config["projection_dim"], _XCLIP_SHARE)


def backbone_named(name: str) -> Backbone:
    """The backbone of the first kind that knows the name, plug-ins first, or else an image network's."""
    kinds = sorted(BACKBONES.values(), key=is_plugin)[::-1]
    found = (backbone.from_name(name) for backbone in kinds)
    return next(filter(None, found), None) or pretrained.image_network(name)

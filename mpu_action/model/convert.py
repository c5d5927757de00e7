"""Between a model's parts and the config and weights under which `train` and `test` know them.

A model from `fit` is trained as a `FrameRecognizer`. Any other is an MMAction2 recognizer already.
"""

from dataclasses import asdict
from typing import Any

from mpu_action.arrays import Arrays, add_prefix, strip_prefix
from mpu_action.backbones.base import Backbone
from mpu_action.backbones.catalogue import restore_backbone
from mpu_action.model.head import Head, LinearLayer

_NETWORK, _STANDARDISER, _LAYER = "backbone.network.", "backbone.", "cls_head.fc_cls."


def as_training(backbone: Backbone, head: Head) -> tuple[dict[str, Any], Arrays, dict[str, Any]]:
    """The config and weights of a model, and those of its scorers' settings that still hold in training."""
    if (recognizer := backbone.as_recognizer()) is not None:
        return *recognizer, head.scorer_settings if head.layer is None else {}
    assert head.layer is not None
    layer = head.layer
    weights = add_prefix(_NETWORK, backbone.weights)
    weights |= add_prefix(_STANDARDISER, {"centre": layer.centre, "scale": layer.scale})
    weights |= add_prefix(_LAYER, {"weight": layer.weight, "bias": layer.bias})
    model = {"type": "FrameRecognizer", "backbone": {"network": backbone.record(), **layer.record()}}
    return {"model": model}, weights, head.scorer_settings


def fitted_parts(model: dict[str, Any], weights: Arrays) -> tuple[Backbone, LinearLayer] | None:
    """The backbone and layer inside a `FrameRecognizer`, or None for the config of any other model."""
    if model.get("type") != "FrameRecognizer":
        return None
    settings, arrays = model["backbone"], strip_prefix(_STANDARDISER, weights) | strip_prefix(_LAYER, weights)
    if "network" in settings:
        backbone = restore_backbone(settings["network"], strip_prefix(_NETWORK, weights))
    else:  # version 1, which knew the motion backbone alone
        record = {"kind": "motion", "name": settings["image"]["architecture"], "settings": settings["image"]}
        backbone = restore_backbone(record, strip_prefix(_NETWORK, weights))
        settings = {"parts": map(asdict, backbone.parts(len(arrays["centre"]))), "clips_features": True}
    return backbone, LinearLayer.restore(settings, arrays)

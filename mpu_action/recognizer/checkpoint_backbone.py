"""A model trained by `mpu-action train`, run through its own test pipeline."""

from pathlib import Path
from typing import Any

import numpy as np

from mpu_action.errors import InputError
from mpu_action.frames.inputs import ImageSettings
from mpu_action.frames.moments import Clip, read_moments
from mpu_action.frames.motion import motion_features
from mpu_action.recognizer.backbone import Arrays, Backbone, under
from mpu_action.recognizer.image_backbone import image_backbone

# Where a `FrameRecognizer` keeps its image network.
TIMM_PREFIX = "backbone.network.timm."
_FLOW_SHORT_SIDE = 96


class CheckpointBackbone:
    """`settings` has the config's `model` and test `pipeline`. If `whole`, it gives its head's outputs."""

    def __init__(self, settings: dict[str, Any], weights: Arrays) -> None:
        self.settings = settings
        self.weights = weights
        self._model: Any = None

    @classmethod
    def of(cls, config: dict[str, Any], checkpoint: Any, whole: bool) -> "CheckpointBackbone":
        from mpu_action.engine.standalone import predicting_parts
        from mpu_action.recognizer.torch_weights import as_arrays

        model, pipeline, weights = predicting_parts(config, checkpoint)
        name = Path(checkpoint.source).name
        settings = {"kind": "checkpoint", "name": name, "model": model, "pipeline": pipeline, "whole": whole}
        return cls(settings, as_arrays(weights))

    def start(self) -> None:
        from mpu_action.engine.standalone import StandaloneModel
        from mpu_action.recognizer.torch_weights import ready_to_predict

        if self._model is None:
            model = StandaloneModel(self.settings["model"], self.settings["pipeline"])
            ready_to_predict(model.module, self.weights)
            model.speed_up()
            self._model = model

    def features(self, clip: Clip) -> Arrays:
        if self.settings["whole"]:
            return self._model.head_outputs(clip)
        return with_motion(self._model.step_features(clip), clip)


def with_motion(steps: np.ndarray, clip: Clip) -> Arrays:
    """What a fitted head reads, from a video backbone's features at each time step."""
    return {"moving": steps, "scene": steps, "motion": motion_features(read_moments(clip, _FLOW_SHORT_SIDE))}


def from_checkpoint(path: str | Path) -> Backbone:
    """For `fit`, which puts a head of its own on it."""
    from mpu_action.engine.checkpoints import read_checkpoint

    checkpoint = read_checkpoint(path)
    if "config" not in checkpoint.record:
        raise InputError(f"{path}: `mpu-action train` did not write it, so its architecture is not known")
    backbone = CheckpointBackbone.of(checkpoint.record["config"], checkpoint, whole=False)
    model, name = backbone.settings["model"], backbone.settings["name"]
    if model["type"] != "FrameRecognizer":
        return backbone
    return image_backbone(
        name, ImageSettings(**model["backbone"]["image"]), under(TIMM_PREFIX, backbone.weights)
    )

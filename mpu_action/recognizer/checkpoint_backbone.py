"""A model trained by `mpu-action train`, run through its own test pipeline."""

from pathlib import Path
from typing import Any

import numpy as np

from mpu_action.errors import InputError
from mpu_action.frames.moments import Clip, read_moments
from mpu_action.frames.motion import motion_features
from mpu_action.recognizer.backbone import Arrays

_FLOW_SHORT_SIDE = 96


class CheckpointBackbone:
    """`settings` has the config's `model` and test `pipeline`. With `whole`, it gives the head's outputs."""

    def __init__(self, settings: dict[str, Any], weights: Arrays) -> None:
        self.settings = settings
        self.weights = weights
        self._model: Any = None

    @classmethod
    def from_file(cls, path: str | Path) -> "CheckpointBackbone":
        from mpu_action.engine.checkpoints import read_checkpoint

        checkpoint = read_checkpoint(path)
        if "config" not in checkpoint.record:
            raise InputError(f"{path}: `mpu-action train` did not write it, so its architecture is not known")
        return cls.from_config(checkpoint.record["config"], checkpoint, whole=False)

    @classmethod
    def from_config(cls, config: dict[str, Any], checkpoint: Any, whole: bool) -> "CheckpointBackbone":
        from mpu_action.engine.rebuild import predicting_parts
        from mpu_action.recognizer.torch_weights import as_arrays

        model, pipeline, weights = predicting_parts(config, checkpoint)
        name = Path(checkpoint.source).name
        settings = {"kind": "checkpoint", "name": name, "model": model, "pipeline": pipeline, "whole": whole}
        return cls(settings, as_arrays(weights))

    def start(self) -> None:
        from mpu_action.engine.rebuild import rebuild
        from mpu_action.recognizer.torch_weights import ready_to_predict

        if self._model is None:
            model, self._pipeline = rebuild(self.settings["model"], self.settings["pipeline"])
            ready_to_predict(model, self.weights)
            self._model = model

    def features(self, clip: Clip) -> Arrays:
        import torch

        from mpu_action.engine.rebuild import batch_of, head_outputs, step_features

        batch = batch_of(clip, self._pipeline)
        with torch.inference_mode():
            if self.settings["whole"]:
                return {
                    name: each.float().cpu().numpy()
                    for name, each in head_outputs(self._model, batch).items()
                }
            steps: np.ndarray = step_features(self._model, batch).float().cpu().numpy()
        return {
            "moving": steps,
            "scene": steps,
            "motion": motion_features(read_moments(clip, _FLOW_SHORT_SIDE)),
        }

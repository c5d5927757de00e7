"""Between a model's folder and `train` and `test`."""

from pathlib import Path
from typing import Any

import torch

from mpu_action.engine.checkpoints import RECORD_KEY, Checkpoint, checkpoint_to_test, read_checkpoint
from mpu_action.engine.config import RunConfig
from mpu_action.engine.data import open_data
from mpu_action.engine.frame_settings import take_frame_settings
from mpu_action.engine.runner import config_errors
from mpu_action.errors import InputError
from mpu_action.evaluation.method import evaluate_method
from mpu_action.recognizer.checkpoint_backbone import TIMM_PREFIX, CheckpointBackbone
from mpu_action.recognizer.heads import CheckpointHead
from mpu_action.recognizer.model_folder import Model, check_destination, read_model, write_model
from mpu_action.scoring.scores import Scores


class ModelSaver:
    """`test --save-model`. Make it before the test, so that what cannot be saved is refused at once."""

    def __init__(self, folder: Path, config: RunConfig, checkpoint_path: str | Path | None) -> None:
        check_destination(folder)
        self.folder = folder
        config = RunConfig(config.to_dict(), filename=config.filename)
        with config_errors(config):
            class_names = open_data(config).class_names
        checkpoint = read_checkpoint(
            checkpoint_path or checkpoint_to_test(Path(config.work_dir)), class_names
        )
        take_frame_settings(config, lambda: checkpoint)
        if config.model.cls_head.get("scorer") == "openmax":
            raise InputError(
                "a saved model answers by a threshold, and OpenMax has none: choose another scorer"
            )
        self.backbone = CheckpointBackbone.of(config.as_json_values(), checkpoint, whole=True)

    def save(self, scores: Scores) -> str:
        """Returns the text to print."""
        threshold = evaluate_method(scores, scores.scorer, scores.scorer).threshold
        assert threshold is not None
        head = CheckpointHead.from_scores(scores)
        training = {"threshold_from": scores.threshold_from, "run": scores.run}
        write_model(
            self.folder, Model(scores.class_names, self.backbone, head, threshold, scores.keep, training)
        )
        text = f"Saved the model in {self.folder}."
        if scores.threshold_from == "train":
            text += (
                " Its threshold comes from the training clips, so it will reject more new known clips than "
                "asked; --threshold-from calibration avoids that."
            )
        return text


def as_checkpoint(folder: Path, class_order: tuple[str, ...] | None) -> Checkpoint:
    """A model's weights under the names that training uses."""
    model = read_model(folder)
    settings, weights, head = model.backbone.settings, model.backbone.weights, model.head.arrays
    config: dict[str, Any]
    if settings["kind"] == "image":
        config = {"model": {"type": "FrameRecognizer", "backbone": {"image": settings["image"]}}}
        weights = {TIMM_PREFIX + key: values for key, values in weights.items()}
        weights |= {f"backbone.{key}": head[key] for key in ("centre", "scale")}
        weights |= {f"cls_head.fc_cls.{key}": head[key] for key in ("weight", "bias")}
    else:
        config = {
            "model": settings["model"],
            "test_dataloader": {"dataset": {"pipeline": settings["pipeline"]}},
        }
        if not settings["whole"]:  # that head is for the classes of the checkpoint, and not of this model
            weights = {key: values for key, values in weights.items() if key.startswith("backbone.")}
    names = model.class_names
    if class_order is not None and sorted(class_order) == sorted(names):
        rows, names = [names.index(name) for name in class_order], class_order
        weights = weights | {key: weights[key][rows] for key in weights if key.startswith("cls_head.fc_cls.")}
    meta = {RECORD_KEY: {"class_names": list(names), "config": config}}
    return Checkpoint(str(folder), {"meta": meta}, {key: torch.from_numpy(weights[key]) for key in weights})
